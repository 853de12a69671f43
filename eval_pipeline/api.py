"""The Python API: run a suite, review its runs, and read the record as pandas frames."""

import asyncio
import json
import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NoReturn, TypedDict, Unpack, overload

from eval_pipeline.dag.launch import launched
from eval_pipeline.errors import InputError, choices
from eval_pipeline.experiments import refs
from eval_pipeline.experiments.audits import audit as audits
from eval_pipeline.experiments.audits.faults import KINDS
from eval_pipeline.experiments.fixes.finding import fixes_for
from eval_pipeline.experiments.sweep import Order, Sweep
from eval_pipeline.explain.choice import NO_CHOICE, Choice
from eval_pipeline.explain.fixes import Fix, Fixes
from eval_pipeline.gate.comparison import EXIT_CODES
from eval_pipeline.gate.findings import Finding
from eval_pipeline.reports import markdown
from eval_pipeline.reports.audit import audit_as_json
from eval_pipeline.reports.estimate import estimate_as_json
from eval_pipeline.reports.files import FORMATS, file_name, write_output
from eval_pipeline.reports.findings import as_text
from eval_pipeline.reports.json import as_json
from eval_pipeline.reports.outputs import output_folder
from eval_pipeline.reports.result import Result
from eval_pipeline.reports.standings import Board, board_as_json
from eval_pipeline.reports.traffic import traffic_as_json
from eval_pipeline.runs import promotion, readings
from eval_pipeline.runs.differences import NothingToRunError, with_due_cases
from eval_pipeline.runs.request import Flags, Selection, request_for
from eval_pipeline.runs.snapshot_reader import preview
from eval_pipeline.runs.stages.dry_run import estimate
from eval_pipeline.runtime.garbage import seldom_collecting
from eval_pipeline.runtime.redaction import shown_text
from eval_pipeline.store import lookup, tables, views
from eval_pipeline.store.location import find_store
from eval_pipeline.store.record import Record
from eval_pipeline.store.rows import Verdict
from eval_pipeline.store.store import Store
from eval_pipeline.suite.loading import load_suite
from eval_pipeline.suite.model import Suite
from eval_pipeline.suite.python_keys import StrPath
from eval_pipeline.suite.python_suites import address_of
from eval_pipeline.suite.settings import as_overrides

if TYPE_CHECKING:
    import pandas as pd
from eval_pipeline.targets.adapters.importer import Importer
from eval_pipeline.traffic.overview import overview

AnySuite = Suite | StrPath
Json = dict[str, Any]


class RunResult:
    """A run, read against a baseline. Each frame has the columns of the SQL view of that name."""

    def __init__(
        self, store: Store, record: Record, result: Result, choice: Choice = NO_CHOICE
    ) -> None:
        self._store, self._record, self._result, self._choice = store, record, result, choice
        self.run_id: str = result.run.run_id
        self.suite: str = result.run.suite
        self.verdict: Verdict = result.comparison.verdict
        self.exit_code: int = EXIT_CODES[self.verdict]
        self.partial: bool = result.comparison.partial
        self.unjudged: list[str] = [*map(str, result.comparison.unjudged)]
        self.notes: list[str] = [*map(str, result.comparison.notes)]
        self.fixes: list[Fix] = []
        self.fix_answers = 0
        """What `explain(fix=True)` found, best first, and how many answers that took."""

    def __repr__(self) -> str:
        verdict = self.verdict + ", partial" * self.partial
        return f"<RunResult {self.suite} {self.run_id[:8]}: {verdict}>"

    def __str__(self) -> str:
        """What the command prints."""
        return as_text(self._result)

    def _repr_html_(self) -> str:
        """What a notebook shows."""
        from markdown_it import MarkdownIt

        reader = MarkdownIt("commonmark", {"html": False}).enable("table")
        return str(reader.render(shown_text(markdown.summary(self._result))))

    def json(self) -> Json:
        """Return what `run --json` prints."""
        return _parsed(as_json(self._result))

    def _frame(self, table: tables.Table[Any], rows: Sequence[Any] | None = None) -> "pd.DataFrame":
        own = self._record[table] if rows is None else rows
        frame: pd.DataFrame = table.arrow(own, run_id=self.run_id, suite=self.suite).to_pandas()
        return frame

    @property
    def metrics(self) -> "pd.DataFrame":
        return self._frame(tables.METRICS)

    @property
    def scores(self) -> "pd.DataFrame":
        return self._frame(tables.SCORES)

    @property
    def answers(self) -> "pd.DataFrame":
        return self._frame(tables.ANSWERS)

    @property
    def retrievals(self) -> "pd.DataFrame":
        return self._frame(tables.RETRIEVALS)

    @property
    def regressions(self) -> "pd.DataFrame":
        return self._frame(tables.REGRESSIONS, self._result.comparison.regressions)

    @property
    def attributions(self) -> "pd.DataFrame":
        """It is empty until this pair of runs has been explained, as `run` and `explain` do."""
        result, table = self._result, tables.ATTRIBUTIONS
        rows = self._store.of_pair(result.run, result.comparison.baseline_run_id, table) or []
        return self._frame(table, [r for r in rows if self._choice.has(r.check_name, r.case_id)])

    @property
    def calls(self) -> "pd.DataFrame":
        return self._frame(tables.CALLS)


