"""A stage's table in Dagster: what the UI shows of it, and the frame that a user's asset takes."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from heapq import nsmallest
from typing import Any

import dagster as dg
from pydantic_core import to_json

from eval_pipeline.files.hashes import hash_bytes, hash_value
from eval_pipeline.reports import markdown, wording
from eval_pipeline.runtime.redaction import shown_text
from eval_pipeline.store import tables
from eval_pipeline.store.staging import Staging
from eval_pipeline.store.store import Store
from eval_pipeline.store.tables import DamagedError, Row, Table
from eval_pipeline.suite.model import Suite

PREVIEW_ROWS = 10
IN_FULL = "full lists"

FRAMES: dict[str, Table[Any]] = {
    "cases": tables.CASES,
    "retrievals": tables.RETRIEVALS,
    "answers": tables.ANSWERS,
    "scores": tables.SCORES,
    "metrics": tables.METRICS,
    "regressions": tables.REGRESSIONS,
    "attribution": tables.ATTRIBUTIONS,
}
STORED_AS = "stored as run"
"""In a materialization's metadata, it names the run of the store that has the table."""
_LATEST_MATERIALIZATIONS = 50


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


def as_markdown(text: str) -> dg.MarkdownMetadataValue:
    return dg.MetadataValue.md(shown_text(text))


def prose(render: Callable[[], str], label: str = "summary") -> dict[str, Any]:
    """Return the Markdown as metadata and, beside it, the whole of each list that it cuts short."""
    with wording.lists_in_full(f'under "{IN_FULL}" in the same metadata') as whole:
        texts = {label: render()}
    if whole:
        texts[IN_FULL] = "\n\n".join(map(markdown.section, whole))
    return {name: as_markdown(text) for name, text in texts.items()}


def _cell(value: object) -> str:
    if isinstance(value, bytes):
        return f"{len(value):,} bytes"
    return "" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)


def content_version(rows: Sequence[object]) -> dg.DataVersion:
    parts = (rows[start : start + 2048] for start in range(0, len(rows), 2048))
    plain = ([tuple(row) if isinstance(row, tuple) else row for row in part] for part in parts)
    hashes = [hash_bytes(to_json(part, bytes_mode="base64")) for part in plain]
    return dg.DataVersion(hash_value(hashes))


class Frames(dg.IOManager):
    def __init__(self, suite: Suite) -> None:
        self._store, self._suite = Store(suite.store_path), suite.name

    def handle_output(self, context: dg.OutputContext, obj: object) -> None:
        """The stage has written its table already."""

    def load_input(self, context: dg.InputContext) -> Any:
        name = context.asset_key.path[-1]
        run_id, table = self._run_id(context), FRAMES[name]
        if (rows := self._rows(run_id, table)) is None:
            raise dg.Failure(
                f"No stored run of {self._suite} has these {name}. A run is stored at regressions, "
                "so materialize at least that far."
            )
        return table.arrow(rows, run_id=run_id, suite=self._suite).to_pandas()

    def _run_id(self, context: dg.InputContext) -> str:
        """That of this Dagster run, else of the asset's last materialization, else the latest."""
        made = context.instance.fetch_materializations(context.asset_key, _LATEST_MATERIALIZATIONS)
        own_first = sorted(made.records, key=lambda r: r.run_id != context.step_context.run_id)
        for each in filter(None, (record.asset_materialization for record in own_first)):
            if STORED_AS in each.metadata:
                return str(each.metadata[STORED_AS].value)
        latest = self._store.latest(self._suite)
        return latest.run.run_id if latest else ""

    def _rows(self, run_id: str, table: Table[Any]) -> list[Any] | None:
        with suppress(DamagedError):  # The run has ended, and its staging folder is gone.
            return Staging(self._store, run_id).read(table)
        if (record := self._store.find(run_id)) is None:
            return None
        if table is not tables.ATTRIBUTIONS:
            return record[table]
        return self._store.of_pair(record.run, record.run.baseline_run_id, table) or []
