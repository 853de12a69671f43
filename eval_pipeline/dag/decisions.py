"""The jobs `promote` and `explain`, and the sensor by which the gate follows the baseline."""

from contextlib import suppress

import dagster as dg
from pydantic import Field

from eval_pipeline.dag.assets.aside import as_failure
from eval_pipeline.dag.assets.metadata import prose
from eval_pipeline.dag.assets.restating import Shown, explained_at, restate
from eval_pipeline.dag.assets.results import of_report
from eval_pipeline.dag.sensors import is_active
from eval_pipeline.errors import InputError
from eval_pipeline.explain.choice import Choice
from eval_pipeline.files.text import shown
from eval_pipeline.reports import markdown, wording
from eval_pipeline.runs.promotion import Promotion, promote
from eval_pipeline.runs.readings import explained, reported
from eval_pipeline.runtime.redaction import without_secrets
from eval_pipeline.suite.loading import load_suite
from eval_pipeline.suite.model import Suite


class _OfARun(dg.Config):
    run: str = Field(default="latest", description="A run's id, or the start of it.")
    cases: list[str] = Field(default=[], description="Only these cases; by default all.")


class PromoteConfig(_OfARun):
    no_repeat: bool = Field(
        default=False, description="Before a first baseline, do not ask a few cases again."
    )


class ExplainConfig(_OfARun):
    replay: bool = Field(default=False, description="Also make the replays that may cost money.")
    commits: bool = Field(default=False, description="Also find each cause's commit and edit.")
    fix: bool = Field(default=False, description="Also try fixes, and show the best as a patch.")


def job_names(suite: Suite) -> tuple[str, str]:
    return f"promote_{suite.slug}", f"explain_{suite.slug}"


def decision_definitions(suite: Suite) -> dg.Definitions:
    @dg.op(name=f"{suite.slug}__promote", out=dg.Out(dg.Nothing))
    def accept(context: dg.OpExecutionContext, config: PromoteConfig) -> None:
        with as_failure():
            today = load_suite(suite.address)
            done = promote(today, config.run, config.cases, repeat=not config.no_repeat)
        context.add_output_metadata(prose(lambda: _accepted(today, done)))
        context.log.info(f"{done.headline} Review and commit {shown(today.baseline_path)}.")
        for warning in done.warnings:
            context.log.warning(without_secrets(warning))
        with as_failure():
            restate(context.instance, today)

    @dg.op(name=f"{suite.slug}__explain", out=dg.Out(dg.Nothing))
    def explain(context: dg.OpExecutionContext, config: ExplainConfig) -> None:
        from eval_pipeline.experiments.fixes.finding import fixes_for

        flags = {"replay": config.replay, "commits": config.commits}
        choice = Choice(config.cases)
        with as_failure():
            today = load_suite(suite.address)
            read = explained(today, config.run, None, choice=choice, **flags)
            fixes = fixes_for(today, read, choice, replay=config.replay) if config.fix else None
            report = reported(today, config.run, None, redact=False, locale="en")
            restate(context.instance, today)
        for note in fixes.notes if fixes else ():
            context.log.warning(without_secrets(note))
        context.add_output_metadata(of_report(report).metadata)

    def job(name: str, description: str, op: dg.OpDefinition) -> dg.JobDefinition:
        config = {"ops": {op.name: {"config": {"run": "latest", "cases": []}}}}
        graph = dg.GraphDefinition(name, description=description, node_defs=[op])
        return graph.to_job(description=description, config=config)

    jobs = map(job, job_names(suite), _DESCRIPTIONS, (accept, explain))
    return dg.Definitions(jobs=[*jobs], sensors=[_baseline_sensor(suite)])


_DESCRIPTIONS = (
    "Accepts a run, or some of its cases, as the baseline. Commit the file that it writes.",
    "Replays your code to verify a run's causes or find a fix, and updates the asset report.",
)


def _accepted(suite: Suite, done: Promotion) -> str:
    told = [done.headline, f"Review and commit {shown(suite.baseline_path)}.", *done.warnings]
    sections = (markdown.section(each) for each in done.sections() if each.lines)
    title = markdown.escaped(wording.title(done.result))
    return "\n\n".join([*(markdown.escaped(each, 2000) for each in told), title, *sections])


def _baseline_sensor(suite: Suite) -> dg.SensorDefinition:
    @dg.sensor(
        name=f"{suite.slug}_baseline_sensor",
        description="Keeps the gate and the report true after a promote. It starts no run.",
        minimum_interval_seconds=suite.watch.interval,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def sensor(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        assets = Shown(context.instance, suite)
        seen = [assets.time("regressions"), explained_at(suite, assets)]
        with suppress(OSError):
            seen.append(suite.baseline_path.stat().st_mtime_ns)
        if context.cursor == str(seen):
            return dg.SensorResult(skip_reason="The baseline has not changed.")
        if is_active(context.instance, suite):
            return dg.SensorResult(skip_reason="Waiting for the active run to end.")
        try:
            told = restate(context.instance, load_suite(suite.address))
        except InputError as error:  # The next run says so too, where people will see it.
            return dg.SensorResult(skip_reason=without_secrets(str(error)))
        return dg.SensorResult(skip_reason=told, cursor=str(seen))

    return sensor
