"""How much of a claim the source has words for."""

from collections.abc import Sequence

from eval_pipeline.judges.claims import Claim
from eval_pipeline.judges.offline.evidence import Evidence, Sentence
from eval_pipeline.judges.offline.tokens import Token, spelled
from eval_pipeline.judges.offline.vocabulary import LIGHT
from eval_pipeline.text.quantities import Quantity

NEW = 0.22
"""The share of new words at which a claim says more than its source."""
ADDITION = 0.5
"""The share at which a part of a sentence is a claim of its own."""
REUSED = 0.5
"""How new a character is that the source has, but next to other characters."""
GROUNDED = 4
"""A claim with this many words from the source may name its subject in the question's words.

A shorter one may not: "Parking costs 10 euros" does not follow from "Tickets cost 10 euros".
"""


def unstated(claim: Sentence, near: Sequence[Sentence], evidence: Evidence) -> Claim | None:
    new, share = _new(claim, evidence)
    if not near or share >= NEW or any(token.kind == "number" for token in new):
        reason = f'the source lacks "{spelled(new or claim.tokens)}"'
    elif others := [*filter(evidence.known.lacks, _not_asked(claim, evidence))]:
        reason = f'the source lacks "{others[0].text}"'
    elif len(claim.forms & (near[0].forms | near[0].topic)) < 2 <= len(claim.keys - LIGHT):
        reason = "no sentence of the source has two of its words"
    else:
        return None
    return Claim(claim.text, "not_stated", None, reason)


def _not_asked(claim: Sentence, evidence: Evidence) -> list[Quantity]:
    """Its quantities, but for those that it takes from the question."""
    own = (token for token in claim.tokens if token.key not in evidence.subject)
    return [token.quantity for token in own if token.quantity and token.kind in ("number", "month")]


def is_addition(part: Sentence, evidence: Evidence) -> bool:
    return len(part.keys - LIGHT) >= 2 and _new(part, evidence)[1] >= ADDITION


def _new(claim: Sentence, evidence: Evidence) -> tuple[list[Token], float]:
    """The words that the source lacks, and their share of the claim."""
    new = _weighty(evidence.lacks(claim), claim)
    found = {token.key for token in _weighty(claim.tokens, claim)} - {token.key for token in new}
    if len(found) >= GROUNDED:
        new = [token for token in new if token.key not in evidence.subject]
    keys = {token.key for token in new}
    return new, sum(REUSED if evidence.has(key) else 1 for key in keys) / len(found | keys)


def _weighty(row: Sequence[Token], claim: Sentence) -> list[Token]:
    """Light words count only where the claim has next to nothing else."""
    is_bare = len(claim.keys - LIGHT) < 2
    return [token for token in row if is_bare or token.key not in LIGHT]
