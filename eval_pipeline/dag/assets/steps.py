"""What every step does: find its run, and turn what goes wrong into a failure."""

import multiprocessing.util
import socket
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import pairwise
from typing import NamedTuple

import dagster as dg

from eval_pipeline.dag.assets.results import BODIES
from eval_pipeline.files.text import shown
from eval_pipeline.messages.errors import InputError, causes, described
from eval_pipeline.runs.graph import graph
from eval_pipeline.runs.start import LIVE, start
from eval_pipeline.runs.state import Flags, Request, RunState
from eval_pipeline.runtime.children import end_soon
from eval_pipeline.runtime.redaction import Redactor
from eval_pipeline.store.store import CACHE_VARIABLE, Store, has_local_caches
from eval_pipeline.suite.model import Suite
from eval_pipeline.watching.alerts import alert_broken

TRIGGER_TAG = "eval_pipeline/trigger"
RETRIES = 2
UNATTENDED = ("dependency_sensor", "input_sensor", "schedule")
AND = "_and_"
"""Between the assets in the name of a step that gives several."""

Context = dg.AssetExecutionContext | dg.OpExecutionContext


class RunSource(NamedTuple):
    """Where a step gets its suite and its run."""

    defined: Suite
    """It gave the graph its shape."""
    current: Callable[[], Suite]
    """Gives the suite as it is when a run starts."""
    run_id: str | None = None
    """Of a run that another process has begun."""


@contextmanager
def joined_run(
    context: Context, source: RunSource, lock: str, *, retried: bool = False
) -> Iterator[RunState]:
    """A step that is `retried` is a shard. It joins a run, and never begins one."""
    flight = None
    if multiprocessing.parent_process():  # The executor waits until this step's process has ended.
        multiprocessing.util.Finalize(None, end_soon, exitpriority=100)
    try:
        flight = _join(context, source, may_begin=not retried)
        with flight.staging.lock(f"step-{lock}"):
            yield flight
    except Exception as raised:
        error = _without_secrets(raised, Redactor(source.defined.target.secrets()))
        if not isinstance(error, InputError):
            if not retried or context.op_execution_context.retry_number == RETRIES:
                _tell(context, source.defined, described(error))
            raise error from error.__cause__
        _tell(context, source.defined, str(error))
        if flight and source.run_id:
            flight.refuse(error)
        raise dg.Failure(str(error), allow_retries=False) from error


def _without_secrets(error: Exception, redactor: Redactor) -> Exception:
    """The same exception, changed in place. Dagster logs its causes too, so one that tells a
    secret is cut off."""
    for link, behind in pairwise([*causes(error)]):
        if redactor.error(str(behind)) != str(behind):
            link.__cause__ = link.__context__ = None
    if isinstance(error, InputError):
        error.args = error.problems = tuple(map(redactor.error, error.problems))
    elif (told := redactor.error(str(error))) != str(error):
        error.args = (told,)
    return error


def _tell(context: Context, suite: Suite, error: str) -> None:
    """Nobody is looking at a run that a sensor or schedule started."""
    unattended = context.run.tags.get(TRIGGER_TAG) in UNATTENDED
    if unattended and (told := alert_broken(suite, Redactor(suite.target.secrets()).error(error))):
        context.log.info(told)


def _join(context: Context, source: RunSource, *, may_begin: bool) -> RunState:
    """The run that this step belongs to. The first step to arrive starts it."""
    defined, current, begun_id = source
    run = context.run
    if flight := LIVE.get(run.run_id):
        return flight
    store = Store(defined.store_path)
    store.create()
    steps = run.step_keys_to_execute or [node.name for node in context.job_def.nodes]
    selected = [
        (slug, name)
        for slug, _, names in (step.partition(".")[0].rpartition("__") for step in steps)
        for name in names.split(AND)
    ]
    several = len({slug for slug, name in selected if name in BODIES}) > 1

    def run_id(dagster_id: str) -> str:
        """Dagster's own id, unless its run holds several suites, each a run in the record."""
        return str(uuid.uuid5(uuid.UUID(dagster_id), defined.name)) if several else dagster_id

    flight = RunState(store, begun_id or run_id(run.run_id), current)
    with flight.staging.lock("steps"):
        if not flight.begun:
            if begun_id or not may_begin:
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
            request = Request(
                **Flags(**flags).model_dump(),
                run_id=run_id(run.run_id),
                trigger=run.tags.get(TRIGGER_TAG, "dagster"),
                assets=[name for name in graph(suite) if (suite.slug, name) in selected],
                parent_run_id=run.parent_run_id and run_id(run.parent_run_id),
            )
            start(flight, suite, request)
    if defined.shards > 1 and flight.plan.host != socket.gethostname() and not has_local_caches():
        raise InputError(
            f"This run spans several machines, which cannot share SQLite. On each, set "
            f"{CACHE_VARIABLE} to a folder on its own disk."
        )
    return flight


def _shape(suite: Suite) -> object:
    return suite.name, suite.store_path, graph(suite), suite.shards > 1
