"""One run for each change, of no more stages than the change needs.

A tick compares the project with the store's last run, and with what Dagster shows. The
fingerprint in its cursor only spares that work while none of them can have changed.
"""

import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import dagster as dg
from pydantic import BaseModel, Field, ValidationError

from eval_pipeline.dag.alerts import alert_broken, has_heard_of_breakage
from eval_pipeline.dag.assets.graph import job_name
from eval_pipeline.dag.assets.options import CHANGE_TAG, EXPERIMENT_TAG, TRIGGER_TAG, VERDICT_TAG
from eval_pipeline.dag.assets.restating import VERSION_TAG
from eval_pipeline.dag.assets.results import RESULTS
from eval_pipeline.datasets.inputs import DEPENDENCY, FILE
from eval_pipeline.datasets.rows import LISTED
from eval_pipeline.errors import InputError, some
from eval_pipeline.explain.costs import as_measured
from eval_pipeline.files.hashes import hash_file, hash_value
from eval_pipeline.files.text import shown, visible_files
from eval_pipeline.judges.catalogue import judge_type
from eval_pipeline.llm.ledger import Cost
from eval_pipeline.runs import differences
from eval_pipeline.runs.graph import STAGES, graph
from eval_pipeline.runs.inputs import not_as_locked, replayed_files, watched_versions
from eval_pipeline.runs.snapshot import Snapshot
from eval_pipeline.runs.state import plans_in_flight
from eval_pipeline.runtime.redaction import without_secrets
from eval_pipeline.store.record import Record
from eval_pipeline.store.store import Store
from eval_pipeline.store.tables import CASES, CHECKS
from eval_pipeline.suite.input_files import declared_files
from eval_pipeline.suite.layers import layer_files
from eval_pipeline.suite.model import Suite

MENDED = "an edit since it could not be run"
MOST_LAUNCHES = 3
"""For one change, if its runs are killed."""

SILENT_SECONDS = 120
"""Dagster keeps a killed run as started for ever. One with no step at work is dead after this."""

_Status = dg.DagsterRunStatus
_UNFINISHED = [
    *(_Status.QUEUED, _Status.NOT_STARTED, _Status.STARTING, _Status.STARTED, _Status.CANCELING)
]


class Cursor(BaseModel):
    """Starts anew whenever the fingerprint differs, also when it goes back to an earlier one."""

    fingerprint: str
    id: str = Field(default_factory=lambda: uuid.uuid4().hex)
    ticks: int = 0
    launches: int = 0
    verdict: str | None = None
    """Why there is nothing more to do."""

    @property
    def run_key(self) -> str:
        return f"{self.id}-{self.launches}"


class Kind(NamedTuple):
    trigger: str
    description: str
    fingerprint: Callable[[Suite, Record], str]
    changes: Callable[[Snapshot, Record, Record], list[str]]


class _NoRunError(Exception):
    """There is nothing to launch until the fingerprint differs."""


def _package_changes(snapshot: Snapshot, today: Record, last: Record) -> list[str]:
    if upgraded := differences.upgrades(snapshot.suite, last):
        return upgraded
    locks = differences.edited_locks(snapshot.suite, last)
    if gaps := [gap for path in locks for gap in not_as_locked(snapshot.suite, path)]:
        raise _NoRunError(f"Waiting for the install: {some(gaps, 3)}.")
    return [shown(path) for path in locks]


