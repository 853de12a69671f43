"""All that a comparison of two runs finds, as it is shown and stored."""

import json
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, NamedTuple, cast

from pydantic import Field

from eval_pipeline.checks.rows import GateMode, Statistic, Unit
from eval_pipeline.files.typed import adapter
from eval_pipeline.gate.findings import Effect, Finding
from eval_pipeline.store.rows import PairingRow, Regression, Verdict
from eval_pipeline.suite.model import DEFAULT_ALPHA

EXIT_CODES: dict[Verdict, int] = {"pass": 0, "regressed": 1, "unjudged": 2}


class Movement(NamedTuple):
    """A case whose score is not what it was, whether or not that fails the gate."""

    check_name: str
    case_id: str
    baseline: float
    candidate: float
    reason: str | None
    weight: float = 1.0
    """The weight of its check."""

    @property
    def key(self) -> tuple[str, str]:
        return self.check_name, self.case_id

    @property
    def scores(self) -> tuple[float, float]:
        return self.baseline, self.candidate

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
    steady: bool = False
    """Whether several samples were taken and none varied, so that it is gated as with one."""
    allowed: float | None = None
    """By how much its mean may get worse."""
    cases: dict[str, int] | None = None
    """With several samples, the counts above are of samples. This has those four by cases."""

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
    is_reworded: bool = False
    """If so, a sample passes where the judge cannot tell."""

    @property
    def key(self) -> tuple[str, str]:
        return self.check_name, self.case_id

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
    findings: list[Finding] = field(default_factory=list)
    cases: int = 0
    drafted: int = 0
    """How many of the `cases` no person wrote."""
    errored: list[str] = field(default_factory=list)
    pairings: Annotated[list[PairingRow], Field(exclude=True)] = field(
        default_factory=list, compare=False
    )
    """These are stored as a table of the run, and not with the rest."""

    @property
    def verdict(self) -> Verdict:
        """The worst effect of any finding."""
        effects = {each.effect for each in self.findings}
        worst: tuple[Verdict, ...] = ("regressed", "unjudged")
        return next((each for each in worst if each in effects), "pass")

    def said(self, effect: Effect) -> list[str]:
        return [each.text for each in self.findings if each.effect == effect and each.text]

    def cases_of(self, *codes: str) -> list[str]:
        return [id for each in self.findings if each.code in codes for id in each.cases]

    def has(self, code: str) -> bool:
        return any(each.code == code for each in self.findings)

    @property
    def unjudged(self) -> list[str]:
        return self.said("unjudged")

    @property
    def caveats(self) -> list[str]:
        return self.said("caveat")

    @property
    def notes(self) -> list[str]:
        return self.said("note")

    @property
    def partial(self) -> bool:
        return self.has("partial")

    @property
    def out_of_budget(self) -> bool:
        return self.has("out_of_budget")

    @property
    def outdated(self) -> list[str]:
        return self.cases_of("outdated", "outdated_and_watched")

    @property
    def unscored(self) -> list[str]:
        """The cases that have lost a score by which they gated."""
        return self.cases_of("score_lost", "score_removed")

    @property
    def known_failures(self) -> list[str]:
        return self.cases_of("known_failures", "passing_again")

    @property
    def passing_again(self) -> list[str]:
        return self.cases_of("passing_again")

    def to_json(self) -> bytes:
        return adapter(Comparison).dump_json(self)

    @classmethod
    def from_json(cls, data: bytes) -> "Comparison":
        stored = json.loads(data)
        if isinstance(stored, dict) and "findings" not in stored:
            stored["findings"] = _as_findings(stored)
        return cast(Comparison, adapter(Comparison).validate_python(stored))


def _as_findings(stored: dict[str, Any]) -> list[list[object]]:
    """Migrate a comparison that was stored as lists of sentences and lists of cases."""
    again = stored.get("passing_again", [])
    cases = {
        "outdated": stored.get("outdated"),
        "score_lost": stored.get("unscored"),
        "known_failures": [id for id in stored.get("known_failures", []) if id not in again],
        "passing_again": again,
    }
    cases = {code: ids for code, ids in cases.items() if ids}
    cases |= {code: [] for code in ("partial", "out_of_budget") if stored.get(code)}
    found: list[list[object]] = [[code, "note", ids, ""] for code, ids in cases.items()]
    found += [["regressed", "regressed", [], ""]] * bool(stored.get("regressions"))
    for effect, key in (("unjudged", "unjudged"), ("caveat", "caveats"), ("note", "notes")):
        told = stored.get(key, [])
        # The summary counts the errors itself.
        found += (["stored", effect, [], each] for each in told if not _counts_errors(each))
    return found


def _counts_errors(sentence: Any) -> bool:
    return str(sentence[0] if isinstance(sentence, list) else sentence).startswith("Errored:")
