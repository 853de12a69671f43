"""Cases that are known to fail. They are asked and scored, and do not gate."""

from collections.abc import Iterator

from eval_pipeline.checks.rows import values
from eval_pipeline.errors import some
from eval_pipeline.gate.alignment import Alignment
from eval_pipeline.gate.comparison import Comparison
from eval_pipeline.gate.findings import Finding, if_any
from eval_pipeline.gate.measures import Measured
from eval_pipeline.store.record import Record
from eval_pipeline.store.rows import Regression
from eval_pipeline.store.tables import CASES, CHECKS


def reasons(record: Record) -> dict[str, str]:
    """Return why each known failure that is asked fails, by case."""
    rows = (row for row in record[CASES] if row.known_failure and not row.suspended)
    return {row.case_id: row.known_failure or "" for row in rows}


def unexcused(known: dict[str, str], checks: list[Measured]) -> Iterator[Regression]:
    """Yield what must never happen, and does in a known failure whose baseline did not have it.

    A case that is marked for a wrong answer must not hide a leak.
    """
    for each in (each for each in checks if known and each.check.must_never_fail):
        accepted = {p.case_id for p in each.pairings if any(r.passed is False for r in p.old)}
        yield from (row for row in each.forbidden() if row.case_id in known.keys() - accepted)


def findings(
    known: dict[str, str], aligned: Alignment, checks: list[Measured]
) -> Iterator[Finding]:
    """A case passes again if it has no error, failure, miss or lost score, and is no worse."""
    scored, failing = set(), {*aligned.lost}
    for each in checks if known else ():
        check = each.check
        failing.update(move.case_id for move in each.moved if move.gain < 0 and not check.unit)
        for id, _, old, new, *_ in (p for p in each.pairings if p.case_id in known):
            scored.update([id] if values(new) else [])
            is_bad = (
                r.status == "error" or r.passed is False or check.misses(r.score) for r in new
            )
            if any(is_bad) or (values(old) and len(values(new)) < min(len(values(old)), len(new))):
                failing.add(id)
    again = sorted(scored - failing)
    still = [id for id in known if id not in again]
    yield from if_any("known_failures", still)
    yield from if_any("known_failures_why", still, some([f"{i} ({known[i]})" for i in still], 20))
    yield from if_any("passing_again", again)


def fallen(candidate: Record, found: Comparison) -> set[str]:
    """Return the known failures that got worse. To promote that would leave nothing to fix."""
    checks = {check.check_name: check for check in candidate[CHECKS] if check.unit != "ms"}
    ids = {row.case_id for row in candidate[CASES] if row.state == "gone"}
    for row in (row for row in found.pairings if row.old is not None and row.check_name in checks):
        if row.new is None or (row.new - (row.old or 0)) * checks[row.check_name].sign < 0:
            ids.add(row.case_id)
    return ids & reasons(candidate).keys()
