"""What every step does: join its run, call its stage, and turn an error into a failure."""

import multiprocessing.util
import socket
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import pairwise
from typing import NamedTuple

import dagster as dg

from eval_pipeline.dag.assets.results import RESULTS, AssetResult
from eval_pipeline.files.text import shown
from eval_pipeline.messages.errors import InputError, causes, described
from eval_pipeline.runs.graph import graph
from eval_pipeline.runs.request import Flags, request_for
from eval_pipeline.runs.state import RunState
from eval_pipeline.runtime.children import end_soon
from eval_pipeline.runtime.redaction import Redactor
from eval_pipeline.stages.catalogue import StageFunction
from eval_pipeline.store.store import CACHE_VARIABLE, Store, has_local_caches
from eval_pipeline.suite.model import Suite
from eval_pipeline.watching.alerts import alert_broken

TRIGGER_TAG = "eval_pipeline/trigger"
RETRIES = 2
UNATTENDED = ("dependency_sensor", "input_sensor", "schedule")
AND = "_and_"
"""It stands between the assets in the name of a step that gives several."""

Context = dg.AssetExecutionContext | dg.OpExecutionContext


class RunSource(NamedTuple):
    """Where a step gets its suite and its run."""

    defined: Suite
    """This is the suite that gave the graph its shape."""
    current: Callable[[], Suite]
    """It gives the suite as it is when a run starts."""
    state: RunState | None = None
    """The run, if it was begun before Dagster was, as the CLI's and the API's are."""


def perform(
    state: RunState, names: list[str], stage: StageFunction | None
) -> dict[str, AssetResult]:
    """Call a step's stage, if it has one, and describe the assets that the step gives."""
    if stage:
        state.keep(stage(state.snapshot, state.tables))
    return {name: RESULTS[name](state.snapshot, state.tables) for name in names}


def materialized(
    context: Context, source: RunSource, names: list[str], stage: StageFunction | None
) -> Iterator[tuple[str, AssetResult]]:
    with joined_run(context, source, names[-1]) as state:
        results = perform(state, names, stage)
    for name in names:
        state.finish(name)
        yield name, results[name]


@contextmanager
def joined_run(
    context: Context, source: RunSource, lock: str, *, retried: bool = False
) -> Iterator[RunState]:
    """A step that is `retried` is a shard. It joins a run, and never begins one."""
    state = None
    if multiprocessing.parent_process():  # The executor waits until this step's process has ended.
        multiprocessing.util.Finalize(None, end_soon, exitpriority=100)
    try:
        state = _join(context, source, may_begin=not retried)
        with state.staging.lock(f"step-{lock}"):
            yield state
    except Exception as raised:
        error = _without_secrets(raised, Redactor(source.defined.target.secrets()))
        if not isinstance(error, InputError):
            if not retried or context.op_execution_context.retry_number == RETRIES:
                _tell(context, source.defined, described(error))
            raise error from error.__cause__
        _tell(context, source.defined, str(error))
        if state and source.state:
            state.refuse(error)
        raise dg.Failure(str(error), allow_retries=False) from error


def _without_secrets(error: Exception, redactor: Redactor) -> Exception:
    """Change the exception in place. Dagster logs its causes too, so cut off any with a secret."""
    for link, behind in pairwise([*causes(error)]):
        if redactor.error(str(behind)) != str(behind):
            link.__cause__ = link.__context__ = None
    if isinstance(error, InputError):
        error.args = error.problems = tuple(map(redactor.error, error.problems))
    elif (told := redactor.error(str(error))) != str(error):
        error.args = (told,)
    return error


def _tell(context: Context, suite: Suite, error: str) -> None:
    """Tell the webhook, since nobody is looking at a run that a sensor or schedule started."""
    unattended = context.run.tags.get(TRIGGER_TAG) in UNATTENDED
    if unattended and (told := alert_broken(suite, Redactor(suite.target.secrets()).error(error))):
        context.log.info(told)


def selected_assets(context: Context) -> list[tuple[str, str]]:
    """Those of the whole Dagster run, each with the slug of its suite."""
    steps = context.run.step_keys_to_execute or [node.name for node in context.job_def.nodes]
    return [
        (slug, name)
        for slug, _, names in (step.partition(".")[0].rpartition("__") for step in steps)
        for name in names.split(AND)
    ]


def _join(context: Context, source: RunSource, *, may_begin: bool) -> RunState:
    """The run that this step belongs to. The first step to arrive starts it."""
    (defined, current, state), run = source, context.run
    if state and state.staging.in_memory:
        return state
    store = Store(defined.store_path)
    store.create()
    selected = selected_assets(context)
    several = len({slug for slug, name in selected if name in RESULTS}) > 1

    def run_id(dagster_id: str) -> str:
        """Dagster's own id, unless its run holds several suites, each a run in the record."""
        return str(uuid.uuid5(uuid.UUID(dagster_id), defined.name)) if several else dagster_id

    state = state or RunState(store, run_id(run.run_id), current)
    with state.staging.lock("steps"):
        if not state.begun:
            if source.state or not may_begin:
                raise InputError(
                    "The run of this step is over. To go on from its answers, launch the whole "
                    "job with the tag eval_pipeline/resume: true."
                )
            suite = current()
            if _shape(suite) != _shape(defined):
                raise InputError(
                    f"{shown(suite.file)}: its name, store, graph or use of shards changed. "
                    "Reload definitions."
                )
            flags = {
                flag: run.tags.get(f"eval_pipeline/{flag}", "").lower() == "true"
                for flag in Flags.model_fields
            }
            request = request_for(
                suite,
                run.tags.get(TRIGGER_TAG, "dagster"),
                Flags(**flags),
                run_id=run_id(run.run_id),
                assets=[name for name in graph(suite) if (suite.slug, name) in selected],
                parent_run_id=run.parent_run_id and run_id(run.parent_run_id),
            )
            state.begin(suite, request)
    elsewhere = defined.shards > 1 and state.snapshot.plan.host != socket.gethostname()
    if elsewhere and not has_local_caches():
        raise InputError(
            f"This run spans several machines, which cannot share SQLite. On each, set "
            f"{CACHE_VARIABLE} to a folder on its own disk."
        )
    return state


def _shape(suite: Suite) -> object:
    return suite.name, suite.store_path, graph(suite), suite.shards > 1
