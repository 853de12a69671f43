"""The stages from answers to a verdict and its report."""

from contextlib import suppress
from functools import partial

from eval_pipeline.checks.attempts import Attempts, attempts_of
from eval_pipeline.checks.layout import Layout
from eval_pipeline.checks.metrics import summarise
from eval_pipeline.checks.rows import Metric, Score
from eval_pipeline.checks.scoring import score_all
from eval_pipeline.gate import inherited
from eval_pipeline.gate.comparison import compare
from eval_pipeline.gate.findings import Comparison
from eval_pipeline.judges.base import Judge
from eval_pipeline.llm.cost import Cost
from eval_pipeline.messages.errors import InputError, some
from eval_pipeline.replay.inquiry import explain
from eval_pipeline.reports.files import write_reports
from eval_pipeline.reports.report import Report
from eval_pipeline.runs.result import Result
from eval_pipeline.runs.spending import metering
from eval_pipeline.runs.state import Plan, RunState
from eval_pipeline.runtime.garbage import no_collection
from eval_pipeline.stages import engine
from eval_pipeline.stages.rescores import rescore_baseline
from eval_pipeline.store.journal import Journal, tidy
from eval_pipeline.store.record import Record
from eval_pipeline.store.rows import REFERENCE_TRIGGERS, Attribution, CacheKey, Change, Run
from eval_pipeline.store.store import Store
from eval_pipeline.store.tables import (
    ANSWERS,
    ATTRIBUTIONS,
    CACHE_KEYS,
    CHANGES,
    CHECKS,
    DOCUMENTS,
    LAYOUT,
    METRICS,
    RESCORES,
    RETRIEVALS,
    RUNS,
    SCORES,
)
from eval_pipeline.store.unfinished import Unfinished
from eval_pipeline.targets.code import Modules
from eval_pipeline.targets.rows import Answer, Retrieval


def scores(flight: RunState) -> list[Score]:
    suite, staging = flight.suite, flight.staging
    with metering(flight, "judge") as meter, suite.judge_in_use.open(meter) as judge:
        attempts = to_score(flight, judge, staging.read(ANSWERS), staging.read(RETRIEVALS))
        rows = score_all(suite.checks, attempts, judge, suite.concurrency, batch=flight.plan.batch)
        staging.write(RESCORES, rescore_baseline(flight, judge))
    return staging.write(SCORES, rows)


@no_collection()
def to_score(
    flight: RunState, judge: Judge, answers: list[Answer], retrievals: list[Retrieval]
) -> Attempts:
    texts = {document.id: document.text for document in flight.staging.read(DOCUMENTS)}
    shown = flight.staging.read(LAYOUT)
    layout = Layout.reported(shown) if shown else Layout(texts, partial(engine.pieces, flight))
    cases = flight.active_cases()
    attempts = partial(attempts_of, judge, cases, answers, retrievals, texts, layout)
    if not any(row.hidden for row in answers):
        return attempts()
    found = attempts(flight.secrets)
    if any(each.reply.hidden and each.reply.error for each in found.values()):
        # Another process asked the target, which may have read its keys from a file.
        with suppress(InputError):
            flight.suite.target.load_secrets(Modules(flight.suite.folder))
        return attempts(flight.secrets)
    return found


def metrics(flight: RunState) -> list[Metric]:
    staging = flight.staging
    return staging.write(METRICS, summarise(staging.read(CHECKS), staging.read(SCORES)))


@no_collection()
def regressions(flight: RunState) -> Comparison:
    """Compare with the baseline, and commit the run."""
    plan, staged = flight.plan, Record(flight.staging.read)
    rules = flight.rules
    comparison = compare(staged, flight.baseline, rules)
    comparison.notes += plan.notices
    comparison.out_of_budget = plan.out_of_budget
    _tell_what_is_not_todays(plan, comparison)
    if rules.against and flight.baseline and flight.accepted:
        drift = compare(staged, flight.accepted, rules._replace(against=None))
        inherited.tell_drift(drift, flight.baseline, rules.against, comparison)
        inherited.tell_unmeasured(staged, flight.accepted, rules.left_out, comparison)
    run = Run(
        plan.run_id,
        flight.suite.name,
        plan.started_at,
        comparison.verdict,
        plan.trigger,
        plan.git_commit,
        comparison.baseline_run_id,
        plan.parent_run_id,
        plan.overrides or None,
        rules.max_errors,
        plan.left_out,
        rules.alpha,
        rules.cluster_by,
        rules.against,
    )
    flight.staging.write(CACHE_KEYS, [*map(CacheKey, sorted(flight.all_cache_keys()))])
    work = flight.staging.folder / "commit"
    flight.store.commit(run, staged, comparison.regressions, comparison.to_json(), work)
    flight.committed = Record(lambda table: [run] if table is RUNS else staged[table])
    if plan.is_of_the_project:
        Unfinished(flight.store, run.suite).clear(plan.assets)
    if "answers" in plan.assets and plan.trigger not in REFERENCE_TRIGGERS:
        complete = not (plan.out_of_budget or any(metric.errors for metric in staged[METRICS]))
        tidy(flight.store, run.suite, flight.journal, complete=complete)
    return comparison


def _tell_what_is_not_todays(plan: Plan, found: Comparison) -> None:
    if plan.resumed_journal:
        found.caveats.append(f"It keeps answers of run {Journal(plan.resumed_journal).run_id[:8]}.")
    if plan.parent_run_id:
        told = f"It tests the system of run {plan.parent_run_id[:8]}"
        if plan.outdated:
            told += f", not today's: {some(plan.outdated, 3)} changed since"
        if plan.outdated and not plan.parent_is_named:
            found.unjudged.append(f"{told}. Materialize all assets.")
        else:
            found.caveats.append(f"{told}.")


def attribution(flight: RunState) -> tuple[list[Attribution], list[Change]]:
    record, baseline = _committed(flight), flight.baseline
    if baseline is None or baseline.run.run_id == record.run.run_id:
        return [], []
    if "regressions" in flight.plan.assets:
        comparison = Comparison.from_json(flight.store.comparison(record.run))
    else:
        comparison = Result.against(flight.store, record, baseline).comparison
    if comparison.moved:
        engine.release_index(flight)
    explain(flight.suite, record, baseline, comparison, Cost.FREE)
    folder = flight.store.pair_folder(record.run, baseline.run.run_id)
    return ATTRIBUTIONS.read(folder), CHANGES.read(folder)


def report(flight: RunState) -> Result:
    record = _committed(flight)
    if "regressions" in flight.plan.assets:
        result = Result.stored(flight.store, record.run)
    else:
        result = Result.against(flight.store, record, flight.baseline)
    keep_reports(flight.store, result, record, flight.baseline)
    return result


def keep_reports(store: Store, result: Result, record: Record, baseline: Record | None) -> None:
    """The page holds every answer, so the store keeps it only where someone will want to look."""
    formats = ["json", "md", *["html"] * (result.comparison.verdict != "pass")]
    write_reports(Report(store, result, record, baseline), store.report_folder(record.run), formats)


def _committed(flight: RunState) -> Record:
    """This run or, in a selection that starts after the commit, its parent."""
    plan = flight.plan
    record = flight.committed or flight.store.find(
        plan.run_id if "regressions" in plan.assets else plan.parent_run_id or ""
    )
    assert record is not None
    return record
