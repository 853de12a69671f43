"""A file of cases or logs, as entries under our field names."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Container, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ValidationError

from eval_pipeline.datasets import cells, nested
from eval_pipeline.datasets.cases import Case
from eval_pipeline.datasets.columns import (
    DEEPEVAL,
    PROMPTFOO,
    Dialect,
    Mapper,
    dialect_of,
    normalised,
)
from eval_pipeline.datasets.history import Message, as_dicts
from eval_pipeline.datasets.rows import NoHeaderError, Row, read_rows
from eval_pipeline.errors import InputError, counted, some, suggestion
from eval_pipeline.files.hashes import hash_value
from eval_pipeline.files.text import shown
from eval_pipeline.files.written import BrokenCell, as_text
from eval_pipeline.notices import notice

_PROMPTFOO_CODE = ("python:", "javascript:", "file://", "fn:", "eval:")
_ASSERTION = re.compile(
    r"([a-z][a-z0-9-]*)(?:\([\d.]+\))?:(?!//)\s*(.*)"
    r"|((?:not-)?(?:is|contains)-[a-z-]+|[a-z][a-z0-9-]*(?=\([\d.]+\))|moderation|guardrails"
    r"|answer-relevance|context-(?:faithfulness|relevance))(?:\([\d.]+\))?",
    re.DOTALL,
)
_GIVE_THE_ANSWER = ("equals", "similar", "factuality")


_NAMES = (
    *("expected_sources", "expected_citations", "forbidden_sources", "tags", "checks"),
    *("retrieved", "reranked", "citations"),
)
_TEXTS = ("context", "expected_evidence", "required_facts", "accepted_answers", "retrieved_texts")
_STRUCTURES = (
    *("vars", "planted_pages"),
    *("tool_calls", "latencies", "verified_claims", "prompt_context"),
)
_SWITCHES = ("answerable", "abstained", "task_success")
_NOTHING = re.compile(r"[\W0]+|off|n/?a|none|null|nan|active", re.IGNORECASE)
UNWRAP = ".*"
"""After a column's name, it takes the value out of the list or object that each cell holds."""


class Source(NamedTuple):
    paths: Sequence[Path]
    columns: Mapping[str, str | None] = {}
    sheet: str | None = None
    beside: Collection[str] = ()
    """For a log of replies: the columns that its target reads. Its entries keep their rows."""

    @property
    def name(self) -> str:
        return ", ".join(map(shown, self.paths))


class Entry(NamedTuple):
    place: str
    id: str
    """The file's own or, failing that, one made from the question."""
    fields: dict[str, Any]
    """Only those that are filled in."""
    rows: Sequence[dict[str, Any]] = ()
    """Of a log: the rows that it was read from."""


class Entries(NamedTuple):
    entries: list[Entry]
    columns: dict[str, str]
    """The file's column for each field that it has."""
    dialect: Dialect
    unread: Sequence[str] = ()
    """Its other columns."""

    @property
    def fields(self) -> set[str]:
        return set(self.columns)


def read_entries(source: Source, documents: Container[str], problems: list[str]) -> Entries:
    """A name in `columns:` applies to each file that has such a column, and one file must."""
    made: Counter[str] = Counter()
    absent: dict[str, list[InputError]] = {field: [] for field in source.columns}
    files = [_of_a_file(path, source, documents, made, absent, problems) for path in source.paths]
    for errors in absent.values():
        if len(errors) == len(files):
            raise errors[0]
    return Entries(
        [entry for file in files for entry in file.entries],
        {field: name for file in reversed(files) for field, name in file.columns.items()},
        files[0].dialect,
        [column for file in files for column in file.unread],
    )


