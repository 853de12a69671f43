"""Where a token of a claim stands in the source, told by the tokens round it."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from eval_pipeline.judges.offline.evidence import Sentence
from eval_pipeline.judges.offline.tokens import Token

REACH = 4
"""How many tokens on each side make up a place."""
RESTATED = 0.8
"""The share of a claim's tokens that a sentence must have for the claim to restate it."""


class Place(NamedTuple):
    fit: float
    sentence: Sentence
    at: int

    @property
    def token(self) -> Token:
        return self.sentence.tokens[self.at]


def places(
    claim: Sentence, at: int, sentences: Sequence[Sentence], wanted: Callable[[Token], bool]
) -> list[Place]:
    """The wanted tokens of the sentences, the best fit for the claim's token first."""
    found = (
        Place(_fit(claim.tokens, at, sentence.tokens, there), sentence, there)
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
