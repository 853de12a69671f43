"""What every step does: join its run, call its stage, and turn an error into a failure."""

import multiprocessing.util
import socket
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import dagster as dg

from eval_pipeline.dag.alerts import alert_broken
from eval_pipeline.dag.assets import aside
from eval_pipeline.dag.assets.metadata import FRAMES, STORED_AS
from eval_pipeline.dag.assets.options import EXPERIMENT_TAG, RESOURCE, TRIGGER_TAG, Launch
from eval_pipeline.dag.assets.results import RESULTS, AssetResult
from eval_pipeline.errors import InputError, described
from eval_pipeline.files.text import shown
from eval_pipeline.runs.graph import graph
from eval_pipeline.runs.request import request_for
from eval_pipeline.runs.stages.attribution import result_of
from eval_pipeline.runs.stages.catalogue import FUNCTIONS, StageFunction
from eval_pipeline.runs.state import RunState
from eval_pipeline.runtime.children import end_soon
from eval_pipeline.runtime.garbage import seldom_collecting
from eval_pipeline.runtime.redaction import cleaned, hiding_output, without_secrets
from eval_pipeline.store.lookup import require_baseline
from eval_pipeline.store.store import CACHE_VARIABLE, Store, has_local_caches
from eval_pipeline.suite.model import Suite
from eval_pipeline.suite.settings import label_of

RETRIES = 2
UNATTENDED = ("dependency_sensor", "input_sensor", "schedule")
CONFIRMATIONS = "confirmations"
AND = "_and_"
"""It stands between the assets in the name of a step that gives several."""


class RunSource(NamedTuple):
    """Where a step gets its suite and its run."""

    defined: Suite
    """This is the suite that gave the graph its shape."""
    current: Callable[[], Suite]
    """It gives the suite as it is when a run starts."""
    state: RunState | None = None
    """The run, if it was begun before Dagster was, as the CLI's and the API's are."""

    def key(self, name: str) -> dg.AssetKey:
        return dg.AssetKey([self.defined.slug, name])

    @property
    def tags(self) -> dict[str, str]:
        """Of a run that was begun before Dagster was."""
        assert self.state is not None
        plan = self.state.snapshot.plan
        marked = {EXPERIMENT_TAG: label_of(plan.settings)} if plan.overrides else {}
        return {TRIGGER_TAG: plan.trigger} | marked


def perform(
    state: RunState, names: list[str], stage: StageFunction | None
) -> dict[str, AssetResult]:
    """Call a step's stage, if it has one, and describe the assets that the step gives."""
    if stage:
        state.keep(stage(state.snapshot, state.tables))
    return {name: RESULTS[name](state.snapshot, state.tables) for name in names}


def materialized(
    context: aside.Context, source: RunSource, names: list[str], stage: StageFunction | None
) -> Iterator[tuple[str, AssetResult]]:
    suite, launch = source.defined, _launch(context, source)
    selected = [name for name in graph(suite) if (suite.slug, name) in selected_assets(context)]
    if launch and launch.is_aside and graph(suite).keys() <= {*selected, CONFIRMATIONS}:
        # The inputs give nothing, so Dagster skips every stage below them.
        if selected[0] in names:
            aside.keep_the_gate(context, suite)
            with aside.as_failure():
                aside.run_aside(context, suite, launch, _run_id(context, suite, context.run.run_id))
        return
    with joined_run(context, source, names[-1]) as state:
        # A UI that was loaded before the suite had `samples` does not select this stage.
        if "regressions" in names and CONFIRMATIONS in {*state.snapshot.plan.assets} - {*selected}:
            state.keep(FUNCTIONS[CONFIRMATIONS](state.snapshot, state.tables))
            state.finish(CONFIRMATIONS)
        results = perform(state, names, stage)
        if "regressions" in names:
            aside.tag_verdict(context, state.tables.run.verdict, _one_of_several(context, suite))
        last = result_of(state.snapshot, state.tables)[1] if launch and "report" in names else None
    for name in names:
        run_id = state.snapshot.plan.run_id
        state.finish(name)
        if name in FRAMES:
            results[name].metadata[STORED_AS] = run_id
        yield name, results[name]
    if launch and last:
        with aside.as_failure():
            aside.conclude(launch, source.current(), last)


def _launch(context: aside.Context, source: RunSource) -> Launch | None:
    """None for a run that has its flags from the CLI or the API."""
    with aside.as_failure():
        return (
            None
            if source.state
            else Launch.of(getattr(context.resources, RESOURCE), context.run.tags)
        )


def _one_of_several(context: aside.Context, suite: Suite) -> str | None:
    """Its slug, if Dagster's run holds several suites."""
    slugs = {slug for slug, name in selected_assets(context) if name in RESULTS}
    return suite.slug if len(slugs) > 1 else None


