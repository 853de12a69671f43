"""A flat log, in which each record is a whole turn, or feedback on one."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from itertools import zip_longest
from typing import Any

from pydantic import TypeAdapter, ValidationError

from eval_pipeline.datasets import cells
from eval_pipeline.datasets.columns import normalised
from eval_pipeline.datasets.history import History
from eval_pipeline.errors import some
from eval_pipeline.files.hashes import hash_bytes
from eval_pipeline.notices import notice
from eval_pipeline.runtime.calls import CallError
from eval_pipeline.store.traffic import Said
from eval_pipeline.suite.traffic import LOG_COLUMNS
from eval_pipeline.targets.adapters.transcripts import calls_in
from eval_pipeline.targets.reply import Reply
from eval_pipeline.traffic import payloads
from eval_pipeline.traffic.feedback import rating
from eval_pipeline.traffic.payloads import decoded
from eval_pipeline.traffic.steps import Call, Found, RecordError, Step, amount, name_of, seconds

_SECONDS_IN_A_DAY = 86_400
_HISTORY: TypeAdapter[History] = TypeAdapter(History)
_OF_A_REPLY = ("tool_calls", "citations", "abstained")
_NO_ERROR = ("false", "0", "no", "none", "null", "nan")
_WITHIN = ("metadata", "meta", "usage", "extra")
"""The keys of a record whose own keys count as columns too."""


class Log:
    """Reads the records of one file."""

    def __init__(self, chosen: Mapping[str, str | None]) -> None:
        self._chosen = chosen
        self._layout = lru_cache(maxsize=256)(self._layout_of)
        self._seen = Counter[str]()

    def _layout_of(self, columns: tuple[str, ...]) -> dict[str, list[str]]:
        """Return the columns that may hold each field, the likeliest first."""
        named = {normalised(column): column for column in columns}
        taken = {normalised(column) for column in self._chosen.values() if column}
        layout = {}
        for field, usual in LOG_COLUMNS.items():
            own = [normalised(self._chosen[field] or "")] if field in self._chosen else None
            names = own or [name for name in usual if name not in taken]
            if found := [named[name] for name in names if name in named]:
                layout[field] = found
        return layout

    def _cells(self, record: dict[str, Any]) -> dict[str, Any]:
        for key in _WITHIN:
            if key in record and isinstance(inner := decoded(record[key]), dict):
                record = inner | record
        for path in (column for column in self._chosen.values() if column and "." in column):
            value: Any = record
            for key in path.split("."):
                value = value.get(key) if isinstance(value := decoded(value), dict) else None
            record = {path: value} | record
        return record

    def steps(self, record: dict[str, Any], number: int) -> Iterator[Step]:
        """`number` is the record's place in its file."""
        record, fields = self._cells(record), dict[str, Any]()
        layout = self._layout(tuple(record))
        for field, columns in layout.items():
            for column in columns:
                if (value := record[column]) is not None and value != "":
                    fields[field] = value
                    break
        get, id = fields.get, name_of(fields.get("id"))
        time, rated = seconds(get("asked_at")), None
        if "feedback" in fields or "comment" in fields:
            given = (c for c in layout.get("feedback", ()) if record[c] == get("feedback"))
            rated = rating(normalised(next(given, "")), decoded(get("feedback")), get("comment"))
        question, history, answer = _exchange(fields)
        if not question:
            if not (id and rated) or answer:
                raise RecordError(
                    f"it has no question among its keys ({some([*record], 8)}). If one holds it, "
                    "say so in the suite: traffic: {path: …, columns: {question: ITS NAME}}"
                )
            yield Step(id, f"{rated.name}//{time or ''}", "feedback", start=time, rating=rated)
            return
        error, passages = get("error"), _passages(fields)
        error = str(error) if error and str(error).lower() not in _NO_ERROR else None
        # An empty cell says that there was none, where an absent one does not tell.
        if answer is None and not error and _is_blank(record, layout.get("answer", ())):
            answer = ""
        if passages is None and _is_blank(record, layout.get("retrieved", ())):
            passages = []
        key, session = _hash(time, question), name_of(get("session"))
        if id is None:
            # Without a time of day, only its place tells a record from another that says the same.
            place = None if time and time % _SECONDS_IN_A_DAY else number
            self._seen[id := _hash(key, answer, session, get("user"), place)] += 1
            id += f"-{self._seen[id]}" * (self._seen[id] > 1)
        step = Step(
            id,
            key,
            "turn",
            start=time,
            latency_ms=_amount(fields, "latency_ms"),
            question=question,
            history=history,
            answer=answer,
            passages=passages,
            error=error,
            rating=rated,
            session=session,
            user=name_of(get("user")),
            input_tokens=_amount(fields, "input_tokens"),
            output_tokens=_amount(fields, "output_tokens"),
            cost_usd=_amount(fields, "cost_usd"),
            model=name_of(get("model")),
            version=name_of(get("version")),
            other_passages=_beside(record, layout, fields),
            tags=_tags(record, layout["tags"]) if "tags" in fields else None,
        )
        if "tool_calls" not in fields and (calls := _calls_of_the_turn(get("messages"))):
            fields["tool_calls"] = calls
        yield step if fields.keys().isdisjoint(_OF_A_REPLY) else _with_details(step, fields)