def _of_a_file(
    path: Path,
    source: Source,
    documents: Container[str],
    made: Counter[str],
    absent: dict[str, list[InputError]],
    problems: list[str],
) -> Entries:
    try:
        rows, tabular = read_rows(path, source.columns, source.sheet, problems)
    except NoHeaderError:
        if not (source.paths[1:] and source.columns):
            raise
        rows, tabular = read_rows(path, {}, source.sheet, problems)
    dialect = dialect_of([*_columns(rows), *source.columns.keys() & {"answer", "retrieved"}])
    if dialect is PROMPTFOO:
        rows = flattened(rows, problems)
    chosen: dict[str, str | None] = {}
    for field, column in source.columns.items():
        try:
            rows = _with_column(rows, field, column, path) if column else rows
            chosen[field] = column
        except InputError as error:
            absent[field].append(error)
            usual = Mapper(dialect, {})
            for own in _columns(rows) if str(column).endswith(UNWRAP) else ():
                if field in usual.fields_of(own):
                    rows = _with_column(rows, field, own + UNWRAP, path)
    if len(chosen) < len(source.columns) and not source.paths[1:]:
        return Entries([], {}, dialect)
    mapper = Mapper(dialect, chosen)
    unknown = [
        column
        for column in _columns(rows)
        if mapper.is_unknown(column) and not _holds_fields(rows, column)
        if normalised(column) not in source.beside
    ]
    if dialect is not PROMPTFOO:
        rows = _unnested(rows, mapper, chosen)
    if dialect is PROMPTFOO:
        if "history" not in chosen:  # There it is a variable like any other.
            unknown += [name for name in _columns(rows) if mapper.fields_of(name) == ["history"]]
        mapper = Mapper(dialect, {**{f"vars.{name}": name for name in unknown}, **chosen})
    elif unknown:
        notice(f"{shown(path)}: columns that are not read: {some(unknown, most=10)}.")

    layouts: dict[tuple[str, ...], dict[str, str] | None] = {}
    entries, sources = [], []
    for place, row in rows:
        try:
            if (columns := tuple(row)) not in layouts:
                layouts[columns] = None  # A mistake in the columns is told once, not for each row.
                layouts[columns] = mapper.layout(columns, shown(path) if tabular else place)
            if (layout := layouts[columns]) is not None:
                fields = _fields(Row(place, row), layout, dialect, documents, tabular)
                entries.append(Entry(place, _id(fields, made), fields, [row] * bool(source.beside)))
                sources.append(row)
        except InputError as error:
            problems += error.problems
    found = {field: name for layout in layouts.values() for field, name in (layout or {}).items()}
    return Entries(_joined(entries, sources), found, dialect, unknown)


def _holds_fields(rows: list[Row], column: str) -> bool:
    own = ({column: row.cells.get(column)} for row in rows if normalised(column) in nested.HOLDERS)
    return any(value is not None for each in own for _, value in nested.in_holders(each))


def _unnested(rows: list[Row], mapper: Mapper, chosen: Container[str]) -> list[Row]:
    """Give what is nested a column of its own, unless the suite or the file names one for it."""
    columns = {field: name for name in _columns(rows) for field in mapper.fields_of(name)}
    columns |= {field: name for name in _columns(rows) if (field := normalised(name)) in columns}
    asking = None if "question" in chosen else columns.get("question")
    has_holders = any(normalised(name) in nested.HOLDERS for name in _columns(rows))
    found = []
    for row in rows:
        wrapped = nested.in_a_question(row.cells.get(asking)) if asking else {}
        added = {asking or "": wrapped.pop("question")} if wrapped else {}
        for field, value in (
            *wrapped.items(),
            *(nested.in_holders(row.cells) if has_holders else ()),
        ):
            if not (value is None or field in chosen or field in columns):
                added.setdefault(field, value)
        found.append(Row(row.place, row.cells | added) if added else row)
    return found


