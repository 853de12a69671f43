"""Whether the answer says only what its sources say."""

from collections.abc import Set
from typing import ClassVar, Literal

from pydantic import Field

from eval_pipeline.checks.base import Attempt, Check, Outcome, Reading, Reported
from eval_pipeline.datasets.cases import Case
from eval_pipeline.judges.claims import supported_share, unsupported
from eval_pipeline.options import Number


class Faithfulness(Check):
    """The share of the answer's claims that the judge finds supported."""

    type: Literal["faithfulness"] = "faithfulness"
    threshold: Number | None = Field(default=0.8, ge=0, le=1)
    against: Literal["retrieved", "declared"] = "retrieved"
    """Only `declared` notices a faithful answer from the wrong page."""

    judged: ClassVar[bool] = True

    @property
    def reads(self) -> Set[Reading]:
        return (
            {"answer", "passages"} if self.against == "retrieved" else {"labels", "answer", "pages"}
        )

    def lacks(self, case: Case) -> str | None:
        if self.against == "declared" and not (case.context or case.relevant):
            return "context or expected_sources"
        return None

    def blind(self, reported: Reported) -> str | None:
        if self.against == "retrieved" and not reported.retrieval:
            return "the target does not report what it retrieved"
        return super().blind(reported)

    def score(self, attempt: Attempt) -> Outcome:
        try:
            context = self._context(attempt)
        except KeyError as error:
            return Outcome(None, error.args[0])
        claims = attempt.judge.claims(attempt.case.question, attempt.uncited_answer, context)
        if not claims:
            return Outcome(None, "the answer makes no claim")
        return Outcome(supported_share(claims), unsupported(claims), claims)

    def _context(self, attempt: Attempt) -> list[str]:
        """Raises KeyError for a text that is unknown: judging without it would blame the answer."""
        case, documents = attempt.case, attempt.documents
        where = "it is not in the corpus" if documents else "the suite has no corpus to look in"
        if self.against == "declared":
            if not (case.context or documents):
                raise KeyError(f"the case has no context, and {where}")
            # A page that was deleted supports nothing.
            return case.context or [
                documents[id] for id in sorted(case.relevant) if id in documents
            ]
        for hit in attempt.retrieved:
            if hit.text is None and hit.source_id not in documents:
                source = f' of "{hit.source_id}"' if documents else ""
                raise KeyError(f"the target gives no retrieved text{source}, and {where}")
        return [
            documents[hit.source_id or ""] if hit.text is None else hit.text
            for hit in attempt.retrieved
        ]
