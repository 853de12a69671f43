"""Whether the answer says only what its sources say."""

from typing import ClassVar, Literal

from pydantic import Field

from eval_pipeline.checks.base import Attempt, Check, Outcome
from eval_pipeline.datasets.cases import Case
from eval_pipeline.options import Number


class Faithfulness(Check):
    """The share of the answer's claims that the judge finds supported."""

    type: Literal["faithfulness"] = "faithfulness"
    threshold: Number | None = Field(default=0.8, ge=0, le=1)
    against: Literal["retrieved", "declared"] = "retrieved"
    """Only `declared` notices a faithful answer from the wrong page."""

    judged: ClassVar[bool] = True

    def lacks(self, case: Case) -> str | None:
        if self.against == "declared" and not (case.context or case.relevant):
            return "context or expected_sources"
        return None

    def score(self, attempt: Attempt) -> Outcome:
        context = self._context(attempt)
        claims = attempt.judge.claims(attempt.case.question, attempt.uncited_answer, context)
        if not claims:
            return Outcome(None, "the answer makes no claim")
        unsupported = [claim for claim in claims if claim.verdict != "supported"]
        reason = "; ".join(
            f'{claim.verdict.replace("_", " ")}: "{claim.text}"' for claim in unsupported[:3]
        )
        return Outcome((len(claims) - len(unsupported)) / len(claims), reason or None, claims)

    def _context(self, attempt: Attempt) -> list[str]:
        if self.against == "retrieved":
            return [hit.text for hit in attempt.retrieved if hit.text]
        case, documents = attempt.case, attempt.documents
        return case.context or [documents[id] for id in sorted(case.relevant) if id in documents]
