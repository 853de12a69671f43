"""Where a claim follows a sentence of the source, but with the opposite bound or another unit."""

from collections.abc import Sequence

from eval_pipeline.judges.claims import Claim
from eval_pipeline.judges.offline.evidence import Sentence
from eval_pipeline.judges.offline.negation import denies
from eval_pipeline.judges.offline.places import places, restates
from eval_pipeline.judges.offline.tokens import Token
from eval_pipeline.text.bounds import are_opposite
from eval_pipeline.text.quantities import Quantity

SAME_PLACE = 2
"""The fit at which a number stands in the same place. A word needs twice as much."""


def differ(first: Quantity, second: Quantity) -> bool:
    return are_opposite(first.bound, second.bound) or not (
        first.gives(second) or second.gives(first)
    )


def requalified(claim: Sentence, near: Sequence[Sentence]) -> Claim | None:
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
        if fit >= SAME_PLACE * (1 if ours.quantity else 2) or restates(claim, source):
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
    return bool(first and second and first.unit and second.unit and differ(first, second))
