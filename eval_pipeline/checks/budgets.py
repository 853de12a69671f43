"""Limits on what one answer takes. A cached answer counts as it did when it was paid for."""

from collections.abc import Set
from typing import Literal

from pydantic import Field

from eval_pipeline.checks.base import Attempt, Check, Outcome, Reading, Reported, reaches
from eval_pipeline.options import Number


class Budget(Check):
    threshold: Number | None = Field(default=1.0, ge=0, le=1)

    @property
    def reads(self) -> Set[Reading]:
        return {"usage"}

    def blind(self, reported: Reported) -> str | None:
        return None


class CostBudget(Budget):
    """The answer cost no more than `max_usd`. What the judge costs is no part of that."""

    type: Literal["cost_budget"] = "cost_budget"
    max_usd: Number = Field(gt=0)

    def score(self, attempt: Attempt) -> Outcome:
        if (cost := attempt.cost_usd) is None:
            return Outcome(None, "the answer's cost is not known")
        if reaches(self.max_usd, cost):
            return Outcome(1.0)
        return Outcome(0.0, f"cost ${cost:g}, over ${self.max_usd:g}")


class LatencyBudget(Budget):
    """The answer took no longer than `max_ms`."""

    type: Literal["latency_budget"] = "latency_budget"
    max_ms: Number = Field(gt=0)

    def score(self, attempt: Attempt) -> Outcome:
        if (latency := attempt.latency_ms) is None:
            return Outcome(None, "the answer's latency is not known")
        if reaches(self.max_ms, latency):
            return Outcome(1.0)
        return Outcome(0.0, f"took {latency:,.0f} ms, over {self.max_ms:,g} ms")
