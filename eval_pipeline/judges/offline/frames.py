"""Whether a heading, a lead-in or a table's first row makes a claim, or only frames the answer."""

from eval_pipeline.judges.claims import Claim
from eval_pipeline.judges.offline.evidence import Evidence, Sentence
from eval_pipeline.judges.offline.vocabulary import LIGHT
from eval_pipeline.text.answers import Statement

FEWEST_NEW_WORDS = 2
"""A frame that says something of its own has this many words from neither source nor question."""


def makes_a_claim(frame: Statement, claim: Sentence, verdict: Claim, evidence: Evidence) -> bool:
    """A bare title is not counted even if the source has its words, or it would raise a score."""
    values = {each.values for each in frame.quantities if not each.faint}
    counted = {t.key for t in claim.tokens if t.quantity and t.quantity.values in values}
    if counted - evidence.subject:
        return True
    if verdict.verdict == "contradicted" and (counted or not claim.quantities):
        return True
    is_lead_in = claim.text[-1] in ":："
    if not (
        frame.is_a_sentence or (is_lead_in and any(t.text.endswith("ed") for t in claim.tokens))
    ):
        return False
    words = {t.key for t in claim.tokens if not t.quantity} - LIGHT - evidence.asked.keys
    new = {token.key for token in evidence.lacks(claim)} & words
    if not is_lead_in:
        return bool(new) or (verdict.verdict == "supported" and len(words) > 1)
    return len(new) >= FEWEST_NEW_WORDS and len(new) * 2 > len(words)
