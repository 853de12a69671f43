"""A run's tables, whether they come from the store, a baseline file or a run in flight."""

import json
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from eval_pipeline.checks.rows import CaseScores, grouped, summarise
from eval_pipeline.datasets.documents import Document, renames
from eval_pipeline.datasets.inputs import DOCUMENT, FILE
from eval_pipeline.files.hashes import hash_text, hash_value
from eval_pipeline.store.rows import CaseRow, Input, Run, Slide
from eval_pipeline.store.tables import (
    CASES,
    CHECKS,
    INPUTS,
    METRICS,
    OF_CASES,
    RETRIEVALS,
    RUNS,
    SCORES,
    Row,
    Table,
    Tables,
)
from eval_pipeline.suite.settings import value_at
from eval_pipeline.targets.rows import DETAILS, Answer, by_case


class Record:
    """`record[SCORES]` gives that table's rows, and reads them the first time only."""

    def __init__(
        self,
        read: Callable[[Table[Any]], list[Any]],
        passages: dict[tuple[str, int], str] | None = None,
    ) -> None:
        self._read = read
        self._rows: dict[str, list[Any]] = {}
        self.blobs: dict[str, str] = {}
        """Of a baseline: the git blob of each document's file, by the document's hash."""
        self.withheld: dict[tuple[str, int], str] = {}
        """Of a baseline without answer text: the hash of each answer, by case and sample."""
        self.omitted: dict[tuple[str, int], list[str]] = {}
        """Of a baseline: the details that each answer had, and that the file does not hold."""
        self.slides: dict[str, Slide] = {}
        """Of a baseline: how far each check has fallen through the promotions before it."""
        self.origins: list[Record] = []
        """Of a baseline into which single cases were promoted: what it has of each run."""
        self._passages = passages

    @classmethod
    def in_folder(cls, folder: Path) -> "Record":
        return cls(lambda table: table.read(folder))

    @classmethod
    def of(cls, tables: Tables) -> "Record":
        return cls(lambda table: tables.get(table, []))

    def updated(self, tables: Tables) -> "Record":
        return Record(lambda table: tables[table] if table in tables else self[table])

    def only(self, ids: Collection[str], tables: Tables | None = None) -> "Record":
        """These cases alone, and their means. Any `tables` take the place of its own."""

        def read(table: Table[Any]) -> list[Any]:
            if tables and table in tables:
                return tables[table]
            if table is METRICS:
                return summarise(self[CHECKS], fewer[SCORES])
            rows = self[table]
            return [row for row in rows if row.case_id in ids] if table in OF_CASES else rows

        fewer = Record(read, self._passages)
        fewer.blobs, fewer.withheld, fewer.omitted = self.blobs, self.withheld, self.omitted
        fewer.origins = [each.only(ids) for each in self.origins]
        return fewer

    @property
    def parts(self) -> list["Record"]:
        """Each is of one run, with that run's inputs. The first is of the last whole promotion."""
        return self.origins or [self]

    def parts_for(self, run: "Record") -> list["Record"]:
        """Return the first part, and each later one that has a case which the run asked."""
        asked = {row.case_id for row in run[CASES] if not row.suspended} if self.origins else set()
        return [self.parts[0], *(part for part in self.parts[1:] if asked & part.case_ids)]

    def shared_out(self, ids: Iterable[str]) -> Iterator[tuple["Record", set[str]]]:
        """Each part, with those of the cases that it has. New ones go to the first."""
        left = set(ids)
        later = [(part, left & part.case_ids) for part in self.parts[1:]]
        yield self.parts[0], left.difference(*(own for _, own in later))
        yield from later

    @cached_property
    def case_ids(self) -> set[str]:
        return {row.case_id for row in self[CASES]}

    @cached_property
    def scores(self) -> dict[str, CaseScores]:
        """By check, and then by case."""
        return grouped(self[SCORES])

    def __getitem__(self, table: Table[Row]) -> list[Row]:
        if table.name not in self._rows:
            self._rows[table.name] = self._read(table)
        return self._rows[table.name]

    @property
    def run(self) -> Run:
        return self[RUNS][0]

    def values(self) -> dict[str, str | None]:
        """The value of each input, by its name."""
        return {row.input: row.value for row in self[INPUTS]}

    def document_hashes(self) -> dict[str, str]:
        """By document id."""
        return {id: row.hash for id, row in self.inputs_of(DOCUMENT).items()}

    def inputs_of(self, kind: str) -> dict[str, Input]:
        """Those whose name starts with `kind`, by the rest of it."""
        rows = (row for row in self[INPUTS] if row.input.startswith(kind))
        return {row.input.removeprefix(kind): row for row in rows}

    def listed_documents(self) -> list[Document]:
        """Return the run's documents, with ids and hashes but no text."""
        rows = self.inputs_of(DOCUMENT).items()
        return [Document(id, "", row.hash, row.path, row.names, row.reader) for id, row in rows]

    @cached_property
    def lists_the_project(self) -> bool:
        """Whether every file of the project is among its inputs, as with `replay: true`."""
        return any(row.blob for row in self[INPUTS] if row.input.startswith(FILE))

    def renamed_since(self, earlier: "Record") -> dict[str, str]:
        return renames(earlier.document_hashes(), self.document_hashes())

    def followed(self, earlier: "Record") -> list[tuple[CaseRow, CaseRow]]:
        """Each case whose labels followed a passage in either run, as it is here and there."""
        ids = {row.case_id for each in (self, earlier) for row in each[CASES] if row.followed}
        old = {row.case_id: row for row in earlier[CASES] if row.case_id in ids}
        return [(row, old[row.case_id]) for row in self[CASES] if row.case_id in old]

    def answer_hash(self, answer: Answer) -> str | None:
        if answer.answer is None:
            return self.withheld.get(answer.key)
        return hash_text(answer.answer)

    def settings(self, others: Iterable[str] = ()) -> dict[str, Any]:
        """By key: what `--set` gave the run, and what it had under those `others`.

        An earlier release kept only the keys, but a target's values are among the inputs.
        """
        given = json.loads(self.run.settings or "{}")
        keys = dict.fromkeys([*others, *(self.run.overrides or ())])
        own = self.recorded_settings() if keys.keys() - given.keys() else {}
        return {key: given.get(key, value_at(own, key)) for key in keys}

    def recorded_settings(self) -> dict[str, Any]:
        """Return the target's settings, by keys such as `target.llm`."""
        rows = self.inputs_of("setting:").items()
        return {key: json.loads(row.value or "null") for key, row in rows}

    def details(self, answer: Answer) -> list[str]:
        """The names of those that the target reported."""
        filled = [name for name in (*DETAILS, "sparse") if getattr(answer, name) is not None]
        return filled or self.omitted.get(answer.key, [])

    def passage_hashes(self) -> dict[tuple[str, int], str]:
        """Of the text that each case and sample retrieved, where the target gave any."""
        if self._passages is None:
            self._passages = {
                key: hash_value([hit.text for hit in hits])
                for key, hits in by_case(self[RETRIEVALS]).items()
                if any(hit.text for hit in hits)
            }
        return self._passages
