"""`type: recorded`: replies that some system gave earlier, read from a file."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

from pydantic import model_validator

from eval_pipeline.datasets import cells, nested, trec
from eval_pipeline.datasets.cases import Case
from eval_pipeline.datasets.columns import PLAIN, REPLY_FIELDS, TITAN, Columns, normalised
from eval_pipeline.datasets.entries import (
    Entry,
    Source,
    history_of,
    read_entries,
    told_apart_by_history,
)
from eval_pipeline.datasets.source_names import SourceNames, bare
from eval_pipeline.datasets.titan import DataFile
from eval_pipeline.errors import InputError, counted, some
from eval_pipeline.files.text import shown
from eval_pipeline.files.written import as_text
from eval_pipeline.notices import notice
from eval_pipeline.options import InputPath, Text, problem_at
from eval_pipeline.runtime.calls import CallError
from eval_pipeline.targets.adapters import beside
from eval_pipeline.targets.base import Ask, Target
from eval_pipeline.targets.reply import Reply, paired
from eval_pipeline.targets.rows import LayoutRow
from eval_pipeline.targets.setup import Setup

Replies = dict[str, Reply | CallError]


class RecordedTarget(Target):
    type: Literal["recorded"] = "recorded"
    file: InputPath | None = None
    columns: Columns | None = None
    sheet: Text | None = None

    icon: ClassVar[str] = "file"
    live: ClassVar[bool] = False

    @model_validator(mode="after")
    def _about_its_file(self) -> Self:
        for key in ("columns", "sheet"):
            if getattr(self, key) and not self.file:
                raise problem_at(key, "this is for a target's own file. Move it beside cases.")
        return self

    def source_files(self, case_files: list[Path]) -> list[Path]:
        return [self.file] if self.file else case_files

    def layout(self, case_files: list[Path]) -> list[LayoutRow]:
        path = self.source_files(case_files)[0]
        if (data := DataFile.read(path)) is None:
            return []
        vectors = data.embeddings.vectors if data.embeddings else {}
        listed = data.embeddings.indexed_ids if data.embeddings else None
        indexed = {} if listed is None else dict.fromkeys(vectors, False)
        indexed |= {id: True for id in listed or () if id in vectors}
        chunks = data.named_chunks(shown(path))
        return [
            *(LayoutRow(bare(id), None, text) for id, text in data.pages.items()),
            *(
                LayoutRow(bare(data.page_of(chunk)), bare(id), chunk.text or "", indexed.get(id))
                for id, chunk in chunks.items()
            ),
            *(LayoutRow("", id, "", found) for id, found in indexed.items() if id not in chunks),
        ]

    def most_at_once(self, concurrency: int) -> int:
        return 1

    @contextmanager
    def open(self, setup: Setup) -> Iterator[Ask]:
        own = self.file and Source([self.file], self.columns or {}, self.sheet)
        source = (own or setup.case_source)._replace(beside=beside.KEYS)
        name, ranked = source.name, trec.is_run(source.paths[0])
        replies = _run(source.paths[0]) if ranked else _log(source, setup, own_file=bool(self.file))
        ids = [case.id for case in setup.cases]
        if replies.keys().isdisjoint(ids) and not setup.is_partial:
            raise InputError(
                f"{name}: none of its records ({some(list(replies), 3) or 'there are none'}) is "
                f"for a case ({some(ids, 3)})."
            )
        others = sorted(replies.keys() - {*ids, *setup.suspended})
        if self.file and others and not setup.is_partial:
            notice(f"{name} has {counted(len(others), 'record')} for no case: {some(others)}.")
        # A run file has no line for a topic that retrieved nothing. In a log, a gap is a loss.
        absent = Reply(retrieved=[]) if ranked else CallError(f"{name} has no record of it.")

        def ask(case: Case) -> Reply:
            if isinstance(reply := replies.get(case.id, absent), CallError):
                raise CallError(str(reply))
            return reply

        yield ask


def _run(path: Path) -> Replies:
    return {
        topic: Reply.of({"retrieved": [{"id": id, "score": score} for score, id in ranking]})
        for topic, ranking in trec.read_run(path).items()
    }


def _log(source: Source, setup: Setup, *, own_file: bool) -> Replies:
    problems: list[str] = []
    found = read_entries(source, SourceNames((), setup.documents), problems)
    # In rag-titan's files any part may be absent, and was then not measured.
    sparse = found.dialect is TITAN
    if not (problems or sparse) and not found.fields & {"answer", "retrieved", "retrieved_texts"}:
        raise InputError(
            f"{source.name}: a recorded target needs a column named answer or retrieved. "
            "Name yours in the suite: columns: {answer: ITS NAME}"
        )
    asking: dict[str, list[str]] = {}
    for case in setup.cases:
        asking.setdefault(case.question, []).append(case.id)
    cases = {case.id: case for case in setup.cases}
    has_history = any(case.history for case in setup.cases)
    found = told_apart_by_history(found) if has_history else found
    fields = None if sparse else found.fields
    rest = _Rest(found.columns, has_no_labels=own_file and found.dialect is PLAIN)
    replies: Replies = {}
    places: dict[str, str] = {}
    for entry in found.entries:
        id, question = entry.id, str(as_text(entry.fields.get("question", "")))
        history = history_of(entry) if own_file and has_history else None
        if own_file and "id" not in entry.fields and question in asking:
            alike = [each for each in asking[question] if cases[each].history == history]
            alike = alike or asking[question]
            id = next((each for each in alike if each not in places), alike[0])
        if id in places:
            problems.append(f'{entry.place}: the case "{id}" is already recorded at {places[id]}.')
        places[id] = entry.place
        try:
            question = cases[id].question if id in cases else ""
            replies[id] = _reply(entry, fields, question, rest)
            if id in cases and history not in (None, cases[id].history):
                replies[id] = CallError("its record has another history. Record it again.")
        except CallError as error:
            problems.append(f"{entry.place}: {str(error).removeprefix('the reply: ')}")
    if problems:
        raise InputError(*problems)
    if sparse and own_file:
        _notice_other_labels(source.paths[0], found.entries, setup.cases)
    return replies


def _notice_other_labels(log: Path, entries: list[Entry], cases: list[Case]) -> None:
    """New chunks have new ids, and labels that name the old ones would score as misses."""
    labels = {case.id: set(case.expected_sources or ()) for case in cases}
    logged = ((e.id, set(map(bare, e.fields.get("expected_sources", ())))) for e in entries)
    if ids := [id for id, sources in logged if sources and labels.get(id, sources) != sources]:
        notice(
            f"{shown(log)} expects other chunks than the suite's cases do, for {some(ids)}. The "
            "cases' labels were used. To use the file's, name it under cases too."
        )


class _Rest:
    """Reads what a log's records hold beside the columns of their fields."""

    def __init__(self, columns: Mapping[str, str], *, has_no_labels: bool) -> None:
        # In a case `context` is a label, and in a function's reply it is what was retrieved.
        self._taken = {c for field, c in columns.items() if field != "context" or not has_no_labels}
        paths = [columns.get(field, "") for field in ("answer", "retrieved", "retrieved_texts")]
        ways = (path[: dot.start()] for path in paths for dot in re.finditer(r"\.", path))
        self._ways = [*dict.fromkeys(["outputs", *ways])]
        self._name = paths[1].partition("[*].")[2]

    def added_to(self, fields: dict[str, Any], entry: Entry) -> dict[str, Any]:
        holders: list[Any] = []
        for row in entry.rows:
            free = ((normalised(c), cell) for c, cell in row.items() if c not in self._taken)
            holders.append({key: _opened(key, cell) for key, cell in free if key in beside.KEYS})
            holders += (nested.opened(nested.at_path(row, way)) for way in self._ways)
        named = {key: _opened(key, entry.fields.get(key)) for key in ("messages", "other_passages")}
        objects = [each for each in holders if isinstance(each, dict)]
        return beside.with_the_rest(fields | named, objects, self._name_in)

    def _name_in(self, item: Any) -> Any:
        return nested.at_path(item, self._name) if self._name else None


