"""When a score has got worse. docs/gate.md gives the rules in words."""

from collections.abc import Iterator

from eval_pipeline.checks.base import EPSILON, reaches
from eval_pipeline.checks.scoring import CheckDefinition
from eval_pipeline.gate.findings import CheckSummary, Movement
from eval_pipeline.store.rows import Regression


def regressions(
    check: CheckDefinition, summary: CheckSummary, moved: list[Movement]
) -> Iterator[Regression]:
    name = check.check_name
    value, baseline, delta = summary.value, summary.baseline, summary.delta
    if check.floor is not None and value is not None and not reaches(value, check.floor):
        yield Regression(name, None, None, value, "floor", check.floor)
    if check.gate == "mean" and baseline is not None and delta and _beyond(-delta, check):
        yield Regression(name, None, baseline, baseline + delta, "mean", check.tolerance)
    if check.gate != "case":
        return
    for _, case_id, before, after, reason in moved:
        # Today's threshold judges both scores, so moving it cannot make a case look worse.
        bar = check.threshold
        if bar is not None and reaches(before, bar) and not reaches(after, bar):
            yield Regression(name, case_id, before, after, "flip", bar, reason)
        elif _beyond(before - after, check):
            yield Regression(name, case_id, before, after, "drop", check.tolerance, reason)


def _beyond(drop: float, check: CheckDefinition) -> bool:
    return drop > check.tolerance + EPSILON


def worst_first(regression: Regression) -> tuple[bool, float, bool, str, str]:
    start = regression.limit if regression.baseline is None else regression.baseline
    return (
        regression.case_id is not None,
        round(regression.candidate - start, 9),
        regression.kind != "flip",
        regression.case_id or "",
        regression.check_name,
    )


def loosened(before: CheckDefinition, after: CheckDefinition) -> Iterator[str]:
    """Each way in which the check now lets more through."""
    for key in ("threshold", "floor"):
        old, new = getattr(before, key), getattr(after, key)
        if old is not None and (new is None or new < old):
            yield f"{key} {old:g} → {'none' if new is None else format(new, 'g')}"
    strictness = ["off", "mean", "case"]
    if strictness.index(after.gate) < strictness.index(before.gate):
        yield f"gate {before.gate} → {after.gate}"
    elif after.gate == before.gate and after.tolerance > before.tolerance:
        yield f"tolerance {before.tolerance:g} → {after.tolerance:g}"
