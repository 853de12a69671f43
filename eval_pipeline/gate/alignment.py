"""Which cases and checks of two runs are the same thing, and so can be compared."""

import json
from collections.abc import Collection

from eval_pipeline.errors import counted, some
from eval_pipeline.gate.findings import Comparison
from eval_pipeline.gate.rules import loosened
from eval_pipeline.store.record import Record
from eval_pipeline.store.tables import CASES, CHECKS

_ACCEPT = "If that is meant, promote this run."


def shared_cases(candidate: Record, baseline: Record, found: Comparison) -> set[str]:
    """The ids of the cases that both runs asked alike. The others are added to `found`."""
    old = {case.case_id: case for case in baseline[CASES] if not case.suspended}
    new = {case.case_id: case for case in candidate[CASES]}
    active = [case for case in new.values() if not case.suspended]
    renamed = candidate.renamed_since(baseline)
    redefined = [
        case.case_id
        for case in active
        if (was := old.get(case.case_id)) and not case.asks_as(was, renamed)
    ]
    if gone := [id for id in old if id not in new]:
        found.unjudged.append(
            f"{counted(len(gone), 'case')} of the baseline gone: {some(gone)}. {_ACCEPT}"
        )
    if redefined:
        found.unjudged.append(
            f"{counted(len(redefined), 'case')} with another question or other labels than in "
            f"the baseline: {some(redefined)}. {_ACCEPT}"
        )
    if added := [case.case_id for case in active if case.case_id not in old]:
        found.notes.append(f"{counted(len(added), 'new case')}, not compared: {some(added)}.")
    return {case.case_id for case in active if case.case_id in old} - set(redefined)


def shared_checks(
    candidate: Record, baseline: Record, left_out: Collection[str], found: Comparison
) -> set[str]:
    """The names of the checks that score alike in both runs. The others are added to `found`."""
    old = {
        check.check_name: check for check in baseline[CHECKS] if check.check_name not in left_out
    }
    shared = set()
    for check in candidate[CHECKS]:
        name = check.check_name
        was = old.pop(name, None)
        if was is None:
            found.notes.append(f"The check {name} is new, and is not compared.")
        elif was.identity != check.identity:
            difference = _difference(was.identity, check.identity)
            found.unjudged.append(f"The check {name} was redefined ({difference}). {_ACCEPT}")
        else:
            shared.add(name)
            if ways := ", ".join(loosened(was, check)):
                found.notes.append(f"The check {name} was loosened: {ways}.")
    found.unjudged += (f"The check {name} of the baseline is gone. {_ACCEPT}" for name in old)
    return shared


def _difference(before: str, after: str) -> str:
    old, new = json.loads(before), json.loads(after)
    return ", ".join(
        f"{key}: {old.get(key, 'default')} → {new.get(key, 'default')}"
        for key in sorted(old | new)
        if old.get(key) != new.get(key)
    )
