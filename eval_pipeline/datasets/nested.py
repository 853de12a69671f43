"""The fields that other tools' exports keep within objects, or spread over several rows."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from eval_pipeline.datasets import cells
from eval_pipeline.datasets.columns import normalised

_QUESTIONS = ("question", "query", "user_input", "input", "user_query", "prompt", "request")
_HISTORIES = ("messages", "history", "chat_history")
_ANSWERS = ("answer", "response", "output", "expected_answer", "reference", "text")
_LABELS = {
    **dict.fromkeys(("expected_response", "expected_output"), "expected_answer"),
    **dict.fromkeys(("expected_facts", "required_facts"), "required_facts"),
    **dict.fromkeys(("expected_retrieved_context", "expected_sources"), "expected_sources"),
    "expected_evidence": "expected_evidence",
    "forbidden_sources": "forbidden_sources",
}
_IDS = ("doc_uri", "source", "doc_id", "document_id", "source_id", "file_name", "url", "uri", "id")
_TEXTS = ("text", "content", "page_content")
GRADES = ("grade", "relevance", "relevance_grade", "rel")
HOLDERS = ("expectations", "outputs", "reference_outputs")
"""The columns of MLflow and LangSmith that hold labels or answers."""


def opened(value: Any) -> Any:
    """Return the list or object that a text spells, or else the value."""
    with suppress(ValueError):
        return cells.structure(value.strip()) if isinstance(value, str) else value
    return value


def at_path(value: Any, path: str) -> Any:
    """Follow keys and places in lists, as in `messages[-1].content`. A `*` takes every item."""
    key, _, rest = re.sub(r"\[(-?\d+|\*)\]", r".\1", path).partition(".")
    inner = opened(value)
    if isinstance(inner, list) and key == "*":
        return [at_path(each, rest) if rest else each for each in inner]
    if isinstance(inner, list) and re.fullmatch(r"-?\d+", key):
        found = inner[int(key)] if -len(inner) <= int(key) < len(inner) else None
    else:
        found = inner.get(key) if isinstance(inner, dict) else None
    return at_path(found, rest) if rest else found


def in_a_question(cell: Any) -> dict[str, Any]:
    """Return the fields of a question that is wrapped. What stands beside it becomes `vars`."""
    if isinstance(cell, str) and not cell.lstrip().startswith(("[", "{")):
        return {}
    value = opened(cell)
    rest = dict(value) if isinstance(value, dict) else {"messages": value}
    key = next((k for name in _QUESTIONS for k in rest if normalised(str(k)) == name), None)
    history = rest.pop(next((name for name in _HISTORIES if name in rest), ""), None)
    if key is not None:
        question = rest.pop(key)
    elif isinstance(history, list) and history and at_path(history, "-1.role") in ("user", "human"):
        question, history = history[-1].get("content"), history[:-1]
    else:
        question = rest.popitem()[1] if len(rest) == 1 and isinstance(cell, dict) else None
    if not isinstance(question, str):
        return {}
    found = {"question": question, "history": history, "vars": rest}
    return {field: each for field, each in found.items() if each}


def in_holders(row: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """LangSmith's `outputs` are the right answer, unless labels stand beside them, as in MLflow."""
    given = {name: opened(v) for key, v in row.items() if (name := normalised(key)) in HOLDERS}
    outputs = given.pop("outputs", None)
    if isinstance(outputs, dict) and not given:
        given, outputs = {"outputs": outputs}, None
    for labels in (each for each in given.values() if isinstance(each, dict)):
        yield from ((_LABELS[key], value) for key, value in labels.items() if key in _LABELS)
        if not labels.keys() & {"expected_response", "expected_output"}:
            yield "expected_answer", _first(labels, _ANSWERS)
        yield "expected_sources", labels.get("sources")
    yield "answer", _first(outputs, _ANSWERS) if isinstance(outputs, dict) else outputs


def _first(value: Mapping[str, Any], keys: Sequence[str]) -> Any:
    return next((value[key] for key in keys if value.get(key) is not None), None)


def without_objects(field: str, value: Any) -> Any:
    """Return labels as plain ids or texts, where they are objects such as `{"doc_uri": …}`."""
    is_one = isinstance(value, dict) and isinstance(_first(value, _IDS), str)
    items = [value] if is_one and not _first(value, _IDS).replace(".", "").isdecimal() else value
    if not (isinstance(items, list) and any(isinstance(each, dict) for each in items)):
        return value
    if field in ("context", "expected_evidence"):
        return [_first(each, _TEXTS) or each if isinstance(each, dict) else each for each in items]
    if field not in ("expected_sources", "expected_citations", "forbidden_sources", "retrieved"):
        return value
    objects = [each if isinstance(each, dict) else {"id": each} for each in items]
    ids = [_first(_metadata(each), _IDS) or _first(each, _IDS) for each in objects]
    if field == "retrieved":  # A reply reads the other spellings itself.
        pairs = zip(items, objects, strict=True)
        return [
            {"id": own["doc_uri"], "text": _first(own, _TEXTS)} if "doc_uri" in own else each
            for each, own in pairs
        ]
    if not all(isinstance(id, str | int) for id in ids):
        return value
    grades = [_first(each, GRADES) for each in objects]
    if field != "expected_sources" or all(grade is None for grade in grades):
        return [*dict.fromkeys(ids)]
    return {str(id): 1 if grade is None else grade for id, grade in zip(ids, grades, strict=True)}


def _metadata(value: Mapping[str, Any]) -> Mapping[str, Any]:
    return found if isinstance(found := value.get("metadata"), dict) else {}


_RANKED = ("retrieved", "retrieved_texts")
_LISTED = ("expected_sources", "expected_citations", "expected_evidence", "required_facts")


def joined(rows: Sequence[dict[str, Any]]) -> dict[str, Any] | None:
    """Return the one case of rows that each give a passage or a label, or None if they clash."""
    fields: dict[str, Any] = {}
    given = {key: [row[key] for row in rows if key in row] for row in rows for key in row}
    varying = {key for key, values in given.items() if any(v != values[0] for v in values)}
    if not varying or "question" not in given:
        return None
    for key, values in given.items():
        are_single = all(isinstance(each, list | dict) and len(each) <= 1 for each in values)
        if key in _RANKED and are_single and varying & {*_RANKED}:
            fields[key] = [item for each in values for item in each]
        elif key not in varying:
            fields[key] = values[0]
        elif key not in (*_LISTED, "forbidden_sources", "context", "tags") or not are_single:
            return None
        elif any(isinstance(each, dict) for each in values):
            graded = (v if isinstance(v, dict) else dict.fromkeys(map(str, v), 1) for v in values)
            fields[key] = {id: grade for each in graded for id, grade in each.items()}
        else:
            items = [item for each in values for item in each]
            fields[key] = [item for at, item in enumerate(items) if item not in items[:at]]
    return fields
