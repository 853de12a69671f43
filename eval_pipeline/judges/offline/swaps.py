"""Where a claim follows a sentence of the source, but with another quantity or name."""

from collections.abc import Sequence
from difflib import SequenceMatcher

from eval_pipeline.judges.claims import Claim
from eval_pipeline.judges.offline.evidence import Evidence, Sentence
from eval_pipeline.judges.offline.places import REACH, Place, places, restates
from eval_pipeline.judges.offline.tokens import Token, spelled

SAME_PLACE = 2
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


def _rival(claim: Sentence, at: int, used: Sequence[Sentence], evidence: Evidence) -> Place | None:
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
    least = SAME_PLACE_NAME if role == "name" else SAME_PLACE
    for place in rivals:
        if _abbreviates(ours, place.sentence) or _abbreviates(place.token, claim):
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


def _are_listed_together(first: Place, second: Place) -> bool:
    """Names in a list may come in any order."""
    start, end = sorted((first.at, second.at))
    kinds = {token.kind for token in first.sentence.tokens[start : end + 1]}
    return first.sentence is second.sentence and kinds <= {"name", "maybe_name"}


def _abbreviates(token: Token, sentence: Sentence) -> bool:
    initials = "".join(each.text[0] for each in sentence.tokens)
    return len(short := token.text.removesuffix("s")) > 1 and short.isupper() and short in initials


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
