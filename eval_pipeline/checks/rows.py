"""The rows of the `checks`, `scores` and `metrics` tables."""

import json
from typing import Literal, NamedTuple

EPSILON = 1e-9
"""Scores closer than this are equal, so that 0.8 - 0.7 is not beyond a tolerance of 0.1."""

NO_CLAIM = "the answer makes no claim"
"""The reason for which a check skips a refusal."""

GateMode = Literal["case", "mean", "off"]
Status = Literal["scored", "skipped", "error"]
Unit = Literal["usd", "tokens", "ms"]
Statistic = Literal["mean", "p50", "p95", "precision", "f1"]


def reaches(score: float, bar: float, lower_is_better: bool = False) -> bool:
    return score <= bar + EPSILON if lower_is_better else score >= bar - EPSILON


class CheckDefinition(NamedTuple):
    """All that the gate knows of a check, so that a stored run is gated without its suite."""

    check_name: str
    identity: str
    """Its scoring options and judge, as JSON."""
    gate: GateMode
    tolerance: float
    """With a `unit`, it is a share of the baseline's value."""
    threshold: float | None = None
    floor: float | None = None
    lower_is_better: bool = False
    unit: Unit | None = None
    statistic: Statistic = "mean"
    slack: float = 0.0
    """A change of no more than this is tolerated too."""
    guards_pages: bool | None = None
    """Whether it also fails when a page is no longer found, however little its mean falls."""

    @property
    def judges(self) -> list[str]:
        """The identity of its judge, or those of its parts' judges."""
        identity = json.loads(self.identity)
        leaves = identity.get("parts", {"": identity}).values()
        return [leaf["judge"] for leaf in leaves if "judge" in leaf]

    @property
    def sign(self) -> int:
        """What turns a change of score into a gain."""
        return -1 if self.lower_is_better else 1

    def reaches(self, score: float, bar: float) -> bool:
        return reaches(score, bar, self.lower_is_better)

    def passes(self, score: float | None) -> bool | None:
        """None if there is no score, or no threshold."""
        bar = self.threshold
        return None if score is None or bar is None else self.reaches(score, bar)

    def misses(self, score: float | None) -> bool:
        """Whether it is the worst score there is, in a check that has no threshold to fail."""
        is_share = self.threshold is None and not self.unit
        return is_share and score == (1 if self.lower_is_better else 0)

    def allowance(self, baseline: float) -> float:
        """By how much a score may get worse."""
        return max(self.tolerance * (baseline if self.unit else 1), self.slack)

    def beyond(self, baseline: float, candidate: float) -> bool:
        return (baseline - candidate) * self.sign > self.allowance(baseline) + EPSILON


class Score(NamedTuple):
    case_id: str
    sample: int
    check_name: str
    status: Status
    score: float | None = None
    passed: bool | None = None
    """None also for a scored metric that has no threshold."""
    reason: str | None = None
    claims: str | None = None
    """The judge's claims, as a JSON list of objects with the fields of `Claim`."""


class Metric(NamedTuple):
    check_name: str
    value: float | None
    """The check's statistic of its scores; None when there are none."""
    scored: int
    skipped: int
    errors: int
