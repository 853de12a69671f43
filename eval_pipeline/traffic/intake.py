"""Reading what is new into the store.

New steps wait in a scratch database, where the stored steps of the same traces join them, so memory
holds one trace or one batch at a time. A file counts as read only once its turns are stored, and
storing a step again changes nothing. So after a kill, the next command finishes the work.
"""

import json
import pickle
import secrets
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from itertools import groupby, islice
from operator import itemgetter
from pathlib import Path
from time import time
from typing import Any, NamedTuple

from pydantic import BaseModel, Field, TypeAdapter, ValidationError
from pydantic_core import PydanticSerializationError, to_json

from eval_pipeline.datasets.documents import Document
from eval_pipeline.errors import InputError, counted
from eval_pipeline.files.json import each_text
from eval_pipeline.files.text import read_bytes, shown
from eval_pipeline.files.writing import write_atomically
from eval_pipeline.notices import notice
from eval_pipeline.progress import watcher
from eval_pipeline.store import traffic as tables
from eval_pipeline.store.store import Store
from eval_pipeline.store.tables import Table
from eval_pipeline.store.traffic import BATCH, STEPS, TURN_SCORES, TURNS, StoredStep, Turn
from eval_pipeline.suite.model import Suite
from eval_pipeline.traffic.assembly import Trace, turn_of
from eval_pipeline.traffic.exports import parts_of
from eval_pipeline.traffic.logs import Log
from eval_pipeline.traffic.masking import MASK, Masker
from eval_pipeline.traffic.pages import Pages
from eval_pipeline.traffic.sources import File, Mark, Reading, Source
from eval_pipeline.traffic.steps import RecordError, Step

MOST_NAMED = 20
_OF_A_DAY: tuple[Table[Any], ...] = (TURN_SCORES, TURNS, STEPS)
_STEP = TypeAdapter(Step)
_MISSHAPEN = (TypeError, AttributeError, LookupError, ValueError, RecursionError, OverflowError)
_SCHEMA = """
    PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -60000;
    CREATE TABLE steps (trace, span, digest, step, turn, day);
    CREATE TABLE strays (parent, span, digest, step, turn, day);
    CREATE TABLE made (day, turn, is_altered, rows, steps);
    CREATE TABLE moved (day, turn);
"""
"""A stored step has a `turn` and a `day`. A stray is feedback that names a span and no trace."""


class State(BaseModel):
    """What the store remembers between readings."""

    salt: str = Field(default_factory=lambda: secrets.token_hex(16))
    columns: dict[str, str | None] = {}
    files: dict[str, Mark] = {}
    highest: dict[str, float] = {}
    """The highest rating under each name."""

    @classmethod
    def of(cls, folder: Path) -> "State":
        file = folder / "read.json"
        try:
            return cls.model_validate_json(read_bytes(file)) if file.exists() else cls()
        except ValidationError:
            raise InputError(f"{shown(file)}: damaged. Delete it, and all is read again.") from None

    def save(self, folder: Path) -> None:
        write_atomically(folder / "read.json", self.model_dump_json().encode())


@dataclass
class Intake:
    """What one reading came to."""

    files: int = 0
    added: int = 0
    updated: int = 0
    damaged: int = 0
    named: list[str] = field(default_factory=list)
    """The first of the damaged records, each with its place and its fault."""
    days: set[date] = field(default_factory=set)
    answers: dict[str, str] = field(default_factory=dict)
    """By turn: the answers that masking changed, for the checks. They are never stored."""


class _Held(NamedTuple):
    """A step of the trace in hand."""

    step: Step
    digest: str
    is_new: bool
    places: set[tuple[str, str]]
    """The turns and days under which it is stored."""


def unread_files(suite: Suite) -> list[File]:
    state = State.of(tables.traffic_folder(Store(suite.store_path), suite.name))
    return _unread(suite, state, Source(suite).files() or [])


def _unread(suite: Suite, state: State, files: Iterable[File]) -> list[File]:
    if suite.traffic and suite.traffic.columns != state.columns:
        state.files, state.columns = {}, suite.traffic.columns
    return [f for f in files if f.key not in state.files or state.files[f.key].stamp != f.stamp]


