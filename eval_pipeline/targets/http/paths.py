"""JMESPath into a reply. A path that matches nothing is an error, never an empty value."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import jmespath
from jmespath.exceptions import JMESPathError
from jmespath.visitor import TreeInterpreter

from eval_pipeline.runtime.calls import CallError

SHAPE_DEPTH = 5
SHAPE_KEYS = 12

_PROJECTIONS = ("projection", "filter_projection", "value_projection")
_GO_ON_FROM_THE_LEFT = (*_PROJECTIONS, "flatten", "pipe", "or_expression", "and_expression")


def valid_path(path: str) -> str:
    try:
        jmespath.compile(path)
    except JMESPathError as error:
        raise ValueError(
            f'"{path}" is not a JMESPath. Write it like data.hits[].doc or choices[0].text, with '
            "double quotes round a key that has a dash or a space."
        ) from error
    return path


def found_at(key: str, path: str, data: Any) -> Any:
    try:
        return _search(jmespath.compile(path).parsed, data)
    except JMESPathError as error:
        problem = f"cannot be applied ({type(error).__name__})"
        raise CallError(f'the {key} path "{path}" {problem} to {shape(data)}') from error


def search(key: str, path: str, data: Any) -> Any:
    if (value := found_at(key, path, data)) is None:
        raise CallError(f'the {key} path "{path}" matches nothing in the reply: {shape(data)}')
    return value


def _search(tree: Any, data: Any) -> Any:
    """JMESPath drops what a projection does not find, so `hits[].typo` would look like no hits,
    and one hit without text would shift the rest. Here each item keeps its slot.
    """
    visit: Any = TreeInterpreter().visit
    if tree["type"] not in _PROJECTIONS:
        return visit(tree, data)
    source, each, *condition = tree["children"]
    everything = {"type": "identity", "children": []}
    items = visit({**tree, "children": [source, everything, *condition]}, data)
    if items == [] and source["type"] == "flatten":
        return None if _search(source["children"][0], data) is None else []
    if not items:
        return items
    values = [visit(each, item) for item in items]
    return values if any(value is not None for value in values) else None


def holders(paths: Iterable[str], data: Any) -> list[dict[str, Any]]:
    """Return the reply, and each object that a path leads through, as `data` in `data.hits[]`."""
    found = {id(data): data}
    for path in paths:
        inner = data
        for step in _first_steps(jmespath.compile(path).parsed):
            found[id(inner)] = inner
            with suppress(JMESPathError):
                inner = _search(step, inner)
    return [each for each in found.values() if isinstance(each, dict)]


def _first_steps(tree: Any) -> Iterator[Any]:
    """Yield the steps of a path, up to where it branches."""
    if tree["type"] == "subexpression":
        for child in tree["children"]:
            yield from _first_steps(child)
    elif tree["type"] in _GO_ON_FROM_THE_LEFT:
        yield from _first_steps(tree["children"][0])
    else:
        yield tree


def in_an_item(path: str | None, item: Any) -> Any:
    """Return what a path such as `hits[].doc` would take from this item of another list."""
    tree: Any = jmespath.compile(path or "@").parsed
    while tree["type"] in _GO_ON_FROM_THE_LEFT and tree["type"] not in _PROJECTIONS:
        tree = tree["children"][tree["type"] == "and_expression"]
    with suppress(JMESPathError):
        return _search(tree["children"][1], item) if tree["type"] in _PROJECTIONS else None
    return None


def shape(value: Any, depth: int = SHAPE_DEPTH) -> str:
    """Keys and types without the values, which may be long or private."""
    if isinstance(value, dict):
        if not depth:
            return "{…}"
        items = [
            f"{key}: {shape(item, depth - 1)}" for key, item in list(value.items())[:SHAPE_KEYS]
        ]
        return "{" + ", ".join(items + ["…"] * (len(value) > SHAPE_KEYS)) + "}"
    if isinstance(value, list):
        return f"[{shape(value[0], depth - 1) if depth else '…'}]" if value else "[]"
    if value is None or isinstance(value, bool):
        return "null" if value is None else "boolean"
    return "text" if isinstance(value, str) else "number"
