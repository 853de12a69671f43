"""Comparing a run with a baseline. It reads only the two records."""

from collections import defaultdict
from collections.abc import Iterator

from eval_pipeline.checks.scoring import CheckDefinition, Metric
from eval_pipeline.errors import counted, some
from eval_pipeline.gate import means, rules, suspects
from eval_pipeline.gate.alignment import comparable_scores
from eval_pipeline.gate.findings import CheckSummary, Comparison
from eval_pipeline.gate.pairing import CaseScores, Paired, grouped, pair
from eval_pipeline.gate.rules import Rules
from eval_pipeline.gate.tags import by_tag
from eval_pipeline.store.record import Record
from eval_pipeline.store.rows import Regression
from eval_pipeline.store.tables import ANSWERS, CASES, CHECKS, CONFIRMATIONS, METRICS, SCORES


def compare(candidate: Record, baseline: Record | None, applied: Rules) -> Comparison:
    """With no baseline, only errors and floors can fail."""
    samples = max((row.sample for row in candidate[SCORES]), default=0) + 1
    found = Comparison(baseline.run.run_id if baseline else None, applied.alpha, samples)
    left_out = applied.left_out
    _report_errors(candidate, "", applied.max_errors, found)
    old = grouped([])
    if baseline:
        _report_errors(baseline, " in the run compared against", applied.max_errors, found)
        old = comparable_scores(candidate, baseline, left_out, found)
    if left_out:
        found.notes.append(f"Left out by --no-judge, and so not gated: {some(list(left_out))}.")
    if suspended := [f"{c.case_id} ({c.suspended})" for c in candidate[CASES] if c.suspended]:
        found.notes.append(f"{counted(len(suspended), 'suspended case')}: {some(suspended, 20)}.")

    new, checks = grouped(candidate[SCORES]), []
    metrics = {metric.check_name: metric for metric in candidate[METRICS]}
    for check in candidate[CHECKS]:
        name = check.check_name
        summary = _summary(check, metrics[name], new[name])
        checks.append(pair(check, summary, old[name], new[name], found))
        if not summary.scored and not summary.errors:
            _note_unscored(check, new[name], found)
        found.checks.append(summary)
        found.moved += checks[-1].moved
    found.tags = list(by_tag(checks, candidate[CASES]))
    worse = sorted(_regressions(candidate, checks, applied, found), key=rules.worst_first)
    found.regressions = [row._replace(baseline_run_id=found.baseline_run_id) for row in worse]
    if not found.unjudged and not any(summary.scored for summary in found.checks):
        found.unjudged.append("No check scored any case.")
    found.moved.sort(key=lambda move: (round(move.candidate - move.baseline, 9), move.case_id))
    return found


def _regressions(
    candidate: Record, checks: list[Paired], applied: Rules, found: Comparison
) -> Iterator[Regression]:
    field, exact = applied.cluster_by, found.samples == 1
    keys = ((row.case_id, field and row.case().cluster(field)) for row in candidate[CASES])
    significant = means.weigh(checks, {id: key for id, key in keys if key}, found)
    for paired in checks:
        check, summary = paired.check, paired.summary
        yield from rules.under_floor(check, summary)
        if check.gate == "mean" if exact else check.check_name in significant:
            yield from rules.fallen_mean(check, summary)
        if check.gate == "case" and exact:
            yield from rules.fallen_cases(check, paired.moved)
    if not exact:
        yield from suspects.settle(checks, candidate[CONFIRMATIONS], found)


def _report_errors(record: Record, where: str, tolerated: int, found: Comparison) -> None:
    errored = {score.case_id for score in record[SCORES] if score.status == "error"}
    if len(errored) > tolerated:
        found.unjudged += errors(record, where)
    else:
        found.notes += (f"Within gate.max_errors, {text}" for text in errors(record, where))


def errors(record: Record, where: str = "") -> list[str]:
    """A sentence for each distinct error, with the cases that had it."""
    cases: dict[str, dict[str, None]] = defaultdict(dict)
    unanswered = set()
    for answer in record[ANSWERS]:
        if answer.error is not None:
            cases[answer.error][answer.case_id] = None
            unanswered.add((answer.case_id, answer.sample))
    for score in record[SCORES]:
        if score.status == "error" and (score.case_id, score.sample) not in unanswered:
            cases[f"{score.check_name}: {score.reason}"][score.case_id] = None
    return [
        f"{counted(len(ids), 'case')} errored{where} ({some(list(ids))}): {reason}"
        for reason, ids in cases.items()
    ]


def _summary(check: CheckDefinition, metric: Metric, scores: CaseScores) -> CheckSummary:
    passed = sum(bool(row.passed) for rows in scores.values() for row in rows)
    counts = metric.scored, metric.skipped, metric.errors
    shown = None if check.threshold is None else passed
    return CheckSummary(check.check_name, check.gate, metric.value, *counts, shown)


def _note_unscored(check: CheckDefinition, scores: CaseScores, found: Comparison) -> None:
    reasons = list(dict.fromkeys(str(row.reason) for rows in scores.values() for row in rows))
    message = f"{check.check_name} scored no case: {some(reasons, most=2)}."
    if check.floor is None:
        found.notes.append(message)
    else:
        found.unjudged.append(f"{message} Its floor cannot be applied.")
