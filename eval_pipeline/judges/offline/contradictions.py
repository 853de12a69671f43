"""Where a claim follows the source, but with another polarity, bound, quantity, name or cell."""

import re
from collections.abc import Callable, Iterator, Sequence
from difflib import SequenceMatcher
from functools import lru_cache
from typing import NamedTuple

from eval_pipeline.judges.base import Claim
from eval_pipeline.judges.offline.evidence import Evidence, Sentence, sentence_of
from eval_pipeline.judges.offline.names import abbreviates
from eval_pipeline.judges.offline.tokens import Token, spelled
from eval_pipeline.judges.offline.vocabulary import FILLER, IMPLIED_NEGATIONS, LIGHT
from eval_pipeline.text.answers import Statement
from eval_pipeline.text.quantities import Quantity
from eval_pipeline.text.units import are_opposite

REACH = 4
"""How many tokens on each side make up a place."""
RESTATED = 0.8
"""The share of a claim's tokens that a sentence must have for the claim to restate it."""


class Spot(NamedTuple):
    """Where a token of a claim stands in the source, told by the tokens round it."""

    fit: float
    sentence: Sentence
    at: int

    @property
    def token(self) -> Token:
        return self.sentence.tokens[self.at]


def places(
    claim: Sentence, at: int, sentences: Sequence[Sentence], wanted: Callable[[Token], bool]
) -> list[Spot]:
    """The wanted tokens of the sentences, the best fit for the claim's token first."""
    found = (
        Spot(_fit(claim.tokens, at, sentence.tokens, there), sentence, there)
        for sentence in sentences
        for there, token in enumerate(sentence.tokens)
        if wanted(token)
    )
    return sorted(found, key=lambda place: -place.fit)


def restates(claim: Sentence, sentence: Sentence, but: str | None = None) -> bool:
    keys = claim.keys - {but}
    return bool(keys) and len(keys & sentence.keys) >= RESTATED * len(keys)


def _fit(ours: Sequence[Token], at: int, theirs: Sequence[Token], there: int) -> float:
    """How many tokens match in a row on both sides. Reaching an end together counts as one.

    Two different numbers count as a half, so that one wrong number does not hide the next.
    """
    fit = 0.0
    for step in (-1, 1):
        for distance in range(1, REACH + 1):
            here, other = at + step * distance, there + step * distance
            inside = 0 <= here < len(ours), 0 <= other < len(theirs)
            if not all(inside):
                fit += not any(inside)
                break
            if ours[here].key == theirs[other].key:
                fit += 1
            elif ours[here].kind == theirs[other].kind == "number":
                fit += 0.5
            else:
                break
    return fit


SAME_PLACE_WORD = 4
"""The fit at which a word stands in the same place, whatever the rest of the claim says."""
SCOPE = 3
"""How many tokens a negation may move within its clause, as a sentence is reworded."""


def flipped_negation(claim: Sentence, near: Sequence[Sentence]) -> Claim | None:
    """Find where the claim follows a sentence of the source, but with the opposite polarity."""
    negated = {token.key for each in (claim, *near) for token in each.tokens if token.negated}
    for at, ours in enumerate(claim.tokens):
        if ours.key not in negated:
            continue
        found = places(claim, at, near, ours.is_same)
        best = [place for place in found if place.fit == found[0].fit]
        if not best or any(place.token.negated == ours.negated for place in best):
            continue
        fit, source, there = best[0]
        if fit < SAME_PLACE_WORD and not (source is near[0] and restates(claim, source)):
            continue
        if ours.negated and not _denies_otherwise(source, there, claim):
            reason = f'the source does not negate "{ours.text}"'
        elif not ours.negated and not _denies_otherwise(claim, at, source):
            reason = f'the source negates "{ours.text}"'
        else:
            continue
        return Claim(claim.text, "contradicted", source.text, reason)
    return None


