"""Comparing a run with a baseline. It reads only the two records."""

import math
from collections import defaultdict
from collections.abc import Collection

from eval_pipeline.checks.base import EPSILON
from eval_pipeline.checks.scoring import CheckDefinition, Metric, Score, mean
from eval_pipeline.errors import counted, some
from eval_pipeline.gate import rules
from eval_pipeline.gate.alignment import shared_cases, shared_checks
from eval_pipeline.gate.findings import CheckSummary, Comparison, Movement
from eval_pipeline.store.record import Record
from eval_pipeline.store.tables import ANSWERS, CASES, CHECKS, METRICS, SCORES

CaseScores = dict[str, list[Score]]
"""One check's rows, by case."""


def compare(
    candidate: Record, baseline: Record | None, max_errors: int = 0, left_out: Collection[str] = ()
) -> Comparison:
    """With no baseline, only errors and floors can fail."""
    found = Comparison(baseline.run.run_id if baseline else None)
    _report_errors(candidate, "", max_errors, found)
    cases: set[str] = set()
    checks: set[str] = set()
    if baseline:
        _report_errors(baseline, " in the run compared against", max_errors, found)
        cases = shared_cases(candidate, baseline, found)
        checks = shared_checks(candidate, baseline, left_out, found)
    if left_out:
        found.notes.append(f"Left out by --no-judge, and so not gated: {some(list(left_out))}.")
    if suspended := [f"{c.case_id} ({c.suspended})" for c in candidate[CASES] if c.suspended]:
        found.notes.append(f"{counted(len(suspended), 'suspended case')}: {some(suspended)}.")

    new, old = _grouped(candidate[SCORES]), _grouped(baseline[SCORES] if baseline else [])
    metrics = {metric.check_name: metric for metric in candidate[METRICS]}
    for check in candidate[CHECKS]:
        name = check.check_name
        summary = _summary(check, metrics[name], new[name])
        comparable = {id: rows for id, rows in old[name].items() if name in checks and id in cases}
        moved = _pair(check, comparable, new[name], summary, found)
        if not summary.scored and not summary.errors:
            _note_unscored(check, new[name], found)
        found.checks.append(summary)
        found.moved += moved
        found.regressions += (
            regression._replace(baseline_run_id=found.baseline_run_id)
            for regression in rules.regressions(check, summary, moved)
        )
    if not found.unjudged and not any(summary.scored for summary in found.checks):
        found.unjudged.append("No check scored any case.")
    found.regressions.sort(key=rules.worst_first)
    found.moved.sort(key=lambda move: (round(move.candidate - move.baseline, 9), move.case_id))
    return found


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


def _grouped(scores: list[Score]) -> dict[str, CaseScores]:
    grouped: dict[str, CaseScores] = defaultdict(dict)
    for score in scores:
        grouped[score.check_name].setdefault(score.case_id, []).append(score)
    return grouped


def _case_score(rows: list[Score]) -> float | None:
    return mean([row.score for row in rows if row.score is not None])


def _summary(check: CheckDefinition, metric: Metric, scores: CaseScores) -> CheckSummary:
    passed = sum(bool(row.passed) for rows in scores.values() for row in rows)
    counts = metric.scored, metric.skipped, metric.errors
    shown = None if check.threshold is None else passed
    return CheckSummary(check.check_name, check.gate, metric.value, *counts, shown)


def _pair(
    check: CheckDefinition,
    old: CaseScores,
    new: CaseScores,
    summary: CheckSummary,
    found: Comparison,
) -> list[Movement]:
    """The cases that moved. Fills in `summary`, and adds those that lost their score to `found`."""
    pairs, lost, failing = [], [], []
    for case_id, rows in old.items():
        before, after = _case_score(rows), _case_score(new[case_id])
        if before is not None and after is not None:
            worst = min(
                (r for r in new[case_id] if r.score is not None), key=lambda r: r.score or 0
            )
            pairs.append(Movement(check.check_name, case_id, before, after, worst.reason))
        elif before is not None and all(row.status == "skipped" for row in new[case_id]):
            lost.append(case_id)
        elif before is None and any(row.passed is False for row in new[case_id]):
            failing.append(case_id)
    if failing:
        found.notes.append(
            f"{check.check_name} fails {counted(len(failing), 'case')} that had no score in the "
            f"baseline: {some(failing)}."
        )
    if lost:
        (found.unjudged if check.gate != "off" else found.notes).append(
            f"{check.check_name} no longer scores {counted(len(lost), 'case')} "
            f"({some(lost)}): {new[lost[0]][0].reason}."
        )
    moved = [pair for pair in pairs if abs(pair.candidate - pair.baseline) > EPSILON]
    if pairs:
        summary.compared = len(pairs)
        summary.baseline = mean([pair.baseline for pair in pairs])
        summary.delta = math.fsum(move.candidate - move.baseline for move in moved) / len(pairs)
        summary.worse = sum(move.candidate < move.baseline for move in moved)
        summary.better = len(moved) - summary.worse
    return moved


def _note_unscored(check: CheckDefinition, scores: CaseScores, found: Comparison) -> None:
    reasons = list(dict.fromkeys(str(row.reason) for rows in scores.values() for row in rows))
    message = f"{check.check_name} scored no case: {some(reasons, most=2)}."
    if check.floor is None:
        found.notes.append(message)
    else:
        found.unjudged.append(f"{message} Its floor cannot be applied.")
