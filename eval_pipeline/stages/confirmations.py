"""The stage that asks suspect cases again, until each is confirmed or found flaky."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import islice

from eval_pipeline.checks.base import Check
from eval_pipeline.evaluator.evaluator import Wanted
from eval_pipeline.gate.comparison import compare
from eval_pipeline.gate.findings import Suspect
from eval_pipeline.gate.suspects import fresh_samples, next_samples, tested
from eval_pipeline.messages.errors import InputError, counted
from eval_pipeline.messages.progress import watcher
from eval_pipeline.runs.snapshot import Snapshot
from eval_pipeline.runs.stage_evaluator import account_of, booked, evaluator_for, out_of_budget
from eval_pipeline.store.record import Record
from eval_pipeline.store.rows import Confirmation
from eval_pipeline.store.tables import CONFIRMATIONS, SCORES, Tables

Repeat = Callable[[Wanted], list[Confirmation]]

MOST_ERRORS = 3
"""A suspect is given up after this many, each of them after the target's own retries."""


def confirmations(snapshot: Snapshot, tables: Record) -> Tables:
    suite, baseline = snapshot.suite, snapshot.baseline
    # Without the answers stage, today's target may not be the one that gave the run's answers.
    if baseline is None or "answers" not in snapshot.plan.assets or not suite.target.live:
        return {}
    if snapshot.plan.experiment:  # A sweep chooses by the means, which fresh samples do not enter.
        return {}
    found = compare(tables, baseline, snapshot.rules(out_of_budget=out_of_budget(tables)))
    suspects = [suspect for suspect in found.suspects if suspect.planned]
    if not suspects:
        return {}
    most = {each.case_id: each.planned for each in sorted(suspects, key=lambda s: s.planned)}
    watcher().tell(
        f"Asking {counted(len(most), 'case')} again, to tell breakage from noise: at most "
        f"{counted(sum(most.values()), 'answer')}."
    )
    first = max(suite.samples, max(row.sample for row in baseline[SCORES]) + 1)
    rows: list[Confirmation] = []
    stopped_by = "budget_usd was reached."
    accounts = []
    try:
        with evaluator_for(snapshot, tables, None, asks=True) as evaluator:
            accounts.append(evaluator)
            for batch in rounds(suspects, suite.checks, evaluator.sample, first, suite.concurrency):
                rows += batch
                if evaluator.meter.ledger.stopped:
                    break
    except InputError as error:
        stopped_by = str(error)
    rows += _cut_short(suspects, rows, first, stopped_by)
    return booked(tables, None, *map(account_of, accounts)) | {CONFIRMATIONS: rows}


def rounds(
    suspects: list[Suspect], checks: Sequence[Check], repeat: Repeat, first: int, at_once: int
) -> Iterator[list[Confirmation]]:
    """Ask a few cases at a time, the worst first, so that a short budget still settles some.

    The suspects of one case share its answers, whose numbers start at `first`.
    """
    by_name = {check.label: check for check in checks}
    unsettled: dict[str, dict[str, Suspect]] = defaultdict(dict)
    for suspect in suspects:
        unsettled[suspect.case_id][suspect.check_name] = suspect
    taken: Counter[str] = Counter()
    errors: Counter[tuple[str, str]] = Counter()
    progress = watcher()
    progress.begin("confirmations", len(unsettled))
    while unsettled:
        wanted: dict[tuple[str, int], list[Check]] = {}
        for id, own in islice(unsettled.items(), at_once):
            start = first + taken[id]
            taken[id] += min(map(next_samples, own.values()))
            wanted |= {
                (id, n): [by_name[name] for name in own] for n in range(start, first + taken[id])
            }
        rows = repeat(wanted)
        yield rows
        for row in rows:
            own = unsettled[row.case_id]
            own[row.check_name] = tested(own[row.check_name], [row])
            errors[row.case_id, row.check_name] += row.status == "error"
        for id in {row.case_id for row in rows}:
            unsettled[id] = {
                name: suspect
                for name, suspect in unsettled[id].items()
                if suspect.outcome == "untested" and errors[id, name] < MOST_ERRORS
            }
            if not unsettled[id]:
                del unsettled[id]
                progress.advance()


def _cut_short(
    suspects: list[Suspect], rows: list[Confirmation], first: int, reason: str
) -> list[Confirmation]:
    """Give each unsettled suspect an error row if it has none, so that the record says why."""
    fresh = fresh_samples(rows)
    return [
        Confirmation(each.case_id, first + len(own), each.check_name, "error", reason=reason)
        for each in suspects
        if tested(each, own := fresh[each[:2]]).outcome == "untested"
        and not any(row.status == "error" for row in own)
    ]
