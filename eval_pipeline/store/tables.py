"""Every table. Its Arrow schema is derived from its row type, so each is declared once."""

import os
from collections.abc import Sequence
from datetime import datetime
from functools import cached_property
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Generic, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

import pyarrow as pa
import pyarrow.parquet as pq

from eval_pipeline.checks.rows import CheckDefinition, Metric, Score
from eval_pipeline.datasets.documents import Document
from eval_pipeline.errors import InputError
from eval_pipeline.files.atomic import write_atomically
from eval_pipeline.files.text import shown
from eval_pipeline.llm.ledger import Call
from eval_pipeline.store.rows import (
    Attribution,
    CaseRow,
    Change,
    Confirmation,
    Input,
    Regression,
    Rescore,
    Run,
)
from eval_pipeline.targets.engine.pieces import Chunk, IndexEntry
from eval_pipeline.targets.rows import Answer, Piece, Retrieval

Row = TypeVar("Row", bound=tuple[Any, ...])

_ARROW_TYPES = {
    str: pa.string(),
    int: pa.int64(),
    float: pa.float64(),
    bool: pa.bool_(),
    bytes: pa.binary(),
    datetime: pa.timestamp("us", "UTC"),
    list[str]: pa.list_(pa.string()),
}


def _arrow_type(hint: Any) -> pa.DataType:
    if get_origin(hint) in (Union, UnionType):
        [hint] = (member for member in get_args(hint) if member is not NoneType)
    return _ARROW_TYPES[str if get_origin(hint) is Literal else hint]


class Table(Generic[Row]):
    """A column added later needs a default, which rows of older files then get."""

    def __init__(self, name: str, row: type[Row], *, optional: bool = False) -> None:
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
            name: pa.repeat(value, len(rows))
            for name, value in constants.items()
            if name not in self.schema.names
        }
        for at, field in enumerate(self.schema):
            columns[field.name] = pa.array([row[at] for row in rows], field.type)
        return pa.table(columns)

    def write(self, folder: Path, rows: Sequence[Row], **constants: str) -> None:
        sink = pa.BufferOutputStream()
        pq.write_table(self.arrow(rows, **constants), sink, compression="zstd")
        write_atomically(self.file(folder), sink.getvalue().to_pybytes())

    def read(self, folder: Path) -> list[Row]:
        path = self.file(folder)
        if self.optional and not path.exists():
            return []
        try:
            with pq.ParquetFile(os.fspath(path)) as file:
                table = file.read()
        except (OSError, pa.ArrowException) as error:
            raise InputError(
                f"{shown(path)}: the file is missing or damaged ({error}). "
                "Restore it, or delete its folder to drop that run."
            ) from error
        defaults: dict[str, Any] = getattr(self.row, "_field_defaults", {})
        columns = [
            table[name].to_pylist()
            if name in table.column_names
            else [defaults.get(name)] * len(table)
            for name in self.schema.names
        ]
        return [tuple.__new__(self.row, values) for values in zip(*columns, strict=True)]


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
LAYOUT = Table("layout", Piece, optional=True)
REGRESSIONS = Table("regressions", Regression)
CHANGES = Table("changes", Change)
ATTRIBUTIONS = Table("attributions", Attribution)

# These exist only while a run is in flight.
DOCUMENTS = Table("documents", Document)
CHUNKS = Table("chunks", Chunk)
INDEX = Table("index", IndexEntry)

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
    LAYOUT,
)
