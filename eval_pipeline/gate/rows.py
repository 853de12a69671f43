"""A run's scores, grouped as the gate reads them."""

from collections import defaultdict
from collections.abc import Iterable

from eval_pipeline.checks.rows import Score

CaseScores = dict[str, list[Score]]
"""One check's rows, by case."""


def grouped(scores: Iterable[Score]) -> dict[str, CaseScores]:
    """By check."""
    checks: dict[str, CaseScores] = defaultdict(dict)
    for score in scores:
        checks[score.check_name].setdefault(score.case_id, []).append(score)
    return checks


def values(rows: list[Score]) -> list[float]:
    return [row.score for row in rows if row.score is not None]


def skips(rows: list[Score]) -> int:
    return sum(row.status == "skipped" for row in rows)
