"""Cases that are known to fail. They are asked and scored, and do not gate."""

from collections.abc import Iterator, Set

from eval_pipeline.gate.findings import Comparison
from eval_pipeline.messages.errors import counted, some
from eval_pipeline.messages.phrases import Phrase
from eval_pipeline.store.record import Record
from eval_pipeline.store.tables import CASES, CHECKS, SCORES


def known_failures(record: Record) -> dict[str, str]:
    """The reason of each that is asked, by case."""
    rows = (row for row in record[CASES] if not row.suspended or row.state == "gone")
    return {row.case_id: row.known_failure for row in rows if row.known_failure}


def _not_passing(candidate: Record, baseline: Record | None, found: Comparison) -> Iterator[str]:
    """Those that error, fail a threshold, miss altogether, or do worse than in the baseline."""
    checks = {check.check_name: check for check in candidate[CHECKS]}
    scored = {row[:3] for row in (baseline[SCORES] if baseline else ()) if row.score is not None}
    for row in candidate[SCORES]:
        is_lost = row.score is None and (row.status == "error" or row[:3] in scored)
        if is_lost or row.passed is False or checks[row.check_name].misses(row.score):
            yield row.case_id
    yield from (m.case_id for m in found.moved if m.gain < 0 and not checks[m.check_name].unit)
    yield from (row.case_id for row in found.regressions if row.case_id)


def passing_again(
    ids: Set[str], candidate: Record, baseline: Record | None, found: Comparison
) -> list[str]:
    """`found` compares all cases, these among them."""
    own = candidate.only(ids)
    scored = {row.case_id for row in own[SCORES] if row.score is not None}
    return sorted(scored.difference(_not_passing(own, baseline and baseline.only(ids), found)))


def fallen(candidate: Record, baseline: Record, found: Comparison) -> set[str]:
    """Those that do worse than in the baseline. To promote that would leave nothing to mend."""
    known = known_failures(candidate).keys()
    now, then = candidate.only(known), baseline.only(known)
    scored = {row[:3] for row in then[SCORES] if row.score is not None}
    ids = {row.case_id for row in now[SCORES] if row.score is None and row[:3] in scored}
    ids |= {row.case_id for row in now[CASES] if row.state == "gone"}
    untimed = {check.check_name for check in candidate[CHECKS] if check.unit != "ms"}
    ids |= {move.case_id for move in found.moved if move.gain < 0 and move.check_name in untimed}
    asked = {(row.case_id, row.question_hash) for row in then[CASES] if not row.suspended}
    return ids & {row.case_id for row in now[CASES] if (row.case_id, row.question_hash) in asked}


def tell(reasons: dict[str, str], found: Comparison) -> None:
    if failing := [id for id in reasons if id not in found.passing_again]:
        found.caveats.append(
            Phrase("Known to fail, and not gated: {}.", counted(len(failing), "case"))
        )
        listed = some([f"{id} ({reasons[id]})" for id in failing], 20)
        found.notes.append(Phrase("Known to fail: {}.", listed))
    if ids := found.passing_again:
        found.caveats.append(
            Phrase("Passing again, and still marked known_failure: {}.", counted(len(ids), "case"))
        )
