"""Taking a run's snapshot: every input is read and checked before any stage runs."""

import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import partial
from typing import NamedTuple

from eval_pipeline import notices
from eval_pipeline.checks.per_case import PerCase, named
from eval_pipeline.checks.python import prepared
from eval_pipeline.checks.scoring import define
from eval_pipeline.datasets.case_files import read_cases
from eval_pipeline.datasets.cases import Case
from eval_pipeline.datasets.corpus import read_corpus
from eval_pipeline.datasets.documents import Document
from eval_pipeline.datasets.source_names import Corpus
from eval_pipeline.errors import InputError
from eval_pipeline.files import git
from eval_pipeline.files.cache import Cache
from eval_pipeline.runs import preflight
from eval_pipeline.runs.following import Following, follow
from eval_pipeline.runs.inputs import doubt_untested_locks, has_uncommitted_edits, system_inputs
from eval_pipeline.runs.parent import Inheritance
from eval_pipeline.runs.permissions import require_permissions
from eval_pipeline.runs.request import Request
from eval_pipeline.runs.snapshot import Plan, Snapshot, named_documents
from eval_pipeline.runtime.garbage import no_collection
from eval_pipeline.store.journal import asked_under, journal_to_resume
from eval_pipeline.store.lookup import baseline_of, require_none_left_behind
from eval_pipeline.store.record import Record
from eval_pipeline.store.rows import REFERENCE_TRIGGERS, CaseRow, Notice
from eval_pipeline.store.store import Store
from eval_pipeline.store.tables import (
    CACHE_KEYS,
    CALLS,
    CASES,
    CHECKS,
    DOCUMENTS,
    INPUTS,
    NOTICES,
    RETRIEVALS,
    Tables,
)
from eval_pipeline.suite.model import Suite


def take_snapshot(
    suite: Suite, request: Request, current: Callable[[], Suite]
) -> tuple[Snapshot, Tables]:
    """Return the snapshot and the first tables, or raise every mistake in the inputs at once."""
    started_at, store, used = datetime.now(UTC), Store(suite.store_path), set[str]()
    store.create()
    cache = store.cache(fresh=request.fresh, used=used)
    inheritance = Inheritance.of(request, store, suite)
    today, parent_is_named = suite, request.parent_run_id is not None
    if inheritance:
        suite, parent = inheritance.suite(suite), inheritance.parent.run
        overrides = list(dict.fromkeys([*(parent.overrides or []), *request.overrides]))
        settings = inheritance.parent.settings() | request.settings
        inherited = {"parent_run_id": parent.run_id, "overrides": overrides, "settings": settings}
        request = request.model_copy(update=inherited)
    else:
        request = request.model_copy(update={"parent_run_id": None})
    with notices.collecting() as noticed, no_collection():
        read, commit = _read_inputs(suite, inheritance, request, store, cache), None
        dates: dict[str, datetime] = {}
        uncommitted = None
        with git.optional():
            commit = git.commit_of(suite.folder)
            dates = git.dates_of(suite.folder, [commit] if commit else [])
            if commit and request.trigger not in REFERENCE_TRIGGERS:
                uncommitted = has_uncommitted_edits(suite, read.tables[INPUTS])
    suite, tables, resumed, outdated = read.suite, read.tables, None, []
    tables[NOTICES] = [*map(Notice.of, [*request.notices, *noticed])]
    if inheritance:
        used.update(row.key for row in inheritance.parent[CACHE_KEYS])
    if inheritance and "regressions" in request.assets:
        outdated = inheritance.outdated(tables[INPUTS], today, partial(corpus_of, today, cache))
    if request.resume:
        asked = asked_under(tables[INPUTS], tables[CASES], today.target)
        resumed = journal_to_resume(store, suite, asked).path
    plan = Plan(
        **request.model_dump(),
        started_at=started_at,
        git_commit=commit,
        committed_at=dates.get(commit or ""),
        uncommitted=uncommitted,
        suite_file=suite.address,
        suite=suite.portable(),
        resumed_journal=resumed,
        left_out=read.left_out,
        outdated=outdated,
        parent_is_named=parent_is_named,
        reported=_reported(read.baseline) if request.selection.flags else (),
        host=socket.gethostname(),
        own_checks=any(isinstance(check, PerCase) for check in suite.checks),
    )
    cases, baseline = read.cases, read.baseline
    return Snapshot(plan, store, lambda: cases, lambda: baseline, current, used), tables


def preview(suite: Suite, request: Request) -> tuple[Snapshot, Record]:
    """Read the inputs as that run would, without beginning it and without needing a key."""
    dry = request.model_copy(update={"dry": True})
    snapshot, tables = take_snapshot(suite, dry, lambda: suite)
    return snapshot, Record.of(tables)


class _Read(NamedTuple):
    suite: Suite
    """It has the checks of this run."""
    left_out: list[str] | None
    """The names of the checks that `--no-judge` left out."""
    cases: list[Case]
    baseline: Record | None
    tables: Tables


@contextmanager
def _gathering(problems: list[str]) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        problems += error.problems


def _reported(baseline: Record | None) -> list[str]:
    if baseline is None:
        return []
    told = {name for names in baseline.omitted.values() for name in names}
    return sorted(told | {"retrieved"} if baseline[RETRIEVALS] else told)


