"""A key-value cache in one SQLite file, safe across processes. Deleting it loses only time."""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

from filelock import FileLock

from eval_pipeline.errors import InputError

BUSY_TIMEOUT_SECONDS = 120


class Cache:
    """With `fresh`, nothing is found, and what is computed replaces what was there."""

    def __init__(self, path: Path, *, fresh: bool = False) -> None:
        self._path = path
        self._fresh = fresh

    def get(self, keys: Iterable[str]) -> dict[str, bytes]:
        if self._fresh:
            return {}
        with self._connection() as connection:
            query = "SELECT key, value FROM entries WHERE key = ?"
            return dict(row for key in keys for row in connection.execute(query, (key,)))

    def put(self, entries: Mapping[str, bytes]) -> None:
        with self._connection() as connection, connection:
            connection.executemany("REPLACE INTO entries VALUES (?, ?)", entries.items())

    @contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with closing(sqlite3.connect(self._path, timeout=BUSY_TIMEOUT_SECONDS)) as connection:
                # Switching to WAL does not wait for a busy database, so first users take turns.
                with FileLock(self._path.with_suffix(".lock")):
                    connection.execute("PRAGMA journal_mode = WAL")
                    connection.execute(
                        "CREATE TABLE IF NOT EXISTS entries (key TEXT PRIMARY KEY, value BLOB)"
                    )
                connection.execute("PRAGMA synchronous = NORMAL")
                yield connection
        except sqlite3.DatabaseError as error:
            raise InputError(
                f"{self._path}: the cache cannot be used ({error}). It is safe to delete."
            ) from error
