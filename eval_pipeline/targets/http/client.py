"""Sending a case as an HTTP request, and reading the reply."""

import json
import logging
import re
import string
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from http.cookiejar import CookieJar
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode
from xml.sax.saxutils import escape as escape_xml

import httpx

from eval_pipeline.datasets.cases import Case
from eval_pipeline.errors import described
from eval_pipeline.files.json import parse_json
from eval_pipeline.llm.endings import spoiling_reason
from eval_pipeline.runtime.calls import CallError, http_failure, timed_out
from eval_pipeline.runtime.redaction import Redactor
from eval_pipeline.targets.adapters.beside import with_the_rest
from eval_pipeline.targets.base import Ask
from eval_pipeline.targets.http import protocols
from eval_pipeline.targets.http.events import Body, cut
from eval_pipeline.targets.http.options import HttpOptions
from eval_pipeline.targets.http.paths import found_at, holders, in_an_item, search, shape
from eval_pipeline.targets.http.streamed import HOLDERS, streamed_fields
from eval_pipeline.targets.http.templates import Escape, as_words, fill, fill_data
from eval_pipeline.targets.reply import Reply, paired, unclosed
from eval_pipeline.targets.tokens import FIRST_TOKEN

_FIT_FOR_A_HEADER = string.punctuation.replace("%", "") + " "

EXCERPT_CHARACTERS = 200

_WEB_PAGE = re.compile(
    r"""\s*(?:<\?xml[^>]*>\s*)?(?:<!--.{0,2000}?-->\s*){0,5}
    (?: <(?:!doctype\s+html|html|head|body|meta|title|script|form)\b
      | <.{0,20000}?<input[^>]{0,200}type=["']?password )""",
    re.IGNORECASE | re.DOTALL | re.VERBOSE,
)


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


class _NoCookies(CookieJar):
    """A session would make an answer depend on the cases asked before it."""

    def extract_cookies(self, response: Any, request: Any) -> None:
        pass


@contextmanager
def _logging_without(secrets: Redactor) -> Iterator[None]:
    """httpx logs each URL, and a Dagster deployment may keep what libraries log."""

    def hide(record: logging.LogRecord) -> bool:
        record.msg, record.args = secrets.error(record.getMessage()), ()
        return True

    logger = logging.getLogger("httpx")
    logger.addFilter(hide)
    try:
        yield
    finally:
        logger.removeFilter(hide)


@contextmanager
def connected(target: HttpOptions, streams_close: bool) -> Iterator[Ask]:
    """With `streams_close`, the service is known to end its streams with a closing event."""
    redactor = Redactor(target.secrets())

    def excerpt(text: str) -> str:
        # Hidden before it is cut, or the cut could leave the start of a secret behind.
        return " ".join(redactor.error(text).split())[:EXCERPT_CHARACTERS]

    # A redirect is not followed, because the headers would follow it, to wherever it leads.
    limits = httpx.Limits(max_connections=None, max_keepalive_connections=None)
    client = httpx.Client(
        timeout=target.timeout, limits=limits, cookies=_NoCookies(), trust_env=not target.start
    )
    with _logging_without(redactor), client:

        def ask(case: Case) -> Reply:
            with _response(client, target, case) as (response, body):
                if not response.is_success:
                    status, moved = response.status_code, response.headers.get("location")
                    told = f"it redirects to {moved}; use that as the url" if moved else body.text()
                    message = f"HTTP {status} {response.reason_phrase}: {excerpt(told)}"
                    raise http_failure(message.strip(": "), status, response.headers)
                if events := body.events():
                    found = streamed_fields(events, target.paths, target.done, excerpt)
                else:
                    found = _fields(body, target.paths, excerpt)
            if streams_close and found.get("ended") is False:
                raise CallError(unclosed("the baseline's had"), retry=True)
            hits = paired(found.get("sources"), text=found.get("texts"), score=found.get("scores"))
            fields, name_of = {**found, "retrieved": hits}, partial(in_an_item, target.sources)
            return Reply.of(with_the_rest(fields, found.get(HOLDERS, ()), name_of))

        yield ask


def _fields(body: Body, paths: dict[str, str], excerpt: Callable[[str], str]) -> dict[str, Any]:
    text = body.text()
    if _WEB_PAGE.match(text):
        title = re.search(r"<title[^>]*>([^<]+)", text, re.IGNORECASE)
        raise CallError(
            f"the reply is a web page{f' ({excerpt(title[1])})' if title else ''}, and no answer. "
            "Check the url, and whether the service wants a login."
        )
    try:
        data = parse_json(text)
    except ValueError as error:
        if paths:
            raise CallError(f"the reply is not JSON ({error}): {excerpt(text)}") from error
        first = body.first_milliseconds
        return {"answer": text, "latencies": first and {FIRST_TOKEN: first}}
    if reason := spoiling_reason(data):
        raise protocols.failure(f'its reply ended in "{reason}": {excerpt(text)}')
    if protocols.is_a_fragment(data):
        raise cut("it has only one event")
    found = {}
    if protocol := protocols.protocol_of(data):
        usual = protocol._asdict().items()
        found = {key: found_at(key, path, data) for key, path in usual if path and key != "sign"}
    if paths or found.get("answer") is not None:
        found |= {key: search(key, path, data) for key, path in paths.items()}
        return found | {HOLDERS: holders(paths.values(), data)}
    if isinstance(data, dict) and (data.get("error") or data.keys() == {"detail"}):
        raise protocols.failure(excerpt(text))
    if isinstance(data, dict | list):
        raise CallError(f"give the path of the answer in the reply: {shape(data)}")
    return {"answer": data if isinstance(data, str) else text}


@contextmanager
def _response(
    client: httpx.Client, target: HttpOptions, case: Case
) -> Iterator[tuple[httpx.Response, Body]]:
    method, url, headers, content = build_request(target, case)
    sent = time.perf_counter()
    try:
        with client.stream(method, url, headers=headers, content=content) as response:
            yield response, Body(response, sent, target.timeout)
    except httpx.TimeoutException as error:
        raise timed_out(target.timeout) from error
    except (
        httpx.InvalidURL,
        httpx.UnsupportedProtocol,
        httpx.LocalProtocolError,
        UnicodeError,
    ) as error:
        # These messages quote parts of the request, so only their kind is given.
        problem = type(error).__name__
        raise CallError(f"the url or a header cannot be sent ({problem}).") from None
    except httpx.HTTPError as error:
        raise CallError(f"the request failed: {described(error)}", retry=True) from error