def take_in(suite: Suite, store: Store, documents: Sequence[Document]) -> Intake:
    """Read the suite's new traffic. The caller holds the store's lock `traffic`."""
    source, folder = Source(suite), tables.traffic_folder(store, suite.name)
    if (files := source.files()) is None:
        told = f"traffic: {source.name} does not exist. Paths are relative to the suite file."
        if not tables.day_folders(store, suite.name):
            raise InputError(told)
        notice(told)
        return Intake()
    state = State.of(folder)
    if not (unread := _unread(suite, state, files)):
        return Intake()
    state.save(folder)  # The salt must outlive a kill.
    # SQLite unlinks a database with no name as it opens it, so no kill leaves unmasked text behind.
    with closing(sqlite3.connect("")) as scratch:
        scratch.executescript(_SCHEMA)
        merger = _Merger(suite, store, documents, state, scratch)
        watcher().begin("reading", len(unread))
        for file in unread:
            merger.read(source, file)
            watcher().advance()
        merger.store()
    state.files = {file.key: state.files[file.key] for file in files if file.key in state.files}
    state.save(folder)
    return merger.intake


def _encoded(step: Step) -> bytes:
    try:
        return to_json(step, inf_nan_mode="null")
    except PydanticSerializationError:  # A stream that was cut may end in half of a character.
        whole = each_text(step, lambda text: text.encode(errors="replace").decode(), bool)
        return json.dumps(whole).encode()


