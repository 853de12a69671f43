"""One suite's assets. Their tables pass through staging, which is keyed by run id."""

import inspect
import os
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import dagster as dg

from eval_pipeline.dag.assets import aside
from eval_pipeline.dag.assets.metadata import FRAMES, Frames
from eval_pipeline.dag.assets.options import EXPERIMENT_TAG, OPTIONS, RESOURCE
from eval_pipeline.dag.assets.results import GATE, RESULTS, report_metadata, to_the_report
from eval_pipeline.dag.assets.steps import AND, RETRIES, RunSource, joined_run, materialized
from eval_pipeline.runs.graph import graph, steps
from eval_pipeline.runs.stages.catalogue import FUNCTIONS, SHARDED, call_stages
from eval_pipeline.runs.state import RunState
from eval_pipeline.suite.model import Suite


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
    after = {"after": dg.In(dg.Nothing)}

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
        ins=after,
        out=dg.Out(dg.Nothing),
        retry_policy=dg.RetryPolicy(RETRIES),
    )
    def shard(context: dg.OpExecutionContext) -> None:
        number = int(context.get_mapping_key() or 0)
        with joined_run(context, source, f"{stage.role}-{number}", retried=True) as state:
            stage.work_on(state.snapshot, state.tables, number)

    outs = {name: dg.Out(io_manager_key=f"{source.defined.slug}_frames") for name in specs}

    @dg.op(name=f"{step_name}_merge", ins=after, out=outs, required_resource_keys={RESOURCE})
    def merge(context: dg.OpExecutionContext) -> Iterator[dg.Output[None]]:
        for name, made in materialized(context, source, list(specs), stage.merge):
            yield dg.Output(None, name, made.metadata, made.version)

    @dg.graph(
        name=step_name,
        ins={name: dg.GraphIn() for name in inputs},
        out={name: dg.GraphOut() for name in specs},
    )
    def graph(**given: Any) -> Any:
        done = split.alias("split")(**given).map(lambda each: shard.alias("shard")(after=each))
        merged = merge.alias("merge")(after=done.collect())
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
    if state.snapshot.plan.overrides and suite.shards == 1:
        return source, _experiment_job(source)
    return source, suite_definitions(source).resolve_job_def(job_name(suite))


def _experiment_job(source: RunSource) -> dg.JobDefinition:
    """One step makes a run with `--set`, and gives only the asset that the UI has for it."""
    suite = source.defined

    @dg.op(name=f"{suite.slug}__{aside.EXPERIMENT}", out=dg.Out(dg.Nothing))
    def experiment(context: dg.OpExecutionContext) -> None:
        with joined_run(context, source, aside.EXPERIMENT) as state:
            result = call_stages(suite, state, state.snapshot.plan)
        aside.tag_verdict(context, result.comparison.verdict)
        label = source.tags[EXPERIMENT_TAG]
        aside.show_experiment(context, suite, label, report_metadata(state.store, result))

    return dg.GraphDefinition(f"{aside.EXPERIMENT}_{suite.slug}", node_defs=[experiment]).to_job()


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
