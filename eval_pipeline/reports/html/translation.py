"""A report's sentences in another language.

A `Phrase` has its template. A reason or note was stored as plain text, perhaps by an earlier
release, so each of its clauses is matched against the known ones. What is in quotes is a user's.
"""

import re
import tomllib
from collections.abc import Callable, Iterator
from functools import cache
from importlib.resources import files
from typing import NamedTuple

from eval_pipeline.gate.findings import codes
from eval_pipeline.phrases import Phrase, translated

LONGEST_CLAUSE = 5_000
BREAK = re.compile(r"; | · |\.(?: |$)")
_SLOT = re.compile(r"\{([#q]?)\}")
_SLOTS = {"": "(.*?)", "#": r"(-?\d[\d.,]*(?:e[-+]\d+)?)", "q": '(".*?)'}
_QUOTED = re.compile(r'"[^"]*"')


class _Clause(NamedTuple):
    longest: str
    """Its longest stretch of fixed words, by which most are ruled out quickly."""
    pattern: re.Pattern[str]
    quoted: list[bool]
    italian: str


def _table(name: str) -> dict[str, str]:
    return tomllib.loads((files(__package__) / name).read_text("utf-8"))


def templates(locale: str) -> dict[str, str]:
    """Return the translation of each `Phrase`'s template."""
    others = _table("italian.toml") if locale == "it" else {}
    return others | {entry["en"]: entry[locale] for entry in codes().values()}


def clauses() -> dict[str, str]:
    return _table("italian_clauses.toml")


@cache
def _compiled() -> list[_Clause]:
    """The one with the most fixed text comes first."""
    found = []
    for english, italian in sorted(clauses().items(), key=lambda e: -len(_SLOT.sub("", e[0]))):
        parts = _SLOT.split(english)
        pattern = "".join(_SLOTS[e] if at % 2 else re.escape(e) for at, e in enumerate(parts))
        quoted = [before.endswith('"') for before in parts[:-1:2]]
        found.append(_Clause(max(parts, key=len), re.compile(pattern, re.DOTALL), quoted, italian))
    return found


def translator(locale: str) -> Callable[[str], str]:
    if locale == "en":
        return str
    known, plain = templates(locale), cache(in_italian)
    return lambda text: translated(text, known, plain)


def in_italian(text: str) -> str:
    """Translate the clauses of a plain text that are known, and leave the others."""
    return "".join(_pieces(text)) if " " in text else text


def _pieces(text: str) -> Iterator[str]:
    masked, start = _QUOTED.sub(lambda found: '"'.ljust(len(found[0]) - 1, "\0") + '"', text), 0
    for found in BREAK.finditer(masked):
        yield _clause(text[start : found.start()], masked[start : found.start()]) + found[0]
        start = found.end()
    yield _clause(text[start:], masked[start:])


def _clause(text: str, masked: str) -> str:
    for each in _compiled() if " " in masked and len(text) < LONGEST_CLAUSE else ():
        if each.longest in masked and (found := each.pattern.fullmatch(masked)):
            facts = (text[slice(*found.span(at))] for at in range(1, len(each.quoted) + 1))
            told = zip(facts, each.quoted, strict=True)
            return str(
                Phrase(each.italian, *(e if is_own else in_italian(e) for e, is_own in told))
            )
    return text
