"""Replies written down as they arrive, so that a run which stops need not ask for them again.

A journal is no part of the record: only `run --resume` reads it.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, BinaryIO

from filelock import FileLock, Timeout
from pydantic_core import to_json

from eval_pipeline.store.store import Store
from eval_pipeline.targets.reply import Asked, Reply

JOURNALS_KEPT = 5


@dataclass
class Contents:
    inputs: dict[str, str] = field(default_factory=dict)
    """The hash of each input, and of each case's question."""
    modules: dict[str, str] = field(default_factory=dict)
    """The hash of each project file that the target imported, by its path from the suite."""
    replies: dict[str, Any] = field(default_factory=dict)

    def result(self, case_id: str, sample: int) -> Asked | None:
        if kept := self.replies.get(f"{sample}/{case_id}"):
            return Asked(**kept | {"reply": Reply.of(kept["reply"])})
        return None


class Journal:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.run_id = path.stem.partition("_")[2]
        self._lock = FileLock(path.with_suffix(".lock"))

    @classmethod
    def of(cls, store: Store, suite: str, started_at: datetime, run_id: str) -> "Journal":
        return cls(store.root / "journals" / suite / f"{started_at:%Y%m%dT%H%M%S%f}_{run_id}.jsonl")

    @contextmanager
    def writing(self, inputs: dict[str, str], earlier: Contents) -> Iterator["Writer"]:
        """It starts with all that `earlier` holds, so that it can be resumed in its turn."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self._lock, self.path.open("wb") as file:
            yield Writer(file, Contents(inputs, dict(earlier.modules), earlier.replies))

    def read(self, *, inputs_only: bool = False) -> Contents:
        """Up to the line that a killed process left unfinished."""
        contents = Contents()
        with suppress(FileNotFoundError, ValueError), self.path.open(encoding="utf-8") as file:
            for line in file:
                [(part, entries)] = json.loads(line).items()
                getattr(contents, part).update(entries)
                if inputs_only:
                    break
        return contents

    @property
    def in_use(self) -> bool:
        with suppress(Timeout), self._lock.acquire(blocking=False):
            return False
        return True

    def remove(self) -> None:
        self.path.unlink(missing_ok=True)
        self.path.with_suffix(".lock").unlink(missing_ok=True)


class Writer:
    """Each line adds to one field of `Contents`."""

    def __init__(self, file: BinaryIO, start: Contents) -> None:
        self._file = file
        self.modules = start.modules
        for part, entries in vars(start).items():
            self._add(part, entries)
        self.flush()

    def note_modules(self, hashes: dict[str, str]) -> None:
        if hashes != self.modules and (new := dict(dict(hashes).items() - self.modules.items())):
            self.modules |= new
            self._add("modules", new)

    def note_reply(self, result: Asked) -> None:
        self._add("replies", {f"{result.sample}/{result.case_id}": result._asdict()})

    def _add(self, part: str, entries: dict[str, Any]) -> None:
        self._file.write(to_json({part: entries}, exclude_none=True) + b"\n")

    def flush(self) -> None:
        self._file.flush()


def idle_journals(store: Store, suite: str) -> list[Journal]:
    """Those that no live run is writing, newest first."""
    paths = sorted((store.root / "journals" / suite).glob("*.jsonl"), reverse=True)
    return [journal for journal in map(Journal, paths) if not journal.in_use]


def tidy(store: Store, suite: str, finished: Journal, *, complete: bool) -> None:
    """Drop the journals that `finished` supersedes, itself if it lacks nothing, and old ones."""
    inputs = finished.read(inputs_only=True).inputs
    for age, journal in enumerate(idle_journals(store, suite)):
        same = journal.path <= finished.path and journal.read(inputs_only=True).inputs == inputs
        if age >= JOURNALS_KEPT or (same and complete):
            journal.remove()
