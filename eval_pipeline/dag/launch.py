"""Materializing a suite's assets for the CLI and the API: in this process or, with shards, in many.

A partial run is kept out of the assets' history, and so does not start Dagster.

Dagster's multiprocess executor is driven from a process of its own. Its steps then see today's
environment, and do not import the script that asked for the run.
"""

import multiprocessing
import os
import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from pydantic import BaseModel

from eval_pipeline.errors import UnfinishedError
from eval_pipeline.progress import watcher
from eval_pipeline.reports.result import Result
from eval_pipeline.runs.request import Request
from eval_pipeline.runs.snapshot import prepares_in_a_copy
from eval_pipeline.runs.stages.attribution import tell_verdict
from eval_pipeline.runs.stages.catalogue import call_stages
from eval_pipeline.runs.state import RunState, started
from eval_pipeline.runtime.children import WorkerError, run_worker
from eval_pipeline.runtime.garbage import no_collection
from eval_pipeline.runtime.redaction import cleaned, hiding_output
from eval_pipeline.store.store import Store
from eval_pipeline.suite.loading import load_suite
from eval_pipeline.suite.model import Suite

if TYPE_CHECKING:
    import dagster as dg

    from eval_pipeline.dag.assets.steps import RunSource

_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}
_VARIABLE = "EVAL_PIPELINE_SHARDED_RUN"
_STEP_STARTED = re.compile(r" - dagster - DEBUG - .*__(\S+) - STEP_WORKER_STARTED")
"""Dagster logs this whatever the run's log level."""


def launch(suite: Suite, request: Request) -> Result:
    with launched(suite, request) as result:
        return result


@contextmanager
def launched(suite: Suite, request: Request) -> Iterator[Result]:
    """Until the block ends, the run counts as in flight, and `prune` spares it."""
    # It starts before Dagster is imported, so that bad input is refused at once and leaves no run.
    # Other processes would need the project's instance and its own suite, or a copy each.
    if request.is_aside or prepares_in_a_copy(suite, request):
        suite = suite.model_copy(update={"shards": 1})
    if suite.shards > 1:
        suite.require_importable("A run with shards")
    with ExitStack() as held:
        # What the user's own code prints must not end up among the results.
        with redirect_stdout(sys.stderr):
            state = held.enter_context(started(suite, request))
            if suite.shards > 1:
                _spread(suite, state)
            elif request.is_aside:
                _without_dagster(suite, state, request)
            else:
                _materialize(suite, state, request)
        yield Result.stored(state.store, state.tables.run)


def _without_dagster(suite: Suite, state: RunState, request: Request) -> None:
    """A run that Dagster's UI never shows calls the assets' stages itself."""
    try:
        with hiding_output():
            call_stages(suite, state, request)
    except Exception as error:
        cleaned(error)
        raise


def _materialize(suite: Suite, state: RunState, request: Request) -> None:
    with no_collection():
        import dagster as dg

        from eval_pipeline.dag.assets.graph import begun_run
        from eval_pipeline.dag.instance import project_instance

        source, job = begun_run(suite, state)
    selection = [*map(source.key, request.assets)]
    with project_instance(state.store, keeps_connections=True) as instance:
        try:
            job.execute_in_process(
                instance=instance,
                asset_selection=selection if request.parent_run_id and job.is_asset_job else None,
                run_id=request.run_id,
                tags=source.tags,
                run_config=_QUIET,
            )
        except dg.DagsterExecutionInterruptedError as interruption:
            raise KeyboardInterrupt from interruption
        except dg.Failure as failure:
            error = failure.__cause__ or failure
            raise error from error.__cause__


class _Order(BaseModel):
    suite_file: Path
    overrides: list[str]
    run_id: str


def _spread(suite: Suite, state: RunState) -> None:
    order = _Order(
        suite_file=suite.address, overrides=list(suite.overrides), run_id=state.snapshot.plan.run_id
    )

    def printed(line: str) -> None:
        if not (step := _STEP_STARTED.search(line)):
            sys.stderr.write(line)
            return
        watcher().begin(step[1], 0)
        if step[1] == "attribution" and (record := state.store.find(order.run_id)):
            tell_verdict(Result.stored(state.store, record.run))

    try:
        ending = run_worker(_execute, order, printed=printed)
    except WorkerError as error:
        raise state.refusal() or RuntimeError(f"the executor failed: {error}") from None
    if ending == "kept dying":
        raise UnfinishedError(
            "A process of the run kept dying, as when its code crashes or memory runs out. "
            "`run --resume` keeps the answers that had come in."
        )
    if ending == "failed":
        raise state.refusal() or RuntimeError("a step of the run failed")


def ordered() -> tuple[Suite, RunState]:
    order = _Order.model_validate_json(os.environ[_VARIABLE])
    suite = load_suite(order.suite_file, order.overrides, to_run=True)
    return suite, RunState(Store(suite.store_path), order.run_id, lambda: suite)


def job() -> "dg.JobDefinition":
    """A step that is forked inherits the job ready built. Dagster wants a plain function."""
    return _ordered_run()[1]


@cache
def _ordered_run() -> "tuple[RunSource, dg.JobDefinition]":
    from eval_pipeline.dag.assets.graph import begun_run

    return begun_run(*ordered())


def _start_method() -> dict[str, object]:
    """Windows can only spawn, so there each step imports everything anew."""
    if "forkserver" in multiprocessing.get_all_start_methods():
        return {"forkserver": {"preload_modules": ["eval_pipeline.dag.preload"]}}
    return {"spawn": {}}


def _execute(order: _Order) -> Literal["done", "failed", "kept dying"]:
    os.environ[_VARIABLE] = order.model_dump_json()  # Dagster passes nothing else to `job`.
    import dagster as dg

    from eval_pipeline.dag.assets.options import RUN_TAG
    from eval_pipeline.dag.instance import project_instance

    suite, state = ordered()
    plan, source = state.snapshot.plan, _ordered_run()[0]
    processes = {"max_concurrent": suite.shards, "start_method": _start_method()}
    with (
        project_instance(state.store) as instance,
        dg.execute_job(
            dg.reconstructable(job),
            instance,
            run_config={"execution": {"config": {"multiprocess": processes}}, **_QUIET},
            tags=source.tags | {RUN_TAG: plan.run_id},
            asset_selection=None if plan.overrides else [*map(source.key, plan.assets)],
        ) as result,
    ):
        failures = [event for event in result.all_events if event.is_step_failure]
    for event in () if state.refusal() else failures:
        error = event.step_failure_data.error
        if not (error and error.cause) or error.cause.cls_name == "ChildProcessCrashException":
            return "kept dying"
        print(error.cause.to_string(), file=sys.stderr)
    return "done" if result.success else "failed"
