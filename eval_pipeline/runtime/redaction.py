"""Keeping secrets out of all that is stored, shown or sent.

A reply is hidden as soon as it arrives, and restored only in memory, for the checks to read.
Settings are hidden as they are written down, and errors and all output as they leave.
"""

import hashlib
import html
import json
import os
import re
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from functools import cache, cached_property, lru_cache
from itertools import pairwise
from typing import Any, TextIO, cast
from urllib.parse import quote, quote_plus

from pydantic_core import to_json
from pydantic_core.core_schema import SerializationInfo

from eval_pipeline.errors import InputError, causes
from eval_pipeline.files.hashes import hash_text
from eval_pipeline.files.json import each_text
from eval_pipeline.runtime import secrets
from eval_pipeline.runtime.credentials import (
    SHORTEST,
    in_text,
    is_common,
    is_distinctive,
    is_named_a_secret,
)

HIDDEN = "[hidden]"
SHORTEST_PART = 4
TELLING_START = 20
"""So many of a key's first characters tell that it is meant, where a message cuts it short."""

_STAND_IN = re.compile(r"\$\{\w+\}|\{\{[^{}]+\}\}")

Hidden = dict[str, list[str]]
"""By the hash of a text as it is stored: where the secret behind each `[hidden]` in it came from.

A source is a variable's name, or a place in the suite, and tells only the length of its value.
"""


class AbsentSecretError(Exception):
    """A text cannot be restored, because this process lacks the secret that it held."""


class _Patterns:
    """What finds a set of secrets in a text."""

    def __init__(self, labelled: secrets.Labelled, others: frozenset[str]) -> None:
        # Four digits of a hash tell a suite's few secrets apart, and confirm no guess.
        keys = sorted(filter(is_distinctive, others))
        named = {f"a secret of the suite/#{hash_text(_whole(key))[:4]}": key for key in keys}
        named |= {label: value.strip() for label, value in labelled}
        self._values = {
            value for value in {*named.values(), *others} if value.strip() and not is_common(value)
        }
        self.by_source = {
            f"{label}/{at}/{len(form)}": form
            for label, value in named.items()
            for at, form in reversed([*enumerate(_forms(value))])
            if len(value) >= SHORTEST
        }
        self.sources = {form: source for source, form in self.by_source.items()}
        self.in_replies = {v for v in named.values() if len(v) >= SHORTEST and v in self._values}

    @cached_property
    def of_replies(self) -> re.Pattern[str]:
        return re.compile(f"{re.escape(HIDDEN)}|{_pattern(self.in_replies).pattern}")

    @cached_property
    def as_json(self) -> list[bytes]:
        return [*{to_json(_whole(f))[1:-1] for value in self.in_replies for f in _forms(value)}]

    @cached_property
    def of_errors(self) -> re.Pattern[str]:
        return _pattern(self._values, cut_short=True)

    @cached_property
    def of_any_text(self) -> re.Pattern[str]:
        return _pattern({*filter(is_distinctive, self._values)}, cut_short=True)


_patterns = lru_cache(maxsize=32)(_Patterns)


def _environment() -> Mapping[Any, Any]:
    """The variables as CPython keeps them, which are compared a hundred times faster."""
    return cast(Mapping[Any, Any], getattr(os.environ, "_data", os.environ))


class Redactor:
    """Hides the secrets that the process knows, and the given ones, by their place in the list."""

    def __init__(self, given: Iterable[str] = ()) -> None:
        self._given = list(given)
        self._gather()

    def include(self, more: Iterable[str]) -> None:
        self._given += sorted(set(more).difference(self._given))
        self._gather()

    def _gather(self) -> None:
        seen = dict(_environment()), secrets.known()
        given = ((f"a secret of the suite/{at}", value) for at, value in enumerate(self._given))
        self._gathered = _patterns((*given, *secrets.in_variables()), secrets.known().in_suites)
        self._seen = seen  # Only now, since other threads use it meanwhile.

    @property
    def _now(self) -> _Patterns:
        """An app may change the environment at any time."""
        if self._seen != (_environment(), secrets.known()):
            self._gather()
        return self._gathered

    def error(self, message: str) -> str:
        """Return the message without any secret, however short, and any text of a key's form."""
        message = self._now.of_errors.sub(HIDDEN, message)
        return _without([each for each in in_text(message) if not is_common(each)], message)

    def text(self, text: str) -> str:
        """Return any text without the secrets that cannot be in it by chance."""
        return self._now.of_any_text.sub(HIDDEN, text)

    def may_hide(self, model: object) -> bool:
        """Return False if `hide` would change nothing in the model. This is much quicker."""
        if not (forms := self._now.as_json):
            return False
        written = to_json(model, exclude_none=True)
        return any(form in written for form in forms)

    def hide(self, value: Any) -> tuple[Any, Hidden]:
        """JSON-like data with secrets hidden in its text, and what `restore` needs to undo that."""
        now, hidden = self._now, Hidden()

        def hide(text: str) -> str:
            if (stored := now.of_replies.sub(HIDDEN, text)) != text:
                sources = [now.sources.get(mark, "") for mark in now.of_replies.findall(text)]
                hidden[hash_text(stored)] = sources
            return stored

        return each_text(value, hide, lambda key: self.text(key) != key), hidden

    def restore(self, value: Any, hidden: Hidden, used: set[str] | None = None) -> Any:
        """The data as it was before `hide`. The secrets that go into it are added to `used`."""
        by_source = self._now.by_source

        def secret(source: str) -> str:
            if source and source not in by_source:
                raise AbsentSecretError(source.partition("/")[0])
            if source and used is not None:
                used.add(by_source[source])
            return by_source.get(source, HIDDEN)

        def restore(text: str) -> str:
            if HIDDEN not in text or (sources := hidden.get(hash_text(text))) is None:
                return text
            first, *rest = text.split(HIDDEN)
            return first + "".join(secret(s) + part for s, part in zip(sources, rest, strict=True))

        return each_text(value, restore, lambda key: HIDDEN in key)