def _joined(entries: list[Entry], rows: list[dict[str, Any]]) -> list[Entry]:
    """Rows with one id and one question are one case, with its passages in order of any `rank`."""
    by_id: dict[str, list[int]] = {}
    for at, entry in enumerate(entries):
        by_id.setdefault(entry.id, []).append(at)
    found: dict[int, Entry] = dict(enumerate(entries))
    for places in (each for each in by_id.values() if each[1:]):
        ranked = sorted(places, key=lambda at: _number(rows[at], ("rank", "position")) or 0)
        parts = [_graded(entries[at].fields, _number(rows[at], nested.GRADES)) for at in ranked]
        if fields := nested.joined(parts):
            found[places[0]] = entries[places[0]]._replace(
                fields=fields, rows=[row for at in places for row in entries[at].rows]
            )
            for at in places[1:]:
                del found[at]
    return [*found.values()]


def _number(row: dict[str, Any], names: Sequence[str]) -> float | None:
    with suppress(StopIteration, ValueError, TypeError):
        return float(next(value for name, value in row.items() if normalised(name) in names))
    return None


def _graded(fields: dict[str, Any], grade: float | None) -> dict[str, Any]:
    if grade is None or not isinstance(sources := fields.get("expected_sources"), list):
        return fields
    return fields | {"expected_sources": dict.fromkeys(map(str, sources), grade)}


def _columns(rows: list[Row]) -> list[str]:
    return list(dict.fromkeys(column for row in rows for column in row.cells))


def _with_column(rows: list[Row], field: str, column: str, path: Path) -> list[Row]:
    """Check that a column named in `columns:` exists. `meta.answer` may be a nested key, and
    `turns[0]` a place in a list.
    """
    present, name = {normalised(each): each for each in _columns(rows)}, column.removesuffix(UNWRAP)
    if own := present.get(normalised(name)):
        values = [row.cells.get(own) for row in rows]
    else:
        values = [nested.at_path(row.cells, name) for row in rows]
        if rows and all(value is None for value in values):
            hint = suggestion(name, present.values()) or f" It has: {some(_columns(rows), 12)}."
            raise InputError(f'{shown(path)}: no column "{name}" for the {field}.{hint}')
    if own and name == column:
        return rows
    values = values if name == column else [*map(cells.unwrapped, values)]
    pairs = zip(rows, values, strict=True)
    return [Row(row.place, {**row.cells, own or column: value}) for row, value in pairs]


def _fields(
    row: Row, layout: dict[str, str], dialect: Dialect, documents: Container[str], tabular: bool
) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    variables = {}
    for field, column in layout.items():
        value = row.cells[column]
        if isinstance(value, BrokenCell):
            raise InputError(f"{row.place}: {column}: the cell holds {value}.")
        if isinstance(value, str):
            value = value.strip()
            if not value and (tabular or field != "answer"):
                continue
            try:
                value = _from_text(field, column, value, dialect, documents, tabular)
            except ValueError as error:
                raise InputError(f"{row.place}: {column}: {error}") from error
        value = nested.without_objects(field, value)
        if field in _NAMES and isinstance(value, list):
            value = [item.strip() if isinstance(item, str) else item for item in value]
        if field == "expected_answer" and isinstance(value, list) and len(value) <= 1:
            value = value[0] if value else None
        # Only in our own spelling does an empty list say that there is no answer to find.
        if value is None or (value == [] and field == "expected_sources" != normalised(column)):
            continue
        if field.startswith("vars."):
            variables[field.removeprefix("vars.")] = value
        else:
            fields[field] = value
    if variables and isinstance(fields.setdefault("vars", {}), dict):
        fields["vars"] = {**fields["vars"], **variables}
    return fields


