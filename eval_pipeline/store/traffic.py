"""The tables of real traffic, and their folders: one for each suite and day, in UTC."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import date, datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from eval_pipeline.checks.rows import Status
from eval_pipeline.files.writing import remove_abandoned, replacing, write_atomically
from eval_pipeline.store import ownership
from eval_pipeline.store.store import Store, names_in
from eval_pipeline.store.tables import FORMAT, Row, Table, opened

BATCH = 2000
"""So many rows are in memory at once."""

_DAY = re.compile(r"\d{4}-\d\d-\d\d")


class Said(NamedTuple):
    """A message that came before a turn's question."""

    role: str
    content: str


class Hit(NamedTuple):
    """A passage that was retrieved for a turn."""

    source_id: str | None
    """The id of its document in the corpus or, failing that, the name that the trace gives."""
    text: str | None = None
    score: float | None = None


class Turn(NamedTuple):
    """One question that a real user asked, and what came of it."""

    turn_id: str
    asked_at: datetime
    question: str
    answer: str | None = None
    refused: bool = False
    feedback: float | None = None
    """From 0 for the worst to 1 for the best."""
    comment: str | None = None
    session: str | None = None
    user_hash: str | None = None
    history: Sequence[Said] = ()
    passages: Sequence[Hit] | None = None
    """Best first. None if the trace does not tell what was retrieved."""
    tool_calls: str | None = None
    """A JSON list of objects with `name`, `arguments` and perhaps `result`."""
    citations: list[str] | None = None
    error: str | None = None
    abstained: bool | None = None
    """Whether the system itself says that it declined."""
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None
    latency_ms: float | None = None
    model: str | None = None
    version: str | None = None
    other_passages: Sequence[Hit] | None = None
    """What the log lists beside `passages`. Only a leak counts in these."""
    tags: list[str] | None = None

    @property
    def disliked(self) -> bool:
        return self.feedback is not None and self.feedback < 0.5


class TurnScore(NamedTuple):
    turn_id: str
    check_name: str
    status: Status
    score: float | None
    passed: bool | None
    reason: str | None
    identity: str
    """The hash of the check's definition."""


class StoredStep(NamedTuple):
    """A part of a trace, kept so that its turn can be made again when another part comes."""

    turn_id: str
    trace_id: str
    """Empty for feedback on a span that has not come yet."""
    span_id: str
    digest: str
    step: str


TURNS = Table("traffic", Turn, optional=True, batch=BATCH)
TURN_SCORES = Table("traffic_scores", TurnScore, optional=True)
STEPS = Table("traffic_steps", StoredStep, optional=True, batch=BATCH)
SUMMARY = "summary.json"
_KEPT_FROM = "kept-from"


def traffic_folder(store: Store, suite: str) -> Path:
    return store.root / "traffic" / suite


def day_folders(store: Store, suite: str) -> dict[date, Path]:
    """Return the folder of each day that the suite has traffic of, oldest first."""
    found = {}
    for folder in ownership.named(traffic_folder(store, suite), _DAY):
        with suppress(ValueError):
            if TURNS.file(folder).exists():
                found[date.fromisoformat(folder.name)] = folder
    return found


def every_day_folder(store: Store) -> list[Path]:
    suites = sorted(names_in(store.root / "traffic"))
    return [folder for suite in suites for folder in day_folders(store, suite).values()]


def batches(
    table: Table[Any], folder: Path, columns: list[str] | None = None
) -> Iterator[pa.RecordBatch]:
    if table.file(folder).exists():
        with opened(table.file(folder)) as file:
            yield from file.iter_batches(BATCH, columns=columns, use_threads=False)


def filtered(table: Table[Any], folder: Path, wanted: pa.ChunkedArray) -> Iterator[pa.RecordBatch]:
    """Yield the rows of a day's file for which `wanted` is true."""
    flags, at = wanted.combine_chunks(), 0
    for batch in batches(table, folder):
        yield batch.filter(flags.slice(at, len(batch)))
        at += len(batch)


def among(table: Table[Any], folder: Path, column: str, values: Any) -> pa.ChunkedArray:
    """Return whether each row of a day's file has one of these values in that column."""
    import pyarrow.compute as pc

    own = [batch[column] for batch in batches(table, folder, [column])]
    return pc.is_in(pa.chunked_array(own, pa.string()), values)


def rewrite(
    table: Table[Row], folder: Path, without: list[str] | None, more: Iterable[Sequence[Row]] = ()
) -> None:
    """Replace a day's file by one that lacks those turns' rows, or None for all, and has `more`."""
    import pyarrow.compute as pc

    suite = folder.parent.name
    schema = table.arrow([], suite=suite).schema
    with replacing(table.file(folder)) as file, pq.ParquetWriter(file, schema, **FORMAT) as writer:
        if without is not None and table.file(folder).exists():
            goes = among(table, folder, "turn_id", pa.array(without, pa.string()))
            for batch in filtered(table, folder, pc.invert(goes)):
                is_current = batch.schema.names == schema.names  # It may be older than a column.
                kept = batch if is_current else table.arrow(table.rows(batch), suite=suite)
                writer.write(kept.cast(schema))
        for rows in filter(None, more):
            writer.write_table(table.arrow(rows, suite=suite))


def kept_from(folder: Path) -> date:
    """Return the day after the last that was pruned. Earlier turns are never stored again."""
    with suppress(OSError, ValueError):
        return date.fromisoformat((folder / _KEPT_FROM).read_text())
    return date.min


def prune_days(store: Store, suite: str, first_kept: date, *, dry: bool) -> list[date]:
    """Drop the suite's traffic of earlier days, and return those days. Others' files stay."""
    root = traffic_folder(store, suite)
    if not root.is_dir():
        return []
    with store.lock("traffic"):
        days = [day for day in day_folders(store, suite) if day < first_kept]
        if days and not dry:
            first = max(days[-1] + timedelta(1), kept_from(root))
            write_atomically(root / _KEPT_FROM, first.isoformat().encode())
        for folder in () if dry else ownership.named(root, _DAY):
            if folder.name < first_kept.isoformat():
                remove_abandoned(folder)
                for file in (
                    folder / SUMMARY,
                    *(t.file(folder) for t in (STEPS, TURN_SCORES, TURNS)),
                ):
                    file.unlink(missing_ok=True)
                with suppress(OSError):
                    folder.rmdir()
    return days
