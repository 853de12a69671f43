"""The rows of the `checks`, `scores` and `metrics` tables, and how scores sum up to metrics."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter
from statistics import quantiles
from typing import Literal, NamedTuple, get_args

from eval_pipeline.phrases import Phrase

EPSILON = 1e-9
"""Scores closer than this are equal, so that 0.8 - 0.7 is not beyond a tolerance of 0.1."""

TIE = 0.5
"""The score of a `relative` check for an answer that is as good as the baseline's."""

GateMode = Literal["always", "case", "mean", "off"]
"""The strictest comes first."""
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
    forbids: bool | None = None
    """Whether it looks for what must never happen, so that one failing sample is no noise."""
    loaded: str | None = None
    """What only scoring revealed, as JSON: the judge's model, and the files and packages used."""
    relative: bool | None = None
    """Whether it holds an answer against the baseline's, so that a tie is the score to keep."""

    def reloaded_since(self, older: "CheckDefinition") -> list[str]:
        """The names of what both runs loaded for it, and found different."""
        then, now = (json.loads(each.loaded or "{}") for each in (older, self))
        return [name for name in sorted(then.keys() & now.keys()) if then[name] != now[name]]

    @property
    def gates_cases(self) -> bool:
        return self.gate in ("case", "always")

    @property
    def must_never_fail(self) -> bool:
        """Whether it forbids something outright, so that it needs no baseline."""
        return bool(self.forbids) and self.gate == "always"

    @property
    def bar(self) -> float:
        """What tells a good score from a bad one, also for a check with no threshold."""
        return 0.5 if self.threshold is None else self.threshold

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

    def flips(self, baseline: float, candidate: float) -> bool:
        """Today's threshold judges both scores, so moving it cannot make a case look worse."""
        return bool(self.passes(baseline)) and not self.passes(candidate)

    def differs(self, baseline: float, candidate: float) -> bool:
        """Whether a case's gate could tell the two apart, in either direction."""
        is_far = abs(candidate - baseline) > self.allowance(baseline)
        return is_far or self.passes(baseline) != self.passes(candidate)

    def loosened_since(self, before: "CheckDefinition") -> Iterator[str]:
        """Yield each way in which the check now lets more through."""
        for key in ("threshold", "floor"):
            old, new = getattr(before, key), getattr(self, key)
            if old is not None and (new is None or (new - old) * self.sign < 0):
                yield Phrase("{} {} → {}", key, f"{old:g}", "none" if new is None else f"{new:g}")
        if get_args(GateMode).index(self.gate) > get_args(GateMode).index(before.gate):
            yield Phrase("gate {} → {}", before.gate, self.gate)
        elif self.gate == before.gate and self.tolerance > before.tolerance:
            yield Phrase("tolerance {} → {}", f"{before.tolerance:g}", f"{self.tolerance:g}")
        if self.slack > before.slack:
            yield Phrase("tolerance_ms {} → {}", f"{before.slack:g}", f"{self.slack:g}")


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
    no_claim: bool | None = None
    """Whether it was skipped because the answer, such as a refusal, gave nothing to check."""
    unsure: bool | None = None
    """Whether the judge cannot tell: it missed something, and found nothing wrong."""

    @property
    def key(self) -> tuple[str, int, str]:
        return self.case_id, self.sample, self.check_name

    @property
    def answer_key(self) -> tuple[str, int]:
        return self.case_id, self.sample


CaseScores = dict[str, list[Score]]
"""One check's rows, by case."""


def grouped(scores: Iterable[Score]) -> dict[str, CaseScores]:
    """Group scores by check, and then by case. A check with no rows has no cases."""
    checks: dict[str, CaseScores] = defaultdict(dict)
    for score in scores:
        checks[score.check_name].setdefault(score.case_id, []).append(score)
    return checks


def values(rows: list[Score]) -> list[float]:
    return [row.score for row in rows if row.score is not None]


def skips(rows: list[Score]) -> int:
    return sum(row.status == "skipped" for row in rows)


class Metric(NamedTuple):
    check_name: str
    value: float | None
    """The check's statistic of its scores; None when there are none."""
    scored: int
    skipped: int
    errors: int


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
