"""What Dagster's UI shows of a table."""

from collections.abc import Callable, Sequence
from heapq import nsmallest
from typing import Any

import dagster as dg
from pydantic_core import to_json

from eval_pipeline.files.hashes import hash_bytes, hash_value
from eval_pipeline.reports import markdown
from eval_pipeline.store.tables import Row, Table

PREVIEW_ROWS = 10


def describe(
    table: Table[Row], rows: Sequence[Row], worst: Callable[[Row], Any] | None = None
) -> dict[str, Any]:
    """The preview has the first rows, or those that are least by `worst`."""
    shown = nsmallest(PREVIEW_ROWS, rows, key=worst) if worst else rows[:PREVIEW_ROWS]
    columns = [dg.TableColumn(field.name, str(field.type)) for field in table.schema]
    cells = [[_cell(value) for value in row] for row in shown]
    return {
        "dagster/row_count": len(rows),
        "dagster/column_schema": dg.TableSchema(columns),
        "preview": dg.MetadataValue.md(markdown.table(table.schema.names, cells)),
    }


def _cell(value: object) -> str:
    if isinstance(value, bytes):
        return f"{len(value):,} bytes"
    return "" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)


def content_version(rows: Sequence[object]) -> dg.DataVersion:
    parts = (rows[start : start + 2048] for start in range(0, len(rows), 2048))
    plain = ([tuple(row) if isinstance(row, tuple) else row for row in part] for part in parts)
    hashes = [hash_bytes(to_json(part, bytes_mode="base64")) for part in plain]
    return dg.DataVersion(hash_value(hashes))
