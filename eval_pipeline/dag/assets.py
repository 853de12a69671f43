"""One suite's assets. Tables pass through staging keyed by run id, not through an IO manager."""

import inspect
import uuid
from collections.abc import Callable, Sequence

import dagster as dg

from eval_pipeline.dag.bodies import BODIES, GATE, Made
from eval_pipeline.errors import InputError
from eval_pipeline.files.text import shown
from eval_pipeline.stages.flight import Flight, Request
from eval_pipeline.stages.graph import ASSET_NAMES, READS
from eval_pipeline.stages.start import start
from eval_pipeline.store.store import Store
from eval_pipeline.suite.loading import load_suite
from eval_pipeline.suite.model import Suite

FRESH_TAG = "eval_pipeline/fresh"
TRIGGER_TAG = "eval_pipeline/trigger"

_KINDS = {
    **dict.fromkeys(("chunks", "index", "retrievals", "answers"), "llamaindex"),
    **dict.fromkeys(("scores", "metrics", "regressions"), "parquet"),
}


def suite_assets(suite: Suite, upstream: Sequence[dg.AssetKey] = ()) -> list[dg.AssetsDefinition]:
    return [_asset(suite, body, upstream) for body in BODIES]


def _asset(
    suite: Suite, body: Callable[[Flight], Made], upstream: Sequence[dg.AssetKey]
) -> dg.AssetsDefinition:
    name = body.__name__
    key = dg.AssetKey([suite.slug, name])
    reads = [dg.AssetKey([suite.slug, other]) for other in READS.get(name, ())]
    # A blocking check would skip the report, just when it is wanted most.
    gate = dg.AssetCheckSpec(
        GATE, asset=key, blocking=False, description="Nothing is worse, and all could be judged."
    )

    @dg.asset(
        key=key,
        group_name=suite.slug,
        description=inspect.getdoc(body),
        deps=upstream if name == "corpus" else reads,
        kinds={_KINDS[name]} if name in _KINDS else None,
        check_specs=[gate] if name == "regressions" else None,
    )
    def asset(context: dg.AssetExecutionContext) -> dg.MaterializeResult:  # type: ignore[type-arg]
        try:
            flight = _join(context, suite)
            made = body(flight)
        except InputError as error:
            raise dg.Failure(str(error), allow_retries=False) from error
        flight.finish(name)
        return dg.MaterializeResult(
            metadata=made.metadata, data_version=made.version, check_results=made.checks
        )

    return asset


def _join(context: dg.AssetExecutionContext, defined: Suite) -> Flight:
    """The run that this step belongs to. The first step to arrive starts it."""
    store = Store(defined.store_path)
    store.create()
    run = context.run
    steps = run.step_keys_to_execute or [node.name for node in context.job_def.nodes]
    selected = [step.rpartition("__")[::2] for step in steps]
    several = len({slug for slug, name in selected if name in ASSET_NAMES}) > 1

    def run_id(dagster_id: str) -> str:
        """Dagster's own id, unless its run holds several suites, each a run in the record."""
        return str(uuid.uuid5(uuid.UUID(dagster_id), defined.name)) if several else dagster_id

    flight = Flight(store, run_id(run.run_id))
    with flight.staging.lock("steps"):
        if not flight.begun:
            suite = load_suite(defined.file, to_run=True)
            if (suite.name, suite.store_path) != (defined.name, defined.store_path):
                raise InputError(
                    f"{shown(suite.file)}: its name or store changed. Reload the definitions."
                )
            request = Request(
                run_id=run_id(run.run_id),
                trigger=run.tags.get(TRIGGER_TAG, "dagster"),
                assets=[name for name in ASSET_NAMES if (suite.slug, name) in selected],
                fresh=run.tags.get(FRESH_TAG, "").lower() == "true",
                parent_run_id=run.parent_run_id and run_id(run.parent_run_id),
            )
            start(flight, suite, request)
    return flight
