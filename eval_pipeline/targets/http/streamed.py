"""The events of a stream, as one reply."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from itertools import dropwhile
from typing import Any

from eval_pipeline.errors import some
from eval_pipeline.llm.endings import spoiling_reason
from eval_pipeline.runtime.calls import CallError
from eval_pipeline.targets.adapters import beside
from eval_pipeline.targets.http import protocols
from eval_pipeline.targets.http.events import Event, cut
from eval_pipeline.targets.http.paths import found_at, holders, shape
from eval_pipeline.targets.http.protocols import Protocol
from eval_pipeline.targets.tokens import FIRST_TOKEN, joined

Token = tuple[Event, str]

HOLDERS = "holders"
"""Among a reply's fields, the key of its objects that may hold more than the paths name."""

_OF_TEXT = ("", "token", "delta", "chunk", "text", "content", "answer", "data")
_OF_THE_CONNECTION = {"ping", "status", "start", "open", "connected", "heartbeat", "keepalive"}
_SWITCHES = ("abstained", "task_success")
_LISTS = (
    *("sources", "texts", "scores", "citations", "tool_calls", "reranked", "verified_claims"),
    *("messages", "other_passages"),
)


def streamed_fields(
    stream: Iterator[Event],
    paths: Mapping[str, str],
    done: str | None,
    excerpt: Callable[[str], str],
) -> dict[str, Any]:
    """What each path finds in all the events together."""
    events: list[Event] = []
    protocol: Protocol | None = None
    for event in stream:
        if reason := spoiling_reason(event.data):
            raise protocols.failure(f'its reply ended in "{reason}": {excerpt(event.text)}')
        if protocols.is_a_failure(event):
            raise protocols.failure(excerpt(event.text))
        events.append(event)
        if protocols.is_last(event):
            break
        protocol = protocol or protocols.protocol_of(event.data)
    path = paths.get("answer") or (protocol and protocol.answer)
    said = [event for event in events if not protocols.is_last(event)]
    spoken = [event for event in said if event.text and not protocols.is_an_aside(event, path)]
    proper = [event for event in spoken if not protocols.is_about_the_work(event)]
    if path:
        tokens = _tokens(path, proper)
        tokens = tokens if any(text for _, text in tokens) else _tokens(path, spoken)
    else:
        tokens = _plain_tokens(proper) or _usual_tokens(proper)
    if said and protocols.is_a_complaint(last := tokens[-1][0] if tokens else said[-1]):
        raise protocols.failure(excerpt(last.text))
    ended = _has_ended(events, tokens, protocol, done)
    if not tokens and (path or not paths):
        raise _unmatched("answer", path, said)

    fields = {key: _all(key, path, said) for key, path in paths.items() if key != "answer"}
    for key in ("input_tokens", "output_tokens", "model") if protocol else ():
        if key not in fields and (path := getattr(protocol, key)):
            fields[key] = next((value for _, value in reversed(_found(key, path, events))), None)
    if tokens:
        anew = [at for at, (event, _) in enumerate(tokens) if protocols.replaces_the_answer(event)]
        fields["answer"] = joined([text for _, text in tokens[max(anew, default=0) :]])
    first = next((event.milliseconds for event, text in tokens if text), None)
    if first is not None and isinstance(latencies := fields.get("latencies", {}), dict):
        fields["latencies"] = {FIRST_TOKEN: first} | latencies
    return fields | {"ended": None if done == "@" else ended, HOLDERS: [_unnamed(said, paths)]}


def _unnamed(events: list[Event], paths: Mapping[str, str]) -> dict[str, list[Any]]:
    """Return what all the events hold under each usual key, or under that name or `type`."""
    values: dict[str, list[Any]] = {}
    for event in events:
        parts = [pair for each in holders(paths.values(), event.data) for pair in each.items()]
        own = event.data if isinstance(event.data, dict) else {}
        if (kind := event.name or str(own.get("type"))) in beside.KEYS:
            lists = [each for each in own.values() if isinstance(each, list)]
            parts += ((kind, each) for each in lists or [event.data] if kind not in own)
        for key, value in parts:
            if key in beside.KEYS and value:
                values.setdefault(key, []).append(value)
    return {key: _added_up(each) for key, each in values.items()}


