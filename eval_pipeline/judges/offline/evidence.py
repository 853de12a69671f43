"""The context, indexed so that a claim finds the sentences closest to it."""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from heapq import nsmallest
from itertools import pairwise
from typing import NamedTuple

from eval_pipeline.judges.offline.assertions import plain
from eval_pipeline.judges.offline.tokens import QUANTITIES, Token, tokens
from eval_pipeline.text.sentences import sentences

CLOSEST = 8
"""How many sentences a claim is compared with word by word."""
LONGEST = 200
"""Text that runs on for more tokens is taken in pieces, which bounds the cost of a comparison."""
PREFIX = 5
"""Words that open with this many letters in common count as forms of one word."""


class Sentence(NamedTuple):
    text: str
    tokens: Sequence[Token]
    keys: frozenset[str]
    forms: frozenset[str]

    @classmethod
    def of(cls, text: str, row: Sequence[Token] | None = None) -> "Sentence":
        row = tokens(text) if row is None else row
        keys = frozenset(token.key for token in row)
        return cls(text, row, keys, frozenset().union(*_forms(row)))


def _forms(row: Sequence[Token]) -> list[list[str]]:
    """For each token, the strings any one of which shows that another text has it too.

    A single character says little, so it needs one of its neighbours with it.
    """
    found = [[] if token.kind == "character" else [_form(token)] for token in row]
    for at, (first, second) in enumerate(pairwise(row)):
        for place in (at, at + 1):
            if row[place].kind == "character":
                found[place].append(f"{first.key} {second.key}")
    return [each or [token.key] for each, token in zip(found, row, strict=True)]


def _form(token: Token) -> str:
    return token.key if token.kind == "number" else token.key[:PREFIX]


class _Passage(NamedTuple):
    sentences: list[Sentence]
    places: dict[str, list[int]]
    """The sentences that have each form."""
    names: frozenset[str]
    common: frozenset[str]
    """Words written in lower case."""


@lru_cache(maxsize=256)
def _passage(text: str) -> _Passage:
    found = [
        Sentence.of(sentence, row[start : start + LONGEST])
        for sentence in sentences(plain(text))
        for row in [tokens(sentence)]
        for start in range(0, len(row), LONGEST)
    ]
    places: dict[str, list[int]] = {}
    for at, sentence in enumerate(found):
        for form in sentence.keys | sentence.forms:
            places.setdefault(form, []).append(at)
    every = [token for sentence in found for token in sentence.tokens]
    names = frozenset(token.key for token in every if token.kind == "name")
    common = frozenset(token.key for token in every if token.kind == "word")
    return _Passage(found, places, names, common)


class Evidence:
    def __init__(self, context: Sequence[str]) -> None:
        self._passages = [_passage(text) for text in context]

    def lacks(self, claim: Sentence) -> list[Token]:
        return [
            token
            for token, forms in zip(claim.tokens, _forms(claim.tokens), strict=True)
            if not any(form in passage.places for form in forms for passage in self._passages)
        ]

    def is_name(self, token: Token) -> bool:
        """Capitalised in the middle of a sentence, here or in the context, and never lower case."""
        if token.kind not in ("name", "capital"):
            return False
        if any(token.key in passage.common for passage in self._passages):
            return False
        return token.kind == "name" or any(token.key in each.names for each in self._passages)

    def closest(self, claim: Sentence) -> list[Sentence]:
        """Those that share most with the claim; of equals, the shortest and then the first."""
        ranked = []
        for number, passage in enumerate(self._passages):
            shared = Counter(at for form in claim.forms for at in passage.places.get(form, ()))
            ranked += [
                (-count, len(passage.sentences[at].tokens), number, at)
                for at, count in shared.items()
            ]
        return [self._passages[n].sentences[at] for *_, n, at in nsmallest(CLOSEST, ranked)]


def drawn_on(claim: Sentence, near: Sequence[Sentence]) -> list[Sentence]:
    """The closest sentence, and each further one that has a word of the claim not yet found.

    Only plain words draw in a sentence, so a changed number or name finds no support elsewhere.
    """
    wanted = {
        form
        for token, forms in zip(claim.tokens, _forms(claim.tokens), strict=True)
        if token.kind in ("word", "character")
        for form in forms
    }
    used: list[Sentence] = []
    for sentence in near:
        if not used or (wanted & sentence.forms) - set().union(*(each.forms for each in used[:1])):
            used.append(sentence)
    return used
