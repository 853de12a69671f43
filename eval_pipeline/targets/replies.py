"""What a target gives back, as rows of the `retrievals` and `answers` tables."""

from typing import NamedTuple


class Retrieval(NamedTuple):
    case_id: str
    sample: int
    rank: int
    source_id: str
    chunk_id: str | None = None
    score: float | None = None
    text: str | None = None


class Answer(NamedTuple):
    case_id: str
    sample: int
    answer: str | None = None
    error: str | None = None
    latency_ms: float | None = None
    cost_usd: float | None = None


def by_case(retrievals: list[Retrieval]) -> dict[tuple[str, int], list[Retrieval]]:
    """The retrievals of each case and sample, best first."""
    grouped: dict[tuple[str, int], list[Retrieval]] = {}
    for retrieval in sorted(retrievals, key=lambda retrieval: retrieval.rank):
        grouped.setdefault((retrieval.case_id, retrieval.sample), []).append(retrieval)
    return grouped
