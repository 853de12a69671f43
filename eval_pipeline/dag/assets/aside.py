"""What a Dagster run does with its verdict, and a run that is not of the project's assets."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import dagster as dg

from eval_pipeline.dag.assets.options import (
    CHANGE_TAG,
    EXPERIMENT_TAG,
    RUN_TAG,
    TRIGGER_TAG,
    VERDICT_TAG,
    Launch,
)
from eval_pipeline.dag.assets.results import GATE, report_metadata
from eval_pipeline.errors import InputError
from eval_pipeline.experiments import refs
from eval_pipeline.reports.estimate import estimate_as_markdown
from eval_pipeline.reports.files import write_output
from eval_pipeline.reports.result import Result
from eval_pipeline.reports.summary import headline
from eval_pipeline.runs.differences import NothingToRunError, with_due_cases
from eval_pipeline.runs.request import request_for
from eval_pipeline.runs.snapshot_reader import preview
from eval_pipeline.runs.stages.catalogue import run_in_order
from eval_pipeline.runs.stages.dry_run import estimate
from eval_pipeline.runtime.garbage import seldom_collecting
from eval_pipeline.runtime.redaction import hiding_output, without_secrets
from eval_pipeline.store.lookup import require_baseline
from eval_pipeline.store.store import Store
from eval_pipeline.suite.loading import load_suite
from eval_pipeline.suite.model import Suite
from eval_pipeline.suite.settings import label_of

Context = dg.AssetExecutionContext | dg.OpExecutionContext
_WORST_FIRST = ("regressed", "unjudged", "pass")

_LAUNCHED_BY = ("dagster/sensor_name", "dagster/schedule_name")

EXPERIMENT = "experiment"


def tag_verdict(context: Context, verdict: str, slug: str | None = None) -> None:
    """With `slug`, the run has several suites. Each gets a tag, and the run's own is the worst."""
    instance, run_id = context.instance, context.run.run_id
    if slug:
        instance.add_run_tags(run_id, {f"{VERDICT_TAG}_{slug}": verdict})
        tags = (instance.get_run_by_id(run_id) or context.run).tags
        found = {value for tag, value in tags.items() if tag.startswith(f"{VERDICT_TAG}_")}
        verdict = next(each for each in _WORST_FIRST if each in found)
    instance.add_run_tags(run_id, {VERDICT_TAG: verdict})


def has_copied_tags(run: dg.DagsterRun) -> bool:
    """Whether a person launched it from another run. Dagster then gives it that run's tags."""
    if run.parent_run_id:
        return "dagster/retry_number" not in run.tags
    return VERDICT_TAG in run.tags and run.tags.keys().isdisjoint(_LAUNCHED_BY)


def trigger_of(run: dg.DagsterRun) -> str:
    return "dagster" if has_copied_tags(run) else run.tags.get(TRIGGER_TAG, "dagster")


def own_the_tags(context: Context, slug: str) -> None:
    """Overwrite what a new run has of another's tags. Dagster cannot remove one."""
    run = context.run
    own = dict.fromkeys((VERDICT_TAG, f"{VERDICT_TAG}_{slug}"), "none") | {RUN_TAG: run.run_id}
    if has_copied_tags(run):
        again = f"run {run.parent_run_id[:8]} again" if run.parent_run_id else "launched by hand"
        own |= {TRIGGER_TAG: trigger_of(run), CHANGE_TAG: again}
    if stale := {tag: value for tag, value in own.items() if tag in run.tags}:
        context.instance.add_run_tags(run.run_id, stale)


def conclude(launch: Launch, suite: Suite, result: Result) -> None:
    if launch.output:
        write_output(suite, result, suite.folder / launch.output)
    if not launch.no_fail and result.comparison.verdict != "pass":
        raise dg.Failure(headline(result.comparison), allow_retries=False)


@contextmanager
def as_failure() -> Iterator[None]:
    try:
        with hiding_output(), seldom_collecting():
            yield
    except InputError as error:
        raise dg.Failure(without_secrets(str(error)), allow_retries=False) from None


def run_aside(context: Context, defined: Suite, launch: Launch, run_id: str) -> None:
    """One step makes the whole run, and shows it under `SLUG/experiment`."""
    own_the_tags(context, defined.slug)
    suite = load_suite(defined.address, launch.set, to_run=True)
    request = request_for(
        suite, "dagster", launch.flags, launch.rescore, selection=launch.selection, run_id=run_id
    )
    others = [name for name in ("rescore", "against_ref", "dry_run") if getattr(launch, name)]
    label = ", ".join(filter(None, [label_of(request.settings), *request.selection.flags, *others]))
    if label:
        context.instance.add_run_tags(context.run.run_id, {EXPERIMENT_TAG: label})

    def show(metadata: dict[str, Any]) -> None:
        show_experiment(context, defined, label, metadata)

    try:
        request = with_due_cases(suite, request)
        if launch.dry_run:
            found = estimate(*preview(suite, request))
            show({"summary": dg.MetadataValue.md(estimate_as_markdown(found))})
            return
        if launch.require_baseline:
            require_baseline(suite)
        if launch.against_ref:
            request = refs.against_ref(suite, request, launch.against_ref)
        result = run_in_order(suite, request)
    except NothingToRunError as nothing:
        context.log.info(str(nothing))
        return
    show(report_metadata(Store(suite.store_path), result))
    context.log.info(headline(result.comparison))
    tag_verdict(context, result.comparison.verdict)
    conclude(launch, suite, result)


def show_experiment(context: Context, suite: Suite, label: str, metadata: dict[str, Any]) -> None:
    """The asset has two keys. Only the shorter is in the lineage, which labels by the last part."""
    own = {"experiment": label} | metadata
    for key in ([suite.slug, EXPERIMENT, "report"], [suite.slug, EXPERIMENT]):
        context.op_execution_context.log_event(dg.AssetMaterialization(key, metadata=own))


def keep_the_gate(context: Context, suite: Suite) -> None:
    """Dagster would show the gate as skipped, since this run planned it and leaves it alone."""
    key = dg.AssetCheckKey(dg.AssetKey([suite.slug, "regressions"]), GATE)
    summary = context.instance.event_log_storage.get_asset_check_summary_records([key])[key]
    last = summary.last_completed_check_execution_record
    if last and last.evaluation:
        context.instance.report_runless_asset_event(last.evaluation)
