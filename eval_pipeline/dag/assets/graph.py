"""One suite's assets. Tables pass through staging keyed by run id, not through an IO manager."""

import inspect
from collections.abc import Iterator, Sequence
from typing import Any

import dagster as dg

from eval_pipeline.dag.assets.results import GATE, RESULTS
from eval_pipeline.dag.assets.shards import fanned_out
from eval_pipeline.dag.assets.steps import AND, RunSource, materialized
from eval_pipeline.runs.graph import graph, steps
from eval_pipeline.stages.catalogue import FUNCTIONS, SHARDED
from eval_pipeline.suite.model import Suite


def job_name(suite: Suite) -> str:
    return f"evaluate_{suite.slug}"


def suite_assets(source: RunSource, upstream: Sequence[Any] = ()) -> list[dg.AssetsDefinition]:
    suite = source.defined
    reads = graph(suite)
    target_kind = suite.target.icon or suite.target.type
    kinds = dict.fromkeys(("chunks", "index", "candidates", "retrievals", "answers"), target_kind)
    kinds |= dict.fromkeys(("scores", "metrics", "confirmations", "regressions"), "parquet")
    specs = {
        name: dg.AssetSpec(
            [suite.slug, name],
            group_name=suite.slug,
            description=inspect.getdoc(RESULTS[name]),
            # Whichever step comes first reads every input, so all of them wait for `upstream`.
            deps=[[suite.slug, other] for other in others] or upstream,
            kinds={kinds[name]} if name in kinds else None,
        )
        for name, others in reads.items()
    }
    return [
        (fanned_out if suite.shards > 1 and names[-1] in SHARDED else _step)(
            source, f"{suite.slug}__{AND.join(names)}", {name: specs[name] for name in names}
        )
        for names in steps(suite)
    ]


def _step(source: RunSource, step_name: str, specs: dict[str, dg.AssetSpec]) -> dg.AssetsDefinition:
    # A blocking check would skip the report, just when it is wanted most.
    description = "Nothing is worse, and all could be judged."
    gates = [
        dg.AssetCheckSpec(GATE, asset=spec.key, blocking=False, description=description)
        for name, spec in specs.items()
        if name == "regressions"
    ]

    @dg.multi_asset(name=step_name, specs=list(specs.values()), check_specs=gates)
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
