"""What a comparison finds."""

from dataclasses import dataclass, field
from typing import NamedTuple

from pydantic import TypeAdapter

from eval_pipeline.checks.base import GateMode
from eval_pipeline.store.rows import Regression, Verdict

EXIT_CODES: dict[Verdict, int] = {"pass": 0, "regressed": 1, "unjudged": 2}


class Movement(NamedTuple):
    """A case whose score is not what it was, whether or not that fails the gate."""

    check_name: str
    case_id: str
    baseline: float
    candidate: float
    reason: str | None


@dataclass
class CheckSummary:
    name: str
    gate: GateMode
    value: float | None
    scored: int
    skipped: int
    errors: int
    passed: int | None
    """None for a metric with no threshold."""
    compared: int = 0
    """How many cases both runs scored. The fields below are over those cases."""
    baseline: float | None = None
    delta: float | None = None
    worse: int = 0
    better: int = 0


@dataclass
class Comparison:
    baseline_run_id: str | None
    checks: list[CheckSummary] = field(default_factory=list)
    regressions: list[Regression] = field(default_factory=list)
    """Means and floors first, then cases from the largest drop down."""
    moved: list[Movement] = field(default_factory=list)
    unjudged: list[str] = field(default_factory=list)
    """Each reason why the run cannot be called a pass."""
    notes: list[str] = field(default_factory=list)

    @property
    def verdict(self) -> Verdict:
        return "regressed" if self.regressions else "unjudged" if self.unjudged else "pass"

    def to_json(self) -> bytes:
        return TypeAdapter(Comparison).dump_json(self)

    @classmethod
    def from_json(cls, data: bytes) -> "Comparison":
        return TypeAdapter(cls).validate_json(data)
