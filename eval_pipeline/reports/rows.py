"""The rows of a query, as a table, CSV or JSON."""

import csv
import io
import json
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import date, time
from decimal import Decimal
from typing import Any

import pyarrow as pa
from rich.console import Console

from eval_pipeline.errors import clipped, counted
from eval_pipeline.files.tabular import FORMULA
from eval_pipeline.reports.terminal import print_table, say
from eval_pipeline.store.arrays import values_of

MOST_TABLE_ROWS = 1000


def _json_value(value: Any) -> Any:
    match value:
        case float() if not math.isfinite(value):
            return None
        case None | bool() | int() | float() | str():
            return value
        case Decimal():  # What DuckDB's sum() of whole numbers comes as.
            return int(value) if value == value.to_integral_value() else float(value)
        case date() | time():
            return value.isoformat()
        case dict():
            return {key: _json_value(item) for key, item in value.items()}
        case list() | tuple():
            return [_json_value(item) for item in value]
    return str(value)


def _rows(table: pa.Table) -> list[list[Any]]:
    columns = ([v for part in column.chunks for v in values_of(part)] for column in table.columns)
    return [[_json_value(value) for value in row] for row in zip(*columns, strict=True)]


def _text(value: Any) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(value, ensure_ascii=False)


def rows_as_json(table: pa.Table) -> str:
    """A column name that a join repeats gets a number, so that neither value is lost."""
    seen: Counter[str] = Counter()
    names = []
    for name in table.column_names:
        names.append(f"{name}_{seen[name]}" if seen[name] else name)
        seen[name] += 1
    return json.dumps([dict(zip(names, row, strict=True)) for row in _rows(table)], indent=2) + "\n"


def rows_as_csv(table: pa.Table) -> str:
    return as_csv(table.column_names, _rows(table))


def as_csv(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""

    def cell(value: Any) -> str:
        return "'" * bool(isinstance(value, str) and FORMULA.match(value)) + _text(value)

    def line(row: Sequence[Any]) -> str:
        # With "\n" as its terminator, the writer would leave a cell's "\r" unquoted.
        csv.writer(output := io.StringIO()).writerow(map(cell, row))
        return output.getvalue().removesuffix("\r\n") + "\n"

    return "".join(map(line, (header, *rows)))


def print_rows(out: Console, table: pa.Table) -> None:
    def cell(value: Any) -> str:
        return f"{value:.6g}" if isinstance(value, float) else clipped(_text(value), 200)

    numeric = [
        at
        for at, kind in enumerate(table.schema.types)
        if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)
    ]
    names = table.column_names
    rows = [[cell(value) for value in row] for row in _rows(table.slice(0, MOST_TABLE_ROWS))]
    words = (
        (word for text in column for word in text.split())
        for column in zip(names, *rows, strict=True)
    )
    if sum(max(map(len, column), default=0) + 2 for column in words) <= out.width or len(names) < 3:
        print_table(out, names, rows, numeric)
    else:  # The columns would break within a word or a number, so each row becomes a block.
        for row in rows:
            for name, text in zip(names, row, strict=True):
                say(out, f"{name:>{max(map(len, names))}}  {text}")
            say(out)
    if (hidden := len(table) - MOST_TABLE_ROWS) > 0:
        say(out, f"… and {counted(hidden, 'more row')}; --format csv or json gives them all", "dim")