def without_secrets(message: str) -> str:
    """Return an error, or what a command printed, without any secret that the process knows."""
    return _usual().error(message)


def shown_text(text: str) -> str:
    """Return a text that is about to be shown or sent, without the secrets that are known."""
    return _usual().text(text)


_usual = cache(Redactor)


def without_credentials(code: str, found: list[str] | None = None) -> str:
    """Return code or a command without the likes of `API_KEY = "…"`, each added to `found`."""
    values = in_text(code, is_code=True)
    if found is not None:
        found += values
    return _without(values, code)


def without_parts_of(values: Collection[str], text: str) -> str:
    """Clean what a check says of an answer, which may quote a secret cut short or split up."""
    whole, folded = _pattern(set(values)).sub(HIDDEN, text), "\n".join(values).casefold()
    return re.sub(
        rf"{re.escape(HIDDEN)}|[^\W_]{{{SHORTEST_PART},}}",
        lambda part: HIDDEN if part[0].casefold() in folded else part[0],
        whole,
    )


def masked(value: Any, found: list[str] | None = None, key: str = "") -> Any:
    """Return settings without the secrets that their own names or forms tell, added to `found`."""
    if isinstance(value, dict):
        return {name: masked(item, found, str(name)) for name, item in value.items()}
    if isinstance(value, list):
        return [masked(item, found, key) for item in value]
    if not isinstance(value, str) or _STAND_IN.fullmatch(value):
        return value
    values = [value] if value and is_named_a_secret(key, value) else in_text(value)
    if found is not None:
        found += values
    return _without(values, value)


def recorded(value: Any, key: str = "") -> Any:
    """Return settings as they may be stored: masked, and without the secrets known elsewhere."""
    return each_text(masked(value, key=key), shown_text)


def serialized(value: Any, info: SerializationInfo, mask: Callable[[Any], Any] = masked) -> Any:
    """Return an option as it may be stored or, if the context asks for `secrets`, as it is."""
    return value if (info.context or {}).get("secrets") else recorded(mask(value))


def filled_in(stored: Any, shown: Any, whole: Any) -> Any:
    """Return stored settings with their secrets, wherever they still read as today's `shown` do."""
    if stored == shown:
        return whole
    if isinstance(stored, dict) and isinstance(shown, dict):
        return {k: filled_in(v, shown[k], whole[k]) if k in shown else v for k, v in stored.items()}
    if isinstance(stored, list) and isinstance(shown, list) and len(stored) == len(shown):
        return [*map(filled_in, stored, shown, whole)]
    return stored


@cache
def hash_secret(name: str, value: str) -> str:
    """Return a hash that tells a changed secret, and is too slow to try many guesses against."""
    key, salt = (text.encode(errors="replace") for text in (value, name))
    return hash_text(hashlib.scrypt(key, salt=salt, n=2**14, r=8, p=1).hex())


class _HidingStream:
    """A text stream in every way, but that what is written to it loses its secrets."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        self._stream.write(shown_text(text) if isinstance(text, str) else text)
        return len(text)

    def writelines(self, lines: Iterable[str]) -> None:
        self.write("".join(lines))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def hiding(stream: TextIO) -> TextIO:
    return stream if isinstance(stream, _HidingStream) else cast(TextIO, _HidingStream(stream))


@contextmanager
def hiding_output() -> Iterator[None]:
    """Meanwhile, what any Python code prints or logs loses its secrets."""
    with redirect_stdout(hiding(sys.stdout)), redirect_stderr(hiding(sys.stderr)):
        yield


def cleaned(error: Exception) -> Exception:
    """Take the secrets out of an exception, in place, and cut off any cause that has one."""
    for link, behind in pairwise([*causes(error)]):
        if without_secrets(str(behind)) != str(behind):
            link.__cause__ = link.__context__ = None
    if isinstance(error, InputError):
        error.args = error.problems = tuple(map(without_secrets, error.problems))
    elif (told := without_secrets(str(error))) != str(error):
        error.args = (told,)
    return error


def _without(values: Iterable[str], text: str) -> str:
    for value in sorted(values, key=len, reverse=True):
        text = text.replace(value, HIDDEN)
    return text


def _whole(text: str) -> str:
    return text.encode(errors="replace").decode()


def _forms(value: str) -> list[str]:
    """A secret may come back plain, escaped in JSON or by Python, or within a URL or a page."""
    in_url = (encode(value, safe="", errors="replace") for encode in (quote, quote_plus))
    return [value, json.dumps(value)[1:-1], repr(value)[1:-1], *in_url, html.escape(value)]


def _pattern(values: set[str], *, cut_short: bool = False) -> re.Pattern[str]:
    forms = sorted({form for value in values for form in _forms(value)}, key=len, reverse=True)
    # A very short one is matched only as a whole word, or it would shred the message.
    parts = [re.escape(f) if len(f) > 3 else rf"(?<!\w){re.escape(f)}(?!\w)" for f in forms]
    if cut_short:
        starts = {value[:TELLING_START] for value in values if len(value) > TELLING_START}
        keys = (start for start in sorted(starts) if re.fullmatch(r"[\w+/-]+", start))
        parts += (rf"{re.escape(start)}[\w+/-]*" for start in keys if is_distinctive(start))
        # Our own ellipsis may fall anywhere in a secret.
        parts += (rf"{re.escape(form[:SHORTEST])}\S*(?=…)" for form in forms if form[SHORTEST:])
    return re.compile("|".join(parts) or "(?!)")