def corpus_of(suite: Suite, cache: Cache) -> list[Document]:
    if not suite.corpus:
        return []
    return read_corpus(suite.corpus, suite.include, suite.exclude, cache, suite.tables)


def _originals(suite: Suite, cache: Cache) -> dict[tuple[str, str], list[str] | None]:
    """The store keeps only a page's text, so its other forms are those of today's file."""
    with suppress(InputError), notices.collecting():
        return {(each.id, each.hash): each.originals for each in corpus_of(suite, cache)}
    return {}


def _read_inputs(
    suite: Suite, inheritance: Inheritance | None, request: Request, store: Store, cache: Cache
) -> _Read:
    problems: list[str] = []
    file, left_out, usable = None, None, False
    documents: list[Document] = []
    baseline = stand_in = None
    found = Following([], {}, {})
    with _gathering(problems):
        baseline = baseline_of(suite)
        stand_in = store.find(request.reference.run_id) if request.reference else None
    with _gathering(problems):
        if inheritance:
            listed = inheritance.parent.listed_documents()
            kept = store.documents(inheritance.parent.document_hashes())
            originals = _originals(suite, cache) if any(each.reader for each in listed) else {}
            documents = [
                each._replace(text=own.text, originals=originals.get((each.id, each.hash)))
                for each, own in zip(listed, kept, strict=True)
            ]
        else:
            documents = corpus_of(suite, cache)
    with _gathering(problems):
        # Labels are checked only against a corpus and a baseline that could be read.
        present = request.present.record if request.present else None
        named_then = named_documents(baseline, stand_in, present)
        if stand_in is None and request.present and request.present.run:
            stand_in = present
        corpus = Corpus(documents if not problems else (), named_then, suite.whereabouts)
        file = read_cases(suite.case_source, suite.qrels, corpus, asked=suite.target.live)
        taken = [check.label for check in suite.checks]
        cases = named(file.cases, file.places, taken, suite.folder)
        written = file._replace(cases=cases)
        if baseline is None and not problems:
            require_none_left_behind(suite, cases)
        if request.selection.flags and not problems:
            cases = request.selection.among(cases)
        found = follow(suite, cases, list(corpus.documents), baseline, stand_in)
        file = file._replace(cases=found.cases)
        suite, usable = suite.with_checks_of(file.cases), True
    with _gathering(problems), prepared(suite.checks) as checks:
        suite = suite.with_checks(checks)
    with _gathering(problems):
        if inheritance and "scores" in inheritance.skipped:
            left_out = inheritance.parent.run.left_out
        elif request.no_judge:
            suite, left_out = preflight.without_judged_checks(suite)
        if file and usable:
            preflight.require_checks_to_apply(suite, written)
            is_todays = request.trigger not in REFERENCE_TRIGGERS
            require_permissions(suite, written, corpus, is_todays=is_todays)
            if not (inheritance and inheritance.has_answers):
                preflight.require_askable(suite, file)
    with _gathering(problems):
        today = partial(system_inputs, suite, documents)
        rows = inheritance.inputs(today) if inheritance else today()
        if baseline and request.trigger not in REFERENCE_TRIGGERS:
            doubt_untested_locks(suite, rows, baseline)
    with _gathering(problems):
        suite = suite.with_judges_prepared()
        preflight.require_judge(suite)
        preflight.require_models(suite, request, store)
    if problems or file is None:
        raise InputError(*problems)

    judge = suite.judge_in_use.identity
    tables: Tables = {
        DOCUMENTS: documents,
        INPUTS: rows,
        CHECKS: [define(check, judge, suite.conventions) for check in suite.checks],
        CASES: [
            CaseRow.of(case, found.moves.get(case.id), found.standings.get(case.id))
            for case in file.cases
        ],
        CALLS: [],
        RETRIEVALS: [],
    }
    if inheritance:
        tables |= inheritance.tables(tables)
    cases = [row.case() for row in tables[CASES]] if inheritance else file.cases
    return _Read(suite, left_out, cases, baseline, tables)


class Labelled(NamedTuple):
    corpus: Corpus
    written: list[Case]
    """The cases, with the labels that their files give."""
    places: dict[str, str]
    today: Following


def read_labelled(suite: Suite, baseline: Record | None) -> Labelled:
    """Read pages and cases as a run would, for a command that edits case files or adds one."""
    store = Store(suite.store_path)
    store.create()
    with notices.collecting():
        pages = corpus_of(suite, store.cache(fresh=False))
        corpus = Corpus(pages, named_documents(baseline), suite.whereabouts)
        if not suite.cases:
            return Labelled(corpus, [], {}, Following([], {}, {}))
        file = read_cases(suite.case_source, suite.qrels, corpus, asked=False)
        # A case's identity has the names that a run gives to its own checks.
        taken, own = [check.label for check in suite.checks], {c.id: c.checks for c in file.cases}
        found = follow(suite, named(file.cases, file.places, taken, suite.folder), pages, baseline)
        cases = [c.model_copy(update={"checks": own[c.id]}) if c.checks else c for c in found.cases]
        return Labelled(corpus, file.cases, file.places, found._replace(cases=cases))
