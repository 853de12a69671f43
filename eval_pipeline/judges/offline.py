"""The `offline` judge: word overlap, with a look at quantities and negation.

It takes each sentence of the answer as a claim. It cannot see a paraphrase in other words, or a
falsehood put together from the context's own words.
"""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from eval_pipeline.judges.claims import Claim
from eval_pipeline.text.citations import without_citations
from eval_pipeline.text.refusals import is_refusal, statements
from eval_pipeline.text.sentences import sentences
from eval_pipeline.text.words import is_quantity, quantities, terms

STATED = 0.7
"""The share of a claim's terms that the context must hold for it to speak of the same thing."""
SENTENCES_PER_CLAIM = 2
"""How many sentences of the context one claim may draw on."""

_NEGATION = re.compile(r"\b(?:not|no|never|cannot|neither|nor|none)\b|n['’]t\b|[不没未]", re.I)
_YES_OR_NO = re.compile(r"^(?:yes|no)\b\s*(?:[,.!:;—–-]\s*|$)", re.IGNORECASE)


class _Statement(NamedTuple):
    text: str
    terms: frozenset[str]
    """Those that are not numbers."""
    quantities: frozenset[str]
    negated: bool

    @classmethod
    def of(cls, text: str) -> "_Statement":
        found = frozenset(term for term in terms(text) if not is_quantity(term))
        return cls(text, found, frozenset(quantities(text)), bool(_NEGATION.search(text)))


class OfflineJudge:
    # Raise the number with any change, here or in `text`, that can alter a verdict.
    identity = "offline/1"

    def claims(self, question: str, answer: str, context: Sequence[str]) -> list[Claim]:
        evidence = [statement for passage in context for statement in _statements(passage)]
        claims = (
            _Statement.of(_YES_OR_NO.sub("", text))
            for text in statements(without_citations(answer))
            if not is_refusal(text)
        )
        return [_judge(claim, evidence) for claim in claims if claim.terms or claim.quantities]


@lru_cache(maxsize=1024)
def _statements(passage: str) -> list[_Statement]:
    return [_Statement.of(text) for text in sentences(passage)]


def _judge(claim: _Statement, evidence: list[_Statement]) -> Claim:
    used = _closest(claim, evidence)
    covered = {term for statement in used for term in statement.terms} & claim.terms
    if not used or len(covered) < STATED * len(claim.terms):
        return Claim(claim.text, "not_stated")
    stated = {each for statement in used for each in statement.quantities}
    if not claim.quantities <= stated:
        if used[0].quantities - claim.quantities:
            return Claim(claim.text, "contradicted", used[0].text)
        return Claim(claim.text, "not_stated")
    # A negation in a longer sentence may belong to a part that the claim leaves out.
    restates = len(claim.terms & used[0].terms) >= STATED * len(used[0].terms)
    added = claim.negated and not any(statement.negated for statement in used)
    dropped = restates and used[0].negated and not claim.negated
    if added or dropped:
        return Claim(claim.text, "contradicted", used[0].text)
    return Claim(claim.text, "supported", " ".join(statement.text for statement in used))


def _closest(claim: _Statement, evidence: list[_Statement]) -> list[_Statement]:
    """The few sentences that between them hold most of the claim.

    Only words draw in a further sentence, so a changed number cannot find support elsewhere.
    """
    wanted = claim.terms | claim.quantities
    used: list[_Statement] = []
    while evidence and wanted and len(used) < SENTENCES_PER_CLAIM:
        fits = [
            (len(wanted & (each.terms | each.quantities)), each.negated == claim.negated)
            for each in evidence
        ]
        if not max(fits)[0]:
            break
        used.append(evidence[fits.index(max(fits))])
        wanted = (wanted & claim.terms) - used[-1].terms
    return used