@contextmanager
def _no_exit_of_its_own() -> Iterator[None]:
    """The target shares the caller's process. If it ends that, it must not look like a pass."""
    exit, pid = os._exit, os.getpid()

    def unjudged(status: int) -> NoReturn:
        if os.getpid() != pid:
            exit(status)
        os.write(2, b"The target ended the process with os._exit, so the run is unjudged.\n")
        exit(EXIT_CODES["unjudged"])

    os._exit = unjudged
    try:
        yield
    finally:
        os._exit = exit


@contextmanager
def _event_loop_set_aside() -> Iterator[None]:
    """Dagster and async checks run loops of their own, which asyncio refuses inside a running one.

    The caller's loop, such as a notebook's, is blocked until the run ends in any case. Running in
    another thread would hide it too, but an interrupt would then not stop the paid calls.
    """
    loop = asyncio._get_running_loop()
    task = asyncio.current_task() if loop else None
    if task:
        asyncio._leave_task(task.get_loop(), task)
    asyncio._set_running_loop(None)
    try:
        yield
    finally:
        asyncio._set_running_loop(loop)
        if task:
            asyncio._enter_task(task.get_loop(), task)


@contextmanager
def _running_code() -> Iterator[None]:
    _require_no_import()
    with _event_loop_set_aside(), _no_exit_of_its_own(), seldom_collecting():
        yield


def _require_no_import() -> None:
    if any(isinstance(finder, Importer) for finder in sys.meta_path):
        raise InputError(
            "This file is being imported for its suite or its code, and so must not run or promote "
            'one. Put that call under `if __name__ == "__main__":`.'
        )


class RunFlags(TypedDict, total=False):
    """The flags of `eval-pipeline run` that do not change what kind of result there is."""

    overrides: Mapping[str, object] | None
    fresh: bool
    resume: bool
    no_judge: bool
    batch: bool
    rescore: str | None
    cases: Iterable[str]
    tags: Iterable[str]
    output: StrPath | None
    against_ref: str | None
    require_baseline: bool
    no_fail: bool


@overload
def run(suite: AnySuite = ..., **flags: Unpack[RunFlags]) -> RunResult: ...
@overload
def run(
    suite: AnySuite = ..., *, failed: bool = ..., changed: bool = ..., **flags: Unpack[RunFlags]
) -> RunResult | None: ...
@overload
def run(
    suite: AnySuite = ...,
    *,
    dry_run: Literal[True],
    failed: bool = ...,
    changed: bool = ...,
    **flags: Unpack[RunFlags],
) -> Json | None: ...
def run(
    suite: AnySuite = ".",
    *,
    overrides: Mapping[str, object] | None = None,
    fresh: bool = False,
    resume: bool = False,
    no_judge: bool = False,
    batch: bool = False,
    rescore: str | None = None,
    cases: Iterable[str] = (),
    tags: Iterable[str] = (),
    failed: bool = False,
    changed: bool = False,
    dry_run: bool = False,
    output: StrPath | None = None,
    against_ref: str | None = None,
    require_baseline: bool = False,
    no_fail: bool = False,
) -> RunResult | Json | None:
    """Run and gate a suite, its file or its project's folder, as `eval-pipeline run` does.

    `overrides` is `--set`, such as `{"target.top_k": 5}`. A failed gate is a verdict, not an
    exception; bad input raises `InputError`. A dry run returns its estimate. If `failed` or
    `changed` leaves nothing to run, the result is None.
    """
    flags = Flags(fresh=fresh, resume=resume, no_judge=no_judge, batch=batch)
    selection = Selection(cases=_names(cases), tags=_names(tags), failed=failed, changed=changed)
    with _running_code():
        loaded = load_suite(address_of(suite), as_overrides(overrides or {}), to_run=True)
        request = request_for(loaded, "api", flags, rescore, selection=selection)
        if require_baseline and not dry_run:
            lookup.require_baseline(loaded)
        names = map(file_name, FORMATS)
        folder = None if output is None else output_folder("output", Path(output), names, loaded)
        try:
            request = with_due_cases(loaded, request)
        except NothingToRunError:
            return None
        if dry_run:
            return _parsed(estimate_as_json(estimate(*preview(loaded, request))))
        if against_ref is not None:
            request = refs.against_ref(loaded, request, against_ref)
        with launched(loaded, request) as result:
            if folder:
                write_output(loaded, result, folder)
    store = Store(loaded.store_path)
    found = RunResult(store, Record.in_folder(store.folder_of(result.run)), result)
    found.exit_code = 0 if no_fail else found.exit_code
    return found


def _parsed(text: str) -> Json:
    found: Json = json.loads(shown_text(text))
    return found


