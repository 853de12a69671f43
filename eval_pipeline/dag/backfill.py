"""The job whose partitions are the project's commits."""

from contextlib import suppress
from typing import Any

import dagster as dg

from eval_pipeline.dag.assets.aside import as_failure
from eval_pipeline.dag.assets.metadata import prose
from eval_pipeline.dag.assets.options import VERDICT_TAG
from eval_pipeline.errors import InputError
from eval_pipeline.experiments.backfill import Backfill, Commit, commits_in, described
from eval_pipeline.files import git
from eval_pipeline.reports.backfill import Backfilled, Step, backfill_as_markdown
from eval_pipeline.reports.estimate import estimate_as_markdown
from eval_pipeline.suite.loading import load_suite
from eval_pipeline.suite.model import Suite

MOST_PARTITIONS = 500
_BACKFILL_TAG = "dagster/backfill"


class BackfillConfig(dg.Config):
    yes: bool = False
    """Make the calls that may cost money."""
    retry: bool = False
    """Try this commit again if it is a gap."""
    no_judge: bool = False


def _is_tagged(context: dg.OpExecutionContext, name: str) -> bool:
    return context.run.tags.get(f"eval_pipeline/{name}", "").lower() == "true"


def _key(commit: Commit | Step) -> str:
    return f"{commit.committed_at:%Y-%m-%d}_{commit[0][:10]}"


def _partitions(suite: Suite) -> list[str]:
    with suppress(InputError):  # It is in no checkout, or that has no commit.
        options = "--first-parent", "--reverse", f"-{MOST_PARTITIONS}"
        ids = git.run(suite.folder, "rev-list", *options, "HEAD", "--").decode().split()
        return [*map(_key, described(suite.folder, ids))] if ids else []
    return []


def _leading_to(context: dg.OpExecutionContext, suite: Suite, keys: list[str]) -> list[Commit]:
    """Return the commits of this run's backfill up to its own, or else its own and its parent."""
    own, launched = context.partition_key, context.run.tags.get(_BACKFILL_TAG)
    backfill = context.instance.get_backfill(launched) if launched else None
    chosen = {*((backfill and backfill.partition_names) or ()), own}
    if len(chosen) == 1:
        id = own.partition("_")[2]
        return commits_in(
            suite.folder, f"{id}^..{id}" if git.commit_of(suite.folder, f"{id}^") else id
        )
    ids = [key.partition("_")[2] for key in keys[: keys.index(own) + 1] if key in chosen]
    return described(suite.folder, [str(git.commit_of(suite.folder, id)) for id in ids])


def _metadata(name: str, step: Step, means: dict[str, float | None]) -> dict[str, Any]:
    summary = prose(lambda: backfill_as_markdown(Backfilled(name, [step], [])))
    facts = {"commit": step.commit, "committed at": f"{step.committed_at:%Y-%m-%d %H:%M}"}
    run = {"run": step.result.run.run_id} if step.result else {}
    known = {check: float(value) for check, value in means.items() if value is not None}
    return known | facts | run | {"subject": step.subject} | summary


def backfill_definitions(suite: Suite) -> dg.Definitions:
    """Only the job fills its asset, so that "Materialize all" never asks for commits."""
    if not (keys := _partitions(suite)):
        return dg.Definitions()
    asset, partitions = dg.AssetKey([suite.slug, "history"]), dg.StaticPartitionsDefinition(keys)
    history = dg.AssetSpec(
        asset,
        group_name=suite.slug,
        partitions_def=partitions,
        description=f"Each check at each past commit. The job backfill_{suite.slug} fills it.",
    )

    @dg.op(name=f"{suite.slug}__commit", out=dg.Out(dg.Nothing))
    def commit(context: dg.OpExecutionContext, config: BackfillConfig) -> None:
        """Each commit is held against the one before, so a run first makes those that are due."""
        # The dialog that launches a backfill takes tags, and no config.
        tagged = (n for n in BackfillConfig.model_fields if _is_tagged(context, n))
        config = config.model_copy(update=dict.fromkeys(tagged, True))
        with as_failure():
            today = load_suite(suite.address, to_run=True)
            commits = _leading_to(context, today, keys)
            retry = [commits[-1].id] * config.retry
            backfill = Backfill(today, no_judge=config.no_judge, retry=retry)
            if backfill.may_cost and not config.yes and backfill.pending(commits):
                estimate = estimate_as_markdown(backfill.estimate(commits), "backfill")
                told = (
                    "This backfill may cost money. To go on, add the tag eval_pipeline/yes: true."
                )
                raise dg.Failure(told, {"estimate": dg.MetadataValue.md(estimate)}, False)
            shown, means = None, dict[str, float | None]()
            for step in backfill.steps(commits, may_pay=config.yes):
                if shown is None:  # Only now is it this run's turn.
                    shown = context.instance.get_materialized_partitions(asset)
                means = step.means or means
                if not step.gap and (step.is_new or _key(step) not in shown):
                    metadata = _metadata(suite.name, step, means)
                    context.log_event(
                        dg.AssetMaterialization(asset, metadata=metadata, partition=_key(step))
                    )
        if step.gap:
            raise dg.Failure(f"A gap. {step.gap}", allow_retries=False)
        if step.result and not step.is_first:
            context.instance.add_run_tags(
                context.run.run_id, {VERDICT_TAG: step.result.run.verdict}
            )
        context.add_output_metadata(_metadata(suite.name, step, means))

    @dg.job(
        name=f"backfill_{suite.slug}",
        description="Runs today's cases and checks on past commits. Each commit is a partition.",
        partitions_def=partitions,
    )
    def job() -> None:
        commit()

    return dg.Definitions(assets=[history], jobs=[job])
