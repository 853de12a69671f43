"""The sentences that left or reached each page, between two versions of a corpus."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cached_property, lru_cache
from itertools import accumulate, groupby, pairwise
from typing import NamedTuple

from eval_pipeline.text.blocks import paragraph_spans, placed, unlinked
from eval_pipeline.text.sentences import is_heading, sentences
from eval_pipeline.text.text_index import KeyIndex, TextIndex, members
from eval_pipeline.text.words import holds, terms, words

MOST_PAGES_OF_A_SENTENCE = 3
"""A sentence that more pages lost or gained is a footer or the like, and shows no move."""
FEWEST_WORDS = 5

_EMPHASIS = re.compile(r"\b_+|_+\b")


class Sentence(NamedTuple):
    page: str
    text: str
    words: tuple[str, ...]
    paragraph: str
    heading: str
    """The last one in or above its paragraph. A comment in a block of code is none."""


def paragraphs(text: str) -> list[str]:
    """A fenced block of code is not divided."""
    return [text[start:end].strip() for start, end in paragraph_spans(text)]


def without_shared(*sides: Iterable[str]) -> tuple[str, str]:
    """Two sets of pages as one text each, of the paragraphs that the other set lacks."""
    old, new = ([part for text in side for part in paragraphs(text)] for side in sides)
    shared = {*old} & {*new}
    first, second = ("\n\n".join(p for p in side if p not in shared) for side in (old, new))
    return first, second


def said(sentence: str) -> tuple[str, ...]:
    """Return its words, which are the same in any format and with any links."""
    return tuple(words(as_read(sentence)))


def as_read(text: str) -> str:
    return _EMPHASIS.sub("", unlinked(text)) if "_" in text else unlinked(text)


_page_as_read = lru_cache(maxsize=64)(as_read)


def says(page: str, quote: str) -> bool:
    return holds(page, quote) or holds(_page_as_read(page), as_read(quote))


def sentences_of(page: str, text: str, but_those_of: str = "") -> Iterator[Sentence]:
    """In order. `but_those_of` is another version of the page."""
    others = {*paragraphs(but_those_of)}
    shared, heading = others & {*paragraphs(text)}, ""
    known = {said(each) for part in others - shared for each in sentences(part)}
    headings = [each for each in placed(text) if each.kind == "heading"][::-1]
    for start, end in paragraph_spans(text):
        paragraph = text[start:end].strip()
        while headings and (own := headings[-1]).start < end:
            heading = text[own.start : headings.pop().end].strip().partition("\n")[0]
        for sentence in () if paragraph in shared else sentences(paragraph):
            if (key := said(sentence)) not in known:
                yield Sentence(page, sentence, key, paragraph, heading)


@lru_cache(maxsize=20_000)
def terms_of(text: str) -> frozenset[str]:
    return frozenset(terms(text.replace("_", " ")))


class Sentences:
    """Sentences, with the indexes by which each of many cases finds the few that concern it."""

    def __init__(self, every: list[Sentence]) -> None:
        self.every = every
        self.written = TextIndex([each.text for each in every])
        self.said = TextIndex([each.text for each in every], [each.words for each in every])

    def at(self, places: Iterable[int]) -> Iterator[Sentence]:
        return map(self.every.__getitem__, places)

    @cached_property
    def by_term(self) -> KeyIndex:
        return KeyIndex(terms_of(each.text) for each in self.every)

    @cached_property
    def by_page(self) -> KeyIndex:
        return KeyIndex([each.page] for each in self.every)

    @cached_property
    def paragraphs(self) -> list[range]:
        """The places of the sentences of each. A table is one paragraph."""
        runs = groupby(self.every, lambda each: (each.page, each.heading, each.paragraph))
        edges = accumulate((len([*run]) for _, run in runs), initial=0)
        return [range(*pair) for pair in pairwise(edges)]

    @cached_property
    def paragraphs_by_term(self) -> KeyIndex:
        """A paragraph has the terms of its heading too."""
        first = self.at(each.start for each in self.paragraphs)
        return KeyIndex(terms_of(each.heading) | terms_of(each.paragraph) for each in first)

    def on(self, topic: Collection[str]) -> int:
        """Return the sentences whose paragraph has all these terms, as a `KeyIndex` gives sets."""
        if not topic:
            return (1 << len(self.every)) - 1
        spans = (self.paragraphs[at] for at in members(self.paragraphs_by_term.having_all(topic)))
        return sum((1 << each.stop) - (1 << each.start) for each in spans)


class TextFlow:
    """Both versions are texts by id. They need hold only the pages that changed."""

    def __init__(self, before: Mapping[str, str], after: Mapping[str, str]) -> None:
        self.before, self.after = before, after

    @cached_property
    def lost(self) -> list[Sentence]:
        return _only_in(self.before, self.after)

    @cached_property
    def gained(self) -> list[Sentence]:
        return _only_in(self.after, self.before)

    @cached_property
    def moved(self) -> set[tuple[str, ...]]:
        """The words of each sentence that one page lost and another gained. It is no new text."""
        return {each.words for each in self.lost} & {each.words for each in self.gained}

    @cached_property
    def lost_by_page(self) -> dict[str, list[Sentence]]:
        return {page: [*own] for page, own in groupby(self.lost, lambda each: each.page)}

    @cached_property
    def gained_by_words(self) -> dict[tuple[str, ...], list[Sentence]]:
        found = defaultdict(list)
        for each in self.gained:
            found[each.words].append(each)
        return dict(found)

    @cached_property
    def new(self) -> "Sentences":
        """The sentences that were gained, and have not only moved."""
        return Sentences([each for each in self.gained if each.words not in self.moved])

    def pages_that_gained(self, sentences: Iterable[tuple[str, ...]]) -> set[str]:
        return {each.page for key in sentences for each in self.gained_by_words.get(key, ())}

    def split_into(self, page: str) -> list[str]:
        """Return the pages that took over its text, if all that it lost is on one of them."""
        lost = {each.words for each in self.lost_by_page.get(page, ()) if not is_heading(each.text)}
        return sorted(self.pages_that_gained(lost)) if lost <= self.moved else []

    @cached_property
    def shared(self) -> Counter[tuple[str, str]]:
        """How many words went from one page to another, in whole sentences."""
        if len({*self.before, *self.after}) < 2:
            return Counter()
        sides: dict[tuple[str, ...], tuple[set[str], set[str]]] = defaultdict(
            lambda: (set(), set())
        )
        for at, side in enumerate((self.lost, self.gained)):
            for each in side:
                sides[each.words][at].add(each.page)
        found: Counter[tuple[str, str]] = Counter()
        for key, (sources, places) in sides.items():
            if max(len(sources), len(places)) <= MOST_PAGES_OF_A_SENTENCE:
                found.update({(old, new): len(key) for old in sources for new in places - {old}})
        return found

    def moves(self) -> list[tuple[str, str]]:
        """From page to page, where that is half of what either lost or gained."""
        if not self.shared:
            return []
        lost, gained = Counter[str](), Counter[str]()
        for sizes, side in ((lost, self.lost), (gained, self.gained)):
            for each in side:
                sizes[each.page] += len(each.words)
        return [
            (old, new)
            for old, new in sorted(self.shared, key=lambda pair: (-lost[pair[0]], pair))
            if self.shared[old, new] >= max(FEWEST_WORDS, min(lost[old], gained[new]) / 2)
        ]


def _only_in(one: Mapping[str, str], other: Mapping[str, str]) -> list[Sentence]:
    pages = (id for id in sorted(one) if one[id] != other.get(id))
    return [each for id in pages for each in sentences_of(id, one[id], other.get(id, ""))]
