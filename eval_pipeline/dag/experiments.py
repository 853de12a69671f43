"""The jobs that try other inputs: an audit, one experiment, a sweep, or other packages.

No sensor, and no run of the suite, selects any of them.
"""

import json
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import dagster as dg
from pydantic import Field

from eval_pipeline.dag.alerts import post_once
from eval_pipeline.dag.assets.aside import EXPERIMENT, as_failure, run_aside
from eval_pipeline.dag.assets.metadata import IN_FULL, content_version, describe, prose
from eval_pipeline.dag.assets.options import EXPERIMENT_TAG, OPTIONS, RESOURCE, Launch
from eval_pipeline.dag.assets.restating import Shown
from eval_pipeline.dag.assets.steps import selected_assets
from eval_pipeline.errors import InputError
from eval_pipeline.experiments.sweep import Order, Sweep
from eval_pipeline.files.text import read_bytes
from eval_pipeline.files.writing import write_atomically
from eval_pipeline.progress import Progress, watcher, watching
from eval_pipeline.reports import chat, markdown, upgrade
from eval_pipeline.reports.estimate import estimate_as_markdown
from eval_pipeline.reports.files import write_file
from eval_pipeline.reports.html.board import html_board
from eval_pipeline.reports.standings import Board, board_as_markdown
from eval_pipeline.runs.graph import graph
from eval_pipeline.runs.request import Flags
from eval_pipeline.store.store import Store
from eval_pipeline.store.tables import AUDIT_FAULTS
from eval_pipeline.suite.loading import load_suite
from eval_pipeline.suite.model import Suite
from eval_pipeline.suite.settings import as_overrides, label_of

_READS = ("corpus", "prompt", "settings", "cases")

_SWEEP = "eval_pipeline_sweep"

_OUT_OF_THE_LINEAGE = {"dagster/auto_created_stub_asset": True}
"""Dagster's graph hides such an asset, whose own page still opens."""


class AuditConfig(dg.Config):
    faults: int | None = None
    """The most to plant. Beside a run of the suite, none is planted unless this is set."""
    seed: int = 0
    yes: bool = False
    """Make the calls that may cost money."""
    no_judge: bool = False


def audit_definitions(suite: Suite, current: Callable[[], Suite]) -> dg.Definitions:
    @dg.asset(
        key=[suite.slug, "audit"],
        deps=[[suite.slug, name] for name in _READS if name in graph(suite)],
        group_name=suite.slug,
        kinds={"parquet"},
        description="Faults planted in memory, and which of them the suite's gate would catch. "
        "Materialize it alone. Beside a run it plants nothing, and the last audit stays.",
        output_required=False,
    )
    def audited(
        context: dg.AssetExecutionContext, config: AuditConfig
    ) -> Iterator[dg.MaterializeResult[None]]:
        from eval_pipeline.experiments.audits.audit import AuditRequest, audit
        from eval_pipeline.reports.audit import audit_as_markdown

        # It takes as long as several runs, which nobody expects of "Materialize all".
        is_beside_a_run = (suite.slug, "regressions") in selected_assets(context)
        count = 0 if is_beside_a_run and config.faults is None else config.faults
        request = AuditRequest(count, config.seed, may_pay=config.yes, no_judge=config.no_judge)
        with as_failure():
            found = audit(current(), request)
        if not found.faults and Shown(context.instance, suite).fact("audit", "planted"):
            since = prose(lambda: audit_as_markdown(found), "since the last audit")
            since = {label.replace(IN_FULL, f"{IN_FULL} since"): v for label, v in since.items()}
            context.log_event(dg.AssetObservation(context.asset_key, metadata=since))
            return
        metadata = prose(lambda: audit_as_markdown(found)) | {"labels to look at": len(found.lint)}
        if planted := len(found.faults):
            metadata |= {"planted": planted, "caught": found.caught}
            metadata["instructions obeyed"] = found.baits("instruction")["obeyed"]
            metadata["forbidden pages leaked"] = found.baits("forbidden_page")["obeyed"]
            metadata |= describe(AUDIT_FAULTS, found.faults)
        version = content_version([*found.faults, *found.findings])
        yield dg.MaterializeResult(metadata=metadata, data_version=version)

    description = "Measures which faults the suite would catch. It leaves no run in the history."
    job = dg.define_asset_job(f"audit_{suite.slug}", [audited], description=description)
    return dg.Definitions(assets=[audited], jobs=[job])


