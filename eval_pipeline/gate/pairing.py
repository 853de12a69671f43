"""One check's scores in two runs, case by case."""

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from eval_pipeline.checks.base import EPSILON
from eval_pipeline.checks.scoring import CheckDefinition, Score, mean
from eval_pipeline.errors import counted, some
from eval_pipeline.gate.findings import CheckSummary, Comparison, Movement

CaseScores = dict[str, list[Score]]
"""One check's rows, by case."""


class Paired(NamedTuple):
    check: CheckDefinition
    summary: CheckSummary
    old: CaseScores
    new: CaseScores
    pairs: list[Movement]
    """Every case that both runs scored, whether or not it moved."""

    @property
    def moved(self) -> list[Movement]:
        return [pair for pair in self.pairs if abs(pair.candidate - pair.baseline) > EPSILON]


def grouped(scores: Iterable[Score]) -> dict[str, CaseScores]:
    """By check."""
    checks: dict[str, CaseScores] = defaultdict(dict)
    for score in scores:
        checks[score.check_name].setdefault(score.case_id, []).append(score)
    return checks


def values(rows: list[Score]) -> list[float]:
    return [row.score for row in rows if row.score is not None]


def pair(
    check: CheckDefinition,
    summary: CheckSummary,
    old: CaseScores,
    new: CaseScores,
    found: Comparison,
) -> Paired:
    """Fills in `summary`, and adds the cases that lost their score to `found`."""
    pairs, lost, failing = [], [], []
    for case_id, rows in old.items():
        before, after = mean(values(rows)), mean(values(new[case_id]))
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
    paired = Paired(check, summary, old, new, pairs)
    if pairs:
        moved = paired.moved
        summary.compared = len(pairs)
        summary.baseline = mean([each.baseline for each in pairs])
        summary.delta = math.fsum(move.candidate - move.baseline for move in moved) / len(pairs)
        summary.losses = sum(move.candidate < move.baseline for move in moved)
        summary.wins, summary.ties = len(moved) - summary.losses, len(pairs) - len(moved)
    return paired
