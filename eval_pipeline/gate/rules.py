"""When a score has got worse. docs/gate.md gives the rules in words."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from eval_pipeline.checks.base import EPSILON, reaches
from eval_pipeline.checks.scoring import CheckDefinition
from eval_pipeline.gate.findings import CheckSummary, Movement
from eval_pipeline.store.rows import Regression, Run
from eval_pipeline.suite.model import DEFAULT_ALPHA


class Rules(NamedTuple):
    """What a run was gated by, besides its checks."""

    max_errors: int = 0
    left_out: Collection[str] = ()
    alpha: float = DEFAULT_ALPHA
    cluster_by: str | None = None
    against: str | None = None
    """The name of what stands in for the baseline. What is broken there too does not gate."""

    @classmethod
    def of(cls, run: Run, baseline_run_id: str | None) -> "Rules":
        alpha = run.alpha or DEFAULT_ALPHA
        against = run.against if baseline_run_id == run.baseline_run_id else None
        return cls(run.max_errors or 0, run.left_out or (), alpha, run.cluster_by, against)


def under_floor(check: CheckDefinition, summary: CheckSummary) -> Iterator[Regression]:
    value = summary.value
    if check.floor is not None and value is not None and not reaches(value, check.floor):
        yield Regression(check.check_name, None, None, value, "floor", check.floor)


def fallen_mean(check: CheckDefinition, summary: CheckSummary) -> Iterator[Regression]:
    before, delta, p = summary.baseline, summary.delta, summary.p_value
    if before is not None and delta and beyond(-delta, check):
        reason = None if p is None else f"more than noise (p = {p:.2g})"
        yield Regression(
            check.check_name, None, before, before + delta, "mean", check.tolerance, reason
        )


def fallen_cases(check: CheckDefinition, moved: list[Movement]) -> Iterator[Regression]:
    name = check.check_name
    for _, case_id, before, after, reason in moved:
        # Today's threshold judges both scores, so moving it cannot make a case look worse.
        bar = check.threshold
        if bar is not None and reaches(before, bar) and not reaches(after, bar):
            yield Regression(name, case_id, before, after, "flip", bar, reason)
        elif beyond(before - after, check):
            yield Regression(name, case_id, before, after, "drop", check.tolerance, reason)


def beyond(drop: float, check: CheckDefinition) -> bool:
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