def denied_in_other_words(claim: Sentence, source: Sentence) -> Claim | None:
    """Find a negation on a word that only one side has, as "offer" in "we do not offer it"."""
    content = {token.key for token in claim.tokens if not token.negated} - LIGHT
    if len(content) < 2 or not content <= source.keys or not Statement(claim.text).is_a_sentence:
        return None
    for denying, other, told in ((claim, source, "does not negate"), (source, claim, "negates")):
        for token in () if any(map(denies, other.tokens)) else denying.tokens:
            if token.negated and token.key not in other.keys | FILLER:
                clause = {each.key for each in denying.tokens if each.clause == token.clause}
                if content <= clause and (denying is claim or token.key in LIGHT):
                    reason = f'the source {told} "{token.text}"'
                    return Claim(claim.text, "contradicted", source.text, reason)
    return None


def _denies_otherwise(sentence: Sentence, at: int, other: Sentence) -> bool:
    """Whether a denial that the other sentence lacks stands close by: it has only moved."""
    shared = {token.key for token in other.tokens if denies(token)}
    return any(
        denies(token) and token.key not in shared and token.clause == sentence.tokens[at].clause
        for token in sentence.tokens[max(0, at - SCOPE) : at + SCOPE + 1]
    )


def denies(token: Token) -> bool:
    return token.negated or token.key in IMPLIED_NEGATIONS


SAME_PLACE_BOUND = 2
"""The fit at which a number stands in the same place. A word needs twice as much."""


def differ(first: Quantity, second: Quantity) -> bool:
    return are_opposite(first.bound, second.bound) or not (
        first.gives(second) or second.gives(first)
    )


def requalified(claim: Sentence, near: Sequence[Sentence]) -> Claim | None:
    """Find where the claim follows a sentence, but with the opposite bound or another unit."""
    for at, ours in enumerate(claim.tokens):
        if not (
            ours.bound
            or ours.trend
            or (ours.kind == "number" and ours.quantity and ours.quantity.unit)
        ):
            continue
        found = places(claim, at, near, ours.is_same)
        best = [place for place in found if place.fit == found[0].fit]
        if not best or not all(_conflict(claim, ours, p.sentence, p.token) for p in best):
            continue
        fit, source, _ = best[0]
        if fit >= SAME_PLACE_BOUND * (1 if ours.quantity else 2) or restates(claim, source):
            theirs = best[0].token
            reason = f'the source says "{theirs.text}", not "{ours.text}"'
            if not (ours.quantity and theirs.quantity) or ours.text == theirs.text:
                reason = f'the source says the opposite of "{ours.text}"'
            return Claim(claim.text, "contradicted", source.text, reason)
    return None


def _conflict(claim: Sentence, ours: Token, source: Sentence, theirs: Token) -> bool:
    """ "Those under 18 may not enter" agrees with "those over 18 may"."""
    if are_opposite(ours.bound, theirs.bound) or are_opposite(ours.trend, theirs.trend):
        return any(map(denies, claim.tokens)) == any(map(denies, source.tokens))
    first, second = ours.quantity, theirs.quantity
    if not (first and second and first.unit and second.unit):
        return False
    # One key in one unit is one value, as "$5 million" and the "$5" of a table in millions are.
    return (ours.kind != "number" or first.unit != second.unit) and differ(first, second)


SAME_PLACE_QUANTITY = 2
"""The fit at which a quantity stands where the source has another."""
SAME_PLACE_NAME = 4
"""A text calls one thing by several names, so a name needs a closer fit."""
MOVED = 3
"""By how much another token must fit better, when the source has the claim's own close by."""
LONGEST_NAME = 16
"""In tokens, which may be single characters."""


