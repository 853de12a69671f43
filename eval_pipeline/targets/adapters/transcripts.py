"""The tool calls in an agent's messages, as LangChain, OpenAI and Anthropic write them."""

from collections.abc import Iterator, Mapping
from typing import Any

from .objects import as_json, as_mapping
from .passages import first_of, is_passage, passage_fields

_CALLS = ("tool_use", "server_tool_use", "mcp_tool_use", "function_call", "tool_call", "mcp_call")
_RESULTS = ("tool", "function", "tool_result", "mcp_tool_result", "function_call_output")
_CALL_IDS = ("tool_call_id", "tool_use_id", "call_id", "id")
_ARGUMENTS = ("arguments", "args", "input")

Call = dict[str, Any]


def _listed(value: Any) -> list[Any]:
    return [*value] if isinstance(value, list | tuple) else []


def _parts(messages: Any) -> Iterator[dict[str, Any]]:
    """Yield each message, then its calls and the blocks of its content."""
    for message in filter(None, map(as_mapping, _listed(messages))):
        own = as_mapping(message.get("data")) or message
        yield own
        extra = as_mapping(own.get("additional_kwargs")) or {}
        for call in map(as_mapping, _listed(own.get("tool_calls") or extra.get("tool_calls"))):
            if call:
                yield call | (as_mapping(call.get("function")) or {}) | {"type": "tool_call"}
        yield from filter(None, map(as_mapping, _listed(own.get("content"))))


def _result(part: Mapping[str, Any], *, with_artifact: bool) -> Any:
    said = first_of(part, ("content", "output"))
    blocks = _listed(said)
    if blocks and all(isinstance(b, Mapping) and b.get("type") == "text" for b in blocks):
        said = "\n".join(str(block.get("text")) for block in blocks)
    if (artifact := part.get("artifact")) and with_artifact:
        found = [passage_fields(each) for each in _listed(artifact) if is_passage(each)]
        said = {"content": said, "artifact": found or artifact}
    elif _listed(artifact) and all(hasattr(each, "page_content") for each in _listed(artifact)):
        return None
    return said if isinstance(said, str | None) else as_json(said)


def calls_in(messages: Any, *, with_artifacts: bool) -> list[Call]:
    """Return the calls with their results. A result whose call is not there counts as one.

    Without `with_artifacts`, documents that a tool gave as its artifact are told elsewhere.
    """
    calls: dict[object, Call] = {}
    for part in _parts(messages):
        key: object = str(first_of(part, _CALL_IDS) or "") or len(calls)
        if part.get("type") in _CALLS and part.get("name"):
            if key in calls and ("result" in calls[key] or calls[key]["name"] != part["name"]):
                calls[len(calls)] = calls.pop(key)  # Some servers give every call the same id.
            arguments = first_of(part, _ARGUMENTS)
            calls.setdefault(key, {"name": part["name"], "arguments": arguments})
        elif part.get("role") in _RESULTS or part.get("type") in _RESULTS:
            if key not in calls or "result" in calls[key]:
                waiting = (each for each, call in calls.items() if "result" not in call)
                key = next(waiting, object())
            call = calls.setdefault(key, {"name": part.get("name") or "tool"})
            call["result"] = _result(part, with_artifact=with_artifacts)
    return [*calls.values()]


def merged(told: Any, found: list[Call], *, with_results: bool = True) -> list[Any]:
    """Return the calls that were `told`, and those `found` besides. None is counted twice."""
    listed = [told] if isinstance(told, str | Mapping) else told or ()
    calls, rest = [], [*found]
    for each in listed:
        call = {"name": each} if isinstance(each, str) else as_mapping(each) or {}
        call = as_mapping(call.get("function")) or call
        name = first_of(call, ("name", "tool"))
        same = next((other for other in rest if other["name"] == name), None)
        if same:
            rest.remove(same)
        adds = same and with_results and first_of(call, ("result", "output")) is None
        calls.append(call | {"result": same.get("result")} if same and adds else each)
    return calls + rest
