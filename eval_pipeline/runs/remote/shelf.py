"""One suite's files at the remote, and what a push and a pull share. See docs/store.md."""

import re
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import TypeVar

from fsspec.core import url_to_fs

from eval_pipeline.errors import InputError, UnfinishedError, described
from eval_pipeline.files.text import shown
from eval_pipeline.files.writing import TEMPORARY_NAME, hidden_name
from eval_pipeline.progress import watcher
from eval_pipeline.runtime.redaction import Redactor, without_credentials
from eval_pipeline.store.store import Store
from eval_pipeline.suite.model import Suite
from eval_pipeline.targets.http.templates import VARIABLE, variable, with_variables

RUNS, COMPARISONS, DOCUMENTS = "runs", "comparisons", "documents"
AT_ONCE = 8
MOST_BYTES = 2 * 1024**3
ABANDONED_AFTER_SECONDS = 24 * 3600

Item = TypeVar("Item")
BATCH = 64
"""So many runs are finished before the next are begun, and a kill loses no more work than that."""


class RefusedError(InputError):
    """One file cannot be copied. The others still are."""


class Shelf:
    def __init__(self, suite: Suite) -> None:
        if not (written := suite.remote):
            raise InputError(
                f"{shown(suite.file)} has no remote. Name a folder that your team shares, or any "
                "address of fsspec, such as: remote: s3://bucket/evals"
            )
        self.name, self._suite = written.rstrip("/"), suite.name
        names = VARIABLE.findall(written)
        if unset := [name for name in names if not variable(name)]:
            raise InputError(f"remote: the environment variable {unset[0]} is not set.")
        address, secrets = with_variables(written), list[str]()
        without_credentials(address, secrets)
        self._redactor = Redactor(secrets)
        if not re.match(r"[\w+.-]+(://|::)|~", address):
            address = str(suite.folder / address)
        try:
            with self._reaching():
                self._files, self._root = url_to_fs(address)
        except UnfinishedError as error:
            advice = " Install eval-pipeline with its extra s3." * address.startswith("s3")
            raise InputError(
                f"{error}{advice * isinstance(error.__context__, ImportError)}"
            ) from None

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        """Each file system has errors of its own, and any may repeat its address."""
        try:
            yield
        except (InputError, FileNotFoundError):
            raise
        except Exception as error:
            told = self._redactor.error(described(error)).rstrip(".")
            raise UnfinishedError(f"remote: {self.name} could not be used ({told}).") from None

    def _path(self, kind: str, name: str = "") -> str:
        return f"{self._root.rstrip('/')}/{self._suite}/{kind}/{name}".rstrip("/")

    def place(self, kind: str, name: str) -> str:
        """For a message. It has the names of any variables, and not their values."""
        return f"{self.name}/{self._suite}/{kind}/{name}"

    def sizes(self, kind: str) -> dict[str, int]:
        """By name. A hidden file is one that is still being written, or none of ours.

        An empty one counts as absent, since SeaweedFS keeps that of an upload that was cut off.
        """
        with suppress(FileNotFoundError), self._reaching():
            self._files.invalidate_cache()
            entries = self._files.ls(self._path(kind), detail=True)
            files = (e for e in entries if e["type"] == "file" and e["size"] != 0)
            found = {e["name"].rpartition("/")[2]: e["size"] for e in files}
            return {name: size or 0 for name, size in found.items() if name[:1] not in "."}
        return {}

    def remove_abandoned(self) -> None:
        """Remove what killed pushes left. No lock reaches other machines, so this goes by age."""
        if self._files.async_impl:  # An object store was never given such files.
            return
        for kind in (RUNS, COMPARISONS, DOCUMENTS):
            # Not every file system tells a file's age, or lets everyone delete.
            with suppress(OSError, NotImplementedError):
                for path in self._files.ls(self._path(kind), detail=False):
                    if TEMPORARY_NAME.fullmatch(path.rpartition("/")[2]):
                        age = time.time() - self._files.modified(path).timestamp()
                        if age > ABANDONED_AFTER_SECONDS:
                            self._files.rm_file(path)

    def get(self, kind: str, name: str, size: int = 0) -> bytes:
        if size > MOST_BYTES:
            raise RefusedError(f"{self.place(kind, name)}: it is over the limit of 2 GB.")
        try:
            with self._reaching():
                return bytes(self._files.cat_file(self._path(kind, name)))
        except FileNotFoundError:
            raise RefusedError(f"{self.place(kind, name)}: it is missing.") from None

    def put(self, kind: str, name: str, data: bytes) -> None:
        """An object store shows a file only once it is whole. Any other needs a rename for that."""
        files, path = self._files, self._path(kind, name)
        try:
            with self._reaching():
                if files.async_impl:
                    files.pipe_file(path, data)
                    return
                files.makedirs(self._path(kind), exist_ok=True)
                files.pipe_file(hidden := self._path(kind, hidden_name("partial")), data)
                files.mv(hidden, path)
        except FileNotFoundError:
            raise InputError(f"remote: {self.name} does not exist. Make its bucket.") from None


@dataclass
class Copied:
    remote: str
    runs: int = 0
    comparisons: int = 0
    documents: int = 0
    already: int = 0
    """How many runs both sides had."""
    refused: list[str] = field(default_factory=list)


class Copying:
    def __init__(self, suite: Suite) -> None:
        self.suite, self.shelf, self.store = suite.name, Shelf(suite), Store(suite.store_path)
        self.copied = Copied(self.shelf.name)

    def each(self, work: Callable[[Item], object], items: Iterable[Item]) -> list[Item]:
        """Return those that were not refused."""

        def is_done(item: Item) -> bool:
            try:
                work(item)
            except RefusedError as error:
                self.copied.refused += error.problems
                return False
            return True

        listed, pool = sorted(items, key=str), ThreadPoolExecutor(AT_ONCE)
        try:
            return [i for i, done in zip(listed, pool.map(is_done, listed), strict=True) if done]
        finally:
            pool.shutdown(cancel_futures=True)

    def in_batches(self, stage: str, work: Callable[[list[str]], int], names: list[str]) -> None:
        watcher().begin(stage, len(names))
        for start in range(0, len(names), BATCH):
            self.copied.runs += work(batch := names[start : start + BATCH])
            watcher().advance(len(batch))

    def has_seen(self, pair: str, file: str) -> bool:
        """Whether that version of the pair's files has been pulled, or was pushed from here."""
        return (self.store.root / "comparisons" / pair / f".{file}").exists()

    def mark_seen(self, pair: str, file: str) -> None:
        if not self.store.is_read_only:
            (self.store.root / "comparisons" / pair / f".{file}").touch()
