"""Lists and mappings that were flattened into one cell. Nothing in a cell is ever run."""

import ast
import re
import warnings
from collections.abc import Container
from contextlib import suppress
from typing import Any

from eval_pipeline.files.json import parse_json

# With TRUE and FALSE as spreadsheets in other languages write them.
YES = re.compile(
    r"true|t|yes|y|x|1([.,]0)?|wahr|vrai|verdadero|verdadeiro|vero|waar|sant?|sand|tosi|prawda"
    r"|pravda|igaz|doğru|истина|ja|oui|s[ií]|是",
    re.IGNORECASE,
)
NO = re.compile(
    r"false|f|no?|0([.,]0)?|falsch|faux|falso|onwaar|falskt?|usann|epätosi|fałsz|nepravda|hamis"
    r"|yanlış|ложь|nein|non|否",
    re.IGNORECASE,
)

_STRING = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
# numpy prints a list with no commas, which Python would read as one long string.
_LIST_OF_STRINGS = re.compile(rf"\[\s*+(?:(?:{_STRING})[\s,]*+)*+\]", re.DOTALL)
_OPENS_A_LIST = re.compile(r"""\[\s*['"{]""")
_ANSWERS = ("answer", "text")
_SEPARATOR = re.compile(r"[|;,\n]")


def structure(cell: str) -> Any:
    """The list or mapping that the cell spells in JSON or as Python prints it; else the cell."""
    if not cell.startswith(("[", "{")):
        return cell
    with suppress(ValueError):
        return parse_json(cell)
    unreadable = ValueError, SyntaxError, TypeError, RecursionError, MemoryError
    with suppress(*unreadable), warnings.catch_warnings(action="ignore"):
        if _LIST_OF_STRINGS.fullmatch(cell):
            items = re.findall(_STRING, cell, re.DOTALL)
            return [ast.literal_eval(item.replace("\n", "\\n")) for item in items]
        if isinstance(value := ast.literal_eval(cell), list | dict):
            return value
    if _OPENS_A_LIST.match(cell):
        raise ValueError(
            "it opens like a list, but is not one. Check its quotes and closing bracket; "
            "Excel cuts a cell at 32,767 characters."
        )
    return cell


def unwrapped(value: Any) -> Any:
    """The lone text or number in a list or mapping, or its `answer`; else the value as it is."""
    inner = value
    with suppress(ValueError):
        inner = structure(value.strip()) if isinstance(value, str) else value
    while isinstance(inner, list | dict):
        if isinstance(inner, dict) and (key := next((k for k in _ANSWERS if k in inner), None)):
            inner = inner[key]
        elif len(inner) == 1:
            [inner] = inner.values() if isinstance(inner, dict) else inner
        else:
            return value
    return inner


def texts(cell: str, separator: str | None) -> list[Any]:
    """Passages hold commas and line breaks of their own, so only a known separator splits them."""
    if isinstance(value := structure(cell), list):
        return value
    has_a_table = separator == "|" and re.search(r"\| ?:?-{3,}", cell)
    parts = cell.split(separator) if separator and not has_a_table else [cell]
    return [part.strip() for part in parts if part.strip()]


def names(cell: str, documents: Container[str], split: bool) -> Any:
    """Ids or tags. A cell that names one document as a whole is not split."""
    others = map(str.strip, _SEPARATOR.split(cell)[1:])
    # The end of a list of URLs may read as one URL, and a list of titles as one title.
    if cell in documents and not any(part in documents and "/" in part for part in others):
        return [cell]
    if not isinstance(value := structure(cell), str):
        return value
    if not split:
        return [cell]
    inner = cell[1:-1] if cell.startswith("[") and cell.endswith("]") else cell
    return [part.strip() for part in _SEPARATOR.split(inner) if part.strip()]
