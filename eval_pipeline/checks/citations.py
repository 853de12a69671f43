"""Citations.

These read the target's own `citations`. If it reports none, they read `[fares]`, `[fares, keys]`
and `(source: fares)` in the answer, where `[2]` stands for the second passage.
"""

import re
from collections.abc import Collection, Set
from typing import Annotated, ClassVar, Literal

from pydantic import AfterValidator, Field

from eval_pipeline.checks.attempts import Attempt, UnreadableError
from eval_pipeline.checks.base import Check, Outcome, PassOrFail, Reading
from eval_pipeline.checks.strings import Pattern
from eval_pipeline.datasets.cases import Case
from eval_pipeline.datasets.source_names import document_id
from eval_pipeline.messages.errors import some
from eval_pipeline.options import Number
from eval_pipeline.text.citations import cited


def _has_one_group(pattern: str) -> str:
    if re.compile(pattern).groups != 1:
        raise ValueError(r"needs one group, round the id, as in 'Source: (\S+)'.")
    return pattern


class CitationCheck(Check):
    pattern: Annotated[Pattern, AfterValidator(_has_one_group)] | None = Field(
        None, description="Your own form of citation, with a group round the id."
    )

    reading: ClassVar[Set[Reading]] = {"labels", "answer", "pages", "citations"}

    def cited(self, attempt: Attempt) -> list[str]:
        """Each source once, by its id."""
        reply, hits, case = attempt.reply, attempt.retrieved, attempt.case
        own = {*case.relevant, *case.expected_citations, *(h.source_id or "" for h in hits)} - {""}
        if self.pattern:
            names = re.findall(self.pattern, attempt.answer)
        elif reply.citations is None and (reply.sparse or attempt.reported.citations):
            raise UnreadableError("the target reports no citations for this answer")
        else:
            names = cited(attempt.answer, own) if reply.citations is None else reply.citations
        places = {hit.chunk_id: hit.source_id for hit in hits if hit.chunk_id}
        places |= {str(hit.rank): hit.source_id for hit in hits}
        ids = (
            document_id(name, own)
            or document_id(name, attempt.documents)
            or places.get(name)
            or name
            for name in names
        )
        return list(dict.fromkeys(ids))


class AgainstExpected(CitationCheck):
    needs: ClassVar[str | None] = "expected_citations or expected_sources"

    def measure(self, right: int, cited: int, expected: int) -> float | None:
        raise NotImplementedError

    def lacks(self, case: Case) -> str | None:
        return None if case.expected_citations or case.relevant else self.needs

    def score(self, attempt: Attempt) -> Outcome:
        given = self.cited(attempt)
        expected = dict.fromkeys(attempt.case.expected_citations or attempt.case.relevant)
        value = self.measure(sum(id in expected for id in given), len(given), len(expected))
        reason = f"cites {some(given) or 'nothing'}; expected {some(list(expected))}"
        return Outcome(value, None if value == 1 else reason)


class CitationPrecision(AgainstExpected):
    """The share of the cited sources that were expected. An answer that cites none is skipped."""

    type: Literal["citation_precision"] = "citation_precision"

    def measure(self, right: int, cited: int, expected: int) -> float | None:
        return right / cited if cited else None


class CitationRecall(AgainstExpected):
    """The share of the expected sources that are cited."""

    type: Literal["citation_recall"] = "citation_recall"

    def measure(self, right: int, cited: int, expected: int) -> float | None:
        return right / expected


class CitationF1(AgainstExpected):
    """The harmonic mean of `citation_precision` and `citation_recall`."""

    type: Literal["citation_f1"] = "citation_f1"

    def measure(self, right: int, cited: int, expected: int) -> float | None:
        return 2 * right / (cited + expected)


class CitationsExist(CitationCheck, PassOrFail):
    """Each citation names a page of the corpus or, if there is none, one that was retrieved."""

    type: Literal["citations_exist"] = "citations_exist"
    threshold: Number | None = 1.0

    reading: ClassVar[Set[Reading]] = {"answer", "pages", "citations"}

    def fault(self, attempt: Attempt) -> str | None:
        known: Collection[str | None] = attempt.documents or attempt.layout.page_of
        if not (known or (attempt.reported.retrieval and attempt.reported.source_ids)):
            raise UnreadableError("there is no corpus, and the target does not name its sources")
        known, pages = known or {hit.source_id for hit in attempt.retrieved}, attempt.layout.pages
        unknown = [f'"{id}"' for id in self.cited(attempt) if id not in known and id not in pages]
        return f"there is no {some(unknown)}" if unknown else None
