"""A baseline into which single cases of a later run are promoted."""

from collections.abc import Iterable, Mapping, Set

from eval_pipeline.store.baseline import (
    MIXED_FORMAT,
    Line,
    case_lines,
    check_lines,
    input_lines,
    run_line,
)
from eval_pipeline.store.record import Record
from eval_pipeline.store.tables import CHECKS, SCORES


def with_cases(
    lines: Iterable[Line], record: Record, ids: Set[str], blobs: Mapping[str, str], *, answers: bool
) -> list[Line]:
    """A file's lines, with those cases as the run has them. One that it lacks is dropped."""
    header, *rest = lines
    cases, checks, inputs, runs = (
        {line[key]: line for line in rest if key in line}
        for key in ("case", "check", "input", "run_id")
    )
    own, run_id = {line["check"]: line for line in check_lines(record)}, record.run.run_id
    redefined = {n for n in own.keys() & checks if own[n]["identity"] != checks[n]["identity"]}
    accepted = {
        id: _in_the_old_terms(line, cases.get(id), redefined) | {"from": run_id}
        for id, line in case_lines(record.only(ids), answers).items()
    }
    cases = {id: line for id, line in cases.items() if id not in ids} | accepted
    used = {name for line in cases.values() for each in line["samples"] for name in each["scores"]}
    checks = {
        n: line for n, line in (own | checks).items() if n in used or n in own.keys() & checks
    }
    now = {line["input"]: line for line in input_lines(record, blobs)}
    runs[run_id] = run_line(record, blobs) | {
        "inputs": [line for name, line in now.items() if line != inputs.get(name)],
        "without": [name for name in inputs if name not in now],
    }
    origins = {run_id, *(line.get("from") for line in cases.values())} - {header["run_id"]}
    return [
        header | {"format": MIXED_FORMAT},
        *(checks[name] for name in sorted(checks)),
        *inputs.values(),
        *(line for id, line in runs.items() if id in origins),
        *(cases[id] for id in sorted(cases)),
    ]


def holding_back(
    lines: list[Line], record: Record, earlier: Record, ids: Set[str], *, answers: bool
) -> list[Line]:
    """The lines of a whole run, with those cases as the `earlier` baseline has them."""
    names = {check.check_name for check in record[CHECKS]}
    for part, own in earlier.shared_out(ids):
        if own:
            scores = [row for row in part[SCORES] if row.check_name in names and row.case_id in own]
            # A check that is new has no definition there, and one that is gone must not return.
            checks = {c.check_name: c for c in (*record[CHECKS], *part[CHECKS])}
            kept = part.only(own, {SCORES: scores, CHECKS: [checks[name] for name in names]})
            lines = with_cases(lines, kept, own, earlier.blobs, answers=answers)
    return lines


def _in_the_old_terms(line: Line, earlier: Line | None, redefined: Set[str]) -> Line:
    """A score must follow the definition that the file gives its check, so the old one stays.

    While the check is defined otherwise, each run scores the case's new answer again.
    """
    before = [sample["scores"] for sample in (earlier["samples"] if earlier else ())] or [{}]
    for at, sample in enumerate(line["samples"]):
        old = before[at % len(before)]
        sample["scores"] |= {name: old.get(name) for name in redefined & sample["scores"].keys()}
    return line
