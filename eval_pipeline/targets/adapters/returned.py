"""What the user's code returns, as the fields of a reply."""

import inspect
import time
from collections.abc import AsyncIterator, Iterator, Mapping
from typing import Any, NamedTuple

from ...errors import some
from ...runtime.calls import CallError
from ..tokens import FIRST_TOKEN, joined
from . import sdk_replies
from .beside import PASSAGE_KEYS, as_passages, passages_under
from .caller import HISTORY_KEYS, QUESTION_KEYS
from .objects import as_json, as_mapping, is_a
from .passages import MAX_REPLY_BYTES, is_passage, too_large
from .transcripts import calls_in, merged

_ANSWER_KEYS = ("result", "output", "response", "output_text", "generation", "messages")
_STRUCTURED = "structured_response"
_JOINED = "joined passages"
OURS = ("unread", "ended", "sparse")
"""The fields of a reply that the user's code cannot set."""
_INPUTS = {*QUESTION_KEYS, *HISTORY_KEYS, "messages"}
"""The keys under which a chain gives its input back."""


class Observed(NamedTuple):
    """A value, with the fields of a reply that were seen while it was made."""

    value: Any
    seen: Mapping[str, Any]


class _Transcribed(list[Any]):
    """Tool calls that were read from messages alone."""


class _Stream:
    """A streamed reply. A piece is text, a message's chunk, an SDK's event or a mapping of keys."""

    def __init__(self, source: object, started: float) -> None:
        self._started, self._size = started, 0
        self._tokens: list[str] = []
        self._others: dict[str, Any] = {}
        self._first: float | None = None
        self._model: str | None = None
        self._events: list[sdk_replies.Piece] = []
        if sdk_replies.is_a_stream(source):
            self._events.append(sdk_replies.Piece(None, opens=True, closes=False))

    def add(self, piece: Any) -> None:
        if isinstance(piece, Mapping):
            self._others |= piece
            if (piece := self._others.pop("answer", None)) is None:
                return
        if sdk_replies.is_an_event(piece):
            self._events.append(event := sdk_replies.piece(piece))
            self._model = event.model or self._model
            if (piece := event.text) is None:
                return
        if (token := piece.delta or "" if hasattr(piece, "delta") else _text(piece)) is None:
            raise CallError(f"it streamed {type(piece).__name__}. Yield strings.")
        if token and self._first is None:
            self._first = (time.perf_counter() - self._started) * 1000
        self._tokens.append(token)
        self._size += len(token)
        if self._size > MAX_REPLY_BYTES:
            raise too_large()

    def whole(self, **others: Any) -> Observed:
        # Code that passes on only the events with text drops the opening one too.
        marks = [event for event in self._events if event.opens or event.closes]
        if marks and marks[-1].opens:
            raise CallError("the stream was cut: its closing event never came.", retry=True)
        if self._events and not self._tokens:
            raise CallError("the stream ended with no answer.")
        said = {"answer": joined(self._tokens)} if self._tokens or not self._others else {}
        seen = {} if self._first is None else {"latencies": {FIRST_TOKEN: self._first}}
        return Observed(self._others | others | said, seen | {"model": self._model})


def is_pending(value: Any) -> bool:
    """Whether it has to be awaited, or read on the event loop."""
    if isinstance(value, str | Mapping):
        return False
    if sdk_replies.is_a_stream_manager(value):
        return hasattr(value, "__aenter__")
    return inspect.isawaitable(value) or isinstance(value, AsyncIterator) or _streams_async(value)


def _streams_async(value: Any) -> bool:
    """A chat engine's response has both kinds of generator, and at most one of them is fed."""
    own = getattr(value, "__dict__", {})
    return bool(own.get("achat_stream")) or is_a(value, "llama_index", "AsyncStreamingResponse")


async def awaited(value: Any, started: float) -> Any:
    while inspect.isawaitable(value):
        value = await value
    if not is_pending(value):
        return value
    if sdk_replies.is_a_stream_manager(value):
        async with value as events:
            return await awaited(events, started)
    stream, is_bare = _Stream(value, started), isinstance(value, AsyncIterator)
    async for piece in value if is_bare else value.async_response_gen():
        stream.add(piece)
    return stream.whole() if is_bare else _stripped(stream.whole(retrieved=value.source_nodes))


