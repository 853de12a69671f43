"""One suite's assets. Their tables pass through staging, which is keyed by run id."""

import inspect
import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import dagster as dg

from eval_pipeline.dag.assets import aside
from eval_pipeline.dag.assets.metadata import FRAMES, Frames
from eval_pipeline.dag.assets.options import EXPERIMENT_TAG, OPTIONS, RESOURCE
from eval_pipeline.dag.assets.results import GATE, RESULTS, report_metadata, to_the_report
from eval_pipeline.dag.assets.steps import AND, RETRIES, RunSource, joined_run, materialized
from eval_pipeline.runs.graph import graph, steps
from eval_pipeline.runs.request import Request
from eval_pipeline.runs.stages.catalogue import FUNCTIONS, SHARDED, call_stages
from eval_pipeline.runs.state import RunState
from eval_pipeline.suite.model import Suite

_AFTER = {"after": dg.In(dg.Nothing)}


def _spread(source: RunSource, step_name: str, asset: str, inputs: list[str]) -> Callable[..., Any]:
    """Return what adds a stage's shards to a graph, and gives the outputs to wait for."""
    stage = SHARDED[asset]

    @dg.op(
        name=f"{step_name}_split",
        ins={name: dg.In(dg.Nothing) for name in inputs},
        out=dg.DynamicOut(dg.Nothing),
        required_resource_keys={RESOURCE},
    )
    def split(context: dg.OpExecutionContext) -> Iterator[dg.DynamicOutput[None]]:
        with joined_run(context, source, f"{stage.role}-split") as state:
            state.keep(stage.split(state.snapshot, state.tables))
            shards = stage.shards(state.snapshot)
        for each in shards:
            yield dg.DynamicOutput(None, mapping_key=str(each.number))

    @dg.op(
        name=f"{step_name}_shard",
        ins=_AFTER,
        out=dg.Out(dg.Nothing),
        retry_policy=dg.RetryPolicy(RETRIES),
    )
    def shard(context: dg.OpExecutionContext) -> None:
        number = int(context.get_mapping_key() or 0)
        with joined_run(context, source, f"{stage.role}-{number}", retried=True) as state:
            stage.work_on(state.snapshot, state.tables, number)

    def spread(**given: Any) -> Any:
        done = split.alias("split")(**given).map(lambda each: shard.alias("shard")(after=each))
        return done.collect()

    return spread


def fanned_out(
    source: RunSource, step_name: str, specs: dict[str, dg.AssetSpec], resources: dict[str, Any]
) -> dg.AssetsDefinition:
    """An asset whose work is a dynamic step for each shard, which the job's executor distributes.

    The steps hand each other nothing, so that no IO manager has to be shared between machines.
    """
    stage = SHARDED[list(specs)[-1]]
    own = {spec.key for spec in specs.values()}
    parents = {name: {dep.asset_key for dep in spec.deps} for name, spec in specs.items()}
    outside = sorted(set().union(*parents.values()) - own)
    inputs = {f"input_{at}": key for at, key in enumerate(outside)}

    spread = _spread(source, step_name, list(specs)[-1], list(inputs))
    outs = {name: dg.Out(io_manager_key=f"{source.defined.slug}_frames") for name in specs}

    @dg.op(name=f"{step_name}_merge", ins=_AFTER, out=outs, required_resource_keys={RESOURCE})
    def merge(context: dg.OpExecutionContext) -> Iterator[dg.Output[None]]:
        for name, made in materialized(context, source, list(specs), stage.merge):
            yield dg.Output(None, name, made.metadata, made.version)

    @dg.graph(
        name=step_name,
        ins={name: dg.GraphIn() for name in inputs},
        out={name: dg.GraphOut() for name in specs},
    )
    def graph(**given: Any) -> Any:
        merged = merge.alias("merge")(after=spread(**given))
        return dict(zip(specs, merged, strict=True)) if len(specs) > 1 else merged

    by_key = {spec.key: spec for spec in specs.values()}
    return dg.AssetsDefinition.from_graph(
        graph,
        keys_by_input_name=inputs,
        keys_by_output_name={name: spec.key for name, spec in specs.items()},
        internal_asset_deps=parents,
        resource_defs=resources,
        group_name=source.defined.slug,
        descriptions_by_output_name={name: spec.description or "" for name, spec in specs.items()},
    ).map_asset_specs(lambda spec: spec.merge_attributes(kinds=by_key[spec.key].kinds))


def job_name(suite: Suite) -> str:
    return f"evaluate_{suite.slug}"


def begun_run(suite: Suite, state: RunState) -> tuple[RunSource, dg.JobDefinition]:
    """Return the source and the job of a run that the CLI or the API has begun."""
    source = RunSource(suite, lambda: suite, state)
    if state.snapshot.plan.overrides:
        return source, _experiment_job(source, state.snapshot.plan)
    return source, suite_definitions(source).resolve_job_def(job_name(suite))