class _Merger:
    def __init__(
        self,
        suite: Suite,
        store: Store,
        documents: Sequence[Document],
        state: State,
        scratch: sqlite3.Connection,
    ) -> None:
        self._state, self._db, self._refusals = state, scratch, tuple(suite.refusals)
        self._folder = tables.traffic_folder(store, suite.name)
        self._days = tables.day_folders(store, suite.name)
        self._kept_from = tables.kept_from(self._folder).isoformat()
        self._masker = Masker(state.salt, documents, is_on=not suite.traffic or suite.traffic.mask)
        self._pages = Pages(documents, suite.whereabouts)
        self._too_old = self._unasked = self._waiting = 0
        self.intake = Intake()

    def read(self, source: Source, file: File) -> None:
        reading, log = (
            Reading(source, file, self._state.files.get(file.key)),
            Log(self._state.columns),
        )
        damaged, is_of_use, when = self.intake.damaged, False, file.modified or time()
        for unit, number, record in reading:
            try:
                if not isinstance(record, dict):
                    is_fault = isinstance(record, RecordError)
                    raise record if is_fault else RecordError("it is no object with keys")
                if (parts := parts_of(record)) is None:
                    self._add(log.steps(record, number), when)
                for part in parts or ():
                    try:
                        self._add(part(), when)
                    except _MISSHAPEN as error:
                        self._damage(file, unit, number, error)
                is_of_use = True
            except _MISSHAPEN as error:
                self._damage(file, unit, number, error)
        self.intake.files += 1
        if is_of_use or damaged == self.intake.damaged:  # If not, it is named until it is fixed.
            self._state.files[file.key] = reading.mark

    def _damage(self, file: File, unit: str, number: int, error: Exception) -> None:
        self.intake.damaged += 1
        if len(self.intake.named) < MOST_NAMED:
            fault = error if isinstance(error, RecordError) else "a part of it has the wrong shape"
            place = f"{file.name}, {unit} {number}" if unit else file.name
            self.intake.named.append(self._masker.text(f"{place}: {fault}.") or "")

    def _add(self, steps: Iterable[Step], when: float) -> None:
        """`when` is the time of a step that tells none. It is no part of the step's digest."""
        for step in steps:
            if (rating := step.rating) and rating.value and not rating.is_share:
                highest = self._state.highest
                highest[rating.name] = max(highest.get(rating.name, 1), rating.value)
            if "@" in step.trace:
                step = step._replace(trace=self._masker.id(step.trace))
            digest = self._masker.hashed(encoded := _encoded(step))
            if step.start is None:
                encoded = _encoded(step._replace(start=when))
            table = "steps" if step.trace else "strays"
            row = step.trace or step.parent, step.id, digest, encoded
            self._db.execute(f"INSERT INTO {table} VALUES (?, ?, ?, ?, NULL, NULL)", row)

    def _stored(self, key: str, wanted: str) -> Iterator[tuple[str, StoredStep]]:
        """Yield each day's stored steps whose column `key` is among what that query gives."""
        import pyarrow as pa

        if not self._days:
            return
        rows, chunks = self._db.execute(wanted), []
        while ids := [id for (id,) in islice(rows, 50_000)]:
            chunks.append(pa.array(ids, pa.string()))
        for day, folder in self._days.items() if chunks else ():
            is_wanted = tables.among(STEPS, folder, key, pa.chunked_array(chunks))
            if any(chunk.true_count for chunk in is_wanted.chunks):
                for batch in tables.filtered(STEPS, folder, is_wanted):
                    yield from ((day.isoformat(), row) for row in STEPS.rows(batch))

    def _gather(self) -> None:
        """Give each stray its trace, if that is known now, and fetch the traces' stored steps."""
        db = self._db
        for day, row in self._stored("trace_id", "SELECT ''"):
            parent, kept = _STEP.validate_json(row.step).parent, (row.digest, row.step, row.turn_id)
            db.execute(
                "INSERT INTO strays VALUES (?, ?, ?, ?, ?, ?)", (parent, row.span_id, *kept, day)
            )
        db.execute(
            "CREATE TABLE homes AS SELECT DISTINCT span AS parent, trace FROM steps"
            " WHERE span IN (SELECT parent FROM strays)"
        )
        for _, row in self._stored("span_id", "SELECT parent FROM strays WHERE day IS NULL"):
            db.execute("INSERT INTO homes VALUES (?, ?)", (row.span_id, row.trace_id))
        db.execute(
            "INSERT INTO steps SELECT coalesce(trace, '/' || parent), span, digest, step, turn, day"
            " FROM strays LEFT JOIN (SELECT parent, min(trace) AS trace FROM homes GROUP BY parent)"
            " USING (parent) ORDER BY strays.rowid"
        )
        for day, row in self._stored("trace_id", "SELECT DISTINCT trace FROM steps"):
            kept = row.digest, row.step, row.turn_id
            db.execute(
                "INSERT INTO steps VALUES (?, ?, ?, ?, ?, ?)",
                (row.trace_id, row.span_id, *kept, day),
            )

    def store(self) -> None:
        self._gather()
        db = self._db
        db.execute("CREATE INDEX by_trace ON steps (trace)")
        watcher().begin(
            "turns", db.execute("SELECT count(DISTINCT trace) FROM steps").fetchone()[0]
        )
        rows = db.execute("SELECT * FROM steps ORDER BY trace, rowid")
        for trace, own in groupby(rows, itemgetter(0)):
            for id, held in _by_turn(trace, _held(own)).items():
                self._make(trace, id, held)
            watcher().advance()
        db.execute("CREATE INDEX by_day ON made (day, turn, is_altered)")
        # A turn that moves to another day leaves the old one last, so a kill loses nothing.
        for (day,) in db.execute("SELECT DISTINCT day FROM made").fetchall():
            self._write(day)
        for day, turns in groupby(db.execute("SELECT * FROM moved ORDER BY day"), itemgetter(0)):
            ids = [id for _, id in turns]
            for table in _OF_A_DAY:
                tables.rewrite(table, self._folder / day, ids)
        if self._too_old:
            notice(f"Left out, as their days were pruned: {counted(self._too_old, 'turn')}.")
        if self._waiting:
            notice(
                f"Feedback on {counted(self._waiting, 'unknown turn')} is kept for when it comes."
            )
        if self._unasked:
            notice(
                f"No question was found in {counted(self._unasked, 'trace')}. More of their spans "
                "may come, or the instrumentor may not be set to capture content."
            )

    def _make(self, trace: str, id: str, held: list[_Held]) -> None:
        """Note the turn that these steps make, unless the store has it just so."""
        spans = [each.step for each in held if each.step.kind != "feedback"]
        start = min(step.start or 0 for step in spans or [each.step for each in held])
        day = datetime.fromtimestamp(start, UTC).date().isoformat()
        if not any(each.is_new or each.places != {(id, day)} for each in held):
            return
        if day < self._kept_from:
            self._too_old += bool(spans)
            return
        is_flat = len(spans) == 1 and spans[0].kind == "turn"
        slim = {} if is_flat else {step.id: step for step in Trace(spans).slimmed()}
        steps = [slim.get(each.step.id, each.step) for each in held]
        steps = [self._masker.step(s) if h.is_new else s for s, h in zip(steps, held, strict=True)]
        turn = self._turn(id, steps, is_flat) if spans else None
        self._unasked += not turn and any(step.kind != "other" for step in spans)
        self._waiting += not spans
        was_known = any(each.places and each.step.kind != "feedback" for each in held)
        is_altered = any(each.step.kind != "feedback" and each.is_new for each in held)
        if turn:
            self.intake.updated += was_known
            self.intake.added += not was_known
            self.intake.days.add(turn.asked_at.date())
            if MASK.search(turn.answer or ""):
                answer = (spans[0] if is_flat else Trace(spans).as_one()).answer
                if answer and answer != turn.answer:
                    self.intake.answers[id] = answer
        home = "" if trace.startswith("/") and not steps[0].trace else trace
        stored = [(id, home, s.id, h.digest, _encoded(s)) for s, h in zip(steps, held, strict=True)]
        row = day, id, is_altered, turn and pickle.dumps(_bare(turn)), pickle.dumps(stored)
        self._db.execute("INSERT INTO made VALUES (?, ?, ?, ?, ?)", row)
        for old, then in {place for each in held for place in each.places} - {(id, day)}:
            self._db.execute("INSERT INTO moved VALUES (?, ?)", (then, old))

    def _turn(self, id: str, steps: list[Step], is_flat: bool) -> Turn | None:
        spans = [step for step in steps if step.kind != "feedback"]
        ratings = sorted((s for s in steps if s.kind == "feedback"), key=lambda s: s.start or 0)
        whole = spans[0] if is_flat else Trace(spans).as_one()
        return turn_of(id, whole, ratings, self._pages, self._state.highest, self._refusals)

    def _write(self, day: str) -> None:
        """The steps go last: until they are stored, their turns are made again."""
        db, folder = self._db, self._folder / day

        def column(name: str, condition: str = "1") -> Iterator[Any]:
            query = f"SELECT {name} FROM made WHERE day = ? AND {condition} ORDER BY turn"
            return (value for (value,) in db.execute(query, (day,)))

        def in_batches(rows: Iterator[Any]) -> Iterator[list[Any]]:
            return iter(lambda: [*islice(rows, BATCH)], [])

        if TURN_SCORES.file(folder).exists():
            tables.rewrite(TURN_SCORES, folder, [*column("turn", "is_altered")])
        ids, turns = [*column("turn")], map(pickle.loads, column("rows", "rows IS NOT NULL"))
        tables.rewrite(TURNS, folder, ids, in_batches(turns))
        steps = (row for blob in column("steps") for row in pickle.loads(blob))
        tables.rewrite(STEPS, folder, ids, in_batches(steps))


