"""Keeping secrets out of all that is stored or shown."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import quote, quote_plus

from pydantic_core import to_json

HIDDEN = "[hidden]"
SHORTEST_IN_A_REPLY = 6
"""A shorter value is hidden in errors only: in an answer it is more likely to be just a word."""

_SECRET_VARIABLE = re.compile(r"(?:^|_)(?:API_?KEY|KEY|TOKEN|SECRET|PASSWORD|PASSWD)$", re.I)
_SECRET_KEY = re.compile(
    r"key|auth|authorization|sig|signature|(?:.*[_-])?(?:api[_-]?key|token|secret|password)"
    r"|(?:access|auth|api|app|client|secret|subscription)[_-]?(?:key|token|secret)",
    re.IGNORECASE,
)
_STAND_IN = re.compile(r"\$\{\w+\}|\{\{[^{}]+\}\}")


def is_secret_key(key: str) -> bool:
    return bool(_SECRET_KEY.fullmatch(key))


def masked(value: Any, found: list[str] | None = None, key: str = "") -> Any:
    """Settings without the text under any key such as `api_key`, which is added to `found`."""
    if isinstance(value, dict):
        return {name: masked(item, found, name) for name, item in value.items()}
    if isinstance(value, list):
        return [masked(item, found, key) for item in value]
    if isinstance(value, str) and is_secret_key(key) and not _STAND_IN.fullmatch(value):
        if found is not None:
            found.append(value)
        return HIDDEN
    return value


def _in_environment() -> Iterator[str]:
    for name, value in dict(os.environ).items():
        if _SECRET_VARIABLE.search(name) and len(value) >= 8:
            yield value
        yield from re.findall(r"://[^/:@\s]*:([^/\s]{8,})@", value)  # A password within a URL.


class Redactor:
    """Hides the given values, and the secrets of the environment, which an app may load late."""

    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self._given = list(secrets)
        self._gather()

    def _gather(self) -> None:
        self._variables = len(os.environ)
        self._values = {value.strip() for value in (*self._given, *_in_environment())} - {""}
        self._in_replies = _pattern({v for v in self._values if len(v) >= SHORTEST_IN_A_REPLY})
        self._plain = all(re.fullmatch(r"[ !#-\[\]-~]*", value) for value in self._values)

    def error(self, message: str) -> str:
        self._gather()
        return _pattern(self._values).sub(HIDDEN, message)

    def may_hide(self, model: object) -> bool:
        """False if `reply` would change nothing in its fields. This is much the quicker."""
        if len(os.environ) != self._variables:
            self._gather()
        if not (self._values and self._plain):  # JSON would write some of them otherwise.
            return bool(self._values)
        return bool(self._in_replies.search(to_json(model, exclude_none=True).decode()))

    def reply(self, value: Any) -> Any:
        """JSON-like data, with secrets hidden in its text."""
        if len(os.environ) != self._variables:
            self._gather()
        if isinstance(value, str):
            return self._in_replies.sub(HIDDEN, value)
        if isinstance(value, dict):
            return {key: self.reply(item) for key, item in value.items()}
        return [self.reply(item) for item in value] if isinstance(value, list) else value


def _forms(value: str) -> list[str]:
    """As it may come back: plain, escaped in JSON or by Python, or within a URL."""
    in_url = (encode(value, safe="", errors="replace") for encode in (quote, quote_plus))
    return [value, json.dumps(value)[1:-1], repr(value)[1:-1], *in_url]


def _pattern(values: set[str]) -> re.Pattern[str]:
    forms = {form for value in values for form in _forms(value)}
    # A very short one is matched only as a whole word, or it would shred the message.
    parts = (
        re.escape(form) if len(form) > 3 else rf"(?<!\w){re.escape(form)}(?!\w)"
        for form in sorted(forms, key=len, reverse=True)
    )
    return re.compile("|".join(parts) or "(?!)")
