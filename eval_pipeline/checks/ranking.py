"""Ranking metrics, defined as in trec_eval, over documents rather than chunks.

A chunk counts for its document. A second chunk of one document keeps its slot and gains nothing.
"""

import math
from collections.abc import Set
from typing import Literal

from pydantic import Field

from eval_pipeline.checks.base import Attempt, Check, Outcome, Reading, Reported
from eval_pipeline.datasets.cases import Case
from eval_pipeline.errors import some
from eval_pipeline.options import Integer


class RankingCheck(Check):
    k: Integer | None = Field(default=None, ge=1)

    def measure(self, gains: list[float], grades: list[float]) -> float:
        """`gains` has one entry per item returned; `grades` are the labels', highest first."""
        raise NotImplementedError

    @property
    def label(self) -> str:
        return self.name or (f"{self.type}@{self.k}" if self.k else self.type)

    @property
    def reads(self) -> Set[Reading]:
        return {"labels"}

    def lacks(self, case: Case) -> str | None:
        return None if case.relevant else "expected_sources"

    def blind(self, reported: Reported) -> str | None:
        if not reported.retrieval:
            return "the target does not report what it retrieved"
        return None if reported.source_ids else "the retrieved passages have no ids"

    def score(self, attempt: Attempt) -> Outcome:
        unseen = attempt.case.relevant
        grades = sorted(unseen.values(), reverse=True)
        returned = [hit.source_id or "(no id)" for hit in attempt.retrieved[: self.k]]
        gains = [unseen.pop(source_id, 0.0) for source_id in returned]
        value = self.measure(gains, grades)
        if value >= 1:
            return Outcome(value)
        got = f"retrieved {some(returned) or 'nothing'}"
        return Outcome(value, f"missed {some(list(unseen))}; {got}" if unseen else got)


def _ranks(gains: list[float]) -> list[int]:
    return [rank for rank, gain in enumerate(gains, 1) if gain]


class Precision(RankingCheck):
    """Expected documents found, divided by k even when fewer items came back."""

    type: Literal["precision"] = "precision"

    def measure(self, gains: list[float], grades: list[float]) -> float:
        return len(_ranks(gains)) / (self.k or len(gains) or 1)


class Recall(RankingCheck):
    """The share of the expected documents that were found."""

    type: Literal["recall"] = "recall"

    def measure(self, gains: list[float], grades: list[float]) -> float:
        return len(_ranks(gains)) / len(grades)


class Hit(RankingCheck):
    """1 if any expected document was found."""

    type: Literal["hit"] = "hit"

    def measure(self, gains: list[float], grades: list[float]) -> float:
        return float(any(gains))


class ReciprocalRank(RankingCheck):
    """1 divided by the rank of the first expected document."""

    type: Literal["mrr"] = "mrr"

    def measure(self, gains: list[float], grades: list[float]) -> float:
        return 1 / min(_ranks(gains), default=math.inf)


class Ndcg(RankingCheck):
    """Discounted gain against the ideal ranking's, which does not shrink with a short list."""

    type: Literal["ndcg"] = "ndcg"

    def measure(self, gains: list[float], grades: list[float]) -> float:
        return _discounted(gains) / _discounted(grades[: self.k])


def _discounted(gains: list[float]) -> float:
    return math.fsum(gain / math.log2(rank + 1) for rank, gain in enumerate(gains, 1))


class AveragePrecision(RankingCheck):
    """Precision at each expected document found, averaged over all that were expected."""

    type: Literal["map"] = "map"

    def measure(self, gains: list[float], grades: list[float]) -> float:
        return math.fsum(found / rank for found, rank in enumerate(_ranks(gains), 1)) / len(grades)
