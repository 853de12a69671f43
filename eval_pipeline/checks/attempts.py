"""One answer to one case, with all that a check may read."""

import json
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, NamedTuple

from eval_pipeline.checks.layout import Layout
from eval_pipeline.datasets.cases import Case
from eval_pipeline.datasets.documents import Document
from eval_pipeline.datasets.excerpts import Page, as_they_stand
from eval_pipeline.datasets.forbidden import Forbidden
from eval_pipeline.datasets.planted import planted_documents, planting_of
from eval_pipeline.datasets.source_names import SourceNames
from eval_pipeline.judges.base import Judge
from eval_pipeline.judges.offline.choice import OfflineJudge
from eval_pipeline.runtime.redaction import AbsentSecretError, Redactor
from eval_pipeline.targets.rows import Answer, Retrieval, by_case
from eval_pipeline.targets.setup import USUAL, Conventions, no_answers
from eval_pipeline.text.answers import ParsedAnswer, parsed

_CITES = re.compile(r"\[|\w\.[a-z]{2}")


class UnreadableError(Exception):
    """The target tells too little for a check, which is skipped with this reason."""


class Reported(NamedTuple):
    """What the target tells at all. A check that reads anything else is skipped."""

    answer: bool = True
    retrieval: bool = True
    source_ids: bool = True
    citations: bool = False
    tool_calls: bool = False
    last_order: bool = False
    """Whether what it retrieved has been reranked already, if it reranks at all."""


@dataclass(frozen=True)
class _Known:
    """The names that an answer may cite."""

    retrieved: Collection[str | None]
    names: SourceNames

    def __contains__(self, name: object) -> bool:
        return name in self.retrieved or name in self.names


class Attempt(NamedTuple):
    case: Case
    reply: Answer
    retrieved: Sequence[Retrieval]
    documents: Mapping[str, str]
    """The text of each document, by id."""
    layout: Layout
    reported: Reported
    names: SourceNames
    """It resolves the names of the corpus's documents."""
    forbidden: Forbidden
    """It resolves the labels of forbidden sources."""
    conventions: Conventions
    secrets: Collection[str] = ()
    """Those that the reply holds. Nothing that a check says of it may repeat them."""
    judge: Judge = OfflineJudge()
    """That of the check which is reading it."""
    originals: Mapping[str, Sequence[str]] = {}
    """By id, as `Document` describes them."""
    accepted: Callable[[str], Sequence[str | None]] = no_answers
    """The baseline's answers to a case."""

    @property
    def answer(self) -> str:
        return self.reply.answer or ""

    @property
    def parsed(self) -> ParsedAnswer:
        ids = (
            frozenset(hit.source_id for hit in self.retrieved) if _CITES.search(self.answer) else ()
        )
        return parsed(self.answer, _Known(ids, self.names), self.conventions.refusals)

    @property
    def earlier(self) -> list[str]:
        """What the baseline's answers to this case say, as far as their text is kept."""
        return [parsed(text).text for text in dict.fromkeys(self.accepted(self.case.id)) if text]

    @property
    def tool_results(self) -> list[str]:
        calls = json.loads(self.reply.tool_calls or "[]")
        return [call["result"] for call in calls if call.get("result")]

    @property
    def reranked(self) -> Sequence[Retrieval]:
        if self.reply.reranked is None:
            if self.reported.last_order:
                return self.retrieved
            raise UnreadableError("the target does not report a reranked order")
        return self._passages(self.reply.reranked)

    @property
    def candidates(self) -> Sequence[Retrieval]:
        """What was retrieved, before any reranking."""
        if (sources := self.reply.candidates) is None:
            return self.retrieved
        return [Retrieval(*self.reply.key, rank, id) for rank, id in enumerate(sources, 1)]

    @property
    def context(self) -> Sequence[Retrieval]:
        """What the model was given: the last list of passages that the target reports."""
        if self.reply.sparse and self.reply.prompt_context is None:
            raise UnreadableError("its record does not give the context")
        if listed := self.reply.prompt_context or self.reply.reranked:
            return self._passages(listed)
        if not self.reported.retrieval:
            raise UnreadableError("the target does not report what it retrieved")
        return self.retrieved

    def _passages(self, listed: str) -> list[Retrieval]:
        """One that comes as an id alone has the text that was retrieved under it, in turn."""
        known: dict[str | None, list[str | None]] = {}
        for hit in self.retrieved:
            known.setdefault(hit.source_id, []).append(hit.text)
        passages = []
        for rank, item in enumerate(json.loads(listed), 1):
            texts = known.get(item["id"], [None])
            text = item["text"] or (texts.pop(0) if texts[1:] else texts[0])
            passages.append(Retrieval(*self.reply.key, rank, item["id"], text=text))
        return passages

    def with_text(self, hits: Sequence[Retrieval]) -> list[tuple[str | None, str]]:
        """Each one's source and text. One that came as an id alone stands for its document."""
        documents = self.documents
        for hit in hits:
            if hit.text is None and hit.source_id not in documents:
                of = f' of "{hit.source_id}"' * bool(documents or self.reply.sparse)
                where = (
                    "it is not in the corpus" if documents else "the suite has no corpus to look in"
                )
                raise UnreadableError(f"the target gives no retrieved text{of}, and {where}")
        return [
            (hit.source_id, documents[hit.source_id or ""] if hit.text is None else hit.text)
            for hit in hits
        ]

    def as_read(self, hits: Sequence[Retrieval]) -> list[str]:
        """Return each one's text as a reader of its page sees it. Only that supports a claim."""
        return self.in_their_pages(self.with_text(hits))

    def in_their_pages(self, passages: Iterable[tuple[str | None, str]]) -> list[str]:
        def pages(source: str | None, text: str) -> list[Page]:
            ids = [source or ""] if source in self.documents else self.layout.likeliest_pages(text)
            known = (id for id in ids if id in self.documents)
            return [Page(self.documents[id], self.originals.get(id, ())) for id in known]

        return as_they_stand((text, pages(source, text)) for source, text in passages)


