"""One suite's assets. Tables pass through staging keyed by run id, not through an IO manager."""

import inspect
import uuid
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import dagster as dg

from eval_pipeline.dag.bodies import BODIES, GATE
from eval_pipeline.errors import InputError, described
from eval_pipeline.files.text import shown
from eval_pipeline.redaction import Redactor
from eval_pipeline.stages.flight import Flags, Flight, Request
from eval_pipeline.stages.graph import graph
from eval_pipeline.stages.start import LIVE, start
from eval_pipeline.store.store import Store
from eval_pipeline.suite.model import Suite
from eval_pipeline.watching.alerts import alert_broken

TRIGGER_TAG = "eval_pipeline/trigger"
UNATTENDED = ("dependency_sensor", "input_sensor", "schedule")

_AND = "_and_"


def job_name(suite: Suite) -> str:
    return f"evaluate_{suite.slug}"


def suite_assets(
    suite: Suite, current: Callable[[], Suite], upstream: Sequence[Any] = ()
) -> list[dg.AssetsDefinition]:
    """`suite` gives the graph its shape; `current` gives the suite as it is when a run starts."""
    reads = graph(suite)
    entry = "corpus" if "corpus" in reads else "retrievals"
    target_kind = {"http": "api", "recorded": "file"}.get(suite.target.type, suite.target.type)
    kinds = dict.fromkeys(("chunks", "index", "retrievals", "answers"), target_kind)
    kinds |= dict.fromkeys(("scores", "metrics", "confirmations", "regressions"), "parquet")
    specs = {
        name: dg.AssetSpec(
            [suite.slug, name],
            group_name=suite.slug,
            description=inspect.getdoc(BODIES[name]),
            deps=[*([suite.slug, other] for other in others), *(upstream if name == entry else ())],
            kinds={kinds[name]} if name in kinds else None,
        )
        for name, others in reads.items()
    }
    steps = {name: [name] for name in reads}
    if suite.target.retrieves_itself:
        steps["retrievals"] += steps.pop("answers")
    return [
        _step(suite, current, {name: specs[name] for name in names}) for names in steps.values()
    ]


def _step(
    suite: Suite, current: Callable[[], Suite], specs: dict[str, dg.AssetSpec]
) -> dg.AssetsDefinition:
    # A blocking check would skip the report, just when it is wanted most.
    description = "Nothing is worse, and all could be judged."
    gates = [
        dg.AssetCheckSpec(GATE, asset=spec.key, blocking=False, description=description)
        for name, spec in specs.items()
        if name == "regressions"
    ]

    @dg.multi_asset(
        name=f"{suite.slug}__{_AND.join(specs)}", specs=list(specs.values()), check_specs=gates
    )
    def step(context: dg.AssetExecutionContext) -> Iterator[dg.MaterializeResult[None]]:
        for name, spec in specs.items():
            try:
                flight = _join(context, suite, current)
                with flight.staging.lock(f"step-{name}"):
                    made = BODIES[name](flight)
            except InputError as error:
                _tell(context, suite, str(error))
                raise dg.Failure(str(error), allow_retries=False) from error
            except Exception as error:
                _tell(context, suite, described(error))
                raise
            flight.finish(name)
            yield dg.MaterializeResult(
                asset_key=spec.key,
                metadata=made.metadata,
                data_version=made.version,
                check_results=made.checks,
            )

    return step


def _tell(context: dg.AssetExecutionContext, suite: Suite, error: str) -> None:
    """Nobody is looking at a run that a sensor or schedule started."""
    unattended = context.run.tags.get(TRIGGER_TAG) in UNATTENDED
    if unattended and (told := alert_broken(suite, Redactor(suite.target.secrets()).error(error))):
        context.log.info(told)


def _join(
    context: dg.AssetExecutionContext, defined: Suite, current: Callable[[], Suite]
) -> Flight:
    """The run that this step belongs to. The first step to arrive starts it."""
    run = context.run
    if flight := LIVE.get(run.run_id):
        return flight
    store = Store(defined.store_path)
    store.create()
    steps = run.step_keys_to_execute or [node.name for node in context.job_def.nodes]
    selected = [
        (slug, name)
        for slug, _, names in (step.rpartition("__") for step in steps)
        for name in names.split(_AND)
    ]
    several = len({slug for slug, name in selected if name in BODIES}) > 1

    def run_id(dagster_id: str) -> str:
        """Dagster's own id, unless its run holds several suites, each a run in the record."""
        return str(uuid.uuid5(uuid.UUID(dagster_id), defined.name)) if several else dagster_id

    flight = Flight(store, run_id(run.run_id), current)
    with flight.staging.lock("steps"):
        if not flight.begun:
            suite = current()
            if (
                len({(each.name, each.store_path, str(graph(each))) for each in (suite, defined)})
                > 1
            ):
                raise InputError(
                    f"{shown(suite.file)}: its name, store or graph changed. Reload definitions."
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
    return flight
