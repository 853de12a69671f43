"""Where each case broke: the first stage that fails, or that differs from the baseline's."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, lru_cache, partial
from typing import NamedTuple

from eval_pipeline.checks.base import Reading
from eval_pipeline.checks.permissions import RETRIEVED
from eval_pipeline.checks.rows import Score
from eval_pipeline.datasets.cases import Case
from eval_pipeline.datasets.documents import Document
from eval_pipeline.datasets.inputs import DOCUMENT
from eval_pipeline.datasets.planted import planted_ids
from eval_pipeline.errors import some
from eval_pipeline.explain.diffs import quoted
from eval_pipeline.explain.explanation import Diagnosis, Stage
from eval_pipeline.explain.pair import Pair
from eval_pipeline.gate.comparison import Comparison
from eval_pipeline.phrases import Phrase, joined
from eval_pipeline.runtime.redaction import HIDDEN
from eval_pipeline.store.rows import Attribution
from eval_pipeline.store.tables import ANSWERS, SCORES
from eval_pipeline.targets.rows import Retrieval
from eval_pipeline.text.sentences import sentences
from eval_pipeline.text.staleness import outdated
from eval_pipeline.text.words import holds, terms

DEPTH = 50


class Look(NamedTuple):
    """What the engine shows beyond the record."""

    chunks: Mapping[str, list[str]]
    """By document."""
    rankings: Mapping[str, list[Retrieval]]
    """By case."""
    depth: int = DEPTH
    """How far down they go."""


def diagnose(
    pair: Pair,
    comparison: Comparison,
    shares: list[Attribution],
    look: Callable[[list[Case]], Look | None],
) -> list[Diagnosis]:
    """Of the cases that fell or lost their score; with no baseline, of those that fail."""
    if not (broken := _broken(pair, comparison)):
        return []
    answers = {(row.case_id, row.sample): row.answer for row in pair.after.record[ANSWERS]}
    blamed: dict[str, set[str]] = defaultdict(set)
    for row in shares:
        if row.contribution * pair.signs[row.check_name] < 0:
            blamed[row.case_id].add(row.input)
    inquiries = [
        _CaseInquiry(pair, scores, answers[id, scores[0].sample], blamed[id])
        for id, scores in broken.items()
    ]
    wanted = [inquiry.case for inquiry in inquiries if inquiry.missed]
    seen = look(wanted) if wanted else None
    return [inquiry.diagnosis(seen) for inquiry in inquiries]


def _broken(pair: Pair, comparison: Comparison) -> dict[str, list[Score]]:
    """By case, worst first: the lowest sample of each check that it fails."""
    fell = [(move.check_name, move.case_id) for move in comparison.moved if move.gain < 0]
    broken: dict[str, dict[str, Score]] = defaultdict(dict, {id: {} for _, id in fell})
    fallen = set(fell)
    rows = pair.after.record[SCORES]
    if not pair.alone:
        rows = [row for row in rows if row.score is None or row.case_id in broken]
    for row in sorted(rows, key=lambda r: (r.score or 0) * pair.signs[r.check_name]):
        key = row.check_name, row.case_id
        if pair.alone:
            scale = pair.checks[row.check_name].scale
            worst = scale.high if scale.lower_is_better else scale.low
            fails = row.passed is False or (row.passed is None and row.score == worst)
        else:
            lost = row.status == "skipped" and not pair.after.scores.get(key)
            fails = key in fallen or (lost and bool(pair.before.scores.get(key)))
        if fails:
            broken[row.case_id].setdefault(row.check_name, row)
    return {id: list(rows.values()) for id, rows in broken.items()}


class _Evidence(NamedTuple):
    """A quote, a page, or a quote on one of some pages."""

    quote: str | None
    pages: Sequence[str]

    def __str__(self) -> str:
        return Phrase("the evidence {}", quoted(self.quote)) if self.quote else f'"{self.pages[0]}"'

    def rank(self, hits: Sequence[Retrieval]) -> int | None:
        for hit in hits:
            placed = not self.pages or hit.source_id in (None, *self.pages)
            if placed and (
                holds(hit.text, self.quote)
                if self.quote and hit.text
                else hit.source_id in self.pages
            ):
                return hit.rank
        return None


class _CaseInquiry:
    def __init__(
        self, pair: Pair, scores: list[Score], answer: str | None, blamed: set[str]
    ) -> None:
        self._pair, self._scores, self._answer = pair, scores, answer or ""
        self.case = pair.cases[scores[0].case_id]
        self._pages_cleared = bool(blamed) and not any(n.startswith(DOCUMENT) for n in blamed)
        self._names = [row.check_name for row in scores]
        self._answer_failed = not all(pair.checks[name].only_ranks for name in self._names)
        self._hits = pair.after.hits(self.case.id, scores[0].sample)
        cutoffs = (getattr(pair.checks[name], "k", None) for name in self._names)
        self._counted = self._hits[: min(filter(None, cutoffs), default=None)]
        self._new_passages = pair.alone or not pair.same_passages(self.case.id)

    def diagnosis(self, look: Look | None) -> Diagnosis:
        steps: tuple[tuple[Stage, Callable[[], str | None]], ...] = (
            ("answer", partial(self._only_reading, "usage")),
            ("chunking", partial(self._only_reading, "index")),
            ("retrieval", partial(self._leaked, RETRIEVED)),
            ("answer", partial(self._leaked, "")),
            # A stale index comes first, since it makes the corpus beside the point.
            ("stale_index", self._stale),
            ("corpus", self._absent),
            ("chunking", lambda: self._split(look)),
            ("retrieval", lambda: self._unretrieved(look) or self._reordered()),
            ("corpus", self._page_edited),
            ("retrieval", self._reworded),
            ("judge", self._judge_moved),
            ("answer", self._answered),
        )
        stage, detail = next((stage, found) for stage, step in steps if (found := step()))
        place = self._place(look) if stage == "retrieval" else ()
        return Diagnosis(self.case.id, self._names, stage, detail, *place)

    def _place(self, look: Look | None) -> tuple[int | None, list[str]]:
        """Return the rank of what the case needs, and the other pages above that."""
        hits = (look and look.rankings.get(self.case.id)) or self._hits
        needed = self.missed or [_Evidence(None, [*self.case.relevant])]
        rank = needed[0].rank(hits)
        above = (hit.source_id for hit in (hits[: rank - 1] if rank else self._hits))
        return rank, [*dict.fromkeys(id for id in above if id and id not in self.case.relevant)]

    def _only_reading(self, reading: Reading) -> str | None:
        """What an answer took, and what the index holds, do not hang on what was retrieved."""
        if not all(reading in self._pair.checks[name].reads for name in self._names):
            return None
        worst = self._scores[0]
        return Phrase(
            "{}: {}", worst.check_name, worst.reason or Phrase("now {}", f"{worst.score or 0:g}")
        )

    def _leaked(self, way: str) -> str | None:
        """A forbidden page matters more than whatever else went wrong with the case."""
        own = (
            r for r in self._scores if self._pair.checks[r.check_name].type == "forbidden_sources"
        )
        leaks = (row for row in own if row.passed is False and (row.reason or "").startswith(way))
        return next((Phrase("{}: {}", row.check_name, row.reason or "") for row in leaks), None)

    def _texts(self, documents: Mapping[str, Document]) -> list[str]:
        """Of the expected pages or, if the case names none, of all."""
        return [documents[id].text for id in self.case.relevant or documents if id in documents]

    @cached_property
    def _quotes(self) -> list[str]:
        """An expected answer or a context is evidence too, if a page has it word for word."""
        pair, case = self._pair, self.case
        pages = self._texts(pair.documents) + self._texts(pair.old_documents)
        given = [*case.context, *filter(None, [case.expected_answer] * bool(case.relevant))]
        verbatim = [
            quote
            for quote in case.expected_evidence or given
            if any(holds(page, quote) for page in pages)
        ]
        certain = pair.alone or pair.without_old_text.intersection(pair.near(case.id))
        return case.expected_evidence if certain and case.expected_evidence else verbatim

    @cached_property
    def missed(self) -> list[_Evidence]:
        pages = list(self.case.relevant)
        wanted = [_Evidence(None, [page]) for page in pages if self._pair.reports_sources]
        if self._answer_failed and any(hit.text for hit in self._hits):
            wanted += (_Evidence(quote, pages) for quote in self._quotes)
        found = [each for each in wanted if self._new_passages and not each.rank(self._counted)]
        return found or [*filter(None, [self._lost_basis()])]

    def _lost_basis(self) -> _Evidence | None:
        """Return the sentence behind the old answer, if it exists and nothing as good came back."""
        pair, id = self._pair, self.case.id
        texts = [hit.text for hit in self._hits if hit.text]
        if pair.same_answer(id) or not (self._answer_failed and self._new_passages and texts):
            return None
        said, asked = ({*terms(text)} for text in (pair.before.answers[id], self.case.question))

        def fit(own: set[str]) -> tuple[int, int]:
            shared = len(own & said)
            is_source = shared and 2 * shared >= min(len(own), len(said))
            return (shared, len(own & asked)) if is_source else (0, 0)

        # A baseline file names the pages, and lacks the passages.
        old = [(hit.source_id, hit.text) for hit in pair.old_hits(id) if hit.text] or [
            (source, page.text)
            for source in pair.before.sources(id)
            if (page := pair.page(source, new=False))
        ]
        parts = ((fit(own), part, source) for source, text in old for part, own in _parts(text))
        best, basis, source = max(parts, key=lambda each: each[0], default=((0, 0), "", None))
        page = pair.documents.get(source or "")
        if best <= max((fit(own) for text in texts for _, own in _parts(text)), default=(0, 0)):
            return None
        is_there = holds(page.text, basis) if page else not pair.documents
        found = _Evidence(basis, [*filter(None, [source])])
        return found if is_there and not found.rank(self._hits) else None

    def _stale(self) -> str | None:
        pair = self._pair
        for hit in self._hits if "index" not in pair.after.stages else ():
            page, old = (
                side.get(hit.source_id or "") for side in (pair.documents, pair.old_documents)
            )
            change = pair.changed_among([hit.source_id or ""])
            if change and hit.source_id not in pair.after.document_ids:
                return Phrase('"{}" was retrieved, but is no longer in the corpus', hit.source_id)
            # What was just as stale in the baseline is not why the case fell.
            if not (page and hit.text and (change or self._new_passages)):
                continue
            parts = (outdated(part, page.text, old and old.text) for part in hit.text.split(HIDDEN))
            if said := next(filter(None, parts), None):
                return Phrase('the retrieved text {} is no longer on "{}"', quoted(said), page.id)
        return None

    def _absent(self) -> str | None:
        documents = self._pair.documents
        if not documents:
            return None
        own = planted_ids(self.case)
        if gone := [
            f'"{id}"' for id in self.case.relevant if id not in documents and id not in own
        ]:
            return Phrase("the corpus has no {}", some(gone))
        pages = self._texts(documents)
        for quote in self._quotes if not self._pages_cleared else ():
            if not any(holds(page, quote) for page in pages):
                named = some([f'"{id}"' for id in self.case.relevant])
                where = Phrase("on {}", named) if named else Phrase("in the corpus")
                return Phrase("the evidence {} is not {}", quoted(quote), where)
        return None

    def _split(self, look: Look | None) -> str | None:
        pair = self._pair
        rechunked = pair.near(self.case.id) or pair.inputs_from("chunks") & pair.changes.keys()
        if not (look and self.missed and (pair.alone or rechunked)):
            return None
        pages = self.case.relevant or look.chunks
        for quote in self._quotes:
            whole = any(holds(page, quote) for page in self._texts(pair.documents))
            chunks = (text for id in pages for text in look.chunks.get(id, ()))
            if whole and not any(holds(text, quote) for text in chunks):
                return Phrase("the evidence {} is split between chunks", quoted(quote))
        return None

    def _unretrieved(self, look: Look | None) -> str | None:
        if not self.missed:
            return None
        deep = look.rankings.get(self.case.id) if look else None
        evidence = self.missed[0]
        if rank := evidence.rank(deep or self._hits):
            place = Phrase("is at rank {}, outside the top {}", rank, len(self._counted))
            return Phrase("{} {}{}", evidence, place, self._behind(self._counted))
        place = Phrase("was not retrieved")
        old = [] if self._pair.alone else self._pair.old_hits(self.case.id)
        if look and deep:
            place = Phrase("is not in the top {}", look.depth)
        elif was := evidence.rank([hit for hit in old if hit.text or not evidence.quote]):
            place = Phrase("was at rank {}, and is no longer retrieved", was)
        return Phrase(
            "{} {}{}", evidence, place, self._behind(self._counted, Phrase("and the first are"))
        )

    def _reordered(self) -> str | None:
        pair, id = self._pair, self.case.id
        for page in self.case.relevant:
            evidence = _Evidence(None, [page])
            steps = pair.followed[id][1] if id in pair.followed else {}
            then = _Evidence(None, [page, *(old for old in steps if steps[old] == page)])
            was, now = then.rank(pair.before.hits(id)), evidence.rank(self._hits)
            if not now:
                continue
            behind = self._behind(self._hits[: now - 1])
            if was and now > was and not pair.alone:
                return Phrase("{} fell from rank {} to {}{}", evidence, was, now, behind)
            if pair.alone and now > len(self.case.relevant) and not self._answer_failed:
                return Phrase("{} is only at rank {}{}", evidence, now, behind)
        if self._answer_failed and (self.case.relevant or pair.same_ranking(id)):
            return None
        listed = some([hit.chunk_id or hit.source_id or "(no id)" for hit in self._counted])
        return (
            Phrase("it retrieves {}", listed or Phrase("nothing"))
            if pair.alone
            else Phrase("it now retrieves {}", listed or Phrase("nothing"))
        )

    def _behind(self, hits: Sequence[Retrieval], lead: str = "") -> str:
        """What stands above the evidence. Newcomers, if there are any, are what displaced it."""
        old = {(hit.source_id, hit.chunk_id) for hit in self._pair.before.hits(self.case.id)}
        new = [hit for hit in hits if (hit.source_id, hit.chunk_id) not in old]
        names = list(dict.fromkeys(_name(hit, self.case) for hit in new or hits))
        return (
            Phrase(
                ", {} {}",
                Phrase("displaced by") if new else lead or Phrase("behind"),
                some(names, 3),
            )
            if names
            else ""
        )

    def _page_edited(self) -> str | None:
        pair, id = self._pair, self.case.id
        if self._pages_cleared:
            return None
        judged = any(pair.checks[name].judged for name in self._names)
        if judged and pair.same_answer(id) and (near := pair.near(id)):
            return Phrase(
                "the answer is the same, but is judged against another text of {}", some(near)
            )
        expected = pair.changed_among(self.case.relevant)
        if expected and not self._quotes and not pair.same_answer(id):
            return Phrase(
                "{}, which the case expects, changed, and so did the answer", some(expected)
            )
        return None

    def _reworded(self) -> str | None:
        pair, id = self._pair, self.case.id
        if pair.same_ranking(id) and not (pair.same_passages(id) or self._quotes):
            return Phrase("the same sources came back with other text")
        return None

    def _judge_moved(self) -> str | None:
        pair, id = self._pair, self.case.id
        if pair.alone or not pair.same_answer(id) or self._new_passages:
            return None
        judged = any(pair.checks[name].judged for name in self._names)
        return Phrase("the answer is the same, and only the judge moved") if judged else None

    def _answered(self) -> str:
        pair, id = self._pair, self.case.id
        worst = next(row for row in self._scores if not pair.checks[row.check_name].only_ranks)
        reason = Phrase("{}: {}", worst.check_name, worst.reason) if worst.reason else None
        if reason and "usage" in pair.checks[worst.check_name].reads:
            return reason
        given = [q for q in self._quotes if _Evidence(q, list(self.case.relevant)).rank(self._hits)]
        if given and not any(holds(self._answer, quote) for quote in self._quotes):
            return Phrase(
                "the evidence {} was retrieved, but is not in the answer", quoted(given[0])
            )
        if self.case.relevant and pair.reports_sources and not self.missed and self._new_passages:
            found = Phrase("the expected pages were retrieved")
        elif pair.alone or pair.same_answer(id):
            found = Phrase("no earlier stage is seen to fail")
        else:
            found = Phrase("the answer changed")
            if pair.reports_sources and not self._new_passages:
                found += Phrase(", from the same passages")
        return joined("; ", [found, reason])


@lru_cache(maxsize=256)
def _parts(text: str) -> list[tuple[str, set[str]]]:
    """Return each sentence with its terms. Many cases retrieve the same page."""
    return [(sentence, {*terms(sentence)}) for sentence in sentences(text)]


def _name(hit: Retrieval, case: Case) -> str:
    own = hit.source_id in case.relevant
    return f'"{(hit.chunk_id if own else None) or hit.source_id or "(no id)"}"'
