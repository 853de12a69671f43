"""One check's figures over some of the cases, and the rules that need no statistics."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property

from eval_pipeline.checks.rows import EPSILON, Metric, Score, statistic, summarise, values
from eval_pipeline.errors import counted
from eval_pipeline.gate.comparison import CheckSummary, Movement, TagSummary
from eval_pipeline.gate.pairings import Paired, Pairing
from eval_pipeline.phrases import Phrase, joined
from eval_pipeline.store.rows import CaseRow, Regression


class Measured:
    """Known failures, people's own cases and partial runs are each a filter on the pairings."""

    def __init__(self, paired: Paired, samples: int, metric: Metric | None = None) -> None:
        self.check, self.pairings, self.skips = paired
        self.name, self.samples = self.check.check_name, samples
        self.compared = [p for p in self.pairings if p.before is not None and p.after is not None]
        today = [row for pairing in self.pairings for row in pairing.new]
        check, metric = self.check, metric or summarise([self.check], today)[0]
        passed = None if check.threshold is None else sum([1 for row in today if row.passed])
        counts = metric.scored, metric.skipped, metric.errors, passed
        self.summary = CheckSummary(self.name, check.gate, metric.value, *counts)
        self.summary.lower_is_better, self.summary.unit = check.lower_is_better, check.unit
        self.summary.statistic, self.summary.steady = check.statistic, self._is_steady()
        self.summary.cases = self._count_cases() if samples > 1 else None
        self.moved = self._measure() if self.compared else []

    def without(self, ids: Collection[str]) -> "Measured":
        kept = [pairing for pairing in self.pairings if pairing.case_id not in ids]
        fewer = Measured(Paired(self.check, kept, self.skips), self.samples)
        fewer.summary.steady = self.summary.steady  # Noise in any case is the check's.
        return fewer

    @property
    def is_exact(self) -> bool:
        """Whether there is no noise to allow for."""
        return self.samples == 1 or self.summary.steady

    def _count_cases(self) -> dict[str, int]:
        """A case passes if each of its samples with a score does, and errors if any does."""
        asked = [pairing.new for pairing in self.pairings if pairing.new]
        scored = [rows for rows in asked if values(rows)]
        return {
            "scored": len(scored),
            "passed": sum(all(row.passed is not False for row in rows) for rows in scored),
            "skipped": sum(all(row.status == "skipped" for row in rows) for rows in asked),
            "errors": sum(any(row.status == "error" for row in rows) for rows in asked),
        }

    def _is_steady(self) -> bool:
        """Whether both runs took several samples, and no case's samples differ in either."""
        sides = (rows for pairing in self.pairings for rows in (pairing.old, pairing.new) if rows)
        return self.samples > 1 and all(len(rows) > 1 and not _varies(rows) for rows in sides)

    def movement(self, pairing: Pairing) -> Movement:
        scores, reason = (pairing.before or 0.0, pairing.after or 0.0), pairing.reason
        return Movement(
            self.name, pairing.case_id, *scores, reason(self.check.sign), self.summary.weight
        )

    def _measure(self) -> list[Movement]:
        check, summary, count = self.check, self.summary, len(self.compared)
        changed = [p for p in self.compared if abs(p.change) > EPSILON]
        if check.statistic == "mean":
            baseline = math.fsum([p.before or 0 for p in self.compared]) / count
            delta = math.fsum(p.change for p in changed) / count
        else:
            baseline, now = (each or 0.0 for each in self.figures(self.compared))
            delta = now - baseline
        summary.compared, summary.baseline, summary.delta = count, baseline, delta
        summary.allowed = check.allowance(baseline)
        moved = [*map(self.movement, changed)]
        # No two timings are equal, so they count as moved only where the gate could care.
        if check.unit == "ms" and abs(delta) <= check.allowance(baseline):
            moved = [m for m in moved if check.gates_cases and check.differs(*m.scores)]
        summary.losses = sum(move.gain < 0 for move in moved)
        summary.wins, summary.ties = len(moved) - summary.losses, count - len(moved)
        return moved

    def figures(self, pairings: Iterable[Pairing]) -> list[float | None]:
        """Return the check's statistic of these cases, in the baseline and today."""
        sides = [*zip(*(pairing.samples for pairing in pairings), strict=True)] or [(), ()]
        return [statistic(self.check.statistic, side) for side in sides]

    @cached_property
    def mean_is_beyond(self) -> bool:
        before = self.summary.baseline
        return before is not None and self.check.beyond(before, before + (self.summary.delta or 0))

    @cached_property
    def excused(self) -> list[Pairing]:
        """The cases whose drop may be mere rewording. They count only in a test of the mean."""
        return [pairing for pairing in self.compared if pairing.is_excused]

    @cached_property
    def is_beyond_on_evidence(self) -> bool:
        """Whether the mean is beyond its tolerance also where the `excused` cases held still."""
        if not self.excused:
            return self.mean_is_beyond
        kept = [p._replace(new=p.old) if p.is_excused else p for p in self.compared]
        return self.check.beyond(*(each or 0.0 for each in self.figures(kept)))

    def is_worse(self, move: Movement) -> bool:
        return self.check.flips(*move.scores) or self.check.beyond(*move.scores)

    def fallen_mean(self, proof: str | None = None) -> Iterator[Regression]:
        check, before, delta = self.check, self.summary.baseline or 0.0, self.summary.delta or 0
        if self.mean_is_beyond:
            cases = counted(self.summary.compared, "case")
            which = Phrase("this is the {} of {}", check.statistic, cases)
            reason = joined("; ", [which, proof]) if check.statistic != "mean" else proof
            limit = check.allowance(before)
            yield Regression(self.name, None, before, before + delta, "mean", limit, reason)

    def under_floor(self) -> Iterator[Regression]:
        floor, value = self.check.floor, self.summary.value
        if floor is not None and value is not None and not self.check.reaches(value, floor):
            yield Regression(self.name, None, None, value, "floor", floor)

    def fallen_case(self, move: Movement) -> Regression:
        if self.check.flips(*move.scores):
            return Regression(*move.key, *move.scores, "flip", self.check.bar, move.reason)
        return Regression(
            *move.key, *move.scores, "drop", self.check.allowance(move.baseline), move.reason
        )

    def fallen_cases(self) -> Iterator[Regression]:
        """Yield each case that is worse beyond doubt, with no need to ask it again."""
        check = self.check
        never = {row.case_id: row for row in self.forbidden()}
        yield from never.values()
        spared = {*never, *(pairing.case_id for pairing in self.excused)}
        for move in self.moved if check.gates_cases and self.is_exact else ():
            if self.is_worse(move) and move.case_id not in spared:
                yield self.fallen_case(move)

    def forbidden(self) -> Iterator[Regression]:
        """One failing sample is enough under `gate: always`, and for what must not be said."""
        check, always = self.check, self.check.gate == "always"
        for pairing in self.pairings if always or (check.forbids and check.gates_cases) else ():
            failed = sum(check.passes(row.score) is False for row in pairing.new)
            if not failed:
                continue
            how = Phrase("failed {} of {} samples", failed, len(pairing.new))
            worst = min(pairing.new, key=lambda row: check.passes(row.score) is not False)
            reason = joined("; ", [how if self.samples > 1 else None, worst.reason]) or None
            scores = pairing.before, pairing.after or 0.0
            if always:
                yield Regression(self.name, pairing.case_id, *scores, "always", check.bar, reason)
            elif scores[0] is not None and all(map(check.passes, values(pairing.old))):
                yield Regression(self.name, pairing.case_id, *scores, "flip", check.bar, reason)


def _varies(rows: list[Score]) -> bool:
    """An error says nothing, and a sample with no score differs from one with any."""
    return len({r.score and round(r.score, 9) for r in rows if r.status != "error"}) > 1


def by_tag(checks: list[Measured], cases: list[CaseRow]) -> Iterator[TagSummary]:
    tagged: dict[str, list[str]] = defaultdict(list)
    for case in cases:
        for tag in set(case.tags or ()):
            tagged[tag].append(case.case_id)
    for each in checks if tagged else ():
        now = {p.case_id: scores for p in each.pairings if (scores := values(p.new))}
        compared = {pairing.case_id: pairing for pairing in each.compared}
        for tag, ids in sorted(tagged.items()):
            scored = [now[id] for id in ids if id in now]
            shared = [compared[id] for id in ids if id in compared]
            if (value := statistic(each.check.statistic, scored)) is not None:
                was, after = each.figures(shared)
                delta = None if was is None or after is None else after - was
                yield TagSummary(tag, each.name, len(scored), value, len(shared), was, delta)
