"""Citations.

These read the target's own `citations`. If it reports none, they read those
[in the answer](reading.md#citations), such as `[fares]`, a link, or `[2]` for the second passage.
"""

import re
from collections.abc import Collection, Set
from typing import Annotated, ClassVar, Literal
from urllib.parse import unquote

from pydantic import AfterValidator, Field

from eval_pipeline.checks.attempts import Attempt, UnreadableError
from eval_pipeline.checks.base import Check, Outcome, PassOrFail, Reading
from eval_pipeline.checks.strings import Pattern
from eval_pipeline.datasets.cases import Case
from eval_pipeline.datasets.documents import Document
from eval_pipeline.datasets.source_names import SourceNames
from eval_pipeline.errors import some
from eval_pipeline.options import Number
from eval_pipeline.text.citations import Citation, citation_of


def _has_one_group(pattern: str) -> str:
    if re.compile(pattern).groups != 1:
        raise ValueError(r"needs one group, round the id, as in 'Source: (\S+)'.")
    return pattern


class CitationCheck(Check):
    pattern: Annotated[Pattern, AfterValidator(_has_one_group)] | None = Field(
        default=None, description="Your own form of citation, with a group round the id."
    )

    version: ClassVar[int] = 2
    reading: ClassVar[Set[Reading]] = {"labels", "answer", "pages", "citations"}

    def cited(self, attempt: Attempt) -> list[str]:
        """Each source once: by its id, or as it is written if it has not just one."""
        reply, hits, case = attempt.reply, attempt.retrieved, attempt.case
        if self.pattern:
            citations = [*map(citation_of, re.findall(self.pattern, attempt.parsed.visible))]
        elif reply.citations is None and (reply.sparse or attempt.reported.citations):
            raise UnreadableError("the target reports no citations for this answer")
        elif reply.citations is None:
            citations = attempt.parsed.citations
        else:
            citations = [*map(citation_of, reply.citations)]
        own = {*case.relevant, *case.expected_citations, *(h.source_id or "" for h in hits)} - {""}
        # With no corpus, the case's own sources are all that a file's name can be matched to.
        others = () if attempt.documents else [Document(id, "", "") for id in sorted(own)]
        resolvers = attempt.names, SourceNames(own, others, attempt.conventions.where)
        chunks = {hit.chunk_id: hit.source_id for hit in hits if hit.source_id}
        ranks = {hit.rank: hit.source_id or hit.chunk_id for hit in hits}

        def resolved(citation: Citation) -> str | None:
            written = citation.names[0]
            if written in own or written in attempt.documents or written in attempt.layout.page_of:
                return written
            if id := chunks.get(written) or ranks.get(citation.rank or 0):
                return id
            found = (each.matches(name) for name in citation.names for each in resolvers)
            if ids := next(filter(None, found), None):
                return written if ids[1:] else ids[0]
            return None if citation.is_link and is_passed_on(written, attempt) else written

        return list(dict.fromkeys(filter(None, map(resolved, citations))))


def is_passed_on(address: str, attempt: Attempt) -> bool:
    """A link that stands in what was retrieved is passed on from there, and cites nothing."""
    texts = [hit.text for hit in attempt.retrieved if hit.text]
    for id in (hit.source_id or "" for hit in attempt.retrieved if not hit.text):
        texts += [attempt.documents.get(id, ""), *attempt.originals.get(id, ())]
    whole = re.compile(re.escape(address.rstrip("/")) + r"/?(?![\w/-])")
    return any(whole.search(unquote(text)) for text in texts)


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
        unknown = [id for id in self.cited(attempt) if id not in known and id not in pages]
        for name in unknown:
            if (ids := attempt.names.matches(name))[1:]:
                return f'"{name}" fits several documents: {some(ids)}'
        quoted = [f'"{name}"' for name in unknown]
        return f"there is no {some(quoted)}" if unknown else None