def _has_ended(
    events: list[Event], tokens: list[Token], protocol: Protocol | None, done: str | None
) -> bool:
    """What ends before the last token is only a step, such as the search."""
    if not events:
        raise cut("it has no event")
    if done:
        if not _found("done", done, events):
            raise cut(f'no event matches the done path "{done}"')
        return True
    last = next((event for event, text in reversed(tokens) if text), events[0])
    ended = any(map(protocols.marks_the_end, dropwhile(lambda each: each is not last, events)))
    if protocol and not ended:
        raise cut("its closing event never came")
    return ended


def _found(key: str, path: str, events: list[Event]) -> list[tuple[Event, Any]]:
    """A path may start with the name of the events that it is meant for."""

    def within(data: Any) -> Any:
        with suppress(CallError):  # A function of the path, on an event of another kind.
            return found_at(key, path, data)
        return None

    found = []
    for event in events:
        value = within(event.data)
        if value in (None, False, []) and event.name:
            named = within({event.name: event.data})
            value = value if named is None else named
        # A condition that does not hold gives false.
        if value is not None and (value is not False or key in _SWITCHES):
            found.append((event, value))
    return found


def _all(key: str, path: str, events: list[Event]) -> Any:
    """Lists add up. Otherwise the last value holds."""
    if not (found := _found(key, path, events)):
        raise _unmatched(key, path, events)
    if key in _SWITCHES:
        said = (v for event, v in reversed(found) if v is not False or _says_no(key, path, event))
        return next(said, False)
    values = [value for _, value in found]
    if key not in _LISTS:
        return next((value for value in reversed(values) if value), values[-1])
    return _added_up(values)


def _added_up(values: list[Any]) -> list[Any]:
    """Return the values as one list. One that repeats all the items so far replaces them."""
    items: list[Any] = []
    for value in values:
        if not isinstance(value, list):
            items.append(value)
        else:
            items = value if value[: len(items)] == items else [*items, *value]
    return items


def _says_no(key: str, path: str, event: Event) -> bool:
    """Whether the false that the path finds is written in the event, and no condition's result."""

    def blanked(data: Any) -> Any:
        if isinstance(data, dict):
            return {name: blanked(value) for name, value in data.items()}
        if isinstance(data, list):
            return [*map(blanked, data)]
        return None if data is False else data

    return not _found(key, path, [event._replace(data=blanked(event.data))])


def _tokens(path: str, events: list[Event]) -> list[Token]:
    named = [event for event in events if path in (event.name, "@")]
    if any(not isinstance(event.data, dict) for event in named):
        return _as_written(named)
    found = _found("answer", path, events)
    if found and any(each.data is each.text and each.text.startswith('{"') for each in events):
        raise cut("one of its events is not JSON")
    # Another kind of event may hold a list or an object under the same key.
    texts = [(event, value) for event, value in found if isinstance(value, str)]
    return texts or [(event, str(value)) for event, value in found if type(value) in (int, float)]


def _plain_tokens(events: list[Event]) -> list[Token]:
    """With no path, the answer is in the events that are text."""
    texts = [e for e in events if not _is_structure(e.data) and not protocols.marks_the_end(e)]
    names = {event.name for event in texts} - _OF_THE_CONNECTION
    return _as_written([e for e in texts if e.name in (names if len(names) < 2 else _OF_TEXT)])


def _usual_tokens(events: list[Event]) -> list[Token]:
    """Return the tokens under a usual key, if the events have just one of those keys."""
    found = [tokens for key in _OF_TEXT if key and (tokens := _tokens(key, events))]
    return found[0] if len(found) == 1 else []


def _is_structure(data: Any) -> bool:
    """A citation such as [1] is JSON too."""
    is_list = isinstance(data, list) and all(isinstance(item, dict | str) for item in data)
    return is_list or isinstance(data, dict)


def _as_written(events: list[Event]) -> list[Token]:
    """A service sends either every token as a JSON string, or none."""
    quoted = all(isinstance(each.data, str) and each.data is not each.text for each in events)
    return [(event, event.data if quoted else event.text) for event in events]


def _unmatched(key: str, path: str | None, events: list[Event]) -> CallError:
    shapes = {f"{e.name}: " * bool(e.name) + shape(e.data): None for e in events}
    idle = (protocols.marks_the_end(each) or protocols.is_an_aside(each, path) for each in events)
    if key == "answer" and (all(idle) or path in {p.answer for p in protocols.PROTOCOLS.values()}):
        return CallError("the stream ended with no answer.")
    problem = f'the {key} path "{path}" matches nothing in' if path else "give the answer's path in"
    return CallError(f"{problem} the stream's events: {some([*shapes], 6) or 'it has none'}")
