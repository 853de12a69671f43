"""What the gate says of drafted cases that no longer fit the pages."""

from collections.abc import Iterator

from eval_pipeline.datasets.standing import Standing
from eval_pipeline.gate.findings import Comparison
from eval_pipeline.gate.pairing import Paired
from eval_pipeline.messages.errors import clipped, counted, some
from eval_pipeline.messages.phrases import Phrase
from eval_pipeline.store.record import Record
from eval_pipeline.store.rows import Regression
from eval_pipeline.store.tables import CASES

FEWEST_TO_DOUBT = 10
"""If this many are outdated, and they are most of the suite, what is left cannot stand for it."""
_REFRESH = "`eval-pipeline draft --refresh`"


def note(candidate: Record, found: Comparison) -> None:
    rows = [row for row in candidate[CASES] if row.drafted_by]
    found.cases, found.drafted = len(candidate[CASES]), len(rows)
    found.outdated = [row.case_id for row in rows if row.state == "outdated"]
    if ids := found.outdated:
        cases = counted(len(ids), "drafted case")
        found.caveats.append(Phrase("Outdated, and so not gated: {}.", cases))
        asked = sum(not row.suspended for row in candidate[CASES])
        is_most = len(ids) >= FEWEST_TO_DOUBT and len(ids) > asked
        (found.unjudged if is_most else found.notes).append(
            Phrase(
                "{}{} outdated by edits of the pages: {}. Redo them with {}.",
                cases,
                Phrase(", most of the suite,") if is_most else "",
                some(ids, 20),
                _REFRESH,
            )
        )
    if ids := [row.case_id for row in rows if row.state == "retired"]:
        found.notes.append(
            Phrase(
                "{} left out, with a passage that the baseline lacks too: {}. Drop them with {}.",
                counted(len(ids), "drafted case"),
                some(ids),
                _REFRESH,
            )
        )


def with_lost_passages(
    worse: list[Regression], candidate: Record, baseline: Record, checks: list[Paired]
) -> Iterator[Regression]:
    """A passage that is gone is a regression, even if no check misses it."""
    known = {row.case_id for row in baseline[CASES] if row.state in ("gone", "retired")}
    reasons = {
        row.case_id: Phrase(
            'its passage is gone from "{}": "{}"', place.page, clipped(place.text, 100)
        )
        for row in candidate[CASES]
        if row.state == "gone" and row.case_id not in known
        if (place := Standing.model_validate_json(row.standing or "").place)
    }
    for row in worse:
        yield row._replace(reason=reasons[row.case_id]) if row.case_id in reasons else row
    ordered = sorted(checks, key=lambda each: each.check.gate == "off")
    for id in sorted(reasons.keys() - {row.case_id for row in worse}):
        check = next((each for each in ordered if id in each.new), ordered[0]).check
        there = float(not check.lower_is_better)
        yield Regression(check.check_name, id, there, 1 - there, "passage", 0, reasons[id])
