"""What a fix is to mend, and whether a trial has mended it."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from statistics import fmean
from typing import NamedTuple

from eval_pipeline.checks.rows import EPSILON, CheckDefinition, Score, values
from eval_pipeline.explain.choice import Choice, failed
from eval_pipeline.gate.comparison import Comparison, Movement
from eval_pipeline.store.record import Record
from eval_pipeline.store.tables import CHECKS

Key = tuple[str, str]
"""A check's name and a case's id."""


class Gated(NamedTuple):
    """A run or a trial, with its verdict."""

    record: Record
    comparison: Comparison

    @property
    def checks(self) -> dict[str, CheckDefinition]:
        return {check.check_name: check for check in self.record[CHECKS]}

    @property
    def at_fault(self) -> set[Key]:
        """The checks and cases that the gate names, and those with no score where one is due."""
        found, lacking = self.comparison, {*self.comparison.errored, *self.comparison.unscored}
        keys = {(row.check_name, row.case_id) for row in found.regressions if row.case_id}
        keys |= {
            (name, id)
            for name, cases in self.record.scores.items()
            for id in lacking & cases.keys()
            if not values(cases[id]) or any(row.status == "error" for row in cases[id])
        }
        known = {*found.known_failures}
        return {key for key in keys if key[1] not in known}

    def failing(self) -> set[Key]:
        """The checks and cases that fail in most of their samples, whatever the baseline has."""
        checks = self.checks
        return {
            (name, id)
            for name, cases in self.record.scores.items()
            for id, rows in cases.items()
            if 2 * sum(_fails(checks[name], row) for row in rows) > len(rows)
        }


def _fails(check: CheckDefinition, row: Score) -> bool:
    return row.passed is False or check.misses(row.score)


class Goals:
    """By default these are what failed the gate, or else what fell, or else what fails."""

    def __init__(self, run: Gated, choice: Choice, is_noise: Callable[[Movement], bool]) -> None:
        self._run, found = run, run.comparison
        self._falls = {move.key: move for move in found.moved if move.gain < 0}
        self._at_fault, self._failing = run.at_fault, run.failing()
        of_the_gate = {move.key for move in failed(found, found.moved, is_noise)}
        of_the_gate |= self._at_fault | {*self._under_floors()}
        of_the_gate |= {each.key for each in found.suspects if each.outcome != "flaky"}
        fallen = {key for key, move in self._falls.items() if not is_noise(move)}
        if choice:
            keys = {key for key in of_the_gate | fallen if choice.has(*key)}
            worse = {id for _, id in keys}
            keys |= {key for key in self._failing if choice.has(*key) and key[1] not in worse}
        else:
            checks = run.checks
            gated = {key for key in self._failing if checks[key[0]].gate != "off"}
            keys = of_the_gate or fallen or gated
        self.keys: dict[str, list[Key]] = defaultdict(list)
        """By case, the worst first."""
        for key in sorted(keys, key=lambda key: (self._loss(key), key[1])):
            self.keys[key[1]].append(key)
        self.keys = dict(self.keys)
        named = {id for _, id in self._at_fault} | {each.case_id for each in found.suspects}
        self.named = [id for id in self.keys if id in named]
        """The cases that fail the gate by themselves, or are suspected of that."""

    def _under_floors(self) -> Iterator[Key]:
        rows = self._run.comparison.regressions
        floors = {row.check_name for row in rows if row.kind == "floor"}
        return (key for key in self._failing if key[0] in floors)

    def _loss(self, key: Key) -> float:
        return self._falls[key].gain if key in self._falls else 0

    def is_new(self, case_id: str) -> bool:
        """Whether the case did better in the baseline, or the gate names it."""
        return any(key in self._falls or key in self._at_fault for key in self.keys[case_id])

    def mended(self, trial: Gated, among: Collection[str] | None = None) -> list[str]:
        at_fault, failing = trial.at_fault, trial.failing()

        def is_met(key: Key) -> bool:
            scores = values(trial.record.scores.get(key[0], {}).get(key[1], []))
            if key in at_fault or key[1] in trial.comparison.errored:
                return False
            if (move := self._falls.get(key)) is None:
                return key in self._at_fault or (bool(scores) and key not in failing)
            # Answers vary, so it is enough that the score is nearer to the old than to the new.
            score = fmean(scores) if scores else move.candidate
            return (2 * score - move.baseline - move.candidate) * move.weight > EPSILON

        asked = trial.record.case_ids
        ids = (id for id in self.keys if id in asked and (among is None or id in among))
        return [id for id in ids if all(map(is_met, self.keys[id]))]

    def passing(self, trial: Gated) -> list[str]:
        """Return the trial's cases in which nothing fails."""
        faulty = {id for _, id in trial.at_fault | trial.failing()}
        return sorted(self.keys.keys() & trial.record.case_ids - faulty)

    def broken(self, trial: Gated) -> list[str]:
        """Return the cases that would always fail a gated check that they always pass today.

        One that only returns to the score that it has in the baseline is not among them.
        """
        checks, scored = trial.checks, self._run.record.scores
        as_accepted = {move.key for move in self._run.comparison.moved if move.gain > 0}
        as_accepted -= {move.key for move in trial.comparison.moved if move.gain < 0}
        newly = (
            (name, id)
            for name, id in trial.failing() - as_accepted
            if checks[name].gate != "off" and (today := scored.get(name, {}).get(id))
            if not any(_fails(checks[name], row) for row in today)
            if all(_fails(checks[name], r) and not r.unsure for r in trial.record.scores[name][id])
        )
        return sorted({id for _, id in {*newly, *(trial.at_fault - self._at_fault)}})