def sensors(
    suite: Suite, current: Callable[[], Suite], jobs: list[Any]
) -> list[dg.SensorDefinition]:
    """`jobs` are the suite's own, and that of its audit."""
    on = objection(suite, None) is None

    def define(kind: Kind) -> dg.SensorDefinition:
        @dg.sensor(
            name=f"{suite.slug}_{kind.trigger}",
            jobs=jobs,
            description=kind.description,
            minimum_interval_seconds=suite.watch.interval,
            default_status=dg.DefaultSensorStatus.RUNNING if on else dg.DefaultSensorStatus.STOPPED,
        )
        def sensor(context: dg.SensorEvaluationContext) -> dg.SensorResult:
            try:
                today = current()
                if (today.name, today.store_path) != (suite.name, suite.store_path):
                    raise InputError("The suite's name or store changed. Reload definitions.")
                # One that is off by default ticks only because someone turned it on.
                return _Tick(kind, context, suite, today, consented=not on).result()
            except InputError as error:
                # A failed tick keeps no cursor, and the project may be put back exactly as it was.
                marks = context.instance.daemon_cursor_storage
                marks.set_cursor_values({_failed_tick(suite): uuid.uuid4().hex})
                told = without_secrets(f"No run can start. {error}")
                alert_broken(suite, told)
                raise dg.Failure(told) from None

        return sensor

    return [define(DEPENDENCIES), define(INPUTS)]


def _failed_tick(suite: Suite) -> str:
    return f"eval_pipeline/{suite.slug}/failed_tick"


class _Tick:
    def __init__(
        self,
        kind: Kind,
        context: dg.SensorEvaluationContext,
        defined: Suite,
        suite: Suite,
        *,
        consented: bool,
    ) -> None:
        self._kind, self._context, self._suite, self._consented = kind, context, suite, consented
        self._defined = defined
        self._refusal: str | None = None
        self._events: list[dg.AssetMaterialization] = []

    def result(self) -> dg.SensorResult:
        last = differences.last_run(self._suite)
        if last is None:
            return dg.SensorResult(skip_reason="There is no run or baseline to compare with yet.")
        marks = self._context.instance.daemon_cursor_storage
        failed = marks.get_cursor_values({_failed_tick(self._suite)})
        loaded = [*graph(self._defined)], self._defined.shards > 1
        own = self._kind.fingerprint(self._suite, last)
        cursor = self._cursor(hash_value([own, failed, loaded]))
        found = self._decide(cursor, last)
        return dg.SensorResult(
            run_requests=None if isinstance(found, str) else found,
            skip_reason=found if isinstance(found, str) else None,
            cursor=cursor.model_dump_json(),
            asset_events=self._events,
        )

    def _cursor(self, fingerprint: str) -> Cursor:
        try:
            earlier = Cursor.model_validate_json(self._context.cursor or "")
        except ValidationError:
            return Cursor(fingerprint=fingerprint)
        earlier.ticks += 1
        return earlier if earlier.fingerprint == fingerprint else Cursor(fingerprint=fingerprint)

    def _decide(self, cursor: Cursor, last: Record) -> list[dg.RunRequest] | str:
        if cursor.verdict:
            return cursor.verdict
        # The other sensor goes first, so that a pull which changes both makes one run.
        if cursor.ticks < (3 if self._kind is INPUTS and self._packages_changed(last) else 1):
            return "Waiting for changes to settle."
        if is_active(self._context.instance, self._suite):
            return "Waiting for the active run to end."
        try:
            return self._request(cursor, last)
        except _NoRunError as reason:
            cursor.verdict = str(reason)
            return cursor.verdict

    def _request(self, cursor: Cursor, last: Record) -> list[dg.RunRequest]:
        lost = was_lost(self._context.instance, {"dagster/run_key": cursor.run_key})
        if cursor.launches >= (MOST_LAUNCHES if lost else 1):
            raise _NoRunError("Nothing changed since the last launch.")
        changes, red = self._changes(last), left_red(self._context.instance, self._suite, last)
        if not (changes or self._is_left_broken(last, red)):
            raise _NoRunError("Nothing changed since the last run.")
        selection, told = self._to_score_again(changes, red, last), some(changes or [MENDED])
        if not self._consented and (reason := objection(self._suite, last, asks=not selection)):
            raise _NoRunError(f"Changed: {told}. {reason}")
        cursor.launches += 1
        tags = {TRIGGER_TAG: self._kind.trigger, CHANGE_TAG: told}
        job = job_name(self._suite)
        own = dg.RunRequest(cursor.run_key, tags=tags, job_name=job, asset_selection=selection)
        return [own, *[self._empty_audit()] * ("audit" in red and not self._refusal)]

    def _empty_audit(self) -> dg.RunRequest:
        """An audit that plants nothing clears its asset, which failed along with all the others."""
        slug = self._suite.slug
        config = {"ops": {f"{slug}__audit": {"config": {"faults": 0}}}}
        return dg.RunRequest(run_config=config, job_name=f"audit_{slug}")

    def _to_score_again(
        self, changes: list[str], red: set[str], last: Record
    ) -> list[dg.AssetKey] | None:
        """Return the assets of a run that asks nothing, if that tests and clears all there is."""
        if self._kind is not INPUTS or self._packages_changed(last):
            return None
        assets = [*graph(self._suite)]
        below = assets[assets.index("scores") :]
        if red <= {*below, "audit"} and differences.can_be_rescored(
            self._suite, changes, self._refusal
        ):
            loaded = (name for name in below if name in graph(self._defined))
            return [dg.AssetKey([self._suite.slug, name]) for name in loaded]
        return None

    def _packages_changed(self, last: Record) -> bool:
        return bool(
            differences.upgrades(self._suite, last) or differences.edited_locks(self._suite, last)
        )

    def _changes(self, last: Record) -> list[str]:
        try:
            today = differences.read_today(self._suite)
            self._mark_stale(*today)
            return self._kind.changes(*today, last)
        except InputError as error:  # The run fails with the reason, where people will see it.
            self._refusal = str(error)
            unreadable = ["inputs that cannot be read"] * (self._kind is INPUTS)
            return unreadable or differences.upgrades(self._suite, last)

    def _is_left_broken(self, last: Record, red: set[str]) -> bool:
        """An edit may put all back as the last run had it, and only a run shows that it works."""
        is_broken = bool(red) or has_heard_of_breakage(self._suite)
        return self._kind is INPUTS and is_broken and not self._packages_changed(last)

    def _mark_stale(self, snapshot: Snapshot, tables: Record) -> None:
        """Dagster shows an asset as stale once an input of it has another data version."""
        for name in (name for name in snapshot.plan.assets if name not in STAGES):
            key = dg.AssetKey([self._suite.slug, name])
            event = self._context.instance.get_latest_materialization_event(key)
            if event and (known := event.asset_materialization):
                made = RESULTS[name](snapshot, tables)
                if (known.tags or {}).get(VERSION_TAG) != made.version.value:
                    tags = {VERSION_TAG: made.version.value}
                    self._events.append(
                        dg.AssetMaterialization(key, metadata=made.metadata, tags=tags)
                    )


