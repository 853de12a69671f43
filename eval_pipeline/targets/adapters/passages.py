"""The forms in which an app gives a passage, and the limit on a reply's size."""

from collections.abc import Iterable, Mapping
from typing import Any

from ...runtime.calls import CallError

MAX_REPLY_BYTES = 20 * 2**20

ID_KEYS = ("id", "source_id", "doc_id", "source", "file_path", "file_name")
_TEXT_KEYS = ("text", "content", "page_content")


def too_large() -> CallError:
    return CallError(f"the reply is over the limit of {MAX_REPLY_BYTES // 2**20} MB.")


def first_of(mapping: Mapping[str, Any], keys: Iterable[str]) -> Any:
    return next((mapping[key] for key in keys if mapping.get(key) is not None), None)


def is_passage(item: Any) -> bool:
    if isinstance(item, Mapping):
        return any(key in item for key in (*ID_KEYS, *_TEXT_KEYS))
    return isinstance(item, str) or hasattr(item, "page_content") or hasattr(item, "get_content")


def passage_fields(item: Any) -> dict[str, Any]:
    """Read an id, a mapping, a LlamaIndex node or a LangChain document.

    Of a mapping that is no passage only the keys are kept, for the error to name.
    """
    if isinstance(item, Mapping):
        if not is_passage(item):
            return dict.fromkeys(map(str, item))
        id = first_of(item, ID_KEYS)
        if id is None and "page_content" in item and isinstance(item.get("metadata"), Mapping):
            id = first_of(item["metadata"], ID_KEYS)
        text = first_of(item, _TEXT_KEYS)
        return {
            "id": id,
            "text": text,
            "chunk_id": item.get("chunk_id"),
            "score": item.get("score"),
        }
    if hasattr(item, "page_content"):
        return {"id": first_of(item.metadata, ID_KEYS), "text": item.page_content}
    if hasattr(node := getattr(item, "node", item), "get_content"):
        # Its own ids are random unless the user set them, so metadata comes first.
        named = first_of(node.metadata, ("file_path", "file_name", *ID_KEYS))
        id = named if named is not None else node.ref_doc_id or node.node_id
        return {"id": id, "text": node.get_content(), "score": getattr(item, "score", None)}
    return {"id": item}