def _experiment_job(source: RunSource, plan: Request) -> dg.JobDefinition:
    """A run with `--set` gives only the asset `experiment`. Without shards, it is one step."""
    suite = source.defined
    stages = [name for *_, name in steps(suite) if name in FUNCTIONS and name in plan.assets]
    apart = stages if suite.shards > 1 else []
    rest = plan.model_copy(update={"assets": [name for name in plan.assets if name not in apart]})

    @dg.op(name=f"{suite.slug}__{aside.EXPERIMENT}", ins=_AFTER, out=dg.Out(dg.Nothing))
    def experiment(context: dg.OpExecutionContext) -> None:
        with joined_run(context, source, aside.EXPERIMENT) as state:
            result = call_stages(suite, state, rest)
        aside.tag_verdict(context, result.comparison.verdict)
        label = source.tags[EXPERIMENT_TAG]
        aside.show_experiment(context, suite, label, report_metadata(state.store, result))

    @dg.job(name=f"{aside.EXPERIMENT}_{suite.slug}", resource_defs={RESOURCE: OPTIONS})
    def job() -> None:
        given: dict[str, Any] = {}
        for name in apart:
            given = {"after": _without_an_asset(source, name)(**given)}
        experiment(**given)

    return job


def _without_an_asset(source: RunSource, name: str) -> dg.OpDefinition | dg.GraphDefinition:
    """Return the steps that call one stage of an experiment with shards."""
    step_name, sharded = f"{source.defined.slug}__{name}", SHARDED.get(name)

    @dg.op(name=step_name + "_merge" * bool(sharded), ins=_AFTER, out=dg.Out(dg.Nothing))
    def call(context: dg.OpExecutionContext) -> None:
        with joined_run(context, source, name) as state:
            state.keep(
                (sharded.merge if sharded else FUNCTIONS[name])(state.snapshot, state.tables)
            )

    if not sharded:
        return call
    spread = _spread(source, step_name, name, ["after"])

    @dg.graph(name=step_name, ins={"after": dg.GraphIn()})
    def graph(after: Any) -> Any:
        return call.alias("merge")(after=spread(after=after))

    return graph


def suite_definitions(source: RunSource, upstream: Sequence[Any] = ()) -> dg.Definitions:
    assets = suite_assets(source, upstream)
    description = "Runs every case of the suite, and gates the result."
    job = dg.define_asset_job(job_name(source.defined), assets, description=description)
    return dg.Definitions(assets=assets, jobs=[job])


def suite_assets(source: RunSource, upstream: Sequence[Any] = ()) -> list[dg.AssetsDefinition]:
    suite = source.defined
    reads = graph(suite)
    target_kind = suite.target.icon or suite.target.type
    kinds = dict.fromkeys(("chunks", "index", "candidates", "retrievals", "answers"), target_kind)
    kinds |= dict.fromkeys(("scores", "metrics", "confirmations", "regressions"), "parquet")
    specs = {
        name: dg.AssetSpec(
            source.key(name),
            group_name=suite.slug,
            description=f"{inspect.getdoc(RESULTS[name])}\n\n{forgetful_notice()}".strip(),
            skippable=not others,
            # Whichever step comes first reads every input, so all of them wait for `upstream`.
            deps=[*map(source.key, others)] or upstream,
            kinds={kinds[name]} if name in kinds else None,
        )
        for name, others in reads.items()
    }
    told = f"{to_the_report(suite)} {specs['regressions'].description}"
    specs["regressions"] = specs["regressions"].replace_attributes(description=told)
    frames = f"{suite.slug}_frames"
    specs |= {name: specs[name].with_io_manager_key(frames) for name in specs.keys() & FRAMES}
    # The assets carry these themselves, so that they work in any definitions.
    resources = {
        RESOURCE: OPTIONS,
        frames: dg.IOManagerDefinition.hardcoded_io_manager(Frames(suite)),
    }
    with warnings.catch_warnings(action="ignore", category=dg.BetaWarning):
        return [
            (fanned_out if suite.shards > 1 and names[-1] in SHARDED else _step)(
                source, f"{suite.slug}__{AND.join(names)}", {n: specs[n] for n in names}, resources
            )
            for names in steps(suite)
        ]


def forgetful_notice() -> str:
    is_forgetful = os.environ.get("DAGSTER_IS_DEV_CLI") and not os.environ.get("DAGSTER_HOME")
    return bool(is_forgetful) * (
        "With no DAGSTER_HOME, `dagster dev` forgets its runs when it stops. The store has them "
        "all, and `eval-pipeline ui` opens a UI that remembers."
    )


def _step(
    source: RunSource, step_name: str, specs: dict[str, dg.AssetSpec], resources: dict[str, Any]
) -> dg.AssetsDefinition:
    # A blocking check would skip the report, just when it is wanted most.
    description = "The verdict of the comparison with the baseline."
    gates = [
        dg.AssetCheckSpec(GATE, asset=spec.key, blocking=False, description=description)
        for name, spec in specs.items()
        if name == "regressions"
    ]

    @dg.multi_asset(
        name=step_name, specs=list(specs.values()), check_specs=gates, resource_defs=resources
    )
    def step(context: dg.AssetExecutionContext) -> Iterator[dg.MaterializeResult[None]]:
        names = list(specs)
        for name, made in materialized(context, source, names, FUNCTIONS.get(names[-1])):
            yield dg.MaterializeResult(
                asset_key=specs[name].key,
                metadata=made.metadata,
                data_version=made.version,
                check_results=made.checks,
            )

    return step
