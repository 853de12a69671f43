"""A run's tables, whether they come from the store, a baseline file or a run in flight."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from eval_pipeline.store.rows import Run
from eval_pipeline.store.tables import INPUTS, RUNS, Row, Table


class Record:
    """`record[SCORES]` gives that table's rows, and reads them the first time only."""

    def __init__(self, read: Callable[[Table[Any]], list[Any]]) -> None:
        self._read = read
        self._rows: dict[str, list[Any]] = {}

    @classmethod
    def in_folder(cls, folder: Path) -> "Record":
        return cls(lambda table: table.read(folder))

    def __getitem__(self, table: Table[Row]) -> list[Row]:
        if table.name not in self._rows:
            self._rows[table.name] = self._read(table)
        return self._rows[table.name]

    @property
    def run(self) -> Run:
        return self[RUNS][0]

    def document_hashes(self) -> dict[str, str]:
        """By document id."""
        return {
            row.input.removeprefix("document:"): row.hash
            for row in self[INPUTS]
            if row.input.startswith("document:")
        }