def _run_id(context: aside.Context, suite: Suite, dagster_id: str) -> str:
    """Dagster's own id, unless its run holds several suites, each a run in the record."""
    several = _one_of_several(context, suite)
    return str(uuid.uuid5(uuid.UUID(dagster_id), suite.name)) if several else dagster_id


@contextmanager
def joined_run(
    context: aside.Context, source: RunSource, lock: str, *, retried: bool = False
) -> Iterator[RunState]:
    """A step that is `retried` is a shard. It joins a run, and never begins one."""
    state = None
    if multiprocessing.parent_process():  # The executor waits until this step's process has ended.
        multiprocessing.util.Finalize(None, end_soon, exitpriority=100)
    try:
        state = _join(context, source, may_begin=not retried)
        with state.staging.lock(f"step-{lock}"), hiding_output(), seldom_collecting():
            yield state
    except Exception as raised:
        error = cleaned(raised)
        if not (state and state.store.find(state.staging.folder.name)):
            aside.tag_verdict(context, "unjudged", _one_of_several(context, source.defined))
        if not isinstance(error, InputError):
            if not retried or context.op_execution_context.retry_number == RETRIES:
                _tell(context, source.defined, described(error))
            raise error from error.__cause__
        _tell(context, source.defined, str(error))
        if state and source.state:
            state.refuse(error)
        raise dg.Failure(str(error), allow_retries=False) from error


def _tell(context: aside.Context, suite: Suite, error: str) -> None:
    """Tell the webhook, since nobody is looking at a run that a sensor or schedule started."""
    unattended = aside.trigger_of(context.run) in UNATTENDED
    if unattended and (told := alert_broken(suite, without_secrets(error))):
        context.log.info(told)


def selected_assets(context: aside.Context) -> list[tuple[str, str]]:
    """Those of the whole Dagster run, each with the slug of its suite."""
    steps = context.run.step_keys_to_execute or [node.name for node in context.job_def.nodes]
    return [
        (slug, name)
        for slug, _, names in (step.partition(".")[0].rpartition("__") for step in steps)
        for name in names.split(AND)
    ]


def _join(context: aside.Context, source: RunSource, *, may_begin: bool) -> RunState:
    """The run that this step belongs to. The first step to arrive starts it."""
    (defined, current, state), run = source, context.run
    if state and state.staging.in_memory:
        return state
    store = Store(defined.store_path)
    store.create()
    selected, run_id = selected_assets(context), _run_id(context, defined, run.run_id)
    state = state or RunState(store, run_id, current)
    with state.staging.lock("steps"):
        if not state.begun:
            if not (launch := may_begin and _launch(context, source)):
                raise InputError(
                    "The run of this step is over. To go on from its answers, launch the whole "
                    "job with the tag eval_pipeline/resume: true."
                )
            aside.own_the_tags(context, defined.slug)
            if _shape(suite := current()) != _shape(defined):
                raise InputError(
                    f"{shown(suite.file)}: its name, store, graph or use of shards changed. "
                    "Reload definitions."
                )
            if launch.is_aside:
                raise InputError(
                    "An experiment, or a run of some cases, takes all assets. Select them all, or "
                    f"launch the job experiment_{suite.slug}."
                )
            if launch.require_baseline:
                require_baseline(suite)
            chosen = {name for slug, name in selected if slug == suite.slug}
            if {"metrics", "regressions"} <= chosen:
                chosen.add(CONFIRMATIONS)
            request = request_for(
                suite,
                aside.trigger_of(run),
                launch.flags,
                run_id=run_id,
                assets=[name for name in graph(suite) if name in chosen],
                parent_run_id=_parent(context, suite, store),
            )
            state.begin(suite, request)
    elsewhere = defined.shards > 1 and state.snapshot.plan.host != socket.gethostname()
    if elsewhere and not has_local_caches():
        raise InputError(
            f"This run spans several machines, which cannot share SQLite. On each, set "
            f"{CACHE_VARIABLE} to a folder on its own disk."
        )
    return state


def _parent(context: aside.Context, suite: Suite, store: Store) -> str | None:
    """A run that is executed again goes on from the first, unless that failed and asked nothing."""
    if not (first := context.run.parent_run_id):
        return None
    run, run_id = context.instance.get_run_by_id(first), _run_id(context, suite, first)
    selection = (run and run.asset_selection) or ()
    has_asked = not selection or dg.AssetKey([suite.slug, "answers"]) in selection
    return run_id if has_asked or store.find(run_id) else None


def _shape(suite: Suite) -> object:
    assets = graph(suite.model_copy(update={"samples": 1}))
    return suite.name, suite.store_path, assets, suite.shards > 1