def swapped(claim: Sentence, used: Sequence[Sentence], evidence: Evidence) -> Claim | None:
    """`used` are the sentences that the claim's words come from."""
    for at, ours in enumerate(claim.tokens):
        if evidence.role(ours) and (other := _rival(claim, at, used, evidence)):
            reason = f'the source says "{other.token.text}", not "{ours.text}"'
            return Claim(claim.text, "contradicted", other.sentence.text, reason)
    return None


def _rival(claim: Sentence, at: int, used: Sequence[Sentence], evidence: Evidence) -> Spot | None:
    ours = claim.tokens[at]
    role = evidence.role(ours)
    form, kinds = ours.form, ("name", "maybe_name") if role == "name" else (role,)
    own = places(claim, at, used, lambda token: token.form == form)
    if own and own[0].fit + MOVED > 2 * REACH:  # No rival can fit that well.
        return None
    rivals = places(
        claim, at, used, lambda t: t.kind in kinds and t.form != form and evidence.role(t) == role
    )
    if role == "number" and used and form not in used[0].forms:  # It may stand for a month.
        rivals += places(
            claim, at, used[:1], lambda t: t.kind == "month" and t.key not in claim.keys
        )
    if own:
        better = (place for place in rivals[:1] if place.fit >= own[0].fit + MOVED)
        return next((place for place in better if not _are_listed_together(own[0], place)), None)
    least = SAME_PLACE_NAME if role == "name" else SAME_PLACE_QUANTITY
    for place in rivals:
        if abbreviates(ours, place.sentence.tokens) or abbreviates(place.token, claim.tokens):
            continue
        if place.token.key in claim.keys:
            needed = least + MOVED
        elif role == "name" and evidence.has(ours.form):
            needed = 2 if claim.keys - place.sentence.keys == {ours.key} else least
        else:
            needed = 1 if restates(claim, place.sentence, but=ours.key) else least
        if place.fit >= needed:
            return place
    return None


def _are_listed_together(first: Spot, second: Spot) -> bool:
    """Names in a list may come in any order."""
    start, end = sorted((first.at, second.at))
    kinds = {token.kind for token in first.sentence.tokens[start : end + 1]}
    return first.sentence is second.sentence and kinds <= {"name", "maybe_name"}


def replaced(claim: Sentence, source: Sentence) -> Claim | None:
    """A copy of the source but for one stretch that may be a name, though no capital proves it.

    It may as well be a synonym, so the verdict is not `contradicted`.
    """
    matcher = SequenceMatcher(autojunk=False)
    matcher.set_seqs(*([token.form for token in each.tokens] for each in (claim, source)))
    # Two names may have a character in common.
    blocks = [
        block
        for block in matcher.get_matching_blocks()[:-1]
        if block.size > 1 or claim.tokens[block.a].kind != "character"
    ]
    starts = [(0, 0), *((block.a + block.size, block.b + block.size) for block in blocks)]
    ends = [*((block.a, block.b) for block in blocks), (len(claim.tokens), len(source.tokens))]
    gaps = [(start, end) for start, end in zip(starts, ends, strict=True) if start[0] < end[0]]
    if len(gaps) != 1 or sum(block.size for block in blocks) < 2:
        return None
    [((start, their_start), (end, their_end))] = gaps
    ours, theirs = claim.tokens[start:end], source.tokens[their_start:their_end]
    if start == 0 or end == len(claim.tokens):
        clause = source.tokens[their_end if start == 0 else their_start - 1].clause
        theirs = [token for token in theirs if token.clause == clause]
    is_reordered = {token.key for token in ours} <= source.keys
    if is_reordered or not (_may_be_name(ours) and _may_be_name(theirs)):
        return None
    reason = f'the source says "{spelled(theirs)}", not "{spelled(ours)}"'
    return Claim(claim.text, "not_stated", source.text, reason)


def _may_be_name(row: Sequence[Token]) -> bool:
    shortest = 2 if row and row[0].kind == "character" else 1
    return shortest <= len(row) <= LONGEST_NAME and all(token.kind != "word" for token in row)


