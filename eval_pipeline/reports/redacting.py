"""`--redact`: only numbers and names stay. Each row is built anew, from the fields that may."""

import re
from dataclasses import replace

from eval_pipeline.errors import counted
from eval_pipeline.lineage.explanation import Cause, Diagnosis, Explained, Explanation
from eval_pipeline.reports.result import Result
from eval_pipeline.reports.sheets import Sample, Sheet
from eval_pipeline.store.rows import Change
from eval_pipeline.targets.rows import Retrieval

_PLAIN_VALUE = re.compile(r"-?\d{1,6}(\.\d+)?|true|false")


def result(whole: Result) -> Result:
    """The sentences of a comparison may quote an error, a check or a reason, so they go too."""
    found = whole.comparison
    comparison = replace(
        found,
        regressions=[row._replace(reason=None) for row in found.regressions],
        moved=[row._replace(reason=None) for row in found.moved],
        unjudged=_left_out(found.unjudged, "reason"),
        notes=_left_out(found.notes, "note"),
    )
    explanation = whole.explanation and _explanation(whole.explanation)
    return Result(whole.run, comparison, [*map(change, whole.changes)], whole.spend, explanation)


def _left_out(sentences: list[str], noun: str) -> list[str]:
    return [f"{counted(len(sentences), noun)} left out by --redact."] if sentences else []


def _explanation(found: Explanation) -> Explanation:
    checks = {
        name: Explained(check.baseline, check.delta, [Cause(*c[:4], None) for c in check.causes])
        for name, check in found.checks.items()
    }
    diagnoses = [Diagnosis(*each[:3], "") for each in found.diagnoses]
    return Explanation(found.run_id, found.suite, found.baseline_run_id, checks, diagnoses)


def change(row: Change) -> Change:
    values = row.before, row.after
    named = row.change == "renamed" or row.input.startswith("dependency:")
    plain = row.input.startswith("setting:") and all(
        map(_PLAIN_VALUE.fullmatch, filter(None, values))
    )
    diff = row.diff if row.change == "loosened" else None
    return Change(
        row.input, row.change, *(values if named or plain else (None, None)), row.scope, diff
    )


def sheet(whole: Sheet) -> Sheet:
    marks = [mark._replace(reason=None) for mark in whole.marks]
    samples = ([*map(_sample, side)] for side in (whole.samples, whole.before))
    kept = Sheet(whole.case_id, whole.state, whole.tags, marks, next(samples), next(samples))
    return kept._replace(expected_sources=whole.expected_sources)


def _sample(whole: Sample) -> Sample:
    return Sample(None, None, [Retrieval(*hit[:4], score=hit.score) for hit in whole.hits], [])