def _stripped(streamed: Observed) -> Observed:
    return streamed._replace(value=streamed.value | {"answer": streamed.value["answer"].strip()})


def as_fields(value: Any, started: float) -> dict[str, Any]:
    """Return the fields of a reply, among other keys. `unread` has the keys not used here."""
    if isinstance(value, str):
        return {"answer": value}
    fields = _fields(value, started)
    # What a chain was seen to retrieve is better than that text as it was joined for a prompt.
    return {"retrieved": fields.get(_JOINED)} | fields


def _fields(value: Any, started: float) -> dict[str, Any]:
    if isinstance(value, Observed):
        fields = _fields(value.value, started)
        if isinstance(fields.get("tool_calls"), _Transcribed) and "tool_calls" in value.seen:
            # The result of a tool that was seen to retrieve is told as its passages.
            calls = value.seen["tool_calls"], fields["tool_calls"]
            fields["tool_calls"] = merged(*calls, with_results="retrieved" in fields)
        return {**value.seen, **fields}
    if is_a(value, "langgraph", "GraphOutput"):
        return _fields(value.value, started)
    if sdk_replies.is_a_stream_manager(value):
        with value as events:
            return _fields(events, started)
    own = getattr(value, "__dict__", {})
    if isinstance(value, Iterator) or own.get("chat_stream") or own.get("response_gen"):
        stream = _Stream(value, started)
        for piece in value if isinstance(value, Iterator) else value.response_gen:
            stream.add(piece)
        if isinstance(value, Iterator):
            return _fields(stream.whole(), started)
        whole = stream.whole(retrieved=value.source_nodes)
        return _fields(_stripped(whole) if own.get("chat_stream") else whole, started)
    if isinstance(value, Mapping):
        return _of_a_mapping(value, started)
    if hasattr(value, "source_nodes"):
        has_text = own.get("response", "") is not None
        return {"answer": str(value) if has_text else None, "retrieved": value.source_nodes}
    if is_a(value, "llama_index", "AgentOutput"):
        return _of_an_agent(value)
    if (text := _text(value)) is not None:
        return {"answer": text, "model": getattr(value, "model", None)}
    if isinstance(value, list) and all(is_passage(v) and not isinstance(v, str) for v in value):
        return {"retrieved": value}
    if (parts := as_mapping(value)) is not None:
        return _of_a_mapping(parts, started)
    raise CallError(
        f"it returned {type(value).__name__}. Return a string, a LlamaIndex response, a LangChain "
        'message, or {"answer": ..., "retrieved": [...]}.'
    )


def _text(value: Any) -> str | None:
    """Return the text of a string, or of a message of LangChain, LlamaIndex or an SDK."""
    if isinstance(value, str):
        return value
    if is_a(value, "langchain_core", "BaseMessage"):
        sdk_replies.require_unspoilt(getattr(value, "response_metadata", None))
        parts = [value.content] if isinstance(value.content, str) else value.content
        return "".join(p if isinstance(p, str) else dict(p).get("text", "") for p in parts)
    if is_a(value, "llama_index", "CompletionResponse"):
        return str(value.text)
    if is_a(value, "llama_index", "ChatResponse") or is_a(value, "llama_index", "ChatMessage"):
        return getattr(value, "message", value).content or ""
    return sdk_replies.whole_text(value)


def _of_a_structure(value: Any) -> dict[str, Any]:
    """Read an agent's structured response. The sources in it are the model's word: citations."""
    parts = as_mapping(value) or {"answer": value}
    texts = (parts.get(key) for key in ("answer", *_ANSWER_KEYS, "text", "content"))
    answer = next((text for text in texts if isinstance(text, str)), None)
    cited = parts.get("citations", parts.get("sources"))
    are_ids = isinstance(cited, list) and all(isinstance(each, str) for each in cited)
    return {
        "answer": as_json(value) if answer is None else answer,
        "citations": cited if are_ids else None,
    }


