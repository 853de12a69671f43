"""Dagster's event log in SQLite, with its connections kept for as long as a run lasts.

Dagster's own class makes a new engine for each event, and so connects, compiles its statement and
waits for the disk each time. This one writes the same files, which Dagster's UI reads as usual.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any, Self

from dagster._core.storage.event_log import SqliteEventLogStorage
from sqlalchemy import Connection, Engine, create_engine

BUSY_SECONDS = 30


class EventLog(SqliteEventLogStorage):
    def __init__(self, base_dir: str, inst_data: Any = None) -> None:
        self._kept_engines: dict[str | None, Engine] = {}
        super().__init__(base_dir, inst_data)

    @classmethod
    def from_config_value(cls, inst_data: Any, config_value: Any) -> Self:
        return cls(inst_data=inst_data, **config_value)

    def run_connection(self, run_id: str | None = None) -> AbstractContextManager[Connection]:
        return self._kept(run_id, partial(super().run_connection, run_id))

    def index_connection(self) -> AbstractContextManager[Connection]:
        return self._kept(None, super().index_connection)

    @contextmanager
    def _kept(
        self, run_id: str | None, usual: Callable[[], AbstractContextManager[Connection]]
    ) -> Iterator[Connection]:
        if run_id not in self._kept_engines:
            with usual() as first:  # Dagster makes the tables.
                engine = create_engine(first.engine.url, connect_args={"timeout": BUSY_SECONDS})
            with engine.connect() as kept:
                # In SQLite's WAL mode, a power cut then costs the last events, and damages nothing.
                kept.exec_driver_sql("PRAGMA synchronous = NORMAL")
            self._kept_engines[run_id] = engine
        with self._kept_engines[run_id].begin() as connection:
            yield connection

    def dispose(self) -> None:
        for engine in self._kept_engines.values():
            engine.dispose()
        super().dispose()
