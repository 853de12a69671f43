"""The function behind each asset that makes tables, and the sharded form of those that have one."""

from collections.abc import Callable

from eval_pipeline.runs.snapshot import Snapshot
from eval_pipeline.stages import (
    answers,
    attribution,
    chunks,
    confirmations,
    index,
    metrics,
    regressions,
    retrievals,
    scores,
)
from eval_pipeline.store.record import Record
from eval_pipeline.store.tables import Tables

StageFunction = Callable[[Snapshot, Record], Tables]

FUNCTIONS: dict[str, StageFunction] = {
    "chunks": chunks.chunks,
    "index": index.index,
    "retrievals": retrievals.retrievals,
    "answers": answers.answers,
    "scores": scores.scores,
    "metrics": metrics.metrics,
    "confirmations": confirmations.confirmations,
    "regressions": regressions.regressions,
    "attribution": attribution.attribution,
}
SHARDED = {"answers": answers.SHARDED, "scores": scores.SHARDED}
