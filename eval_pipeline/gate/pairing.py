"""One check's scores in two runs, case by case."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

from eval_pipeline.checks.metrics import mean, statistic
from eval_pipeline.checks.rows import EPSILON, CheckDefinition, Score
from eval_pipeline.gate.findings import CheckSummary, Comparison, Movement
from eval_pipeline.gate.rows import CaseScores, skips, values
from eval_pipeline.gate.skips import Skips
from eval_pipeline.messages.errors import counted, some
from eval_pipeline.messages.phrases import Phrase, joined

_NO_LONGER = Phrase("no longer")


@dataclass
class Paired:
    check: CheckDefinition
    summary: CheckSummary
    old: CaseScores
    new: CaseScores
    skips: Skips
    shared: list[tuple[str, float, float, str | None]] = field(default_factory=list)
    """Every case that can be compared, with its two scores and today's reason."""
    moved: list[Movement] = field(default_factory=list)
    filled: dict[str, tuple[list[float], list[float]]] = field(default_factory=dict)
    """The samples of the cases in which an answer that makes no claim counts as the best."""
    skipping: list[str] = field(default_factory=list)
    """The cases in which either run skipped a sample, for what its answer said."""

    @cached_property
    def pairs(self) -> list[Movement]:
        """All of `shared`, whether or not it moved."""
        return self.movements(self.shared)

    def movements(self, rows: Iterable[tuple[str, float, float, str | None]]) -> list[Movement]:
        name, weight = self.check.check_name, self.summary.weight
        return [Movement(name, *row, weight) for row in rows]

    def samples_of(self, id: str) -> tuple[list[float], list[float]]:
        """In the baseline and in the candidate."""
        return self.filled.get(id) or (values(self.old[id]), values(self.new.get(id, [])))

    def samples(self, ids: Iterable[str]) -> tuple[list[list[float]], list[list[float]]]:
        both = [*map(self.samples_of, ids)]
        return [old for old, _ in both], [new for _, new in both]


def pair(paired: Paired, found: Comparison) -> Paired:
    """Fills in all that follows from the scores, and tells `found` what cannot be compared."""
    check, shared, lost, failing = paired.check, paired.shared, [], []
    for id, rows in paired.old.items():
        now = paired.new.get(id, [])
        if len(rows) == len(now) == 1 and None not in (rows[0].score, now[0].score):
            shared.append((id, rows[0].score or 0.0, now[0].score or 0.0, now[0].reason))
            continue
        if (skips(rows) or skips(now)) and paired.skips.are_its_doing(id):
            paired.skipping.append(id)
            _fill(paired, id)
        before, after = map(mean, paired.samples_of(id))
        if before is not None and after is not None:
            shared.append((id, before, after, _reason(check, rows, now)))
        elif before is None and any(row.passed is False for row in now):
            failing.append(id)
        if values(rows) and skips(now) == len(now):
            suspect = len(now) > 1 and paired.skips.gates and paired.skips.are_its_doing(id)
            if not (suspect or (now and all(map(paired.skips.excused, now)))):
                lost.append(id)
    if failing:
        found.notes.append(
            Phrase(
                "{} fails {} that had no score in the baseline: {}.",
                check.check_name,
                counted(len(failing), "case"),
                some(failing),
            )
        )
    if lost:
        meant = (
            ""
            if paired.skips.are_its_doing(lost[0])
            else Phrase(" If that is meant, promote this run.")
        )
        told = unscored(paired, lost) + (meant if paired.skips.gates else "")
        found.unscored += lost * paired.skips.gates
        (found.unjudged if paired.skips.gates else found.notes).append(told)
    if shared:
        _measure(paired)
    return paired


def unscored(paired: Paired, ids: list[str], how: str = _NO_LONGER) -> str:
    """Says that these cases have lost their score."""
    reasons = (row.reason for row in paired.new.get(ids[0], []) if row.status == "skipped")
    reason = next(reasons, Phrase("it is not among the case's checks")) or Phrase(
        "it does not apply"
    )
    cases = Phrase("{} ({})", counted(len(ids), "case"), some(ids))
    return Phrase("{} {} scores {}: {}.", paired.check.check_name, how, cases, reason)


def _fill(paired: Paired, id: str) -> None:
    """Where silence and a failing answer trade places, silence is the better of the two."""
    sides, rule = (paired.old[id], paired.new[id]), paired.skips
    fails = any(not paired.check.reaches(score, rule.bar) for score in values(sides[0] + sides[1]))
    if fails and skips(sides[0]) != skips(sides[1]) and rule.say_nothing_false(id):
        old, new = (values(rows) + [rule.best] * skips(rows) for rows in sides)
        paired.filled[id] = old, new


def _reason(check: CheckDefinition, before: list[Score], now: list[Score]) -> str | None:
    worst = min(now, key=lambda row: (row.score is None, check.sign * (row.score or 0)))
    if values(before):
        return worst.reason
    return joined("; ", [Phrase("it made no claim before"), worst.reason])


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
