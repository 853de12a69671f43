"""The table of a comparison's checks."""

from eval_pipeline.gate.findings import CheckSummary, Comparison
from eval_pipeline.reports.wording import number, signed


def metrics_table(comparison: Comparison) -> list[list[str]]:
    """The header, then a row per check. A column with nothing in it is left out."""
    rows = [_cells(check, comparison) for check in comparison.checks]
    columns = [key for key in rows[0] if key == "Mean" or any(row[key] for row in rows)]
    return [columns, *([row[key] for key in columns] for row in rows)]


def _cells(check: CheckSummary, comparison: Comparison) -> dict[str, str]:
    return {
        "Check": check.name,
        "Mean": _amount(check.value, check),
        "Baseline": "" if check.baseline is None else _amount(check.baseline, check),
        "Change": _change(check),
        "Better/same/worse": f"{check.wins}/{check.ties}/{check.losses}" if check.compared else "",
        "Detects": _detects(check, comparison.samples),
        "Passing": "" if check.passed is None else f"{check.passed:,}/{check.scored:,}",
        "Skipped": f"{check.skipped:,}" if check.skipped else "",
        "Errors": f"{check.errors:,}" if check.errors else "",
    }


def _amount(value: float | None, check: CheckSummary) -> str:
    forms = {"usd": "${}", "ms": "{} ms"} if value is not None else {}
    return forms.get(check.unit or "", "{}").format(number(value))


def _change(check: CheckSummary) -> str:
    if check.delta is None or not (check.wins + check.losses or check.delta):
        return "" if check.delta is None else "0"
    margin = f" ±{signed(check.interval[1] - check.delta)[1:]}" if check.interval else ""
    return signed(check.delta) + margin


def _detects(check: CheckSummary, samples: int) -> str:
    if not check.compared or check.gate == "off":
        return ""
    if check.gate == "case" and (samples == 1 or check.detectable is None):
        return "1 case"
    if check.detectable is None:
        return "nothing" if check.statistic == "mean" else ""
    return _amount(check.detectable, check) if check.unit else f"{check.detectable:.2f}"
