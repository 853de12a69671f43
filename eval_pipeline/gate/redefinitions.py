"""What a change of labels or checks might hide, though both runs are scored alike."""

from collections.abc import Collection

from eval_pipeline.checks.metrics import mean
from eval_pipeline.checks.rows import CheckDefinition, Score
from eval_pipeline.gate import labels
from eval_pipeline.gate.findings import Comparison
from eval_pipeline.gate.rows import CaseScores, values
from eval_pipeline.messages.errors import counted, some
from eval_pipeline.messages.phrases import Phrase


def note_lowered(
    checks: list[CheckDefinition],
    own: dict[str, CaseScores],
    again: dict[str, CaseScores],
    new: dict[str, CaseScores],
    found: Comparison,
) -> None:
    """Names the cases that passed, and that a new definition fails in both runs."""
    kept, lowered = set(), set()
    for name in (check.check_name for check in checks if check.gate != "off"):
        for id, rows in again[name].items():
            if any(row.reason == labels.OF_ITS_TIME for row in rows):
                kept.add(id)
            elif (
                not _fails(own[name].get(id, [])) and _fails(rows) and _fails(new[name].get(id, []))
            ):
                lowered.add(id)
    if kept:
        found.notes.append(
            Phrase(
                "The baseline keeps its own scores for {}, since what is asked now came with "
                "an edit of the pages: {}.",
                counted(len(kept), "case"),
                some(sorted(kept)),
            )
        )
    if lowered:
        found.caveats.append(
            Phrase(
                "Failed in both runs by new labels or checks: {}.", counted(len(lowered), "case")
            )
        )


def _fails(rows: list[Score]) -> bool:
    return any(row.passed is False for row in rows)


def note_renumbered(
    checks: list[CheckDefinition],
    own: dict[str, CaseScores],
    new: dict[str, CaseScores],
    shared: Collection[str],
    found: Comparison,
) -> None:
    """A case's unnamed checks are numbered by their order, so one that looks new may not be."""
    for check in (check for check in checks if check.gate != "off"):
        name, stem = check.check_name, check.check_name.partition("#")[0]
        kin = [own[other] for other in [*own] if other != name and other.partition("#")[0] == stem]
        if worse := [
            id
            for id, rows in (new[name].items() if kin else ())
            if id in shared and id not in own[name] and (now := mean(values(rows))) is not None
            if any(
                (then := mean(values(scores.get(id, [])))) is not None and check.beyond(then, now)
                for scores in kin
            )
        ]:
            found.unjudged.append(
                Phrase(
                    "{} may be a check of the baseline under another number, and scores lower "
                    "for {}: {}. Give the newer check a name, or promote this run.",
                    name,
                    counted(len(worse), "case"),
                    some(worse),
                )
            )
