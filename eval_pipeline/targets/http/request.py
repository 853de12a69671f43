"""A case as an HTTP request."""

import json
import re
import string
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode
from xml.sax.saxutils import escape as escape_xml

from eval_pipeline.datasets.cases import Case
from eval_pipeline.targets.http.options import HttpOptions
from eval_pipeline.targets.http.templates import Escape, as_words, fill, fill_data

_FIT_FOR_A_HEADER = string.punctuation.replace("%", "") + " "


class HttpRequest(NamedTuple):
    method: str
    url: str
    headers: dict[str, str]
    content: bytes | None


def _in_url(text: str) -> str:
    """A segment of dots alone would climb the path."""
    return quote(text, safe="") if text.strip(".") else text.replace(".", "%2E")


def _in_header(text: str) -> str:
    return quote(text, safe=_FIT_FOR_A_HEADER)


def _encoded(fields: dict[str, Any]) -> str:
    lists = {key: value if isinstance(value, list) else [value] for key, value in fields.items()}
    pairs = [
        (key, as_words(item)) for key, items in lists.items() for item in items if item is not None
    ]
    return urlencode(pairs, quote_via=quote)


def _url(target: HttpOptions, case: Case) -> str:
    address, _, query = target.url.partition("#")[0].partition("?")
    parts = fill(query, case, _in_url, _in_url), _encoded(fill_data(target.query, case))
    address, query = fill(address, case, _in_url), "&".join(filter(None, parts))
    return f"{address}{'&' if '?' in address else '?'}{query}" if query else address


def _body(template: Any, case: Case, content_type: str | None) -> tuple[str, str]:
    """The body and its type."""
    is_json = not isinstance(template, str) or re.match(r'\s*(\[|\{\s*")', template)
    kind = content_type or ("application/json" if is_json else "text/plain; charset=utf-8")
    form = "x-www-form-urlencoded" in kind.lower()
    if not isinstance(template, str):
        data = fill_data(template, case)
        return _encoded(data) if form and isinstance(data, dict) else json.dumps(data), kind
    escapes: dict[str, Escape] = {
        "json": lambda text: json.dumps(text)[1:-1],
        "x-www-form-urlencoded": _in_url,
        "xml": lambda text: escape_xml(text, {'"': "&quot;", "'": "&apos;"}),
    }
    escape = next((each for word, each in escapes.items() if word in kind.lower()), str)
    return fill(template, case, escape, escape), kind


def build_request(target: HttpOptions, case: Case) -> HttpRequest:
    headers = {
        name.lower(): fill(value, case, _in_header).strip()
        for name, value in target.headers.items()
    }
    if target.body is None:
        return HttpRequest(target.method or "GET", _url(target, case), headers, None)
    body, headers["content-type"] = _body(target.body, case, headers.get("content-type"))
    return HttpRequest(target.method or "POST", _url(target, case), headers, body.encode())
