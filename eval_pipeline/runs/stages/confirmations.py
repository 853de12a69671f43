"""The stage that asks suspect cases again, until each is confirmed or found flaky."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import islice

from eval_pipeline.checks.base import Check
from eval_pipeline.errors import InputError, counted
from eval_pipeline.evaluator import Wanted
from eval_pipeline.gate.comparison import Comparison, Suspect
from eval_pipeline.gate.suspects import fresh_samples, next_samples, tested
from eval_pipeline.gate.verdict import compare
from eval_pipeline.progress import watcher
from eval_pipeline.runs.snapshot import Snapshot
from eval_pipeline.runs.stage_evaluator import account_of, booked, evaluator_for, out_of_budget
from eval_pipeline.store.record import Record
from eval_pipeline.store.rows import Confirmation
from eval_pipeline.store.tables import CHECKS, CONFIRMATIONS, RUNS, SCORES, Tables

Repeat = Callable[[Wanted], list[Confirmation]]

MOST_ERRORS = 3
"""A suspect is given up after this many, each of them after the target's own retries."""


def confirmations(snapshot: Snapshot, tables: Record) -> Tables:
    suite, baseline = snapshot.suite, snapshot.baseline
    # Without the answers stage, today's target may not be the one that gave the run's answers.
    if baseline is None or "answers" not in snapshot.plan.assets or not suite.target.live:
        return {}
    # A sweep chooses by the means, which fresh samples do not enter.
    if snapshot.plan.experiment or suite.samples == 1:
        return {}
    candidate = tables.updated({RUNS: [snapshot.run(out_of_budget=out_of_budget(tables))]})
    if not (suspects := to_confirm(compare(candidate, baseline))):
        return {}
    most = {each.case_id: each.planned for each in sorted(suspects, key=lambda s: s.planned)}
    watcher().tell(
        f"Asking {counted(len(most), 'case')} again, to tell breakage from noise: at most "
        f"{counted(sum(most.values()), 'answer')}."
    )
    rows: list[Confirmation] = []
    stopped_by, accounts = None, []
    try:
        with evaluator_for(snapshot, tables, None, asks=True) as evaluator:
            accounts.append(evaluator)
            asking = suite.checks, evaluator.sample, suite.concurrency
            for batch in rounds(candidate, baseline, suspects, *asking):
                rows += batch
                if evaluator.meter.ledger.stopped:
                    stopped_by = "budget_usd was reached."
                    break
    except InputError as error:
        stopped_by = str(error)
    if stopped_by:
        rows += _cut_short(suspects, rows, _first_sample(tables, baseline), stopped_by)
    return booked(tables, None, *map(account_of, accounts)) | {CONFIRMATIONS: rows}


def to_confirm(found: Comparison) -> list[Suspect]:
    """Return the suspects whose fresh samples could change the verdict."""
    return [] if found.regressions else [each for each in found.suspects if each.planned]


def _first_sample(*records: Record) -> int:
    """Fresh samples are numbered after those of both runs, so that no cached reply is reused."""
    return max(row.sample for record in records for row in record[SCORES]) + 1


def rounds(
    candidate: Record,
    baseline: Record,
    suspects: list[Suspect],
    checks: Sequence[Check],
    repeat: Repeat,
    at_once: int,
) -> Iterator[list[Confirmation]]:
    """Ask the worst case first, and more at a time as cases are cleared, until the run has failed.

    The suspects of one case share its answers. Each is also searched for what must never happen.
    """
    first, fresh, width = _first_sample(candidate, baseline), list[Confirmation](), 1
    by_name = {check.label: check for check in checks}
    never = [row.check_name for row in candidate[CHECKS] if row.must_never_fail]
    unsettled: dict[str, dict[str, Suspect]] = defaultdict(dict)
    for suspect in suspects:
        unsettled[suspect.case_id][suspect.check_name] = suspect
    taken: Counter[str] = Counter()
    errors: Counter[tuple[str, str]] = Counter()
    progress = watcher()
    progress.begin("confirmations", len(unsettled))
    while unsettled:
        wanted: dict[tuple[str, int], list[Check]] = {}
        for id, own in islice(unsettled.items(), width):
            start = first + taken[id]
            taken[id] += min(map(next_samples, own.values()))
            scoring = [by_name[name] for name in dict.fromkeys([*own, *never])]
            wanted |= {(id, n): scoring for n in range(start, first + taken[id])}
        rows = repeat(wanted)
        yield rows
        fresh += rows
        if any(row.check_name in never and row.score == 0 for row in rows):
            return
        for row in (row for row in rows if row.check_name in unsettled[row.case_id]):
            own = unsettled[row.case_id]
            own[row.check_name] = tested(own[row.check_name], [row])
            errors[row.case_id, row.check_name] += row.status == "error"
        ids = {row.case_id for row in rows}
        is_confirmed = any(s.outcome == "confirmed" for id in ids for s in unsettled[id].values())
        if (
            is_confirmed
            and compare(candidate.updated({CONFIRMATIONS: fresh}), baseline).regressions
        ):
            return
        for id in ids:
            unsettled[id] = {
                name: suspect
                for name, suspect in unsettled[id].items()
                if suspect.outcome == "untested" and errors[id, name] < MOST_ERRORS
            }
            if not unsettled[id]:
                del unsettled[id]
                width = min(width + 1, at_once)
                progress.advance()


def _cut_short(
    suspects: list[Suspect], rows: list[Confirmation], first: int, reason: str
) -> list[Confirmation]:
    """Give each unsettled suspect an error row if it has none, so that the record says why."""
    fresh = fresh_samples(rows)
    return [
        Confirmation(each.case_id, first + len(own), each.check_name, "error", reason=reason)
        for each in suspects
        if tested(each, own := fresh[each.key]).outcome == "untested"
        and not any(row.status == "error" for row in own)
    ]
