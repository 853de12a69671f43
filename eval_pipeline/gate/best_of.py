"""Whether the best of several candidates is ahead by more than the luck of being chosen."""

import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple

from eval_pipeline.checks.rows import EPSILON
from eval_pipeline.gate.statistics import MOST_TO_RESAMPLE, POWER, RESAMPLES

MARGIN = 1.25
"""Candidates share one control, so the signs of a cluster are only nearly exchangeable. Without
this factor on each p-value, simulations of equal candidates named a winner in up to 5.6%."""


class Lead(NamedTuple):
    p_ahead: float
    p_behind: float
    """The chance that luck alone puts some candidate this far ahead, or this far behind."""
    times_the_cases: float | None
    """How many times as many cases would show a lead of this size 4 times in 5."""


def leads(gains: Sequence[Sequence[float]], alpha: float) -> list[Lead]:
    """A max-statistic test of signs. `gains` has, for each candidate, its gain in each cluster.

    A cluster gets one sign for all candidates, so those that behave alike count as about one.
    """
    import numpy as np

    table = np.array(gains, float).T
    table[abs(table) <= EPSILON] = 0
    table = table[table.any(axis=1)]
    if not len(table):
        return [Lead(1.0, 1.0, None)] * len(gains)
    lengths = np.linalg.norm(table, axis=0)
    table /= np.where(lengths, lengths, 1)
    rng = np.random.default_rng(0)
    if len(table) > MOST_TO_RESAMPLE:  # The sums are then as good as normal.
        by_luck = rng.multivariate_normal(np.zeros(len(gains)), table.T @ table, RESAMPLES)
    else:
        by_luck = (rng.integers(0, 2, (RESAMPLES, len(table)), np.int8) * 2 - 1) @ table
    best, normal = by_luck.max(axis=1), NormalDist()
    bar = max(float(np.quantile(best, sure := 1 - alpha / MARGIN)), normal.inv_cdf(sure))

    def chance(found: float) -> float:
        return min(MARGIN * (1 + int((best >= found - EPSILON).sum())) / (1 + RESAMPLES), 1.0)

    return [
        Lead(
            chance(z), chance(-z), ((bar + normal.inv_cdf(POWER)) / z) ** 2 if z > EPSILON else None
        )
        for z in map(math.fsum, table.T)
    ]
