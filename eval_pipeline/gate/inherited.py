"""What was already broken in the run that stands in for the baseline."""

from collections.abc import Collection

from eval_pipeline.gate import rules
from eval_pipeline.gate.findings import Comparison
from eval_pipeline.gate.pairing import Paired
from eval_pipeline.messages.errors import counted, some
from eval_pipeline.messages.phrases import Phrase
from eval_pipeline.store.record import Record
from eval_pipeline.store.tables import CASES, CHECKS, METRICS, SCORES


def errors(reference: Record, name: str, found: Comparison) -> set[tuple[str, str]]:
    """The cases and checks that errored there. They are noted, and cannot be compared."""
    errored = {(row.case_id, row.check_name) for row in reference[SCORES] if row.status == "error"}
    if ids := sorted({id for id, _ in errored}):
        found.notes.append(
            Phrase("{} already errored in {}: {}.", counted(len(ids), "case"), name, some(ids))
        )
    return errored


def tell_drift(drift: Comparison, reference: Record, name: str, found: Comparison) -> None:
    """`drift` compares the same run with the baseline. The stand-in excuses only what it shows."""
    worse = [row for row in drift.regressions if row.kind != "floor"]
    fell = {row.check_name for row in worse if row.kind == "mean"}
    lost = {(row.case_id, row.check_name) for row in worse}
    lost |= {(each.case_id, each.check_name) for each in drift.suspects}
    lost |= {(m.case_id, m.check_name) for m in drift.moved if m.gain < 0 and m.check_name in fell}
    measured = {(r.case_id, r.check_name) for r in reference[SCORES] if r.status != "error"}
    if ids := sorted({id for id, _ in lost - measured if id}):
        found.unjudged.append(
            Phrase(
                "{} did better in the baseline than now, and {} did not measure that: {}. Run "
                "without --against-ref.",
                counted(len(ids), "case"),
                name,
                some(ids),
            )
        )
    if worse and found.verdict == "pass":
        checks = [*dict.fromkeys(row.check_name for row in worse)]
        found.caveats.append(Phrase("Worse than the baseline, as {} is: {}.", name, some(checks)))


def tell_unmeasured(
    candidate: Record, baseline: Record, left_out: Collection[str], found: Comparison
) -> None:
    """What the baseline has, and was dropped before the stand-in's commit with no promotion."""
    checks = {row.check_name for row in baseline[CHECKS]} - {*left_out}
    gone = sorted(checks - {row.check_name for row in candidate[CHECKS]})
    then, now = (
        {(row.case_id, row.question_hash) for row in record[CASES] if not row.suspended}
        for record in (baseline, candidate)
    )
    drafted = (row for row in candidate[CASES] if row.drafted_by)
    following = {row.case_id for row in drafted if row.standing or not row.suspended}
    then = {each for each in then if each[0] not in following}
    gone += [counted(len(then - now), "case")] if then - now else []
    if gone and found.verdict == "pass":
        found.caveats.append(Phrase("Of the baseline, not measured: {}.", some(gone)))


def floors(reference: Record, name: str, checks: list[Paired], found: Comparison) -> set[str]:
    """The checks that were under their floor there, and have not plainly fallen further."""
    means = {row.check_name: row.value for row in reference[METRICS]}
    under = {
        check.check_name
        for check in reference[CHECKS]
        if check.floor is not None
        and (mean := means[check.check_name]) is not None
        and not check.reaches(mean, check.floor)
    }
    excused = [
        check.check_name
        for check, summary in ((each.check, each.summary) for each in checks)
        if check.check_name in under
        and any(rules.under_floor(check, summary))
        and not (found.samples == 1 and rules.mean_is_beyond(check, summary))
    ]
    if excused:
        found.notes.append(
            Phrase("Under its floor, as it already is in {}: {}.", name, some(excused))
        )
    return set(excused)
