"""A unified diff as lines, with the words that differ picked out."""

from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import groupby
from typing import NamedTuple

import regex

MOST_WORDS = 3_000
"""Matching takes quadratic time, so a longer stretch is shown plain."""
CONTEXT = 120

_WORD = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]|\w+ ?|.", regex.DOTALL)

Fragment = tuple[str, bool]
"""Text, and whether it differs."""


class DiffLine(NamedTuple):
    sign: str
    pieces: list[Fragment]


def diff_lines(diff: str) -> Iterator[DiffLine]:
    for is_header, group in groupby(diff.split("\n"), lambda line: line.startswith("@@")):
        if is_header:
            continue
        lines = list(group)
        old, new = ("\n".join(x[1:] for x in lines if x[:1] == sign).strip() for sign in "-+")
        for sign, pieces in zip("-+", _compared(old, new), strict=True):
            if any(text for text, _ in pieces):
                yield DiffLine(sign, pieces)
        yield from (DiffLine(" ", [(line, False)]) for line in lines if line[:1] not in "-+")


def _compared(old: str, new: str) -> tuple[list[Fragment], list[Fragment]]:
    before, after = _WORD.findall(old), _WORD.findall(new)
    if not (before and after) or max(len(before), len(after)) > MOST_WORDS:
        return [(old, False)], [(new, False)]
    sides: tuple[list[Fragment], list[Fragment]] = [], []
    for tag, a, b, c, d in SequenceMatcher(None, before, after, autojunk=False).get_opcodes():
        for side, text in zip(sides, ("".join(before[a:b]), "".join(after[c:d])), strict=True):
            side.append((_shortened(text), False) if tag == "equal" else (text, True))
    return sides


def _shortened(text: str) -> str:
    return f"{text[:CONTEXT]} … {text[-CONTEXT:]}" if len(text) > 3 * CONTEXT else text
