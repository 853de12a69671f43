"""The stage that compares the run with its baseline, and gives the verdict."""

import json

from eval_pipeline.gate import inherited
from eval_pipeline.gate.comparison import compare
from eval_pipeline.gate.findings import Comparison
from eval_pipeline.messages.errors import some
from eval_pipeline.messages.phrases import Phrase
from eval_pipeline.runs.snapshot import Plan, Snapshot
from eval_pipeline.runs.stage_evaluator import out_of_budget
from eval_pipeline.runtime.garbage import no_collection
from eval_pipeline.store.journal import Journal
from eval_pipeline.store.record import Record
from eval_pipeline.store.rows import Run, Serialized
from eval_pipeline.store.tables import COMPARISON, NOTICES, REGRESSIONS, RUNS, Tables


@no_collection()
def regressions(snapshot: Snapshot, tables: Record) -> Tables:
    """The stage also gives the run's own row, upon which the run is committed."""
    plan, baseline, accepted = snapshot.plan, snapshot.baseline, snapshot.accepted
    rules = snapshot.rules(out_of_budget=out_of_budget(tables))
    comparison = compare(tables, baseline, rules)
    comparison.notes += [row.text for row in tables[NOTICES]]
    comparison.out_of_budget = out_of_budget(tables)
    _tell_what_is_not_todays(plan, comparison)
    if rules.against and baseline and accepted:
        drift = compare(tables, accepted, rules._replace(against=None))
        inherited.tell_drift(drift, baseline, rules.against, comparison)
        if not rules.partial:
            inherited.tell_unmeasured(tables, accepted, rules.left_out, comparison)
    run = Run(
        plan.run_id,
        snapshot.suite.name,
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
        plan.selection.flags or None,
        plan.experiment,
        json.dumps(plan.settings, ensure_ascii=False) if plan.settings else None,
    )
    whole = [Serialized(comparison.to_json())]
    return {RUNS: [run], REGRESSIONS: comparison.regressions, COMPARISON: whole}


def _tell_what_is_not_todays(plan: Plan, found: Comparison) -> None:
    if plan.resumed_journal:
        found.caveats.append(
            Phrase("It keeps answers of run {}.", Journal(plan.resumed_journal).run_id[:8])
        )
    if plan.parent_run_id:
        told = Phrase("It tests the system of run {}", plan.parent_run_id[:8])
        if plan.outdated:
            told += Phrase(", not today's: {} changed since", some(plan.outdated, 3))
        if plan.outdated and not plan.parent_is_named:
            found.unjudged.append(Phrase("{}. Materialize all assets.", told))
        else:
            found.caveats.append(Phrase("{}.", told))