def sweep(
    suite: AnySuite = ".",
    *,
    vary: Mapping[str, Iterable[object]],
    by: str | None = None,
    overrides: Mapping[str, object] | None = None,
    fresh: bool = False,
    no_judge: bool = False,
    batch: bool = False,
    dry_run: bool = False,
) -> Json:
    """Run each combination of `vary`, and return what `eval-pipeline sweep --json` prints."""
    listed = {key: [own] if isinstance(own, str) else [*own] for key, own in vary.items()}
    order = Order(
        vary=[each.replace("=[", "=", 1)[:-1] for each in as_overrides(listed)],
        overrides=as_overrides(overrides or {}),
        by=by,
        flags=Flags(fresh=fresh, no_judge=no_judge, batch=batch),
    )
    with _running_code():
        work = Sweep(address_of(suite), order)
        if dry_run:
            return _parsed(estimate_as_json(work.estimate()))
        work.begin()
        for at in range(len(work.entries)):
            work.run(at)
        return _parsed(board_as_json(Board(*work.finish())))


def audit(
    suite: AnySuite = ".",
    *,
    faults: int | None = None,
    kinds: Iterable[str] = (),
    seed: int = 0,
    yes: bool = False,
    no_judge: bool = False,
    dry_run: bool = False,
) -> Json:
    """Plant faults, and return what `eval-pipeline audit --json` prints."""
    named = _names(kinds)
    for name in {*named} - {*KINDS}:
        raise InputError(f'kinds: "{name}" is not a kind of fault.{choices(name, KINDS)}')
    if min(faults or 0, seed) < 0:
        raise InputError("faults and seed must be 0 or more.")
    chosen = [kind for kind in KINDS if kind in (named or KINDS)]
    request = audits.AuditRequest(faults, seed, chosen, yes, no_judge, dry_run)
    with _running_code():
        loaded = load_suite(address_of(suite), to_run=True)
        return _parsed(audit_as_json(audits.audit(loaded, request)))


def traffic(suite: AnySuite = ".", *, since: timedelta | None = None) -> Json:
    """Read and score new traffic, and return what `eval-pipeline traffic --json` prints."""
    first_day = None if since is None else (datetime.now(UTC) - since).date()
    with _running_code():
        return _parsed(traffic_as_json(overview(load_suite(address_of(suite)), first_day)))


def _names(given: Iterable[str]) -> list[str]:
    return [given] if isinstance(given, str) else [*map(str, given)]


def compare(
    run: str = "latest", *, against: str | date = "baseline", suite: AnySuite = "."
) -> RunResult:
    """Gate a stored run, as `eval-pipeline compare` does. `against` may be a date or a git ref."""
    loaded = load_suite(address_of(suite))
    return RunResult(Store(loaded.store_path), *readings.compared(loaded, run, str(against)))


def explain(
    run: str = "latest",
    *,
    against: str | date | None = None,
    replay: bool = False,
    commits: bool = False,
    fix: bool = False,
    cases: Iterable[str] = (),
    checks: Iterable[str] = (),
    suite: AnySuite = ".",
) -> RunResult:
    """Find what moved the scores, as `eval-pipeline explain` does. See the `attributions`."""
    choice, other = Choice(_names(cases), _names(checks)), str(against) if against else None
    with _running_code():
        loaded = load_suite(address_of(suite))
        read = readings.explained(
            loaded, run, other, replay=replay, commits=commits, choice=choice, to_fix=fix
        )
        fixes = fixes_for(loaded, read, choice, replay=replay) if fix else Fixes(None)
    notes = *read.found.notes, *fixes.notes
    read.result.comparison.findings += (Finding.of("notice", (), each) for each in notes)
    result = read.result._replace(fixes=fixes) if fix else read.result
    explained = RunResult(Store(loaded.store_path), read.record, result, choice)
    explained.fixes, explained.fix_answers = fixes.fixes, fixes.answers
    return explained


def promote(
    run: str = "latest", *, cases: Iterable[str] | None = None, suite: AnySuite = "."
) -> RunResult:
    """Write the baseline, as `eval-pipeline promote --no-repeat` does.

    The result is of the run and the old baseline. Its `notes` end with the command's warnings.
    """
    _require_no_import()
    loaded, ids = load_suite(address_of(suite)), _names(() if cases is None else cases)
    if cases is not None and not ids:
        raise InputError("cases: it is empty. Name some, or leave it out to accept the whole run.")
    done = promotion.promote(loaded, run, ids, repeat=False)
    done.result.comparison.findings += (Finding.of("notice", (), each) for each in done.warnings)
    return RunResult(Store(loaded.store_path), done.candidate, done.result)


def query(sql: str, parameters: Sequence[object] = (), *, suite: AnySuite = ".") -> "pd.DataFrame":
    """Run SQL over the views of a suite's store. `parameters` fill its `?` marks."""
    store = Store(find_store(address_of(suite)))
    frame: pd.DataFrame = views.query(store, sql, list(parameters)).to_pandas()
    return frame
