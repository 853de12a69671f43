"""The sources that a tool's result names as its own."""

import json
import re
from collections.abc import Iterator

_KEY = r"(?:(?:source|doc|document|page|chunk|file)_?)?(?:id|path|name|url|uri)s?"
_SOURCE = re.compile(rf"(?!names?$)(?:{_KEY}|(?:source|doc|document|page|file)s?)", re.IGNORECASE)
_LABELLED = re.compile(
    r"""(?<!\w)(\w+)['"]? ?[:=] ?\[?(?=(?:'([^'\n]+)'|"([^"\n]+)"|([^\s'",;{}()\[\]]+)))"""
)
_TEXTS = ("text", "content", "page_content", "body", "snippet")
_REFUSAL = re.compile(r"\W*(?:error|(?:access|permission) denied|forbidden|not found)\b", re.I)


def sources_named_in(result: str) -> Iterator[str]:
    """Yield the names under keys such as `id` or `source`, in JSON or after a label in text.

    A page that is only mentioned, or that the tool refused to give, is no source.
    """
    pending: list[tuple[object, bool]] = [(result, False)]
    while pending:
        value, is_a_name = pending.pop()
        if isinstance(value, dict):
            if not value.get("error") or any(map(value.get, _TEXTS)):
                for key, each in value.items():
                    is_a_list = isinstance(each, list) and key in ("results", "hits", "matches")
                    pending.append((each, is_a_list or bool(_SOURCE.fullmatch(key))))
        elif isinstance(value, list):
            pending += ((each, is_a_name) for each in value)
        elif isinstance(value, str) and (data := _as_data(value)) is not None:
            pending.append((data, isinstance(data, list)))
        elif isinstance(value, str) and not _REFUSAL.match(value):
            yield from [value] * (is_a_name and "\n" not in value)
            for key, *names in _LABELLED.findall(value):
                yield from ["".join(names).rstrip(".")] * bool(_SOURCE.fullmatch(key))


def _as_data(text: str) -> object:
    try:
        return json.loads(text) if text.lstrip().startswith(("{", "[")) else None
    except (ValueError, RecursionError):
        return None
