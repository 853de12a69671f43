"""What `try-upgrade` prints."""

import json
from typing import Any

from eval_pipeline.messages.errors import some
from eval_pipeline.reports import wording
from eval_pipeline.reports.json import result_fields
from eval_pipeline.reports.wording import Line, Section
from eval_pipeline.runs.upgrade_findings import Findings


def verdict(found: Findings) -> str:
    if not found.upgrades:
        return "Nothing to try: these versions are installed already."
    if not found.faults:
        return f"Safe on this suite: {some([*map(str, found.upgrades)])}."
    blamed = [name for f in found.faults if f.evidence == "verified" for name in f.packages]
    if blamed:
        return f"Not safe: {some(found.named(blamed))}."
    return "Unjudged: the trial could not show that this is safe."


def sections(found: Findings) -> list[Section]:
    faults = [
        Line(
            " together with ".join(found.named(fault.packages))
            + f" (and so {some([*map(str, fault.brought)], 3)})" * bool(fault.brought)
            + f" · {fault.evidence}",
            fault.detail,
        )
        for fault in found.faults
    ]
    parts = [
        Section("At fault", faults),
        wording.listed("Harmless", found.named(found.harmless) if faults else [], Line),
        wording.listed("Notes on the trial", found.notes, Line),
    ]
    return [section for section in parts if section.lines]


def upgrade_as_json(found: Findings) -> str:
    """With the keys of `run --json`, which are empty if no trial of every upgrade could be run."""
    fields: dict[str, Any] = {"run_id": None, "suite": found.suite, "metrics": {}, "causes": {}}
    fields |= result_fields(found.result) if found.result else {"regressions": [], "notes": []}
    fields |= {
        "verdict": found.verdict,
        "control_run_id": found.control_run_id,
        "upgrades": [each._asdict() for each in found.upgrades],
        "faults": [
            fault._asdict() | {"brought": [each._asdict() for each in fault.brought]}
            for fault in found.faults
        ],
        "harmless": found.harmless,
        "notes": [*fields["notes"], *found.notes],
    }
    return json.dumps(fields, indent=2) + "\n"
