"""Keeping secrets out of all that is stored or shown.

A reply is hidden as soon as it arrives, and restored only in memory, for the checks to read.
"""

import json
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any
from urllib.parse import quote, quote_plus

from pydantic_core import to_json

from eval_pipeline.files.hashes import hash_text
from eval_pipeline.files.json import each_text

HIDDEN = "[hidden]"
SHORTEST_IN_A_REPLY = 6
"""A shorter value is hidden in errors only: in an answer it is more likely to be just a word."""
SHORTEST_PART = 4

_SECRET_VARIABLE = re.compile(
    r"(?:^|_)(?:API_?KEY|KEY|ACCESS_KEY_ID|TOKEN|BEARER_TOKEN_\w+|SECRET|PASSWORD|PASSWD)$", re.I
)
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


Hidden = dict[str, list[str]]
"""By the hash of a text as it is stored: where the secret behind each `[hidden]` in it came from.

A source is a variable's name, or a place in the suite, and tells only the length of its value.
"""


class AbsentSecretError(Exception):
    """A text cannot be restored, because this process lacks the secret that it held."""


def is_secret_variable(name: str) -> bool:
    return bool(_SECRET_VARIABLE.search(name))


def secrets_among(variables: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    for name, value in dict(variables).items():
        if is_secret_variable(name) and len(value) >= 8:
            yield name, value
        for at, password in enumerate(re.findall(r"://[^/:@\s]*:([^/\s]{8,})@", value)):
            yield f"{name}/url{at}", password


class Redactor:
    """It hides the given values, and the secrets of the environment, which an app may load late."""

    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self._given = list(secrets)
        self._gather()

    def include(self, secrets: Iterable[str]) -> None:
        self._given += sorted(set(secrets).difference(self._given))
        self._gather()

    def _gather(self) -> None:
        self._variables = len(os.environ)
        given = ((f"a secret of the suite/{at}", value) for at, value in enumerate(self._given))
        named = {name: value.strip() for name, value in (*given, *secrets_among(os.environ))}
        self._values = set(named.values()) - {""}
        self._by_source = {
            f"{name}/{at}/{len(form)}": form
            for name, value in named.items()
            for at, form in reversed([*enumerate(_forms(value))])
            if len(value) >= SHORTEST_IN_A_REPLY
        }
        self._sources = {form: source for source, form in self._by_source.items()}
        self._in_replies = _pattern({v for v in self._values if len(v) >= SHORTEST_IN_A_REPLY})
        self._plain = all(re.fullmatch(r"[ !#-\[\]-~]*", value) for value in self._values)

    def error(self, message: str) -> str:
        self._gather()
        return _pattern(self._values).sub(HIDDEN, message)

    def may_hide(self, model: object) -> bool:
        """Return False if `hide` would change nothing in its fields. This is much quicker."""
        if len(os.environ) != self._variables:
            self._gather()
        if not (self._values and self._plain):  # JSON would write some of them otherwise.
            return bool(self._values)
        return bool(self._in_replies.search(to_json(model, exclude_none=True).decode()))

    def hide(self, value: Any) -> tuple[Any, Hidden]:
        """JSON-like data with secrets hidden in its text, and what `restore` needs to undo that."""
        if len(os.environ) != self._variables:
            self._gather()
        marks, hidden = re.compile(f"{re.escape(HIDDEN)}|{self._in_replies.pattern}"), Hidden()

        def hide(text: str) -> str:
            if (stored := marks.sub(HIDDEN, text)) != text:
                hidden[hash_text(stored)] = [self._sources.get(m, "") for m in marks.findall(text)]
            return stored

        return each_text(value, hide), hidden

    def restore(self, value: Any, hidden: Hidden, used: set[str] | None = None) -> Any:
        """The data as it was before `hide`. The secrets that go into it are added to `used`."""

        def secret(source: str) -> str:
            if source and source not in self._by_source:
                raise AbsentSecretError(source.partition("/")[0])
            if source and used is not None:
                used.add(self._by_source[source])
            return self._by_source.get(source, HIDDEN)

        def restore(text: str) -> str:
            if HIDDEN not in text or (sources := hidden.get(hash_text(text))) is None:
                return text
            first, *rest = text.split(HIDDEN)
            return first + "".join(secret(s) + part for s, part in zip(sources, rest, strict=True))

        return each_text(value, restore)


def without_parts_of(secrets: Collection[str], text: str) -> str:
    """Clean what a check says of an answer, which may quote a secret cut short or split up."""
    whole, folded = _pattern(set(secrets)).sub(HIDDEN, text), "\n".join(secrets).casefold()
    return re.sub(
        rf"{re.escape(HIDDEN)}|[^\W_]{{{SHORTEST_PART},}}",
        lambda part: HIDDEN if part[0].casefold() in folded else part[0],
        whole,
    )


def _forms(value: str) -> list[str]:
    """A secret may come back plain, escaped in JSON or by Python, or within a URL."""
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