def _of_an_agent(output: Any) -> dict[str, Any]:
    calls = [{"name": call.tool_name, "arguments": call.tool_kwargs} for call in output.tool_calls]
    found = []
    for call, told in zip(calls, output.tool_calls, strict=True):
        result = getattr(told, "tool_output", None)
        nodes = getattr(raw := getattr(result, "raw_output", 0), "source_nodes", raw)
        if isinstance(nodes, list) and _are_nodes(nodes):
            found.append(nodes)
        else:
            call["result"] = getattr(result, "content", None)
    retrieved = [node for nodes in found for node in nodes] if found else None
    structure = getattr(output, _STRUCTURED, None)
    said = _of_a_structure(structure) if structure else {"answer": output.response.content or ""}
    return said | {"retrieved": retrieved, "tool_calls": calls}


def _are_nodes(items: list[Any]) -> bool:
    return all(hasattr(item, "get_content") or hasattr(item, "page_content") for item in items)


def _of_a_mapping(value: Mapping[str, Any], started: float) -> dict[str, Any]:
    fields, read = dict(value), {"sources"} if "retrieved" not in value else set()
    if "retrieved" not in value and "sources" in value:
        fields["retrieved"] = value["sources"]
    only_retrieves = "answer" not in value and "retrieved" in fields
    key = "answer" if "answer" in value else next((k for k in _ANSWER_KEYS if value.get(k)), "")
    key = _STRUCTURED if key in ("", "messages") and value.get(_STRUCTURED) else key
    said = value.get(key)
    if key in ("messages", _STRUCTURED):
        answer = _last_answer(said) if key == "messages" else _of_a_structure(said)
        fields = answer | _artifacts(value.get("messages")) | fields
    elif hasattr(said, "source_nodes") or (_text(said) is not None and not isinstance(said, str)):
        fields = _fields(said, started) | {k: v for k, v in fields.items() if k != key}
    elif key == "answer" or isinstance(said, str):
        fields["answer"] = said
    if fields.get("answer") is not None:
        read.add(key)
    elif not only_retrieves:
        raise CallError(
            f'it returned no "answer"; its keys are {some([str(k) for k in value], 10)}.'
        )
    are_told = key in ("messages", _STRUCTURED) and not {"retrieved", "sources"} & {*value}
    if calls := calls_in(value.get("messages"), with_artifacts=not are_told):
        told = fields.get("tool_calls")
        fields["tool_calls"] = _Transcribed(calls) if told is None else merged(told, calls)
    others = passages_under("other_passages", value.get("other_passages"))
    for key in (key for key in ("sources", *PASSAGE_KEYS) if key in value and key not in read):
        is_joined = isinstance(value[key], str)
        items = [value[key]] if is_joined else value[key]
        passages = None if key == "sources" else as_passages(items)
        if "retrieved" in fields:
            others += (found := passages_under(key, value[key]))
            read |= {key} if passages is not None or found else set()
        elif passages is not None:
            fields[_JOINED if is_joined else "retrieved"] = passages
            read.add(key)
    fields["other_passages"] = others or None
    unread = [str(key) for key in value if key not in _INPUTS and key not in read]
    return fields | dict.fromkeys(OURS) | {"unread": unread or None}


def _last_answer(messages: Any) -> dict[str, Any]:
    last = messages[-1] if isinstance(messages, list) else None
    if isinstance(last, Mapping):
        return {"answer": last.get("content") if last.get("role") == "assistant" else None}
    if is_a(last, "langchain_core", "BaseMessage") and (
        not is_a(last, "langchain_core", "AIMessage") or getattr(last, "tool_calls", None)
    ):
        raise CallError("its last message is the user's, a tool's or a call of one, and no answer.")
    return {"answer": _text(last)}


def _artifacts(messages: Any) -> dict[str, Any]:
    """Return the documents that an agent's tools gave as their artifacts, if any did."""
    listed = messages if isinstance(messages, list) else []
    artifacts = (getattr(message, "artifact", None) for message in listed)
    found = [each for each in artifacts if isinstance(each, list) and _are_nodes(each)]
    return {"retrieved": [doc for each in found for doc in each]} if found else {}
