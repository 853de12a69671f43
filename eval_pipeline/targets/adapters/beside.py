"""What a reply holds beside its answer and its scored passages: further passages, and tool calls.

A leak may be in any of them, so a function's, a service's and a log's are read by the same rules.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from .passages import ID_KEYS, first_of, is_passage, passage_fields
from .transcripts import calls_in, merged

PASSAGE_KEYS = ("context", "contexts", "source_documents", "documents", "docs", "source_nodes")
"""Under these keys a string is a passage's text."""
_NAME_KEYS = ("retrieved", "sources", "reranked", "prompt_context", "citations", "other_passages")
KEYS = frozenset((*_NAME_KEYS, *PASSAGE_KEYS, "messages", "tool_calls"))
_PLACE_KEYS = ("doc_uri", "document_id", "doc", "document", "page", "path", "url", "uri")
"""Too vague for a scored passage's id, and still enough to show a leak."""


def as_passages(items: Any) -> list[dict[str, Any]] | None:
    """Return the items as passages, or None. Strings are texts, unless all are a word or two."""
    if not (isinstance(items, list | tuple) and all(map(is_passage, items))):
        return None
    texts = [item for item in items if isinstance(item, str) and item]
    if texts and not any(len(t.split()) > 2 or (len(t) > 8 and not t.isascii()) for t in texts):
        return None
    found = [passage_fields({"text": e} if isinstance(e, str) else e) for e in items if e]
    values = (each.get(key) for each in found for key in ("id", "text"))
    return None if any(isinstance(value, Mapping | list) for value in values) else found


def _items(value: Any) -> list[Any]:
    if isinstance(value, str | Mapping):
        return [value]
    return [*value] if isinstance(value, list | tuple | set) else []


def _passages_in(item: Any) -> list[dict[str, Any]]:
    """Return the item as a passage, and each other name that it gives of its document."""
    own = passage_fields(item) if is_passage(item) else {}
    found = [{key: str(own[key]) for key in ("id", "text") if own.get(key) is not None}]
    if isinstance(item, Mapping):
        metadata = item.get("metadata")
        for part in (item, metadata) if isinstance(metadata, Mapping) else (item,):
            names = (part.get(key) for key in (*ID_KEYS, *_PLACE_KEYS))
            found += ({"id": n} for n in names if isinstance(n, str) and n != found[0].get("id"))
    return [each for each in found if any(each.values())]


def passages_under(key: str, value: Any) -> list[dict[str, Any]]:
    """Return the passages in a list that is not scored. What is no passage is left out."""
    items = _items(value)
    if key in (*PASSAGE_KEYS, "prompt_context") and as_passages(items) is not None:
        items = [{"text": each} if isinstance(each, str) else each for each in items]
    return [passage for item in items for passage in _passages_in(item)]


def _is_a_call(item: Any) -> bool:
    call = item.get("function", item) if isinstance(item, Mapping) else None
    return isinstance(call, Mapping) and isinstance(first_of(call, ("name", "tool")), str)


def with_the_rest(
    fields: Mapping[str, Any],
    holders: Iterable[Mapping[str, Any]],
    name_of: Callable[[Any], Any] = lambda item: None,
) -> dict[str, Any]:
    """Return the `fields` that a suite named in a JSON reply, with what its usual keys add.

    `holders` are the reply's objects that may have such keys. `name_of` finds a source's name in
    an item, as the suite says for the scored list.
    """
    scored = [passage_fields(each) for each in _items(fields.get("retrieved"))]
    ids, texts = ({str(each.get(key)) for each in scored} - {"None"} for key in ("id", "text"))
    named = {key: fields[key] for key in KEYS if fields.get(key) is not None}
    parts = [(key, value) for each in holders for key, value in each.items() if key in KEYS]
    parts = [(key, value) for key, value in parts if value != named.get(key)]
    parts += ((key, named[key]) for key in ("messages", "other_passages") if key in named)
    calls, others = fields.get("tool_calls"), []
    for key, value in parts:
        if key == "tool_calls" and key not in named:
            calls = [*(calls or ()), *filter(_is_a_call, _items(value))] or None
        elif key not in ("tool_calls", "messages"):
            rest = []
            for item in _items(value):
                own = name_of(item) if isinstance(item, Mapping) else None
                name = passage_fields(own).get("id") if own is not None else None
                if name is None or str(name) not in ids:
                    others += [{"id": name}] if isinstance(name, str) else []
                    rest.append(item)
            others += passages_under(key, rest)
    messages = [each for key, value in parts if key == "messages" for each in _items(value)]
    if found := [*filter(_is_a_call, calls_in(messages, with_artifacts=True))]:
        calls = merged(calls, found)
    # The scored list is among those that were read, and is not stored twice.
    others = [
        each
        for each in others
        if each.get("id") not in ids and ("id" in each or each["text"] not in texts)
    ]
    return {**fields, "tool_calls": calls, "other_passages": others or None}