class SweepOptions(dg.ConfigurableResource[Any]):
    """The flags of `eval-pipeline sweep`."""

    vary: dict[str, Any] = Field(
        description="Keys and their values, as in target.top_k: [1, 3, 5]."
    )
    by: str | None = Field(
        default=None, description="The check to choose by; by default the first."
    )
    set: dict[str, Any] = Field(default={}, description="Keys to change for all candidates.")
    fresh: bool = False
    no_judge: bool = False
    batch: bool = False
    dry_run: bool = False

    def sweep_of(self, suite: Suite) -> Sweep:
        lists = {key: own if isinstance(own, list) else [own] for key, own in self.vary.items()}
        vary = [f"{key}={json.dumps(own, ensure_ascii=False)[1:-1]}" for key, own in lists.items()]
        flags = Flags(fresh=self.fresh, no_judge=self.no_judge, batch=self.batch)
        order = Order(vary=vary, overrides=as_overrides(self.set), by=self.by, flags=flags)
        return Sweep(suite.address, order)


def job_names(suite: Suite) -> tuple[str, str]:
    return f"experiment_{suite.slug}", f"sweep_{suite.slug}"


def experiment_definitions(suite: Suite) -> dg.Definitions:
    @dg.op(name=f"{suite.slug}__experiment", required_resource_keys={RESOURCE})
    def experiment(context: dg.OpExecutionContext) -> None:
        with as_failure():
            launch = Launch.of(getattr(context.resources, RESOURCE), context.run.tags)
            run_aside(context, suite, launch, context.run.run_id)

    @dg.job(
        name=job_names(suite)[0],
        description="One run with the flags of `run`, which leaves the project's assets alone.",
        resource_defs={RESOURCE: OPTIONS},
        config={"resources": {RESOURCE: {"config": {"set": {}}}}},
    )
    def once() -> None:
        experiment()

    def filled_by(job: str, what: str, *key: str) -> dg.AssetSpec:
        """Only its job fills the asset, so "Materialize all" passes it over."""
        told = f"{what} The job [{job}](/guess/{job}/playground) fills it."
        return dg.AssetSpec([suite.slug, *key], group_name=suite.slug, description=told)

    report = partial(filled_by, once.name, "The last experiment's report.", EXPERIMENT)
    assets = [
        report(),
        report("report").merge_attributes(metadata=_OUT_OF_THE_LINEAGE),
        filled_by(job_names(suite)[1], "The last sweep's table.", "sweep"),
    ]
    return dg.Definitions(assets=assets, jobs=[once, _sweep_job(suite)])


def _sweep_job(suite: Suite) -> dg.JobDefinition:
    """The steps hand each other nothing, so no IO manager has to be shared between machines."""
    after, needs = {"after": dg.In(dg.Nothing)}, {_SWEEP}

    def options_of(context: dg.OpExecutionContext) -> SweepOptions:
        options: SweepOptions = getattr(context.resources, _SWEEP)
        return options

    def joined(context: dg.OpExecutionContext) -> Sweep:
        sweep = options_of(context).sweep_of(suite)
        run = context.instance.get_run_by_id(context.run.run_id) or context.run
        sweep.experiment = run.tags[EXPERIMENT_TAG]
        return sweep

    def show(context: dg.OpExecutionContext, summary: Callable[[], str], **others: Any) -> None:
        metadata = prose(summary) | others
        context.log_event(dg.AssetMaterialization([suite.slug, "sweep"], metadata=metadata))

    @dg.op(name=f"{suite.slug}__plan", out=dg.DynamicOut(dg.Nothing), required_resource_keys=needs)
    def plan(context: dg.OpExecutionContext) -> Iterator[dg.DynamicOutput[None]]:
        with as_failure():
            sweep = options_of(context).sweep_of(suite)
            if options_of(context).dry_run:
                show(context, lambda: estimate_as_markdown(sweep.estimate(), "sweep"))
                return
            sweep.begin()
        context.instance.add_run_tags(context.run.run_id, {EXPERIMENT_TAG: sweep.experiment})
        for at, entry in enumerate(sweep.entries):
            told = {"settings": label_of(entry.settings) or "the present suite"}
            yield dg.DynamicOutput(None, mapping_key=str(at), metadata=told)

    @dg.op(
        name=f"{suite.slug}__candidate",
        ins=after,
        out=dg.Out(dg.Nothing),
        required_resource_keys=needs,
    )
    def candidate(context: dg.OpExecutionContext) -> None:
        with as_failure():
            joined(context).run(int(context.get_mapping_key() or 0))

    @dg.op(name=f"{suite.slug}__table", ins=after, required_resource_keys=needs)
    def table(context: dg.OpExecutionContext) -> None:
        if options_of(context).dry_run:
            return
        with as_failure():
            board = Board(*(sweep := joined(context)).finish())
            assert board.standings.present.record is not None
            folder = Store(sweep.suite.store_path).report_folder(board.standings.present.record.run)
            write_file(page := folder / "sweep.html", html_board(board).encode(errors="replace"))
        told = {"finding": board.headline, "page": dg.MetadataValue.path(page)}
        show(context, lambda: board_as_markdown(board), **told)

    @dg.job(
        name=job_names(suite)[1],
        description="Runs each combination of some settings, and names a winner if there is one.",
        resource_defs={_SWEEP: SweepOptions.configure_at_launch()},
        config={"resources": {_SWEEP: {"config": {"vary": {}}}}},
    )
    def swept() -> None:
        table(plan().map(candidate).collect())

    return swept


