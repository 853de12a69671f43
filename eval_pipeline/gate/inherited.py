"""What was already broken in the run that stands in for the baseline."""

from eval_pipeline.errors import counted, some
from eval_pipeline.gate import rules
from eval_pipeline.gate.findings import Comparison
from eval_pipeline.gate.pairing import Paired
from eval_pipeline.store.record import Record
from eval_pipeline.store.tables import CHECKS, METRICS, SCORES


def errors(reference: Record, name: str, found: Comparison) -> set[tuple[str, str]]:
    """The cases and checks that errored there. They are noted, and cannot be compared."""
    errored = {(row.case_id, row.check_name) for row in reference[SCORES] if row.status == "error"}
    if ids := sorted({id for id, _ in errored}):
        found.notes.append(f"{counted(len(ids), 'case')} already errored in {name}: {some(ids)}.")
    return errored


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
        found.notes.append(f"Under its floor, as it already is in {name}: {some(excused)}.")
    return set(excused)