def objection(suite: Suite, last: Record | None, *, asks: bool = True) -> str | None:
    """The pipeline cannot see into a user's target, and so goes by its last run.

    Unless the run `asks`, it scores answers that are stored, and only its judges may cost money.
    """
    if suite.watch.sensors is not None:
        return None if suite.watch.sensors else "The suite has watch.sensors: false."
    answering = as_measured(suite.target.cost, last) if last else suite.target.cost
    # The judge counts even if no check of the suite needs it, as a case may have one that does.
    judging = [suite.judge.cost, suite.judging_cost]
    judging += (
        (judge_type(name).cost for row in last[CHECKS] for name in row.judges) if last else ()
    )
    if max(judging + [answering, suite.target.retrieval_cost] * asks) > Cost.OWN_CODE:
        return "A run may cost money. To allow that, give the suite watch.sensors: true."
    return None


def at_packages(suite: Suite, last: Record) -> str:
    versions = watched_versions(suite, last.inputs_of(DEPENDENCY))
    return hash_value([versions, [*map(hash_file, suite.watch.files)], suite.watch.sensors])


def at_files(suite: Suite, last: Record) -> str:
    stamps = []
    for path in sorted(set(_files(suite, last))):
        with suppress(OSError):
            stat = path.stat()
            stamps.append([str(path), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns])
    listed = (row.cells for path in suite.cases for row in LISTED.get(path, ()))
    # A package that broke a run may be put back, and then only this sensor has work to do.
    return hash_value([suite.portable(), stamps, at_packages(suite, last), *listed])


