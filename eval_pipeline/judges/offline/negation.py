"""Where a claim follows a sentence of the source, but with the opposite polarity."""

from collections.abc import Sequence

from eval_pipeline.judges.claims import Claim
from eval_pipeline.judges.offline.evidence import Sentence
from eval_pipeline.judges.offline.places import places, restates
from eval_pipeline.judges.offline.tokens import Token
from eval_pipeline.judges.offline.vocabulary import IMPLIED_NEGATIONS

SAME_PLACE = 4
"""The fit at which a word stands in the same place, whatever the rest of the claim says."""
SCOPE = 3
"""How many tokens a negation may move within its clause, as a sentence is reworded."""


def flipped_negation(claim: Sentence, near: Sequence[Sentence]) -> Claim | None:
    negated = {token.key for each in (claim, *near) for token in each.tokens if token.negated}
    for at, ours in enumerate(claim.tokens):
        if ours.key not in negated:
            continue
        found = places(claim, at, near, ours.is_same)
        best = [place for place in found if place.fit == found[0].fit]
        if not best or any(place.token.negated == ours.negated for place in best):
            continue
        fit, source, there = best[0]
        if fit < SAME_PLACE and not (source is near[0] and restates(claim, source)):
            continue
        if ours.negated and not _denies_otherwise(source, there, claim):
            reason = f'the source does not negate "{ours.text}"'
        elif not ours.negated and not _denies_otherwise(claim, at, source):
            reason = f'the source negates "{ours.text}"'
        else:
            continue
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
