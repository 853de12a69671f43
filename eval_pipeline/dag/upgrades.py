"""`try-upgrade` as a job. The trial runs in a process of its own, and reports through Pipes."""

import sys

import dagster as dg

from eval_pipeline.dag.schedules import schedule
from eval_pipeline.suite.model import Suite


class UpgradeConfig(dg.Config):
    packages: list[str] = []  # noqa: RUF012
    """Each as NAME or NAME==VERSION; by default the watched ones."""
    only_new: bool = False
    """Leave out versions that this job has tried before."""


def upgrade_definitions(suite: Suite) -> dg.Definitions:
    @dg.op(name=f"{suite.slug}__try_upgrade", out=dg.Out(dg.Nothing))
    def try_upgrade(context: dg.OpExecutionContext, config: UpgradeConfig) -> None:
        [said] = (
            dg.PipesSubprocessClient()
            .run(
                command=[sys.executable, "-P", "-m", "eval_pipeline.dag.processes.upgrade_job"],
                context=context,
                extras={"suite": str(suite.file), **config.model_dump()},
            )
            .get_custom_messages()
        )
        metadata = {"verdict": said["verdict"], "summary": dg.MetadataValue.md(said["summary"])}
        if said["verdict"] != "pass":
            raise dg.Failure(said["headline"], metadata, allow_retries=False)
        context.add_output_metadata(metadata)

    @dg.job(
        name=f"try_upgrade_{suite.slug}",
        description="Tries newer packages in a throwaway environment, and fails if they do harm.",
    )
    def job() -> None:
        try_upgrade()

    releases = schedule(
        suite,
        "upgrades",
        name=f"{suite.slug}_releases",
        job=job,
        description="Tries each new release of the watched packages.",
        run_config={"ops": {try_upgrade.name: {"config": {"only_new": True}}}},
    )
    return dg.Definitions(jobs=[job], schedules=[releases])
