"""Beginning a run: every input is read, checked and staged before any stage runs."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import partial

from eval_pipeline.checks.per_case import PerCase, named
from eval_pipeline.checks.python import prepared
from eval_pipeline.checks.scoring import define
from eval_pipeline.datasets.case_files import read_cases
from eval_pipeline.datasets.corpus import read_corpus
from eval_pipeline.datasets.documents import Document
from eval_pipeline.datasets.renames import renames
from eval_pipeline.files.git import commit_of
from eval_pipeline.messages import notices
from eval_pipeline.messages.errors import InputError
from eval_pipeline.runs import preflight
from eval_pipeline.runs.inputs import system_inputs
from eval_pipeline.runs.parent import Inheritance
from eval_pipeline.runs.resume import asked_under, journal_to_resume
from eval_pipeline.runs.spending import require_models
from eval_pipeline.runs.state import Plan, Request, RunState, former_documents
from eval_pipeline.runtime.garbage import no_collection
from eval_pipeline.store.lookup import baseline_of
from eval_pipeline.store.rows import CaseRow
from eval_pipeline.store.staging import sweep_old
from eval_pipeline.store.store import Store
from eval_pipeline.store.tables import (
    CACHE_KEYS,
    CALLS,
    CASES,
    CHECKS,
    DOCUMENTS,
    INPUTS,
    RETRIEVALS,
)
from eval_pipeline.suite.model import Suite

LIVE: dict[str, RunState] = {}
"""By run id: those that live in this process, whose steps share one."""


@contextmanager
def started(suite: Suite, request: Request) -> Iterator[RunState]:
    """For a run that this process sees through. Unless it is sharded, its steps run here too."""
    store = Store(suite.store_path)
    store.create()
    flight = RunState(store, request.run_id, lambda: suite, in_memory=suite.shards == 1)
    with flight.staging.owned():
        start(flight, suite, request)
        flight.share_cache_keys()
        LIVE[request.run_id] = flight
        try:
            yield flight
        finally:
            del LIVE[request.run_id]


def start(flight: RunState, suite: Suite, request: Request) -> None:
    started_at = datetime.now(UTC)
    sweep_old(flight.store)
    inheritance = Inheritance.of(request, flight.store, suite)
    today, parent_is_named = suite, request.parent_run_id is not None
    if inheritance:
        suite, parent = inheritance.suite(suite), inheritance.parent.run
        overrides = list(dict.fromkeys([*(parent.overrides or []), *request.overrides]))
        inherited = {"parent_run_id": parent.run_id, "overrides": overrides}
        request = request.model_copy(update=inherited)
    else:
        request = request.model_copy(update={"parent_run_id": None})
    with notices.collecting() as noticed, no_collection():
        suite, left_out = _stage_inputs(flight, suite, inheritance, request)
    resumed, outdated = None, []
    if inheritance and "regressions" in request.assets:
        corpus = partial(_corpus, flight, today, request)
        outdated = inheritance.outdated(flight.staging.read(INPUTS), today, corpus)
    if request.resume:
        asked = asked_under(flight.staging.read(INPUTS), flight.staging.read(CASES), today.target)
        resumed = journal_to_resume(flight.store, suite, asked).path
    flight.begin(
        Plan(
            **request.model_dump(exclude={"notices"}),
            started_at=started_at,
            git_commit=commit_of(suite.folder),
            suite_file=suite.file,
            suite=suite.portable(),
            notices=[*request.notices, *noticed],
            resumed_journal=resumed,
            left_out=left_out,
            outdated=outdated,
            parent_is_named=parent_is_named,
            host=socket.gethostname(),
            own_checks=any(isinstance(check, PerCase) for check in suite.checks),
        )
    )


@contextmanager
def _gathering(problems: list[str]) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        problems += error.problems


def _corpus(flight: RunState, suite: Suite, request: Request) -> list[Document]:
    cache = flight.store.cache(fresh=request.fresh, used=flight.cache_keys)
    return read_corpus(suite.corpus, suite.include, suite.exclude, cache) if suite.corpus else []


def _stage_inputs(
    flight: RunState, suite: Suite, inheritance: Inheritance | None, request: Request
) -> tuple[Suite, list[str] | None]:
    """Gives the suite with the checks of the run, and the names that `--no-judge` left out."""
    problems: list[str] = []
    file, left_out, usable = None, None, False
    documents: list[Document] = []
    former: dict[str, str] = {}
    with _gathering(problems):
        baseline = baseline_of(suite)
        stand_in = flight.store.find(request.reference.run_id) if request.reference else None
        former = former_documents(baseline, stand_in)
    with _gathering(problems):
        if inheritance:
            documents = flight.store.documents(inheritance.parent.document_hashes())
        else:
            documents = _corpus(flight, suite, request)
    with _gathering(problems):
        # Labels are checked only against a corpus and a baseline that could be read.
        ids = [document.id for document in documents] if documents and not problems else None
        renamed = renames(former, {document.id: document.hash for document in documents})
        file = read_cases(
            suite.case_source, suite.qrels, ids, former, renamed, asked=suite.target.live
        )
        taken = [check.label for check in suite.checks]
        file = file._replace(cases=named(file.cases, file.places, taken, suite.folder))
        suite, usable = suite.with_checks_of(file.cases), True
    with _gathering(problems), prepared(suite.checks) as checks:
        suite = suite.with_checks(checks)
    with _gathering(problems):
        if inheritance and "scores" in inheritance.skipped:
            left_out = inheritance.parent.run.left_out
        elif request.no_judge:
            suite, left_out = preflight.without_judged_checks(suite)
        if file and usable:
            preflight.require_checks_to_apply(suite, file)
            if not (inheritance and inheritance.has_answers):
                preflight.require_askable(suite, file)
    with _gathering(problems):
        today = partial(system_inputs, suite, documents)
        rows = inheritance.inputs(today) if inheritance else today()
    with _gathering(problems):
        preflight.require_judge(suite)
        require_models(suite, request, flight.store)
    if problems or file is None:
        raise InputError(*problems)

    staging, judge = flight.staging, suite.judge.identity
    staging.write(DOCUMENTS, documents)
    staging.write(INPUTS, rows)
    staging.write(CALLS, [])
    staging.write(RETRIEVALS, [])
    staging.write(CHECKS, [define(check, judge, suite.folder) for check in suite.checks])
    case_rows = staging.write(CASES, [CaseRow.of(case) for case in file.cases])
    flight.pin(baseline, suite.baseline_path, None if inheritance else file.cases)
    if inheritance:
        inheritance.stage_tables(staging, case_rows)
        flight.cache_keys.update(row.key for row in inheritance.parent[CACHE_KEYS])
    return suite, left_out
