"""A suite's files with other settings of its target, and all else as it is written."""

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import yaml

from eval_pipeline.files.editable import editable
from eval_pipeline.suite.layers import layer_files
from eval_pipeline.suite.locating import is_python
from eval_pipeline.suite.model import Suite


def with_settings(suite: Suite, values: Mapping[str, object]) -> dict[Path, bytes] | None:
    """Return each file that changes, or None if a value cannot be written. None removes a key.

    The keys are those under `target`, such as `env.TOP_K`.
    """
    files = {path.resolve(): editable(path) for path in layer_files(suite.file)}
    texts = {path: file.texts[0] for path, file in files.items()}
    today = suite.target.settings(suite.folder)
    for key, value in values.items():
        steps = ["target", *key.split(".", 1)]
        if steps[1] == "env" and re.fullmatch(r"0|[1-9]\d*", str(value)):
            value = int(str(value))  # A variable is text, whichever way it is written.
        path = next(iter(texts))
        if is_python(suite.file):
            text = _in_python(texts[path], steps[-1], today.get(key), value)
        else:
            path = next((each for each in texts if _entry(texts[each], steps)), path)
            text = _in_yaml(texts[path], steps, value)
        if text is None:
            return None
        texts[path] = text
    return {p: file.with_texts([texts[p]]) for p, file in files.items() if [texts[p]] != file.texts}


def _in_python(text: str, name: str, old: object, new: object) -> str | None:
    """Only a plain value that stands once beside its name can be found."""
    written = re.escape(str(old))
    pattern = rf"""(\b{re.escape(name)}["']?\s*[=:]\s*["']?){written}(?![\w.])"""
    is_plain = isinstance(new, str | int | float) and re.fullmatch(r"[\w./:-]+", str(new))
    edited, count = re.subn(pattern, lambda found: f"{found[1]}{new}", text)
    return edited if count == 1 and is_plain else None


def _entry(text: str, steps: Sequence[str]) -> tuple[yaml.Node, yaml.Node] | None:
    """Return the key and the value at these steps. With none, both are the whole file."""
    key = node = yaml.compose(text, yaml.SafeLoader)
    for step in steps:
        entries = node.value if isinstance(node, yaml.MappingNode) else ()
        key, node = next(((k, v) for k, v in entries if k.value == step), (None, None))
    return (key, node) if key and node else None


def _in_yaml(text: str, steps: Sequence[str], value: object) -> str | None:
    depth = next(n for n in range(len(steps), -1, -1) if _entry(text, steps[:n]))
    key, node = _entry(text, steps[:depth]) or (None, None)
    assert key
    assert node
    if depth == len(steps):
        end = _end(text, node)
        if value is not None:
            return f"{text[: key.end_mark.index]}: {_spelled(value)}{text[end:]}"
        before, after = text[: key.start_mark.index], text[end:]
        if before.rpartition("\n")[2].strip():  # It shares its line with other keys.
            return before + re.sub(r"\A\s*,\s*", "", after)
        return before.rstrip(" ") + after.partition("\n")[2]
    if value is None or not isinstance(node, yaml.MappingNode):
        return None
    name, *inner = steps[depth:]
    for step in reversed(inner):
        value = {step: value}
    if node.flow_style:
        at = node.start_mark.index + 1
        entry = f"{_spelled(name)}: {_spelled(value)}" + ", " * bool(node.value)
    else:
        newline = "\r\n" if "\r\n" in text else "\n"
        at = _end(text, node)
        at += len(re.split(r"\r?\n", text[at:], maxsplit=1)[0])
        entry = f"{newline}{' ' * node.value[0][0].start_mark.column}{name}: {_spelled(value)}"
    return text[:at] + entry + text[at:]


def _end(text: str, node: yaml.Node) -> int:
    """The mark of a block lies past the comments and blank lines that follow it."""
    while isinstance(node, yaml.CollectionNode) and not node.flow_style:
        node = node.value[-1][1] if isinstance(node, yaml.MappingNode) else node.value[-1]
    return len(text[: node.end_mark.index].rstrip())


def _spelled(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