_TICK = re.compile(r"(?:([✅✔✓☑]|yes)|[❌✖✗✘×]|no)\W?", re.IGNORECASE)

Cell = frozenset[str]
"""The forms of its tokens."""


def from_another_cell(claim: Sentence, near: Sequence[Sentence], under: str) -> Claim | None:
    """A claim that names no row may be about the one that its heading names."""
    tables = {id(row.table): row.table for row in near if row.table}
    prose = [each for each in near if not each.table]
    for table in tables.values():
        grid = [_cells(row.text) for row in table]
        if other := next((row for row in table if _has_other_ticks(claim.text, row.text)), None):
            return Claim(claim.text, "contradicted", other.text, "the table has other ticks")
        is_named = any(row[0] and row[0] <= claim.forms for row in grid[1:])
        for said in _clauses(claim) if is_named else [claim.forms | sentence_of(under).forms]:
            if any(said <= each.forms | each.topic for each in prose):
                continue
            for row, column in _passed_over(grid, said):
                value = _texts(table[row].text)[column]
                return Claim(
                    claim.text, "contradicted", table[row].text, f'the table says "{value}"'
                )
    return None


def _has_other_ticks(claim: str, row: str) -> bool:
    """Whether a row is copied with a yes for a no. Neither is a word that the judge compares."""
    ours, theirs = _texts(claim), _texts(row)
    if len(ours) != len(theirs) or ours[0].casefold() != theirs[0].casefold():
        return False
    ticks = [
        [bool(t[1]) for cell in each if (t := _TICK.fullmatch(cell))] for each in (ours, theirs)
    ]
    return len(ticks[0]) == len(ticks[1]) and ticks[0] != ticks[1]


def _texts(row: str) -> list[str]:
    return [cell.strip() for cell in row.strip("| ").split("|")]


@lru_cache(maxsize=4096)
def _cells(row: str) -> list[Cell]:
    """A label is named without its aside, as "Basic" names "Basic (monthly)"."""
    return [sentence_of(re.sub(r"\([^()]*\)", "", text)).forms for text in _texts(row)]


def _clauses(claim: Sentence) -> Iterator[Cell]:
    """The whole claim and, as in "Basic is $25, Pro is $10", each part between commas."""
    yield claim.forms
    if len(parts := re.split(r"[,;] ", claim.text)) > 1 and "respectively" not in claim.text:
        yield from (sentence_of(part).forms for part in parts)


def _passed_over(grid: list[list[Cell]], said: Cell) -> Iterator[tuple[int, int]]:
    """The cells whose value the claim should have given, in place of another cell's."""
    width = len(grid[0])
    rows = [at for at, row in enumerate(grid) if len(row) == width]
    given = {(r, c) for r in rows for c, cell in enumerate(grid[r]) if cell and cell <= said}
    columns = [c for c in range(1, width) if (0, c) in given]
    is_header = bool(columns) or not any(form[0].isdigit() for cell in grid[0] for form in cell)
    body = rows[is_header:]

    def named(row: int, but: int) -> int:
        return sum((row, c) in given for c in range(width) if c != but)

    for column in reversed(range(width)):
        if not (having := [r for r in body if (r, column) in given]):
            continue
        best = max(body, key=lambda r: (named(r, column), r in having))
        used = any(grid[r][column] <= cell for r in having for cell in (*grid[best], *grid[0]))
        if best not in having and grid[best][column] and not used:
            yield best, column
        elif best in having and named(best, column) and column and column not in columns:
            yield from (
                (best, c)
                for c in columns
                if (best, c) not in given and _alike(grid[best][c], grid[best][column])
            )


def _alike(first: Cell, second: Cell) -> bool:
    """Whether both hold a number, with the same unit, so that one may be taken for the other."""
    units = [{form for form in cell if not form[0].isdigit()} for cell in (first, second)]
    return units[0] == units[1] and units[0] != first and units[1] != second
