"""Every table. Its Arrow schema is derived from its row type, so each is declared once."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Generic, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

import pyarrow as pa
import pyarrow.parquet as pq

from eval_pipeline.checks.rows import CheckDefinition, Metric, Score
from eval_pipeline.datasets.documents import Document
from eval_pipeline.errors import InputError
from eval_pipeline.files.text import shown
from eval_pipeline.files.writing import replacing
from eval_pipeline.llm.ledger import Call
from eval_pipeline.store.arrays import TEXTS, TIME, array_of, values_of
from eval_pipeline.store.rows import (
    Attribution,
    AuditFinding,
    AuditRun,
    CacheKey,
    CaseRow,
    Change,
    CommitAttribution,
    Computed,
    Confirmation,
    Input,
    Module,
    Notice,
    PairingRow,
    Planted,
    Regression,
    Rescore,
    Run,
    Serialized,
)
from eval_pipeline.targets.engine.pieces import Chunk, IndexEntry
from eval_pipeline.targets.rows import Answer, LayoutRow, Reranking, Retrieval


class DamagedError(InputError):
    def __init__(self, path: Path, cause: str) -> None:
        self.path = path
        self._told = f"{shown(path)}: the file is missing or damaged ({cause})"
        super().__init__(f"{self._told}. Restore it, or delete its folder to drop that run.")

    def pass_over(self, outcome: str = "its run is left out") -> None:
        """For a reader of many runs, which goes on without this one."""
        print(f"{self._told}, so {outcome}.", file=sys.stderr)


Row = TypeVar("Row", bound=tuple[Any, ...])

_ARROW_TYPES = {
    str: pa.string(),
    int: pa.int64(),
    float: pa.float64(),
    bool: pa.bool_(),
    bytes: pa.binary(),
    datetime: TIME,
    list[str]: TEXTS,
}


FORMAT = {"compression": "zstd", "write_page_checksum": True}


def _without_none(hint: Any) -> Any:
    if get_origin(hint) in (Union, UnionType):
        [hint] = (member for member in get_args(hint) if member is not NoneType)
    return hint


def _arrow_type(hint: Any) -> pa.DataType:
    if get_origin(hint := _without_none(hint)) is Sequence:  # Of named tuples.
        fields = get_type_hints(get_args(hint)[0]).items()
        return pa.list_(pa.struct([(name, _arrow_type(each)) for name, each in fields]))
    return _ARROW_TYPES[str if get_origin(hint) is Literal else hint]


class Table(Generic[Row]):
    """A column added later needs a default, which rows of older files then get."""

    def __init__(
        self, name: str, row: type[Row], *, optional: bool = False, batch: int = 65_536
    ) -> None:
        self._batch = batch
        self.name = name
        self.row = row
        self.optional = optional
        """If so, a run with no such rows has no such file."""

    @cached_property
    def schema(self) -> pa.Schema:
        hints = get_type_hints(self.row)
        return pa.schema([(name, _arrow_type(hint)) for name, hint in hints.items()])

    def file(self, folder: Path) -> Path:
        return folder / f"{self.name}.parquet"

    def arrow(self, rows: Sequence[Row], **constants: str) -> pa.Table:
        """`constants` become the first columns, unless the rows have such columns already."""
        columns = {
            name: pa.repeat(array_of([value], pa.string())[0], len(rows))
            for name, value in constants.items()
            if name not in self.schema.names
        }
        cells = [*zip(*rows, strict=True)] or [()] * len(self.schema)
        for field, values in zip(self.schema, cells, strict=True):
            columns[field.name] = array_of(values, field.type)
        return pa.table(columns)

    def write(self, folder: Path, rows: Sequence[Row], **constants: str) -> None:
        schema = self.arrow([], **constants).schema
        with (
            replacing(self.file(folder)) as file,
            pq.ParquetWriter(file, schema, **FORMAT) as writer,
        ):
            for start in range(0, len(rows) or 1, self._batch):
                writer.write_table(self.arrow(rows[start : start + self._batch], **constants))

    def read(self, folder: Path) -> list[Row]:
        return [*chain.from_iterable(self.batches(folder))]

    def batches(self, folder: Path) -> Iterator[list[Row]]:
        if self.optional and not self.file(folder).exists():
            return
        with opened(self.file(folder)) as file:
            held = [name for name in self.schema.names if name in file.schema_arrow.names]
            yield from map(
                self.rows, file.iter_batches(self._batch, columns=held, use_threads=False)
            )

    def rows(self, batch: pa.RecordBatch) -> list[Row]:
        defaults: dict[str, Any] = getattr(self.row, "_field_defaults", {})
        held = batch.schema.names
        columns = [
            self._cells(name, batch[name]) if name in held else [defaults.get(name)] * len(batch)
            for name in self.schema.names
        ]
        return [*map(partial(tuple.__new__, self.row), zip(*columns, strict=True))]

    def _cells(self, name: str, column: pa.Array) -> list[Any]:
        if not (pa.types.is_list(column.type) and pa.types.is_struct(column.type.value_type)):
            return values_of(column)
        [inner] = get_args(_without_none(get_type_hints(self.row)[name]))
        return [cell and [inner(**item) for item in cell] for cell in column.to_pylist()]


@contextmanager
def opened(path: Path) -> Iterator[pq.ParquetFile]:
    try:
        with pq.ParquetFile(os.fspath(path), page_checksum_verification=True) as file:
            yield file
    except (OSError, pa.ArrowException, UnicodeError) as error:
        raise DamagedError(path, str(error).partition("\n")[0]) from error


RUNS = Table("runs", Run)
INPUTS = Table("inputs", Input)
CASES = Table("cases", CaseRow)
CHECKS = Table("checks", CheckDefinition)
RETRIEVALS = Table("retrievals", Retrieval)
ANSWERS = Table("answers", Answer)
SCORES = Table("scores", Score)
METRICS = Table("metrics", Metric)
CALLS = Table("calls", Call)
CONFIRMATIONS = Table("confirmations", Confirmation, optional=True)
RESCORES = Table("rescores", Rescore, optional=True)
PAIRINGS = Table("pairings", PairingRow, optional=True)
LAYOUT = Table("layout", LayoutRow, optional=True)
CACHE_KEYS = Table("cache_keys", CacheKey, optional=True)
REGRESSIONS = Table("regressions", Regression)
CHANGES = Table("changes", Change)
ATTRIBUTIONS = Table("attributions", Attribution)
COMMIT_ATTRIBUTIONS = Table("commit_attributions", CommitAttribution, optional=True)
AUDITS = Table("audits", AuditRun)
AUDIT_FAULTS = Table("audit_faults", Planted)
AUDIT_FINDINGS = Table("audit_findings", AuditFinding)

# These exist only while a run is in flight.
DOCUMENTS = Table("documents", Document)
SHARD_REPLIES = Table("replies", Serialized)
CHUNKS = Table("chunks", Chunk, optional=True)
INDEX = Table("index", IndexEntry, optional=True, batch=2048)
CANDIDATES = Table("candidates", Retrieval, optional=True)
RERANKINGS = Table("rerankings", Reranking, optional=True)
COMPUTED = Table("computed", Computed)
NOTICES = Table("notices", Notice)
MODULES = Table("modules", Module, optional=True)
COMPARISON = Table("comparison", Serialized)

Tables = dict[Table[Any], list[Any]]
"""What a stage returns: the rows of each table that it makes or replaces."""

STAGED_AND_KEPT: tuple[Table[Any], ...] = (
    INPUTS,
    CASES,
    CHECKS,
    RETRIEVALS,
    ANSWERS,
    SCORES,
    METRICS,
    CALLS,
    CONFIRMATIONS,
    RESCORES,
    PAIRINGS,
    LAYOUT,
)

FOR_A_TREND: tuple[Table[Any], ...] = (METRICS, INPUTS, CASES, CHECKS)

OF_CASES: tuple[Table[Any], ...] = (CASES, RETRIEVALS, ANSWERS, SCORES, CONFIRMATIONS, RESCORES)
