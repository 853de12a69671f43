"""When a score has got worse. docs/gate.md gives the rules in words."""

from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from eval_pipeline.checks.rows import CheckDefinition
from eval_pipeline.gate.findings import CheckSummary, Movement
from eval_pipeline.messages.errors import counted
from eval_pipeline.messages.phrases import Phrase, joined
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
    partial: bool = False
    """Whether the run has only some cases, and is held to the same ones of the baseline."""

    @classmethod
    def of(cls, run: Run, baseline_run_id: str | None) -> "Rules":
        alpha = run.alpha or DEFAULT_ALPHA
        against = run.against if baseline_run_id == run.baseline_run_id else None
        tolerated, left_out = run.max_errors or 0, run.left_out or ()
        return cls(tolerated, left_out, alpha, run.cluster_by, against, bool(run.selection))


def under_floor(check: CheckDefinition, summary: CheckSummary) -> Iterator[Regression]:
    value = summary.value
    if check.floor is not None and value is not None and not check.reaches(value, check.floor):
        yield Regression(check.check_name, None, None, value, "floor", check.floor)


def mean_is_beyond(check: CheckDefinition, summary: CheckSummary) -> bool:
    before = summary.baseline
    return before is not None and check.beyond(before, before + (summary.delta or 0))


def fallen_mean(check: CheckDefinition, summary: CheckSummary) -> Iterator[Regression]:
    before, delta, p = summary.baseline, summary.delta, summary.p_value
    if before is not None and delta and mean_is_beyond(check, summary):
        reason = None if p is None else Phrase("more than noise (p = {})", f"{p:.2g}")
        if check.statistic != "mean":
            which = Phrase(
                "this is the {} of {}", check.statistic, counted(summary.compared, "case")
            )
            reason = joined("; ", [which, reason])
        limit = check.allowance(before)
        yield Regression(check.check_name, None, before, before + delta, "mean", limit, reason)


def flipped(check: CheckDefinition, move: Movement) -> bool:
    """Today's threshold judges both scores, so moving it cannot make a case look worse."""
    bar = check.threshold
    return bar is not None and check.reaches(move.baseline, bar) > check.reaches(
        move.candidate, bar
    )


def case_regression(check: CheckDefinition, move: Movement) -> Regression:
    if check.threshold is not None and flipped(check, move):
        return Regression(*move[:4], "flip", check.threshold, move.reason)
    return Regression(*move[:4], "drop", check.allowance(move.baseline), move.reason)


def fallen_cases(check: CheckDefinition, moved: list[Movement]) -> Iterator[Regression]:
    for move in moved:
        if flipped(check, move) or check.beyond(move.baseline, move.candidate):
            yield case_regression(check, move)


def worst_first(
    weights: Mapping[str, float], regression: Regression
) -> tuple[bool, float, bool, str, str]:
    start = regression.limit if regression.baseline is None else regression.baseline
    return (
        regression.case_id is not None,
        round((regression.candidate - start) * weights[regression.check_name], 9),
        regression.kind != "flip",
        regression.case_id or "",
        regression.check_name,
    )


def loosened(before: CheckDefinition, after: CheckDefinition) -> Iterator[str]:
    """Each way in which the check now lets more through."""
    for key in ("threshold", "floor"):
        old, new = getattr(before, key), getattr(after, key)
        if old is not None and (new is None or (new - old) * after.sign < 0):
            yield Phrase("{} {} → {}", key, f"{old:g}", "none" if new is None else format(new, "g"))
    strictness = ["off", "mean", "case"]
    if strictness.index(after.gate) < strictness.index(before.gate):
        yield Phrase("gate {} → {}", before.gate, after.gate)
    elif after.gate == before.gate and after.tolerance > before.tolerance:
        yield Phrase("tolerance {} → {}", f"{before.tolerance:g}", f"{after.tolerance:g}")
    if after.slack > before.slack:
        yield Phrase("tolerance_ms {} → {}", f"{before.slack:g}", f"{after.slack:g}")
