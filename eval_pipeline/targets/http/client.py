"""Sending a case, and reading the reply."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.cookiejar import CookieJar
from typing import Any

import httpx

from eval_pipeline.datasets.cases import Case
from eval_pipeline.files.json import parse_json
from eval_pipeline.messages.errors import described
from eval_pipeline.runtime.calls import CallError, http_failure, timed_out
from eval_pipeline.runtime.redaction import Redactor
from eval_pipeline.targets.base import Ask
from eval_pipeline.targets.http.options import HttpOptions
from eval_pipeline.targets.http.paths import search, shape
from eval_pipeline.targets.http.request import build_request
from eval_pipeline.targets.reply import MAX_REPLY_BYTES, Reply, paired, too_large

EXCERPT_CHARACTERS = 200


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
def connected(target: HttpOptions) -> Iterator[Ask]:
    redactor = Redactor(target.secrets())

    def excerpt(text: str) -> str:
        # Hidden before it is cut, or the cut could leave the start of a secret behind.
        return " ".join(redactor.error(text).split())[:EXCERPT_CHARACTERS]

    # A redirect is not followed, because the headers would follow it, to wherever it leads.
    limits = httpx.Limits(max_connections=None, max_keepalive_connections=None)
    client = httpx.Client(timeout=target.timeout, limits=limits, cookies=_NoCookies())
    with _logging_without(redactor), client:

        def ask(case: Case) -> Reply:
            response, text = _send(client, target, case)
            status = response.status_code
            if not response.is_success:
                moved = response.headers.get("location")
                detail = f"it redirects to {moved}; use that as the url" if moved else text
                message = f"HTTP {status} {response.reason_phrase}: {excerpt(detail)}"
                raise http_failure(message.strip(": "), status, response.headers)
            try:
                data = parse_json(text)
            except ValueError as error:
                if not target.paths:
                    return Reply.of({"answer": text})
                raise CallError(f"the reply is not JSON ({error}): {excerpt(text)}") from error
            if not target.paths:
                if isinstance(data, dict | list):
                    raise CallError(f"give the path of the answer in the reply: {shape(data)}")
                return Reply.of({"answer": data if isinstance(data, str) else text})
            found = {key: search(key, path, data) for key, path in target.paths.items()}
            hits = paired(found.get("sources"), text=found.get("texts"), score=found.get("scores"))
            return Reply.of({**found, "retrieved": hits})

        yield ask


def _send(client: httpx.Client, target: HttpOptions, case: Case) -> tuple[httpx.Response, str]:
    method, url, headers, content = build_request(target, case)
    deadline = time.monotonic() + target.timeout
    body = bytearray()
    try:
        with client.stream(method, url, headers=headers, content=content) as response:
            for block in response.iter_bytes():
                body += block
                if len(body) > MAX_REPLY_BYTES:
                    raise too_large()
                if time.monotonic() > deadline:
                    raise timed_out(target.timeout)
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
    return response, body.decode(response.encoding or "utf-8", "replace").removeprefix("\ufeff")
