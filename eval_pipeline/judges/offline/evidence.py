"""The context, indexed so that a claim finds the sentences closest to it."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from heapq import nsmallest
from itertools import chain, islice, pairwise

import regex

from eval_pipeline.judges.offline.tokens import Kind, Token, tokens
from eval_pipeline.judges.offline.vocabulary import PRONOUNS
from eval_pipeline.text import markdown
from eval_pipeline.text.answers import sentences_of
from eval_pipeline.text.citations import cited
from eval_pipeline.text.quantities import KnownQuantities, Quantity
from eval_pipeline.text.scales import in_scale, scale_named
from eval_pipeline.text.text_cache import TextCache
from eval_pipeline.text.text_index import KeyIndex, members

CLOSEST = 8
"""How many sentences a claim is compared with word by word."""
LONGEST = 200
"""Text that runs on for more tokens is taken in pieces, which bounds the cost of a comparison."""
MANY_SENTENCES = 100
"""In a passage with more, such as a whole page, a claim is not compared with each."""
TOKENS_KEPT = 1_500_000
"""Many cases retrieve the same passages. Those that are kept may take about 300 MB."""

_LABEL = regex.compile(r"\w{1,20}(?:[ &/-]+\w{1,20}){0,2}[:：]?")
"""A paragraph that only names what follows it, as the title of a tab does."""
_YES_OR_NO = regex.compile(
    r"""(?ix) (?:^|[.,:;]\ ) \W* (?: am|is|are|was|were|do|does|did|has|have|had|can|could|may
      | must|shall|should|will|would|ca|wo ) (?:n['’]t)? \b | \b(?:whether|true\ that)\b
    | 吗|是否|(\p{Han})[不没]\1"""
)


@dataclass(eq=False, slots=True)
class Sentence:
    text: str
    tokens: Sequence[Token]
    topic: frozenset[str] = frozenset()
    """The forms of its heading and label, and of the sentence before an opening pronoun."""
    table: Sequence["Sentence"] = ()
    """If it is a row, all the rows of its table."""
    _keys: frozenset[str] | None = None
    _forms: frozenset[str] | None = None

    @property
    def keys(self) -> frozenset[str]:
        if self._keys is None:
            self._keys = frozenset([token.key for token in self.tokens])
        return self._keys

    @property
    def forms(self) -> frozenset[str]:
        if self._forms is None:
            self._forms = frozenset(map(sys.intern, chain.from_iterable(_forms(self.tokens))))
        return self._forms

    @property
    def quantities(self) -> list[Quantity]:
        return list({id(t.quantity): t.quantity for t in self.tokens if t.quantity}.values())


def _forms(row: Sequence[Token]) -> list[list[str]]:
    """For each token, the strings any one of which shows that another text has it too.

    A single character says little, so it needs one of its neighbours with it.
    """
    found = [[] if token.kind == "character" else [token.form] for token in row]
    if all(found):
        return found
    for at, (first, second) in enumerate(pairwise(row)):
        for place in (at, at + 1):
            if row[place].kind == "character":
                found[place].append(f"{first.key} {second.key}")
    return [each or [token.key] for each, token in zip(found, row, strict=True)]


@lru_cache(maxsize=8192)
def sentence_of(text: str) -> Sentence:
    """The same sentences come again in answers, in overlapping chunks and in a sweep's runs."""
    return Sentence(text, tokens(text))


class _Passage:
    def __init__(self, text: str) -> None:
        self.sentences = found = list(_sentences(text))
        every = [token for sentence in found for token in sentence.tokens]
        self.size = max(len(every), len(text) // 10)
        self.known = dict.fromkeys(
            chain((token.key for token in every), *(each.forms for each in found))
        )
        """Its keys and forms. A dict takes half the memory of a set."""
        self.names = dict.fromkeys(token.key for token in every if token.kind == "name")
        self.common = dict.fromkeys(token.key for token in every if token.kind == "word")
        """Words written in lower case."""
        self.scaled = [*_scaled(found)] if any(each.table for each in found) else []
        """The numbers of its tables whose scale a heading gives, with that scale."""
        self.quantities = [q for each in found for q in each.quantities]
        self.quantities += (in_scale(*each) for each in self.scaled)

    @cached_property
    def _indexed(self) -> tuple[list[int], KeyIndex]:
        """The places of its sentences, the shortest first, and their index in that order."""
        order = sorted(range(len(self.sentences)), key=lambda at: len(self.sentences[at].tokens))
        return order, KeyIndex(
            [
                *(("any", form) for form in each.forms | each.keys),
                *(("own", form) for form in each.forms),
                *(("near", form) for form in each.forms | each.topic),
            ]
            for each in map(self.sentences.__getitem__, order)
        )

    def candidates(self, forms: frozenset[str], words: frozenset[str]) -> Iterable[Sentence]:
        """Return, in order, sentences with any of the forms. The closest are among them."""
        if len(self.sentences) <= MANY_SENTENCES:
            return [
                each
                for each in self.sentences
                if not forms.isdisjoint(each.forms) or any(t.key in forms for t in each.tokens)
            ]
        order, index = self._indexed
        near, numbers = [("near", word) for word in words], [("own", n) for n in forms - words]
        groups = [sum(items for n, items in index.by_share(("any", f) for f in forms) if n)]
        # These are the parts of the distance in `Evidence.closest`.
        for keys in ([*near, *numbers], near, [("own", form) for form in forms]):
            ranked = index.by_share(keys)
            parts = (group & items for group in groups for _, items in ranked)
            groups = [*islice(filter(None, parts), CLOSEST)]
        best = islice(chain.from_iterable(map(members, groups)), CLOSEST)
        return [self.sentences[at] for at in sorted(order[at] for at in best)]


_passage = TextCache(_Passage, lambda passage: passage.size, TOKENS_KEPT)


@lru_cache(maxsize=16)
def _known(*passages: _Passage) -> KnownQuantities:
    return KnownQuantities(each for passage in passages for each in passage.quantities)


def _sentences(passage: str) -> Iterator[Sentence]:
    heading = label = before = columns = frozenset[str]()
    table: list[Sentence] = []
    for kind, marked in markdown.parse(passage).blocks:
        block, is_row = markdown.shown(cited(marked)[0]), kind in ("header", "row")
        if kind != "row":
            table, columns = [], frozenset()
        for text in [block] if is_row else sentences_of(block):
            row = sentence_of(text).tokens
            referent = before if text.startswith(PRONOUNS) else frozenset()
            parts = [each for each in (heading, label, columns, referent) if each] or [heading]
            topic = parts[0].union(*parts[1:]) if parts[1:] else parts[0]
            for start in range(0, len(row), LONGEST):
                sentence = Sentence(
                    text, row[start : start + LONGEST], topic, table if is_row else ()
                )
                before = sentence.forms
                if is_row:
                    table.append(sentence)
                yield sentence
        if kind == "heading":
            heading, label = before, frozenset()
        elif kind == "paragraph" and _LABEL.fullmatch(block):
            label = before
        columns = before if kind == "header" else columns


def _scaled(sentences: list[Sentence]) -> Iterator[tuple[Quantity, str]]:
    """A scale holds for the tables below it, or for the row or column that it heads."""
    above = None
    for each in sentences:
        if not each.table:
            above = scale_named(each.text) or above
        elif each is not each.table[0] and " per " not in each.text:
            heads, cells = (row.text.strip("| ").split("|") for row in (each.table[0], each))
            for head, cell in zip(heads[1:], cells[1:], strict=False):
                if scale := scale_named(f"{cells[0]} | {head} | {heads[0]}") or above:
                    yield from ((quantity, scale) for quantity in sentence_of(cell).quantities)


class Evidence:
    def __init__(self, context: Sequence[str], question: str) -> None:
        self._passages = [_passage(text) for text in context]
        self.text = "\n\n".join([*context, question]).replace("\\", "")  # Markdown has a\_b.
        self.asked = sentence_of(question)
        self.subject = frozenset(() if _YES_OR_NO.search(question) else self.asked.keys)
        """What the question takes for granted. One that asks yes or no takes nothing."""

    @property
    def tokens(self) -> list[Token]:
        return [
            t for each in self._passages for sentence in each.sentences for t in sentence.tokens
        ]

    @cached_property
    def quantities(self) -> list[Quantity]:
        return [each for passage in self._passages for each in passage.quantities]

    @cached_property
    def known(self) -> KnownQuantities:
        return _known(*self._passages)

    def claim(self, text: str) -> Sentence:
        """The sentence, with each quantity that the context has too in the context's spelling."""
        plain = sentence_of(text)
        if all(self._respelled(each) is each for each in plain.quantities):
            return plain
        return Sentence(text, tokens(text, self._respelled))

    def _respelled(self, quantity: Quantity) -> Quantity:
        same = [each for each in self.known.giving(quantity) if quantity.gives(each)]
        if any(each.values[0] == quantity.values[0] for each in same):
            return quantity
        alike = [each for each in same if bool(each.unit) == bool(quantity.unit)]
        is_money = quantity.unit and quantity.unit.is_money  # A price list may name no currency.
        return next(iter(alike or (same if is_money else [])), quantity)

    def lost_scale(self, claim: Sentence) -> str | None:
        """Return what a sum of money in the claim should have been, by its table's heading."""
        if "|" in claim.text or scale_named(claim.text):
            return None
        for ours in (each for each in claim.quantities if each.unit and each.unit.is_money):
            cells = [(q, s) for p in self._passages for q, s in p.scaled if q.gives(ours)]
            # A cell is known twice, as it is written and in its scale.
            if cells and sum(each.gives(ours) for each in self.quantities) <= 2 * len(cells):
                return f'"{cells[0][0].text} {cells[0][1]}", not "{ours.text}"'
        return None

    def has(self, form: str) -> bool:
        return any(form in passage.known for passage in self._passages)

    def lacks(self, claim: Sentence) -> list[Token]:
        return [
            token
            for token, forms in zip(claim.tokens, _forms(claim.tokens), strict=True)
            if not any(map(self.has, forms))
        ]

    def role(self, token: Token) -> Kind | None:
        """What kind of particular it is, if any: one that another of its kind would contradict.

        A name is capitalised in the middle of a sentence, and never lower case in the context.
        """
        if token.kind not in ("name", "maybe_name"):
            return token.kind if token.kind in ("number", "month", "unit", "currency") else None
        if any(token.key in passage.common for passage in self._passages):
            return None
        named = token.kind == "name" or any(token.key in each.names for each in self._passages)
        return "name" if named else None

    def closest(self, claim: Sentence) -> list[Sentence]:
        """Those that share most with the claim. Of equals, one that shares words, not numbers."""
        forms = claim.forms
        words = forms - {token.key for token in claim.tokens if token.kind == "number"}

        def distance(sentence: Sentence) -> tuple[int, ...]:
            own = forms & sentence.forms
            shared = own | (words & sentence.topic)
            return -len(shared), -len(shared & words), -len(own), len(sentence.tokens)

        candidates = (each for p in self._passages for each in p.candidates(forms, words))
        return nsmallest(CLOSEST, candidates, key=distance)

    def excerpt(self, claim: Sentence, most: int) -> str:
        """Return the sentences closest to the claim, in the order in which they stand.

        A short context is given whole, since a paraphrase may share no word with its source.
        """
        every = [sentence for passage in self._passages for sentence in passage.sentences]
        texts = dict.fromkeys(each.text for each in (*self.closest(claim), *every))
        chosen = {*islice(texts, most)}
        chosen |= {each.table[0].text for each in every if each.table and each.text in chosen}
        return " ".join(dict.fromkeys(each.text for each in every if each.text in chosen))

    def drawn_on(self, claim: Sentence, near: Sequence[Sentence]) -> list[Sentence]:
        """The closest sentence, and each further one that has something of the claim it lacks.

        A quantity or name draws in no sentence if the closest has one of its own to offer, so a
        changed one finds no support elsewhere.
        """
        if not near:
            return []
        offered = {self.role(token) for token in near[0].tokens if token.key not in claim.keys}
        if near[0].table:  # Which row a value belongs to is for `tables` to say.
            offered = set()
        wanted = {
            form
            for token, forms in zip(claim.tokens, _forms(claim.tokens), strict=True)
            if self.role(token) not in offered - {None}
            for form in forms
        } - near[0].forms
        return [near[0], *(sentence for sentence in near[1:] if wanted & sentence.forms)]
