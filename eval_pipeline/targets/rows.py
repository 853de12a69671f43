"""What targets gave back, as rows of the `retrievals` and `answers` tables."""

import json
from typing import NamedTuple

RERANK = "rerank"
"""The key, among an answer's latencies, of the time that the engine's reranker took."""


class Retrieval(NamedTuple):
    case_id: str
    sample: int
    rank: int
    source_id: str | None
    """None for a passage that came as text alone."""
    chunk_id: str | None = None
    score: float | None = None
    text: str | None = None

    @property
    def answer_key(self) -> tuple[str, int]:
        return self.case_id, self.sample


class Answer(NamedTuple):
    case_id: str
    sample: int
    answer: str | None = None
    """None with no error means that the target only retrieves."""
    error: str | None = None
    latency_ms: float | None = None
    cost_usd: float | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    total_tokens: int | None = None
    citations: list[str] | None = None
    tool_calls: str | None = None
    """A JSON list of objects with `name` and `arguments`."""
    latencies: str | None = None
    """A JSON object from stage to milliseconds."""
    retrieved: int | None = None
    """How many items were retrieved; None if the target did not say."""
    attempts: int | None = None
    reranked: str | None = None
    prompt_context: str | None = None
    """Each is a JSON list of objects with `id` and `text`."""
    abstained: bool | None = None
    task_success: bool | None = None
    verified_claims: str | None = None
    """A JSON list of objects with `text` and `supported`."""
    sparse: bool | None = None
    """Whether what it leaves out was not measured, as opposed to being empty."""
    hidden: str | None = None
    """If the reply held secrets: a JSON object that says where each came from."""
    candidates: list[str] | None = None
    """The sources that the engine would have retrieved without its reranker."""
    ended: bool | None = None
    """True if it came as a stream that had a closing event."""
    other_passages: str | None = None
    """Like `reranked`: what the target listed beside `retrieved`, such as under `sources`."""

    @property
    def key(self) -> tuple[str, int]:
        return self.case_id, self.sample


class Reranking(NamedTuple):
    """What a case would have retrieved without the engine's reranker, and how long that took."""

    case_id: str
    candidates: list[str]
    latency_ms: float

    @classmethod
    def behind(cls, row: Answer) -> "Reranking":
        return cls(row.case_id, row.candidates or [], json.loads(row.latencies or "{}")[RERANK])

    def noted_in(self, row: Answer) -> Answer:
        total = None if row.latency_ms is None else row.latency_ms + self.latency_ms
        own = json.dumps({RERANK: self.latency_ms})
        return row._replace(candidates=self.candidates, latency_ms=total, latencies=own)


class Ranked(NamedTuple):
    hits: dict[str, list[Retrieval]]
    """By case."""
    rerankings: list[Reranking]


DETAILS = (
    *("citations", "tool_calls", "reranked", "prompt_context"),
    *("abstained", "task_success", "verified_claims", "hidden", "candidates", "ended"),
    "other_passages",
)
"""The fields of an answer that few targets fill in, and that a baseline does not hold."""


class LayoutRow(NamedTuple):
    """A chunk of an index or, with no `chunk_id`, a whole page."""

    page: str
    chunk_id: str | None
    text: str
    indexed: bool | None = None
    """Whether a search can find it; None if that is not known."""


def by_case(retrievals: list[Retrieval]) -> dict[tuple[str, int], list[Retrieval]]:
    """The retrievals of each case and sample, best first."""
    grouped: dict[tuple[str, int], list[Retrieval]] = {}
    for retrieval in sorted(retrievals, key=lambda retrieval: retrieval.rank):
        grouped.setdefault((retrieval.case_id, retrieval.sample), []).append(retrieval)
    return grouped
