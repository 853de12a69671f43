"""JSON Lines."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from eval_pipeline.errors import InputError
from eval_pipeline.files.text import read_text, shown
from eval_pipeline.files.written import WrittenFloat

_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")


def read_jsonl(path: Path, problems: list[str]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each object with its place. A line that holds anything else is added to `problems`."""
    name = shown(path)
    # Not splitlines(), which also breaks at U+2028, a character that JSON strings may hold.
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if line.strip():
            place = f"{name}, line {number}"
            try:
                yield place, _parse(line, place)
            except InputError as error:
                problems += error.problems


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    value = dict(pairs)
    if len(value) < len(pairs):
        keys = [key for key, _ in pairs]
        raise ValueError(f'the key "{max(keys, key=keys.count)}" is given twice')
    return value


_DECODER = json.JSONDecoder(parse_float=WrittenFloat.parse, object_pairs_hook=_without_repeats)


def _parse(line: str, place: str) -> dict[str, Any]:
    try:
        value = _DECODER.decode(line)
        if _SURROGATE_ESCAPE.search(line):
            json.dumps(value, ensure_ascii=False).encode()
    except json.JSONDecodeError as error:
        raise InputError(
            f"{place}: not valid JSON ({error.msg}, column {error.colno}). "
            "Each line must be one whole object."
        ) from error
    except UnicodeEncodeError as error:
        raise InputError(f"{place}: a \\u escape is half of a character. Remove it.") from error
    except RecursionError as error:
        raise InputError(f"{place}: nested too deeply.") from error
    except ValueError as error:
        raise InputError(f"{place}: {error}.") from error
    if not isinstance(value, dict):
        raise InputError(f"{place}: each line must be one object, in braces.")
    return value
