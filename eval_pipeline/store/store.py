"""The store's folder. docs/store.md describes its layout."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from eval_pipeline.cache import Cache
from eval_pipeline.datasets.documents import Document
from eval_pipeline.errors import InputError, some
from eval_pipeline.files.atomic import write_atomically
from eval_pipeline.files.text import read_bytes, shown
from eval_pipeline.store.record import Record
from eval_pipeline.store.rows import ASIDE, Regression, Run
from eval_pipeline.store.tables import REGRESSIONS, RUNS, STAGED_AND_KEPT, Row, Table

FORMAT = 1


class Store:
    """Opening one writes nothing; `create` does."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.marker = root / "store.json"
        if self.marker.is_file():
            self._check_format()

    def _check_format(self) -> None:
        try:
            newer = json.loads(read_bytes(self.marker))["format"] > FORMAT
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(
                f'{shown(self.marker)}: damaged. It should hold {{"format": {FORMAT}}}.'
            ) from error
        if newer:
            raise InputError(
                f"{shown(self.root)}: a later release wrote this store. Upgrade eval-pipeline."
            )

    def create(self) -> None:
        if self.marker.is_file():
            return
        try:
            # In a folder of the user's own, our ignore file would hide their files from git.
            if not self.root.exists():
                write_atomically(self.root / ".gitignore", b"*\n")
            write_atomically(self.marker, json.dumps({"format": FORMAT}).encode())
        except OSError as error:
            raise InputError(
                f"{shown(self.root)}: the store cannot be written there ({error.strerror})."
            ) from error

    def cache(self, *, fresh: bool) -> Cache:
        return Cache(self.root / "cache" / "pieces.sqlite", fresh=fresh)

    def call_cache(self) -> Cache:
        """A file of its own, since what it holds cost money and the rest only time."""
        return Cache(self.root / "cache" / "calls.sqlite")

    def run_folders(self, suite: str | None = None) -> list[Path]:
        """Of one suite or of all, oldest first. Only names are read, so this stays quick."""
        runs = self.root / "runs"
        folders = (runs / suite).glob("[0-9]*_*") if suite else runs.glob("*/[0-9]*_*")
        return sorted(folders, key=lambda folder: folder.name)

    def records(self, suite: str) -> Iterator[Record]:
        """Newest first."""
        return map(Record.in_folder, reversed(self.run_folders(suite)))

    def latest(self, suite: str) -> Record | None:
        return next((each for each in self.records(suite) if each.run.trigger not in ASIDE), None)

    def find(self, prefix: str) -> Record | None:
        """The run, of any suite, whose id starts with `prefix`."""
        by_id = {folder.name.partition("_")[2]: folder for folder in self.run_folders()}
        ids = [id for id in by_id if prefix and id.startswith(prefix)]
        if len(ids) > 1:
            raise InputError(f'"{prefix}" starts more than one run id: {some(ids)}. Give more.')
        return Record.in_folder(by_id[ids[0]]) if ids else None

    def folder_of(self, run: Run) -> Path:
        return self.root / "runs" / run.suite / f"{run.started_at:%Y%m%dT%H%M%S%f}_{run.run_id}"

    def commit(
        self, run: Run, staged: Record, regressions: list[Regression], comparison: bytes, work: Path
    ) -> None:
        """Write the run in `work`, then make it visible with one rename."""
        for table in STAGED_AND_KEPT:
            if staged[table] or not table.optional:
                table.write(work, staged[table], run_id=run.run_id, suite=run.suite)
        REGRESSIONS.write(work, regressions, run_id=run.run_id, suite=run.suite)
        RUNS.write(work, [run])
        write_atomically(work / "comparison.json", comparison)
        folder = self.folder_of(run)
        folder.parent.mkdir(parents=True, exist_ok=True)
        work.rename(folder)

    def comparison(self, run: Run) -> bytes:
        """The comparison that gave the run its verdict."""
        return read_bytes(self.folder_of(run) / "comparison.json")

    def pair_folder(self, run: Run, baseline_run_id: str) -> Path:
        return self.root / "comparisons" / f"{run.run_id}_{baseline_run_id}"

    def add_to_pair(
        self, run: Run, baseline_run_id: str, table: Table[Row], rows: Sequence[Row]
    ) -> None:
        """Keep rows that concern a run and a baseline. The first record of a pair stands."""
        folder = self.pair_folder(run, baseline_run_id)
        if not table.file(folder).exists():
            keys = {"run_id": run.run_id, "suite": run.suite, "baseline_run_id": baseline_run_id}
            table.write(folder, rows, **keys)

    def report_folder(self, run: Run) -> Path:
        return self.root / "reports" / run.run_id

    def keep_documents(self, documents: Iterable[Document]) -> None:
        """Each version of a document is kept once, under its hash, for all runs."""
        for document in documents:
            if not (path := self._document_path(document.hash)).exists():
                write_atomically(path, document.text.encode(), durable=False)

    def documents(self, hashes: Mapping[str, str]) -> list[Document]:
        documents = []
        for id, hash in hashes.items():
            path = self._document_path(hash)
            documents.append(Document.of(id, read_bytes(path).decode(errors="replace")))
            if documents[-1].hash != hash:
                raise InputError(f'{shown(path)}: the copy of "{id}" is damaged. Delete it.')
        return documents

    def _document_path(self, hash: str) -> Path:
        return self.root / "documents" / hash[:2] / f"{hash}.txt"