def _opened(key: str, cell: Any) -> Any:
    """Return the list that a table's cell spells. Only names are split at commas and the like."""
    if isinstance(cell, str):
        with suppress(ValueError):
            return cells.names(cell.strip(), (), split=key not in beside.PASSAGE_KEYS)
    return cell


def _reply(entry: Entry, columns: set[str] | None, question: str, rest: _Rest) -> Reply | CallError:
    """Raises for a record that is malformed, and returns an error for one that records none.

    `columns` are those that every record should fill; None if any may be absent.
    """
    fields = {key: entry.fields[key] for key in REPLY_FIELDS if key in entry.fields}
    asked = str(as_text(entry.fields.get("question", "")))
    if asked and question and asked.split() != question.split():
        return CallError("its record is for another question. Record it again.")
    if fields.get("error"):
        return CallError(str(fields["error"]))
    if columns is None:
        return Reply.of({**fields, "sparse": True})
    if "answer" in columns and "answer" not in fields:
        return CallError("its record has no answer.")
    retrieved = paired(fields.get("retrieved"), text=fields.get("retrieved_texts"))
    if retrieved is None and columns & {"retrieved", "retrieved_texts"}:
        retrieved = []
    return Reply.of(rest.added_to({**fields, "retrieved": retrieved}, entry))