def _is_blank(record: dict[str, Any], columns: Iterable[str]) -> bool:
    return any(record[column] == "" for column in columns)


def _amount(fields: dict[str, Any], field: str) -> float | None:
    if field not in fields:
        return None
    if (found := amount(fields[field])) is None:
        notice(
            f"Some turns have a {field} that is no plain number, such as 1200.5. It is left out."
        )
    return found


def _hash(*values: object) -> str:
    return hash_bytes(ascii(values).encode())[:16]


def _exchange(fields: dict[str, Any]) -> tuple[str | None, list[Said] | None, str | None]:
    """Return the question, the history and the answer. A text is taken as it is written."""
    question, answer, history = fields.get("question"), fields.get("answer"), None
    if isinstance(question, dict | list):
        question, history = payloads.asked(question)
    elif question is None and "messages" in fields:
        question, history = payloads.asked(fields["messages"])
        answer = payloads.answered(fields["messages"]) if answer is None else answer
    if "history" in fields and (history := payloads.history_in(fields["history"])) is None:
        try:
            history = [Said(m.role, m.content) for m in _HISTORY.validate_python(fields["history"])]
        except ValidationError:
            raise RecordError("its history is no list of messages with role and content") from None
    answer = answer if isinstance(answer, str | None) else payloads.answered(answer)
    return name_of(question), history, answer


def _calls_of_the_turn(messages: Any) -> list[Any]:
    """Return the tool calls after the last question. Those before it were for earlier turns."""
    listed = found if isinstance(found := decoded(messages), list) else []
    asking = (at for at, each in enumerate(listed) if _is_a_question(each))
    return calls_in(listed[max(asking, default=0) :], with_artifacts=True)


def _is_a_question(message: Any) -> bool:
    """Anthropic's API gives a tool's result as a user's message, which has no text."""
    return any(said.role == "user" and said.content for said in payloads.messages(message))


def _listed(value: Any, *, names: bool) -> list[Any]:
    value = decoded(value)
    if isinstance(value, str):
        value = cells.names(value, (), True) if names else [value]
    return value if isinstance(value, list) else [] if value is None else [value]


def _passages(fields: dict[str, Any]) -> list[Found] | None:
    if "retrieved" not in fields and "retrieved_texts" not in fields:
        return None
    sources, found = fields.get("retrieved"), []
    pairs = zip_longest(
        _listed(sources, names=True), _listed(fields.get("retrieved_texts"), names=False)
    )
    for source, text in pairs:
        own = payloads.passage(source) or payloads.passage(text)
        name, text = name_of(source), text if isinstance(text, str) else None
        if name and text is None and len(name) > 20 and (" " in name or not name.isascii()):
            text = name  # It may be a title, or the passage itself.
        own = own or Found([name] if name else [])
        found.append(own if text is None else Found(own.names, own.text or text, own.score))
    # A column named `context` may hold other things.
    return [each for each in found if each.names or each.text] or (None if found else [])


def _tags(record: dict[str, Any], columns: list[str]) -> list[str]:
    given = (each for column in columns for each in _listed(record[column], names=True))
    return [*filter(None, map(name_of, given))]


def _beside(
    record: dict[str, Any], layout: Mapping[str, list[str]], fields: dict[str, Any]
) -> list[Found] | None:
    """Return the passages of the record's further lists of sources."""
    columns = ((f, record[c]) for f in ("retrieved", "retrieved_texts") for c in layout.get(f, ()))
    lists = (_passages({f: cell}) for f, cell in columns if cell and cell is not fields[f])
    return [each for found in lists for each in found or ()] or None


def _with_details(step: Step, fields: dict[str, Any]) -> Step:
    given = {key: decoded(fields[key]) for key in _OF_A_REPLY if key in fields}
    if "citations" in given:
        cited = _listed(given["citations"], names=True)
        names = ((found.names if (found := payloads.passage(c)) else [c]) for c in cited)
        given["citations"] = [each[0] for each in names if each]
    try:
        reply = Reply.of(given)
    except CallError:
        raise RecordError(f"its {' or '.join(given)} cannot be read") from None
    calls = [Call(call.name, call.arguments, call.result) for call in reply.tool_calls or ()]
    return step._replace(
        calls=None if reply.tool_calls is None else calls,
        citations=reply.citations,
        abstained=reply.abstained,
    )
