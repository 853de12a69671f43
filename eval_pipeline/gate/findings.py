"""What a comparison finds."""

from dataclasses import dataclass, field
from functools import cache
from typing import Literal, NamedTuple, cast

from pydantic import TypeAdapter

from eval_pipeline.checks.rows import GateMode, Statistic, Unit
from eval_pipeline.store.rows import Regression, Verdict
from eval_pipeline.store.sentences import Sentence
from eval_pipeline.suite.model import DEFAULT_ALPHA

EXIT_CODES: dict[Verdict, int] = {"pass": 0, "regressed": 1, "unjudged": 2}
_adapter = cache(TypeAdapter)


class Movement(NamedTuple):
    """A case whose score is not what it was, whether or not that fails the gate."""

    check_name: str
    case_id: str
    baseline: float
    candidate: float
    reason: str | None
    weight: float = 1.0
    """Its check's."""

    @property
    def gain(self) -> float:
        return (self.candidate - self.baseline) * self.weight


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
    wins: int = 0
    ties: int = 0
    losses: int = 0
    interval: tuple[float, float] | None = None
    """For `delta`, with a confidence of 1 - alpha."""
    detectable: float | None = None
    """The smallest drop of the mean that would fail the gate; None if none would."""
    p_value: float | None = None
    """Of a drop, with several samples. It is not corrected for the number of checks."""
    lower_is_better: bool = False
    unit: Unit | None = None
    statistic: Statistic = "mean"

    @property
    def weight(self) -> float:
        """What turns a change into a gain that can be held against that of any other check."""
        size = (self.baseline or self.value or 1) if self.unit else 1
        return (-1 if self.lower_is_better else 1) / size


class TagSummary(NamedTuple):
    tag: str
    check_name: str
    cases: int
    value: float
    compared: int
    """How many of its cases both runs scored. The fields below are over those."""
    baseline: float | None
    delta: float | None


class Suspect(NamedTuple):
    """A case that passed every sample of the baseline, and now mostly fails."""

    check_name: str
    case_id: str
    bar: float
    """The score that a sample needs to pass."""
    planned: int
    """The most fresh samples that it takes; 0 if no number would do."""
    allowed: int
    """If more of them pass, it is flaky."""
    passed: int = 0
    failed: int = 0
    lower_is_better: bool = False
    unscored: Literal["fails", "passes", "lost"] = "fails"
    """What a sample with no score does. With `lost` it fails, and any score passes."""

    @property
    def outcome(self) -> Literal["confirmed", "flaky", "untested"]:
        if self.passed > self.allowed:
            return "flaky"
        return "confirmed" if 0 < self.planned <= self.failed + self.allowed else "untested"


@dataclass
class Comparison:
    baseline_run_id: str | None
    alpha: float = DEFAULT_ALPHA
    samples: int = 1
    against: str | None = None
    """The name of what stood in for the baseline."""
    checks: list[CheckSummary] = field(default_factory=list)
    regressions: list[Regression] = field(default_factory=list)
    """Means and floors first, then cases from the largest drop down."""
    moved: list[Movement] = field(default_factory=list)
    suspects: list[Suspect] = field(default_factory=list)
    tags: list[TagSummary] = field(default_factory=list)
    unjudged: list[Sentence] = field(default_factory=list)
    """Each reason why the run cannot be called a pass."""
    notes: list[Sentence] = field(default_factory=list)
    caveats: list[Sentence] = field(default_factory=list)
    """What the verdict does not cover, said beside it. They hold only numbers and names."""
    out_of_budget: bool = False
    cases: int = 0
    drafted: int = 0
    """How many of the `cases` no person wrote."""
    outdated: list[str] = field(default_factory=list)
    """The drafted cases that were not asked, since their passages were edited."""
    partial: bool = False
    """Whether it covers only some of the suite's cases."""
    errored: list[str] = field(default_factory=list)
    unscored: list[str] = field(default_factory=list)
    """The cases that have lost a score by which they gated."""
    known_failures: list[str] = field(default_factory=list)
    passing_again: list[str] = field(default_factory=list)
    """They are among the `known_failures`."""

    @property
    def verdict(self) -> Verdict:
        return "regressed" if self.regressions else "unjudged" if self.unjudged else "pass"

    def to_json(self) -> bytes:
        return _adapter(Comparison).dump_json(self)

    @classmethod
    def from_json(cls, data: bytes) -> "Comparison":
        return cast(Comparison, _adapter(Comparison).validate_json(data))
