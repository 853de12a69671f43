"""Reading a stored run against another: gated, explained, or as a report."""

from functools import partial

from eval_pipeline.gate.promotion import require_suite
from eval_pipeline.lineage.explanation import Explanation
from eval_pipeline.llm.cost_kinds import Cost
from eval_pipeline.messages.errors import InputError
from eval_pipeline.reports.report import Report
from eval_pipeline.runs.result import Result
from eval_pipeline.store.lookup import (
    Against,
    find_against,
    find_run,
    former_baseline,
    reference_of,
)
from eval_pipeline.store.record import Record
from eval_pipeline.store.rows import Change
from eval_pipeline.store.store import Store
from eval_pipeline.store.tables import CHANGES, REGRESSIONS
from eval_pipeline.suite.model import Suite


def compared(suite: Suite, run: str, against: str) -> tuple[Record, Result]:
    (baseline, name), candidate = find_against(suite, against), find_run(suite, run, whole=True)
    assert baseline is not None
    if against == "baseline":
        require_suite(candidate, suite.name)
    store = Store(suite.store_path)
    result = Result.against(store, candidate, baseline, name)
    # The comparison that a run made itself is stored with it already.
    if run != "baseline" and baseline.run.run_id != candidate.run.baseline_run_id:
        from eval_pipeline.replay.inquiry import changes_between

        keep = partial(store.add_to_pair, candidate.run, baseline.run.run_id)
        keep(REGRESSIONS, result.comparison.regressions)
        keep(CHANGES, changes_between(suite, candidate, baseline))
    return candidate, result


def explained(
    suite: Suite, run: str, against: str | None, *, replay: bool, commits: bool
) -> tuple[Record, Result, Explanation, list[Change]]:
    from eval_pipeline.replay.inquiry import changes_between, explain

    store, run_id = Store(suite.store_path), find_run(suite, run).run.run_id
    record = store.find(run_id)
    if record is None:
        raise InputError(
            f"Run {run_id[:8]} is not in the store, and the baseline file alone holds too little "
            "to explain it. It can be the other side: explain RUN --against baseline"
        )
    require_suite(record, suite.name)
    baseline, name = (
        find_against(suite, against) if against else (reference_of(suite, record), None)
    )
    result = Result.against(store, record, baseline, name)
    allowed = Cost.PAID if replay else Cost.OWN_CODE
    found = explain(suite, record, baseline, result.comparison, allowed, commits=commits)
    return record, result, found, changes_between(suite, record, baseline)


def reported(suite: Suite, run: str, against: str | None, *, redact: bool, locale: str) -> Report:
    from eval_pipeline.replay.inquiry import changes_between, explain

    store, record = Store(suite.store_path), find_run(suite, run)
    require_suite(record, suite.name)
    stored = store.find(record.run.run_id)
    record = stored or record
    baseline, name = (
        find_against(suite, against) if against else Against(reference_of(suite, record))
    )
    own, then = record.run.run_id, record.run.baseline_run_id
    is_baseline = bool(not against and baseline and baseline.run.run_id == own)
    if is_baseline:  # It keeps the verdict that it had.
        baseline = (store.find(then) or former_baseline(suite, then)) if then else None
    if stored and not name and (is_baseline or (baseline and baseline.run.run_id) == then):
        result = Result.stored(store, record.run)  # It has the run's own notes too.
    else:
        result = Result.against(store, record, baseline, name)
    has_both = bool(baseline) == bool(result.comparison.baseline_run_id)
    if stored and has_both and not result.explanation:
        found = explain(suite, record, baseline, result.comparison, Cost.FREE)
        result = result._replace(explanation=found)
    changes = changes_between(suite, record, baseline) if stored and has_both else None
    if changes:
        result = result._replace(changes=[row for row in changes if row.scope == "system"])
    result = result._replace(is_baseline=is_baseline)
    return Report(suite, result, record, baseline, redact=redact, locale=locale, changes=changes)
