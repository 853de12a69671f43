"""A run's result as one JSON object, with nothing cut short."""

import json
from dataclasses import asdict
from typing import Any

from eval_pipeline.llm.spend_lines import spend_fields
from eval_pipeline.runs.result import Result

_CHANGE_KEYS = ("input", "change", "before", "after")


def as_json(result: Result) -> str:
    return json.dumps(result_fields(result), indent=2) + "\n"


def result_fields(result: Result) -> dict[str, Any]:
    run, comparison = result.run, result.comparison
    explained = result.explanation.checks if result.explanation else {}
    return {
        "run_id": run.run_id,
        "suite": run.suite,
        "verdict": comparison.verdict,
        "baseline_run_id": comparison.baseline_run_id,
        "against": comparison.against,
        "metrics": {check.name: check.value for check in comparison.checks},
        "checks": [asdict(check) for check in comparison.checks],
        "regressions": [_entry(row._asdict()) for row in comparison.regressions],
        "unjudged": comparison.unjudged,
        "caveats": comparison.caveats,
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
            name: [cause._asdict() for cause in check.causes]
            for name, check in explained.items()
            if check.causes
        },
        "spend": spend_fields(result.spend),
        "notes": comparison.notes,
    }


def _entry(row: dict[str, Any]) -> dict[str, Any]:
    for key in ("baseline_run_id", "weight", "lower_is_better"):
        row.pop(key, None)
    return {"check": row.pop("check_name"), **row}
