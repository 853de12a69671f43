"""A key-value cache in one SQLite file, safe across threads and processes."""

import sqlite3
import threading
import weakref
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from filelock import FileLock

from eval_pipeline.errors import InputError

BUSY_TIMEOUT_SECONDS = 120

_SELECT = "SELECT key, value FROM entries WHERE key = ?"


class Cache:
    """With `fresh`, nothing is found, and what is computed replaces what was there.

    A write is committed before it returns, so a killed process loses none.
    """

    def __init__(self, path: Path, *, fresh: bool = False) -> None:
        self._path = path
        self._fresh = fresh
        self._lock = threading.Lock()

    def get(self, keys: Iterable[str]) -> dict[str, bytes]:
        if self._fresh:
            return {}
        with self._transaction() as connection:
            return dict(row for key in keys for row in connection.execute(_SELECT, (key,)))

    def put(self, entries: Mapping[str, bytes]) -> None:
        with self._transaction() as connection:
            connection.executemany("REPLACE INTO entries VALUES (?, ?)", entries.items())

    def settle(self, key: str, value: bytes) -> bytes:
        """Keep the value unless another process was first, and give the one that stands."""
        with self._transaction() as connection:
            connection.execute("INSERT OR IGNORE INTO entries VALUES (?, ?)", (key, value))
            return bytes(connection.execute(_SELECT, (key,)).fetchone()[1])

    def drop(self, keys: Iterable[str]) -> None:
        with self._transaction() as connection:
            connection.executemany("DELETE FROM entries WHERE key = ?", ((key,) for key in keys))

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._lock, self._connection as connection:
                yield connection
        except sqlite3.DatabaseError as error:
            raise InputError(
                f"{self._path}: the cache cannot be used ({error}). If it is damaged, delete it."
            ) from error

    @cached_property
    def _connection(self) -> sqlite3.Connection:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        connection = sqlite3.connect(
            self._path, timeout=BUSY_TIMEOUT_SECONDS, check_same_thread=False
        )
        weakref.finalize(self, connection.close).atexit = False  # A daemon thread may be in it.
        # Switching to WAL does not wait for a busy database, so first users take turns.
        with FileLock(self._path.with_suffix(".lock")):
            connection.execute("PRAGMA journal_mode = WAL")
            connection.execute(
                "CREATE TABLE IF NOT EXISTS entries (key TEXT PRIMARY KEY, value BLOB)"
            )
        connection.execute("PRAGMA synchronous = NORMAL")
        return connection
