"""Labels that follow their passages to the pages on which those are today."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache, cached_property, partial
from itertools import chain, islice, product
from typing import NamedTuple

from eval_pipeline.datasets.cases import Case
from eval_pipeline.datasets.documents import Document, renamed
from eval_pipeline.datasets.passages import Destination, Followed, destination, passage_of
from eval_pipeline.datasets.planted import planted_ids
from eval_pipeline.datasets.standing import Edits, Standing
from eval_pipeline.datasets.text_flow import TextFlow
from eval_pipeline.errors import counted, some
from eval_pipeline.notices import Doubt, notice
from eval_pipeline.store.record import Record
from eval_pipeline.store.rows import CaseRow
from eval_pipeline.store.store import Store
from eval_pipeline.store.tables import CASES, RETRIEVALS, RUNS
from eval_pipeline.store.texts import chunks_of, documents_of
from eval_pipeline.suite.model import Suite
from eval_pipeline.targets.rows import Retrieval, by_case

MOST_GUESSES = 200


class Following(NamedTuple):
    cases: list[Case]
    """They name today's pages. A drafted one that is not to be asked is suspended."""
    moves: dict[str, Followed]
    standings: dict[str, Standing]


def follow(
    suite: Suite,
    cases: list[Case],
    documents: list[Document],
    accepted: Record | None,
    stand_in: Record | None = None,
) -> Following:
    """Labels follow from the run that is compared with: the `stand_in`, else the baseline."""
    if not documents:
        return Following(cases, {}, {})
    origin = stand_in or accepted or Record.of({})
    if origin.origins:
        each = [
            follow(suite, [case for case in cases if case.id in ids], documents, accepted, part)
            for part, ids in origin.shared_out(case.id for case in cases)
        ]
        by_id = {case.id: case for part in each for case in part.cases}
        return Following(
            [by_id[case.id] for case in cases],
            {id: moves for part in each for id, moves in part.moves.items()},
            {id: standing for part in each for id, standing in part.standings.items()},
        )
    follower = _Follower(suite, documents, origin)
    found = {case.id: moves for case in cases if (moves := follower.moves_of(case))}
    cases = [found[case.id].applied_to(case) if case.id in found else case for case in cases]
    standings = _standings(cases, follower, accepted)
    cases = [
        standings[case.id].applied_to(case, is_watched=suite.finds_stale_text(case))
        if case.id in standings
        else case
        for case in cases
    ]
    _notice_moves({id: moves for id, moves in found.items() if id not in standings})
    _notice_lost([case for case in cases if case.id not in standings], found, follower)
    return Following(cases, found, standings)


def _standings(
    cases: list[Case], follower: "_Follower", accepted: Record | None
) -> dict[str, Standing]:
    if not (drafted := [case for case in cases if case.drafted_by and not case.suspended]):
        return {}
    flow, pages = follower.flow, {id: each.text for id, each in follower.today.items()}
    edits = Edits(pages, flow, follower.unread, drafted)
    lost = {row.case_id: row.state == "retired" for row in (accepted[CASES] if accepted else ())}
    found = ((c.id, edits.standing_of(c, is_accepted=lost.get(c.id))) for c in drafted)
    standings = {id: standing for id, standing in found if standing}
    # A loss that the stand-in has too is still a loss, whatever like sentence is left.
    for row in (row for row in follower.origin[CASES] if row.state == "gone"):
        if row.case_id in standings and standings[row.case_id].state == "outdated":
            standings[row.case_id] = Standing.model_validate_json(row.standing or "")
    places = (each.place for each in standings.values() if each.state == "outdated")
    if accepted and (unread := sorted({each.page for each in places if each} & follower.unread)):
        told = (
            f"The old text of {some(unread)} is in neither the store nor git, so a lost passage "
            "cannot be told from an edited one. In CI, fetch the whole history."
        )
        notice(Doubt(told))
    return standings