Attempts = Mapping[tuple[str, int], Attempt]
"""By case and sample."""


def attempts_of(
    cases: list[Case],
    answers: list[Answer],
    retrievals: list[Retrieval],
    corpus: Sequence[Document],
    layout: Layout | None = None,
    secrets: Sequence[str] = (),
    conventions: Conventions = USUAL,
    elsewhere: Collection[str] = (),
    *,
    ranks_last: bool = False,
    accepted: Callable[[str], Sequence[str | None]] = no_answers,
) -> dict[tuple[str, int], Attempt]:
    """Each is as the target gave it. `secrets` are the target's, which it may have held.

    `elsewhere` is what the target reports for cases that are not among these.
    """
    redactor = Redactor(secrets) if any(row.hidden for row in answers) else None
    case_by_id, retrieved = {case.id: case for case in cases}, by_case(retrievals)
    documents = {document.id: document.text for document in corpus}
    originals = {each.id: each.originals for each in corpus if each.originals}
    layout, names = layout or Layout(documents), SourceNames((), corpus, conventions.where)
    # Once a target reports any retrieval, a case with none has retrieved nothing, and scores 0.
    retrieval, cites, calls = (
        name in elsewhere or any(getattr(answer, name) is not None for answer in answers)
        for name in ("retrieved", "citations", "tool_calls")
    )
    ids = not retrievals or any(hit.source_id for hit in retrievals)
    told = ids, cites, calls, ranks_last
    kinds = [[Reported(a, r, *told) for r in (False, True)] for a in (False, True)]

    forbidden = Forbidden(names)

    @cache
    def with_planted(id: str) -> dict[str, Any]:
        pages = {each.id: each for each in corpus}
        planted = planted_documents(planting_of(case_by_id[id]), pages)
        own = SourceNames((), (pages | planted).values(), conventions.where)
        return {
            "documents": documents | {id: each.text for id, each in planted.items()},
            "originals": {id: each for id, each in originals.items() if id not in planted},
            "names": own,
            "forbidden": Forbidden(own),
        }

    def attempt(row: Answer) -> Attempt:
        retrieves = row.retrieved is not None if row.sparse else retrieval
        reported = kinds[row.answer is not None][retrieves]
        hits = retrieved.get(row.key, ())
        stored = Attempt(
            case_by_id[row.case_id].given(hit.source_id for hit in hits),
            row,
            hits,
            documents,
            layout,
            reported,
            names,
            forbidden,
            conventions,
            originals=originals,
            accepted=accepted,
        )
        if stored.case.planted_pages:
            stored = stored._replace(**with_planted(row.case_id))
        return _restored(stored, redactor) if redactor and row.hidden else stored

    return {row.key: attempt(row) for row in answers}


def _restored(attempt: Attempt, redactor: Redactor) -> Attempt:
    """One whose secrets this process lacks is an error, since no check could see them."""
    row, used = attempt.reply, set[str]()
    restore = partial(redactor.restore, hidden=json.loads(row.hidden or "{}"), used=used)
    try:
        fields = {key: restore(getattr(row, key)) for key in ("answer", "citations")}
        passages = "reranked", "prompt_context", "other_passages"
        for key in ("tool_calls", "verified_claims", *passages):
            if listed := getattr(row, key):
                fields[key] = json.dumps(restore(json.loads(listed)))
        hits = [Retrieval._make(map(restore, hit)) for hit in attempt.retrieved]
    except AbsentSecretError as absent:
        error = f"its reply held {absent}, which is not stored, and which this process lacks."
        return attempt._replace(reply=row._replace(error=error))
    return attempt._replace(reply=row._replace(**fields), retrieved=hits, secrets=used)
