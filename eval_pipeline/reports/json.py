"""A run's result as one JSON object, with nothing cut short."""

import json
from dataclasses import asdict
from typing import Any

from eval_pipeline.explain.explanation import Cause
from eval_pipeline.llm.ledger import spend_fields
from eval_pipeline.reports.result import Result
from eval_pipeline.reports.summary import Summary

_CAUSE_KEYS = ("input", "contribution", "evidence", "cases", "detail")
_CHANGE_KEYS = ("input", "change", "before", "after")


def as_json(result: Result) -> str:
    return json.dumps(result_fields(result), indent=2) + "\n"


def no_run_as_json(suite: str, why: str) -> str:
    """For a selection that found nothing to run."""
    fields = {"run_id": None, "suite": suite, "verdict": None, "partial": True, "notes": [why]}
    return json.dumps(fields, indent=2) + "\n"


def result_fields(result: Result) -> dict[str, Any]:
    run, comparison = result.run, result.comparison
    explained = result.explanation.checks if result.explanation else {}
    summary = Summary.of(result)
    return {
        "run_id": run.run_id,
        "suite": run.suite,
        "verdict": summary.verdict,
        "headline": summary.headline,
        "counts": summary.counts._asdict(),
        "partial": comparison.partial,
        "baseline_run_id": comparison.baseline_run_id,
        "against": comparison.against,
        "metrics": {check.name: check.value for check in comparison.checks},
        "checks": [asdict(check) for check in comparison.checks],
        "regressions": [_entry(row._asdict()) for row in comparison.regressions],
        "findings": [each._asdict() for each in comparison.findings if each.text],
        "unjudged": comparison.unjudged,
        "caveats": summary.caveats,
        "errored": comparison.errored,
        "known_failures": comparison.known_failures,
        "passing_again": comparison.passing_again,
        "drafted": comparison.drafted,
        "outdated": comparison.outdated,
        "alpha": comparison.alpha,
        "samples": comparison.samples,
        "suspects": [
            _entry(row._asdict()) | {"outcome": row.outcome} for row in comparison.suspects
        ],
        "tags": [_entry(row._asdict()) for row in comparison.tags],
        "moved": [_entry(row._asdict()) for row in comparison.moved],
        "changes": [
            {key: getattr(change, key) for key in _CHANGE_KEYS} for change in result.changes
        ],
        "causes": {
            name: [cause_fields(cause, commits=True) for cause in check.causes]
            for name, check in explained.items()
            if check.causes
        },
        "stale_labels": [label._asdict() for label in result.stale_labels],
        "fixes": [fix._asdict() for fix in result.fixes.fixes] if result.fixes else [],
        "accepted": [*result.accepted],
        "spend": spend_fields(result.spend),
        "notes": comparison.notes,
    }


def cause_fields(cause: Cause, *, commits: bool) -> dict[str, Any]:
    fields: dict[str, Any] = {key: getattr(cause, key) for key in _CAUSE_KEYS}
    if cause.together:
        fields["together"] = cause.together
    if commits:
        fields["commits"] = [each.commit for each in cause.commits if each.commit]
        fields["uncommitted"] = any(each.commit is None for each in cause.commits)
        fields["edits"] = [each._asdict() for each in cause.commits]
    return fields


def _entry(row: dict[str, Any]) -> dict[str, Any]:
    for key in ("baseline_run_id", "weight", "lower_is_better"):
        row.pop(key, None)
    return {"check": row.pop("check_name"), **row}