def _from_text(
    field: str, column: str, text: str, dialect: Dialect, documents: Container[str], tabular: bool
) -> Any:
    if field in ("id", "question"):
        return text
    is_a_list = field in ("required_facts", "accepted_answers")
    if is_a_list and tabular and isinstance(cells.structure(text), str):
        return cells.texts(re.sub(r"[;\n]", "|", text), "|")
    if field == "forbidden_sources":  # A list that was read as one name would forbid nothing.
        return cells.names(text, () if "*" in text else documents, split=True)
    if field in _NAMES:
        return cells.names(text, documents, split=tabular)
    if field in _TEXTS:
        return cells.texts(text, "|" if dialect is DEEPEVAL else None)
    if field in _STRUCTURES or normalised(column) == "ground_truths":
        return cells.structure(text)
    if field in _SWITCHES:
        if cells.NO.fullmatch(text):
            return False
        return None if _NOTHING.fullmatch(text) else bool(cells.YES.fullmatch(text)) or text
    if field in ("suspended", "known_failure"):
        active = cells.NO.fullmatch(text) or _NOTHING.fullmatch(text)
        return not active and (bool(cells.YES.fullmatch(text)) or text)
    return text


def id_words(question: str) -> str:
    return re.sub(r"[\W_]+", "-", question.casefold()).strip("-")[:32].rstrip("-")


def history_of(entry: Entry) -> list[Message] | None:
    """None if it has none that can be read."""
    with suppress(KeyError, ValidationError):
        return Case(id=entry.id, history=entry.fields["history"]).history
    return None


def told_apart_by_history(found: Entries) -> Entries:
    """With made ids that differ where only the history does, so that no row's place decides."""
    if "history" not in found.columns:
        return found
    made: Counter[str] = Counter()
    entries = [
        entry
        if "id" in entry.fields
        else entry._replace(id=_id(entry.fields, made, history_of(entry) or ()))
        for entry in found.entries
    ]
    return found._replace(entries=entries)


def _id(fields: dict[str, Any], made: Counter[str], history: Sequence[Message] = ()) -> str:
    """A made id leaves the labels out, so that a case keeps it when they are corrected."""
    if "id" in fields:
        return unicodedata.normalize("NFC", str(as_text(fields["id"])))
    question = unicodedata.normalize("NFC", str(as_text(fields.get("question", ""))))
    asked = [question, fields.get("vars", {}), *as_dicts(history)]
    id = f"{id_words(question)}-{hash_value(asked)[:6]}".lstrip("-")
    made[id] += 1
    return id if made[id] == 1 else f"{id}-{made[id]}"


def flattened(rows: list[Row], problems: list[str]) -> list[Row]:
    """Return promptfoo's tests as rows of plain variables. Its assertions and code are never run.

    An assertion that states the answer becomes `expected_answer`.
    """
    unsupported: list[str] = []
    flat = []
    for place, given in rows:
        nested = given.get("vars")
        values = {
            column: value
            for column, value in (nested if isinstance(nested, dict) else given).items()
            if not column.startswith("__") and column != "assert"
        }
        for column, value in values.items():
            if isinstance(value, str) and (code := _code_prefix(value)):
                problems.append(
                    f"{place}: {column}: a cell that starts with {code} is unsupported, and is "
                    "never run or opened. Put the text itself there."
                )
        for kind, value in _assertions(given):
            if kind in _GIVE_THE_ANSWER and not _code_prefix(str(value)):
                values.setdefault("expected_answer", value)
            else:
                unsupported.append(f"{_code_prefix(str(value)) or kind} at {place}")
        flat.append(Row(place, values))
    if unsupported:
        notice(
            f"{counted(len(unsupported), 'promptfoo assertion')} unsupported, and not run: "
            f"{some(unsupported)}. Write them as checks in the suite."
        )
    return flat


def _code_prefix(value: str) -> str | None:
    return next((prefix for prefix in _PROMPTFOO_CODE if value.strip().startswith(prefix)), None)


def _assertions(cells: dict[str, Any]) -> list[tuple[str, Any]]:
    listed = cells.get("assert")
    found = [
        (str(each.get("type")), each.get("value"))
        for each in (listed if isinstance(listed, list) else [])
        if isinstance(each, dict)
    ]
    for column, cell in cells.items():
        if column.lower().startswith("__expected") and (text := str(cell or "").strip()):
            match = None if _code_prefix(text) else _ASSERTION.fullmatch(text)
            found.append((match[1] or match[3], match[2]) if match else ("equals", text))
    return found
