"""Scores to metrics."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from operator import attrgetter
from statistics import quantiles

from eval_pipeline.checks.rows import CheckDefinition, Metric, Score, Statistic


def mean(values: Sequence[float]) -> float | None:
    return math.fsum(values) / len(values) if values else None


def statistic(kind: Statistic, cases: Iterable[Sequence[float]]) -> float | None:
    """Of each case's samples. A mean weighs the cases alike, and the others pool the samples."""
    if kind == "mean":
        return mean([math.fsum(samples) / len(samples) for samples in cases if samples])
    scores = [score for samples in cases for score in samples]
    return pooled(kind, scores) if scores else None


def pooled(kind: Statistic, scores: Sequence[float]) -> float:
    if kind in ("precision", "f1"):
        # `classifier` gives 1 to a true positive, 0 to a mistake that counts, and 0.5 to the rest.
        right = scores.count(1) * (2 if kind == "f1" else 1)
        return right / (right + scores.count(0) or 1)
    if len(scores) == 1:
        return scores[0]
    return quantiles(scores, n=20, method="inclusive")[{"p50": 9, "p95": 18}[kind]]


def summarise(checks: Iterable[CheckDefinition], scores: list[Score]) -> list[Metric]:
    kinds = {check.check_name: check.statistic for check in checks}
    rows: dict[str, list[Score]] = {name: [] for name in kinds}
    for score in scores:
        rows[score.check_name].append(score)
    metrics = []
    for name, group in rows.items():
        cases: Iterable[list[float]]
        if any(map(attrgetter("sample"), group)):
            by_case: dict[str, list[float]] = {}
            for row in (row for row in group if row.score is not None):
                by_case.setdefault(row.case_id, []).append(row.score or 0.0)
            cases = by_case.values()
        else:  # With one sample of each, they weigh alike anyway.
            cases = [[row.score for row in group if row.score is not None]]
        value, counts = statistic(kinds[name], cases), Counter(map(attrgetter("status"), group))
        metrics.append(Metric(name, value, counts["scored"], counts["skipped"], counts["error"]))
    return metrics
