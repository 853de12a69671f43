"""Context.

The context is what the model was given: the target's `prompt_context`, else its `reranked`
passages, else its `retrieved` ones.
"""

from collections.abc import Iterable, Sequence, Set
from typing import ClassVar, Literal

from pydantic import Field

from eval_pipeline.checks.attempts import Attempt, Reported, UnreadableError
from eval_pipeline.checks.base import CONTEXT, Check, Outcome, PassOrFail, Reading, Scale
from eval_pipeline.checks.evidence import EvidenceCheck
from eval_pipeline.checks.layout import Overlap
from eval_pipeline.errors import clipped, counted
from eval_pipeline.options import Integer, Number
from eval_pipeline.targets.rows import Retrieval
from eval_pipeline.text.staleness import outdated
from eval_pipeline.text.substrings import contains
from eval_pipeline.text.words import words


class OfContext(Check):
    version: ClassVar[int] = 2
    reading: ClassVar[Set[Reading]] = {"labels", "pages", *CONTEXT}

    def blind(self, reported: Reported) -> str | None:
        return None

    def passages(self, attempt: Attempt) -> Sequence[Retrieval]:
        if attempt.reply.sparse and not all(hit.source_id for hit in attempt.context):
            raise UnreadableError("its record does not say which chunks the context has")
        return attempt.context


class ContextPrecision(OfContext, EvidenceCheck):
    """The share of the context's words that are evidence."""

    type: Literal["context_precision"] = "context_precision"

    def measure(self, found: Overlap) -> float:
        return found.shared / (found.distinct or 1)


class ContextRecall(OfContext, EvidenceCheck):
    """The share of the evidence's words that are in the context."""

    type: Literal["context_recall"] = "context_recall"

    def measure(self, found: Overlap) -> float:
        return found.shared / found.evidence


class ContextSufficiency(OfContext, EvidenceCheck):
    """Every quote lies whole in one passage of the context."""

    type: Literal["context_sufficiency"] = "context_sufficiency"
    threshold: Number | None = 1.0

    def score(self, attempt: Attempt) -> Outcome:
        share, reason, *_ = self.whole(attempt)
        return Outcome(float(share == 1), reason)


class ContextDuplication(OfContext):
    """The share of the context's words that repeat a place on a page, as overlapping chunks do."""

    type: Literal["context_duplication"] = "context_duplication"

    reading: ClassVar[Set[Reading]] = {"pages", *CONTEXT}

    @property
    def scale(self) -> Scale:
        return Scale(lower_is_better=True)

    def score(self, attempt: Attempt) -> Outcome:
        found = attempt.layout.overlap([], attempt.with_text(self.passages(attempt)))
        repeated = found.total - found.distinct
        reason = f"{repeated:,} of {counted(found.total, 'word')} repeated" if repeated else None
        return Outcome(repeated / (found.total or 1), reason)


class ContextFreshness(OfContext, PassOrFail):
    """Each passage of the context is on its page today, so the index is not stale.

    A title before a passage, its source after it, markup added or taken out, and a cut within a
    word do not count. Passages that name no page are looked for on all. Leave it out if your system
    rewrites passages, or also searches what is not in the `corpus`.
    """

    type: Literal["context_freshness"] = "context_freshness"
    threshold: Number | None = 1.0

    version: ClassVar[int] = 3
    reading: ClassVar[Set[Reading]] = {"pages", *CONTEXT}
    finds_stale_text: ClassVar[bool] = True

    def fault(self, attempt: Attempt) -> str | None:
        hits, pages = self.passages(attempt), attempt.documents
        if not pages:
            raise UnreadableError("the suite has no corpus to look in")
        if not any(attempt.layout.could_name_a_page(hit.source_id) for hit in hits):
            return self._stale_wherever(attempt, hits)
        for id, text in ((hit.source_id, hit.text or "") for hit in hits if hit.source_id):
            if id not in pages:
                return f'"{id}" is not in the corpus'
            if said := self._outdated(text, [pages[id]], attempt.originals.get(id, ())):
                return f'"{id}" no longer says "{clipped(said)}"'
        if hits and not any(hit.text for hit in hits):
            raise UnreadableError("the target gives no retrieved text")
        return None

    def _stale_wherever(self, attempt: Attempt, hits: Sequence[Retrieval]) -> str | None:
        texts = [hit.text for hit in hits if hit.text]
        if hits and not texts:
            raise UnreadableError("the target gives no retrieved text")
        for text in texts:
            ids = attempt.layout.likeliest_pages(text)
            pages = [attempt.layout.pages[id] for id in ids] or [""]
            originals = (each for id in ids for each in attempt.originals.get(id, ()))
            if said := self._outdated(text, pages, originals):
                return f'no page says "{clipped(said)}"'
        return None

    def _outdated(self, text: str, pages: list[str], originals: Iterable[str]) -> str | None:
        """An app may index a page's file, with the markup that our text leaves out."""
        forms = [*pages, *originals]
        if any(contains(form, text) for form in forms):
            return None
        said = outdated(text, forms[0], None)
        return said if said and all(outdated(text, form, None) for form in forms[1:]) else None


class ContextBudget(OfContext, PassOrFail):
    """The context has no more than `max_words`."""

    type: Literal["context_budget"] = "context_budget"
    threshold: Number | None = 1.0
    max_words: Integer = Field(ge=0, description="The most.")

    reading: ClassVar[Set[Reading]] = CONTEXT

    def fault(self, attempt: Attempt) -> str | None:
        size = sum(len(words(text)) for _, text in attempt.with_text(self.passages(attempt)))
        return f"{size:,} words, over {self.max_words:,}" if size > self.max_words else None
