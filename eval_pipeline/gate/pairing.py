"""One check's scores in two runs, case by case."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

from eval_pipeline.checks.metrics import mean, statistic
from eval_pipeline.checks.rows import EPSILON, CheckDefinition, Score
from eval_pipeline.errors import counted, some
from eval_pipeline.gate.findings import CheckSummary, Comparison, Movement

CaseScores = dict[str, list[Score]]
"""One check's rows, by case."""


@dataclass
class Paired:
    check: CheckDefinition
    summary: CheckSummary
    old: CaseScores
    new: CaseScores
    shared: list[tuple[str, float, float, str | None]]
    """Every case that both runs scored, with its two scores and today's reason."""
    moved: list[Movement] = field(default_factory=list)

    @cached_property
    def pairs(self) -> list[Movement]:
        """All of `shared`, whether or not it moved."""
        return self.movements(self.shared)

    def movements(self, rows: Iterable[tuple[str, float, float, str | None]]) -> list[Movement]:
        name, weight = self.check.check_name, self.summary.weight
        return [Movement(name, *row, weight) for row in rows]

    def samples(self, ids: Iterable[str]) -> tuple[list[list[float]], list[list[float]]]:
        """Of those cases, in the baseline and in the candidate."""
        ids = list(ids)
        return [values(self.old[id]) for id in ids], [values(self.new[id]) for id in ids]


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
    shared, lost, failing, sign = [], [], [], check.sign
    for case_id, rows in old.items():
        now = new.get(case_id, [])
        if len(rows) == len(now) == 1 and None not in (rows[0].score, now[0].score):
            shared.append((case_id, rows[0].score or 0.0, now[0].score or 0.0, now[0].reason))
            continue
        before, after = mean(values(rows)), mean(values(now))
        if before is not None and after is not None:
            worst = min(
                (r for r in now if r.score is not None), key=lambda r: sign * (r.score or 0)
            )
            shared.append((case_id, before, after, worst.reason))
        elif before is not None and all(row.status == "skipped" for row in now):
            lost.append(case_id)
        elif before is None and any(row.passed is False for row in now):
            failing.append(case_id)
    if failing:
        found.notes.append(
            f"{check.check_name} fails {counted(len(failing), 'case')} that had no score in the "
            f"baseline: {some(failing)}."
        )
    if lost:
        reason = new[lost[0]][0].reason if lost[0] in new else "it is not among the case's checks"
        (found.unjudged if check.gate != "off" else found.notes).append(
            f"{check.check_name} no longer scores {counted(len(lost), 'case')} "
            f"({some(lost)}): {reason}."
        )
    paired = Paired(check, summary, old, new, shared)
    if shared:
        _measure(paired)
    return paired


def _measure(paired: Paired) -> None:
    check, summary, shared, moved = paired.check, paired.summary, paired.shared, paired.moved
    changed = [row for row in shared if abs(row[2] - row[1]) > EPSILON]
    if check.statistic == "mean":
        baseline = math.fsum([row[1] for row in shared]) / len(shared)
        delta = math.fsum(after - before for _, before, after, _ in changed) / len(shared)
    else:
        sides = paired.samples(each[0] for each in shared)
        baseline, now = (statistic(check.statistic, side) or 0.0 for side in sides)
        delta = now - baseline
    summary.compared, summary.baseline, summary.delta = len(shared), baseline, delta
    moved += paired.movements(changed)
    # No two timings are equal, so they count as moved only where the gate could care.
    if check.unit == "ms" and abs(delta) <= check.allowance(baseline):
        moved[:] = (each for each in moved if check.gate == "case" and _matters(check, each))
    summary.losses = sum(move.gain < 0 for move in moved)
    summary.wins, summary.ties = len(moved) - summary.losses, len(shared) - len(moved)


def _matters(check: CheckDefinition, move: Movement) -> bool:
    before, after, bar = move.baseline, move.candidate, check.threshold
    flipped = bar is not None and check.reaches(before, bar) != check.reaches(after, bar)
    return flipped or abs(after - before) > check.allowance(before)