class _Follower:
    def __init__(self, suite: Suite, documents: list[Document], origin: Record) -> None:
        self._suite, self.origin = suite, origin
        self.today = {each.id: each for each in documents}
        self.former = {each.id: each for each in origin.listed_documents()}
        self._renamed = renamed(self.former.values(), documents)
        then = origin.document_hashes().items()
        differing = then ^ {(each.id, each.hash) for each in documents}
        self._changed = {id for id, _ in differing} - {*self._renamed, *self._renamed.values()}
        if not origin[RUNS]:
            self._changed = set()
        # A log cannot be asked again, so it keeps the pages of its time.
        self._may_move = suite.target.live and len(self._changed) > 1
        remembers = any(row.followed for row in origin[CASES])
        self._split_into = cache(lambda page: self.flow.split_into(page))
        self._is_idle = not (self._may_move or self._renamed or remembers)

    @cached_property
    def _rows(self) -> dict[str, CaseRow]:
        return {row.case_id: row for row in self.origin[CASES]}

    @cached_property
    def flow(self) -> TextFlow:
        old = documents_of(self._suite, self.origin, self._changed)
        known = (
            id for id in self._changed & self.today.keys() if id in old or id not in self.former
        )
        return TextFlow(
            {id: each.text for id, each in old.items()}, {id: self.today[id].text for id in known}
        )

    @property
    def unread(self) -> set[str]:
        """The pages whose old text is not known."""
        if not self.origin[RUNS]:
            return set(self.today)
        return (self._changed & self.former.keys()) - self.flow.before.keys()

    def moves_of(self, case: Case) -> Followed | None:
        if self._is_idle or not (case.expected_sources or case.expected_citations):
            return None
        row = self._rows.get(case.id)
        if moves := self._from(case, row and row.moves):
            return moves
        if not (row and self._may_move and self._changed.intersection(case.pages)):
            return None
        # Labels that were rewritten to just where they would have followed are the same labels.
        for before in self._undone(case) if case.labels_hash not in row.labels_hashes else ():
            moves = self._from(before, None) if before.labels_hash == row.labels_hash else None
            if moves and before.relabelled(moves.pages) == case:
                return moves.model_copy(update={"is_written": True})
        return None

    def _from(self, case: Case, earlier: Followed | None) -> Followed | None:
        remembered = earlier if earlier and not earlier.is_written else None
        pages, unclear, either = {}, {}, dict[str, list[str]]()
        for label in case.pages:
            page = remembered.pages.get(label, label) if remembered else label
            found = self._destination(case, label, page)
            known = remembered.either.get(label, ()) if remembered else ()
            places = {*found.pages, *known} & self.today.keys() if found.is_clear else set()
            either |= {label: sorted(places)} if len(places) > 1 else {}
            if not found.is_clear:
                unclear[page] = list(found.pages)
            pages[label] = found.pages[0] if found.is_clear and found.pages else page
        pages = {label: page for label, page in pages.items() if page != label}
        if not (pages or unclear or either):
            return None
        named = (self.former[id] for id in pages if id in self.former)
        names = {each.id: [each.path or "", *(each.names or ())] for each in named}
        return Followed(
            labels_hash=case.labels_hash,
            sources=case.expected_sources,
            citations=case.expected_citations,
            pages=pages,
            unclear=unclear,
            either=either,
            names=names | (remembered.names if remembered else {}),
        )

    def _destination(self, case: Case, label: str, page: str) -> Destination:
        if page in self._renamed:
            return Destination([self._renamed[page]])
        counts = label in case.relevant or label in case.expected_citations
        if not (self._may_move and counts and page in self._changed and page in self._losers):
            return Destination()
        read = partial(self._retrieved, case.id, page)
        found = destination(passage_of(case, page, self.flow.before[page], read), self.flow)
        if (found.is_clear and found.pages) or not (parts := self._split_into(page)):
            return found
        # Nothing was lost, so the passage is on one of them, and any will do.
        return Destination(found.pages or [*[page] * (page in self.today), *parts])

    @cached_property
    def _losers(self) -> set[str]:
        """The pages that lost text, if another gained any."""
        gainers = {each.page for each in self.flow.gained}
        return {each.page for each in self.flow.lost if len(gainers) > (each.page in gainers)}

    def _undone(self, case: Case) -> Iterator[Case]:
        """The case with each choice of pages from which its own may have got their text."""
        sources = [self._sources(page) if page in self._changed else [page] for page in case.pages]
        for choice in islice(product(*sources), MOST_GUESSES):
            yield case.relabelled(dict(zip(case.pages, choice, strict=True)))

    def _sources(self, page: str) -> list[str]:
        """Return the page, then those that gave it most text, and then others that lost any."""
        others = islice(self._losers, MOST_GUESSES)
        return [*dict.fromkeys(chain([page], self._givers.get(page, ()), others))]

    @cached_property
    def _givers(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for (old, new), size in self.flow.shared.most_common():
            if size:
                found[new].append(old)
        return found

    @cached_property
    def _hits(self) -> dict[tuple[str, int], list[Retrieval]]:
        whole = Store(self._suite.store_path).behind(self.origin)
        return by_case((whole or self.origin)[RETRIEVALS])

    @cached_property
    def _chunks(self) -> dict[str | None, str]:
        texts = {id: self.flow.before[id] for id in self._losers}
        cache = Store(self._suite.store_path).cache(fresh=False)
        return {each.chunk_id: each.text for each in chunks_of(self.origin, texts, cache) or ()}

    def _retrieved(self, case_id: str, page: str) -> Sequence[str]:
        hits = (hit for hit in self._hits.get((case_id, 0), ()) if hit.source_id == page)
        return [text for hit in hits if (text := hit.text or self._chunks.get(hit.chunk_id))]


def _notice_moves(found: dict[str, Followed]) -> None:
    moved: dict[str, dict[str, str]] = defaultdict(dict)
    split: dict[tuple[str, tuple[str, ...]], list[str]] = defaultdict(list)
    for id, moves in found.items():
        for old, new in () if moves.is_written else moves.pages.items():
            if old not in moves.either:
                moved[old][id] = new
        for old, candidates in moves.either.items():
            split[old, tuple(candidates)].append(id)
    for (old, parts), ids in sorted(split.items()):
        notice(
            f'"{old}" was split, and any of {some(parts, 10)} counts for it in '
            f"{counted(len(ids), 'case')}: {some(ids)}. Label each with the right page."
        )
    for old, places in sorted(moved.items()):
        pages = some([f'"{page}"' for page in sorted({*places.values()})], 3)
        notice(
            f'The labels that name "{old}" follow its text to {pages} in '
            f"{counted(len(places), 'case')}: {some(list(places))}. `eval-pipeline relabel` "
            "writes that into the cases."
        )


def _notice_lost(cases: list[Case], found: dict[str, Followed], follower: _Follower) -> None:
    expected_by: dict[str, list[str]] = defaultdict(list)
    for case in cases:
        lost = {id for id in case.relevant if id not in follower.today} - {*planted_ids(case)}
        for id in () if case.suspended else lost:
            if case.id not in found or id not in found[case.id].unclear:
                expected_by[id].append(case.id)
    for id, case_ids in sorted(expected_by.items()):
        unread = id in follower.former and id not in follower.flow.before
        why = "Its old text is in neither the store nor git, so no label can follow it. " * unread
        notice(
            f'The document "{id}" is gone from the corpus, and scores as a miss in '
            f"{counted(len(case_ids), 'case')}: {some(case_ids)}. {why}"
            "If that is meant, update their labels."
        )