class UpgradeConfig(dg.Config):
    packages: list[str] = []  # noqa: RUF012
    """Each as NAME or NAME==VERSION; by default the watched ones."""
    only_new: bool = False
    """Leave out versions that this job has tried before."""


class _Log(Progress):
    def tell(self, message: str) -> None:
        dg.get_dagster_logger().info(message)


class _Said(NamedTuple):
    verdict: str
    headline: str
    blocks: Callable[[], list[str]] = list
    """Markdown, to follow the headline."""


def _try(suite: Suite, config: UpgradeConfig) -> _Said:
    from eval_pipeline.experiments.environment import resolve, wanted
    from eval_pipeline.experiments.upgrades import try_upgrade

    needs = wanted(suite, config.packages)
    versions = resolve(suite.target.interpreter, needs.values())
    file = suite.store_path / "upgrades" / f"{suite.name}.json"
    tried = json.dumps(versions, sort_keys=True).encode()
    if config.only_new and file.exists() and read_bytes(file) == tried:
        return _Said("pass", "Nothing to try: there is no release since the last trial.")
    found = try_upgrade(suite, needs, versions)
    headline, sections = upgrade.verdict(found), upgrade.sections(found)
    if found.faults:
        lines = [f"• {text}: {detail}" for text, detail, _ in sections[0].lines]
        keys = [found.named(fault.packages) for fault in found.faults]
        if told := post_once(suite, keys, chat.message(f"{suite.name} · {headline}", lines)):
            watcher().tell(told)
    if versions and found.verdict != "unjudged":
        write_atomically(file, tried)

    def blocks() -> list[str]:
        whole = [markdown.summary(found.result)] if found.result else []
        return [*map(markdown.section, upgrade.sections(found)), *whole]

    return _Said(found.verdict, headline, blocks)


def upgrade_job(suite: Suite) -> dg.JobDefinition:
    @dg.op(name=f"{suite.slug}__try_upgrade", out=dg.Out(dg.Nothing))
    def try_upgrade(context: dg.OpExecutionContext, config: UpgradeConfig) -> None:
        try:
            with watching(_Log()):
                said = _try(load_suite(suite.address, to_run=True), config)
        except InputError as error:
            said = _Said("unjudged", str(error))
        heading = f"## {markdown.escaped(said.headline)}"
        metadata = {"verdict": said.verdict} | prose(lambda: "\n\n".join([heading, *said.blocks()]))
        if said.verdict != "pass":
            raise dg.Failure(said.headline, metadata, allow_retries=False)
        context.add_output_metadata(metadata)

    @dg.job(
        name=f"try_upgrade_{suite.slug}",
        description="Tries newer packages in a throwaway environment, and fails if they do harm.",
    )
    def job() -> None:
        try_upgrade()

    return job