def _files(suite: Suite, last: Record) -> Iterator[Path]:
    yield from filter(None, [*suite.case_files, suite.qrels, getattr(suite.target, "prompt", None)])
    yield from layer_files(suite.file)
    yield from suite.target.source_files(suite.cases)
    own = (row.case() for row in last[CASES] if '"checks":' in (row.labels or ""))
    with suppress(ValueError):
        whole = suite.with_checks_of(own)
        yield from (code.path for check in whole.checks for code in check.code)
        yield from (code.path for judge in whole.judges for code in judge.code)
    recorded = ((suite.folder / name).resolve() for name in last.inputs_of(FILE))
    locks = {path.resolve() for path in suite.watch.files}
    yield from (path for path in recorded if path not in locks)
    with suppress(InputError):
        yield from declared_files(suite)
    with suppress(InputError):
        yield from (path for path in replayed_files(suite) if path not in locks)
    if corpus := suite.corpus:
        paths = visible_files(corpus, []) if corpus.is_dir() else [corpus]
        yield from (path for path in paths if not path.is_relative_to(suite.store_path))


DEPENDENCIES = Kind(
    "dependency_sensor",
    "Runs the suite when an installed package or a lock file changes.",
    at_packages,
    _package_changes,
)
INPUTS = Kind(
    "input_sensor",
    "Runs the suite when edits to its documents, prompt, cases, code or settings have settled.",
    at_files,
    differences.edits,
)


def is_active(instance: dg.DagsterInstance, suite: Suite) -> bool:
    runs = instance.get_runs(dg.RunsFilter(statuses=_UNFINISHED))
    return _at_work(suite) or any(_holds(run, suite) and _alive(instance, run) for run in runs)


def has_live_run(instance: dg.DagsterInstance, job: str) -> bool:
    runs = instance.get_runs(dg.RunsFilter(job_name=job, statuses=_UNFINISHED))
    return any(_alive(instance, run) for run in runs)


def was_lost(instance: dg.DagsterInstance, tags: dict[str, str]) -> bool:
    """Whether the run with these tags died from outside. Ask only when none is active."""
    runs = instance.get_runs(dg.RunsFilter(tags=tags), limit=1)
    return any(
        not run.is_finished or run.tags.get("dagster/failure_reason") == "UNEXPECTED_TERMINATION"
        for run in runs
    )


def left_red(instance: dg.DagsterInstance, suite: Suite, last: Record) -> set[str]:
    """Return the assets of the runs that began after the last stored one, and had no verdict."""
    failed = dg.RunsFilter(statuses=[_Status.FAILURE], created_after=last.run.started_at)
    own, red = {*graph(suite)}, set[str]()
    for run in instance.get_runs(failed):
        # A run whose definitions could not be loaded has no tag at all.
        has_verdict = run.tags.get(VERDICT_TAG) in ("pass", "regressed")
        if _holds(run, suite) and EXPERIMENT_TAG not in run.tags and not has_verdict:
            keys = (key.path for key in run.asset_selection or ())
            names = {path[-1] for path in keys if path[0] == suite.slug} or own
            red |= names & {*own, "audit"} if names & own else set()
    return red


def _at_work(suite: Suite) -> bool:
    runs = plans_in_flight(Store(suite.store_path))
    return any(plan.suite["name"] == suite.name and staging.in_use for plan, staging in runs)


def _holds(run: dg.DagsterRun, suite: Suite) -> bool:
    selected = {key.path[0] for key in run.asset_selection or ()}
    is_of_all = run.job_name == "__ASSET_JOB" and not selected
    return run.job_name == job_name(suite) or is_of_all or suite.slug in selected


def _alive(instance: dg.DagsterInstance, run: dg.DagsterRun) -> bool:
    events = instance.get_records_for_run(run.run_id, limit=1, ascending=False).records
    heard = [event.timestamp for event in events] or [
        record.create_timestamp.timestamp()
        for record in instance.get_run_records(dg.RunsFilter(run_ids=[run.run_id]))
    ]
    return run.status == _Status.QUEUED or time.time() - max(heard, default=0) < SILENT_SECONDS