def _bare(turn: Turn) -> tuple[Any, ...]:
    """Return the turn as plain tuples, which are pickled several times faster."""
    cells: list[Any] = [*turn]
    for at in map(Turn._fields.index, ("history", "passages", "other_passages")):
        cells[at] = cells[at] and [*map(tuple, cells[at])]
    return tuple(cells)


def _held(rows: Iterable[tuple[Any, ...]]) -> list[_Held]:
    """Return one version of each step: the last that was read, or else the stored one."""
    new: dict[str, tuple[str, bytes]] = {}
    old: dict[str, tuple[str, bytes]] = {}
    places: dict[str, set[tuple[str, str]]] = {}
    for _, span, digest, encoded, turn, day in rows:
        (new if day is None else old)[span] = digest, encoded
        if day is not None:
            places.setdefault(span, set()).add((turn, day))
    held = []
    for span, (digest, encoded) in (old | new).items():
        is_new = span not in old or old[span][0] != digest
        step = _STEP.validate_json(encoded if is_new else old[span][1])
        held.append(_Held(step, digest, is_new, places.get(span, set())))
    return held


def _by_turn(trace: str, held: list[_Held]) -> dict[str, list[_Held]]:
    """A trace is one turn. A log may give one id to several, and the later ones get a suffix."""
    whole = [each for each in held if each.step.kind == "turn"]
    if not whole or len(held) == 1:
        return {trace: held}
    whole.sort(key=lambda each: each.step.start or 0)
    spans = [each for each in held if each.step.kind not in ("turn", "feedback")]
    stored = (each for each in whole if any(id == trace for id, _ in each.places))
    owner = None if spans else next(stored, whole[0])
    ids = [trace if each is owner else f"{trace}~{each.step.id[:8]}" for each in whole]
    turns = {id: [each] for id, each in zip(ids, whole, strict=True)}
    turns |= {trace: spans} if spans else {}
    for each in (each for each in held if each.step.kind == "feedback"):
        starts = zip(ids, (one.step.start or 0 for one in whole), strict=True)
        earlier = [id for id, start in starts if start <= (each.step.start or 0)]
        turns[trace if spans else (earlier or ids[:1])[-1]].append(each)
    return turns
