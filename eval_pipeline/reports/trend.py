"""One step of a trend: what changed since the run before, and how much each change moved."""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from eval_pipeline.checks.rows import EPSILON, mean, values
from eval_pipeline.explain.changes import evaluation_changes, merged, system_changes
from eval_pipeline.store.record import Record
from eval_pipeline.store.rows import Change, Run
from eval_pipeline.store.store import Store
from eval_pipeline.store.tables import ATTRIBUTIONS, METRICS

Credits = dict[tuple[str, str], dict[str, float]]
"""By check and case, and then by input: what moved since a run's own baseline."""


class TrendStep(NamedTuple):
    run: Run
    means: dict[str, float | None]
    changes: list[Change]
    """Since the step before. Those that moved a score come first, the largest first."""
    shares: dict[str, dict[str, float]]
    """By input and check: how much of the step it made, as far as the two runs were explained."""


def trend_step(store: Store, before: Record, record: Record) -> TrendStep:
    """Either run may be a baseline, also one of several runs."""
    means = {row.check_name: row.value for row in record[METRICS]}
    if before is record:
        return TrendStep(record.run, means, [], {})
    changes = merged(system_changes(before, part) for part in record.parts)
    changes += evaluation_changes(before, record)
    shares: dict[str, dict[str, float]] = {change.input: {} for change in changes}
    credits = (_credits(store, each.run) for each in (before, record))
    totals: dict[tuple[str, str], float] = defaultdict(float)
    for input, check, share in step_shares(before, record, *credits):
        totals[input, check] += share
    for (input, check), total in totals.items():
        if input in shares and round(total, 9):
            shares[input][check] = round(total, 9)
    changes.sort(key=lambda each: -max(map(abs, shares[each.input].values()), default=0))
    return TrendStep(record.run, means, changes, shares)


def _credits(store: Store, run: Run) -> Credits:
    found: Credits = defaultdict(lambda: defaultdict(float))
    for row in store.of_pair(run, run.baseline_run_id, ATTRIBUTIONS) or ():
        found[row.check_name, row.case_id][row.input] += row.contribution
    return found


def step_shares(
    before: Record, record: Record, old: Credits, new: Credits
) -> Iterator[tuple[str, str, float]]:
    """Yield the input, the check and the share of each case's step.

    Between two runs, `promote --case` moves the baseline of some cases and not of the others. So
    each case takes the reading, with the earlier run's credits or without, that fits its own step.
    """
    against = record.run.baseline_run_id
    for key in new if against == before.run.run_id else old | new:
        was, now = old.get(key, {}), new.get(key, {})
        own = {input: now.get(input, 0) - was.get(input, 0) for input in was | now}
        if against == before.run.run_id:
            own = now
        elif against != before.run.baseline_run_id:
            step = _step_of(before, record, *key)
            misfits = [abs(math.fsum(each.values()) - step) for each in (own, now)]
            own = {} if abs(step) < EPSILON else own if misfits[0] < misfits[1] else now
        yield from ((input, key[0], share) for input, share in own.items())


def _step_of(before: Record, record: Record, check: str, case_id: str) -> float:
    """Return how far the case moved the check's mean. An answer with no score counts as 0."""
    old, new = (each.scores.get(check, {}) for each in (before, record))
    if case_id not in old or case_id not in new:
        return 0.0
    scored = next((row.scored + row.errors for row in record[METRICS] if row[0] == check), 0)
    cases = scored / len(new[case_id]) or 1
    return ((mean(values(new[case_id])) or 0) - (mean(values(old[case_id])) or 0)) / cases
