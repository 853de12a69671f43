"""Where a claim follows a sentence of the source, but with another number, polarity or name."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from eval_pipeline.judges.offline.evidence import Evidence, Sentence
from eval_pipeline.judges.offline.tokens import Token
from eval_pipeline.judges.offline.vocabulary import IMPLIED_NEGATIONS, LIGHT

REACH = 4
"""How many tokens on each side make up a token's place."""
SAME_PLACE = 2
"""How many of them must match for two tokens to stand in the same place."""
SCOPE = 3
"""How many tokens a negation may move within its clause, as a sentence is reworded."""
NEGFIT=2
NAMEFIT=2
MARGIN=2
RESTATED=0.7

class Conflict(NamedTuple):
    quote: str
    reason: str


class _Place(NamedTuple):
    fit: int
    sentence: Sentence
    at: int

    @property
    def token(self) -> Token:
        return self.sentence.tokens[self.at]


def _fit(ours: Sequence[Token], at: int, theirs: Sequence[Token], there: int) -> int:
    """How many tokens match in a row on both sides. Reaching an end together counts as one."""
    fit = 0
    for step in (-1, 1):
        for distance in range(1, REACH + 1):
            here, other = at + step * distance, there + step * distance
            inside = 0 <= here < len(ours), 0 <= other < len(theirs)
            if not all(inside):
                fit += not any(inside)
                break
            if ours[here].key != theirs[other].key:
                break
            fit += 1
    return fit


def _places(claim: Sentence, at: int, near: Sequence[Sentence], wanted: Callable[[Token], bool]) -> list[_Place]:
    """The wanted tokens of the source, the best fit for the claim's token first."""
    found = (
        _Place(_fit(claim.tokens, at, sentence.tokens, there), sentence, there)
        for sentence in near
        for there, token in enumerate(sentence.tokens)
        if wanted(token)
    )
    return sorted(found, key=lambda place: -place.fit)


def _replaced(claim, at, near, kinds, least) -> _Place | None:
    ours = claim.tokens[at]
    same = _places(claim, at, near, lambda token: token.key == ours.key)
    others = _places(claim, at, near, lambda token: token.kind in kinds and token.key != ours.key)
    for other in others[:1]:
        if other.fit >= max(least, same[0].fit + MARGIN if same else 0):
            return other
    return None


def changed_quantity(claim, near, evidence):
    for at, ours in enumerate(claim.tokens):
        if ours.kind not in ("number", "unit", "currency"):
            continue
        other = _replaced(claim, at, near, {ours.kind}, SAME_PLACE)
        if other is None and not any(ours.key in s.keys for s in near):
            spare = _places(claim, at, near[:1], lambda t: t.kind == ours.kind and t.key not in claim.keys)
            if spare and (spare[0].fit or restates(claim, near[0])):
                other = spare[0]
        if other:
            return Conflict(other.sentence.text, f"the source says {other.token.text}, not {ours.text}")
    return None


def restates(claim, sentence):
    return len(claim.keys & sentence.keys) >= RESTATED * len(claim.keys)


def swapped_name(claim, near, evidence):
    def is_name(token):
        return token.kind == "name" or (token.kind == "capital" and (evidence.has_name(token.key) or not (evidence.has_common_word(token.key) or token.key in LIGHT or token.text.endswith(("s", "ing", "ly", "ed")))))
    for at, ours in enumerate(claim.tokens):
        if is_name(ours) and (other := _replaced(claim, at, near, {"name", "capital"}, NAMEFIT)) and is_name(other.token):
            return Conflict(other.sentence.text, f"the source says {other.token.text}, not {ours.text}")
    return None


def _negates_near(row, at):
    clause = row[at].clause
    return any(t.clause == clause and (t.negated or t.key in IMPLIED_NEGATIONS) for t in row[max(0, at - SCOPE): at + SCOPE + 1])


def flipped_negation(claim, near, evidence):
    if not any(t.negated for s in (claim, *near) for t in s.tokens):
        return None
    for at, ours in enumerate(claim.tokens):
        places = _places(claim, at, near, lambda token: token.key == ours.key)
        if not places:
            continue
        best = places[0]
        if any(p.token.negated == ours.negated for p in places if p.fit == best.fit):
            continue
        if best.fit < NEGFIT and not (best.sentence is near[0] and restates(claim, near[0])):
            continue
        if ours.negated and not _negates_near(best.sentence.tokens, best.at):
            return Conflict(best.sentence.text, f"the source does not negate: {ours.text}")
        if not ours.negated and not _negates_near(claim.tokens, at):
            return Conflict(best.sentence.text, f"the source negates: {ours.text}")
    return None
