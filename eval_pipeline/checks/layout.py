"""Where passages and quotes lie in the pages, counted in words, whatever the chunking."""

import re
from bisect import bisect
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

from eval_pipeline.targets.rows import LayoutRow
from eval_pipeline.text import substrings
from eval_pipeline.text.words import spaced, words

Position = tuple[str, int]
"""A page, and the number of a word on it."""
_SERIAL = re.compile(r"((chunk|node|doc|passage)[_ -]?)?[0-9a-f-]*\d[0-9a-f-]*", re.IGNORECASE)
RAREST_WORDS, LIKELIEST_PAGES = 12, 5


class WordSpan(NamedTuple):
    page: str
    """The words of the page, as `spaced` gives them."""
    start: int
    length: int

    @property
    def positions(self) -> set[Position]:
        return {(self.page, at) for at in range(self.start, self.start + self.length)}


def _spans(page: str, part: str) -> Iterator[WordSpan]:
    """Each place where `part` stands. It has a space at either end where a word must end."""
    length = len(part.split())
    for at in substrings.places(page, part) if length else ():
        yield WordSpan(page, bisect(_gaps(page), at) - 1, length)


@lru_cache(maxsize=64)
def _gaps(page: str) -> list[int]:
    return [gap.start() for gap in re.finditer(" ", page)]


def _places(page: str, passage: str) -> list[WordSpan]:
    """A chunker may cut within a word."""
    return list(_spans(page, passage)) or list(_spans(page, passage.strip()))


class Overlap(NamedTuple):
    """Numbers of words."""

    shared: int
    evidence: int
    distinct: int
    """Of the passages, with each place in the pages counted once."""
    total: int


class Layout:
    def __init__(
        self,
        pages: Mapping[str, str],
        chunks: Callable[[], list[LayoutRow] | None] = lambda: None,
        page_of: Mapping[str | None, str] = {},
    ) -> None:
        """`page_of` is for a target whose sources are chunks, and not documents."""
        self.pages, self.page_of, self._chunks = pages, page_of, chunks
        self._spaced: dict[str, str] = {}
        self._whole: dict[str, bool] = {}
        self._page_sets: dict[str, frozenset[str]] = {}

    @classmethod
    def reported(cls, pieces: Sequence[LayoutRow]) -> "Layout":
        pages = {piece.page: piece.text for piece in pieces if piece.chunk_id is None}
        chunks = [piece for piece in pieces if piece.chunk_id is not None]
        return cls(pages, lambda: chunks or None, {each.chunk_id: each.page for each in chunks})

    @cached_property
    def chunks(self) -> list[LayoutRow] | None:
        """All of the index, if the target shows it."""
        return self._chunks()

    def _page(self, id: str) -> str:
        if id not in self._spaced:
            self._spaced[id] = spaced(self.pages.get(id, ""))
        return self._spaced[id]

    def _place(self, source: str | None, text: str) -> WordSpan:
        """A passage that its page lacks, or that has no page, is a page of its own."""
        passage = spaced(text)
        places = _places(self._page(self.page_of.get(source, source or "")), passage)
        return places[0] if places else WordSpan(passage, 0, len(passage.split()))

    def could_name_a_page(self, source: str | None) -> bool:
        """A number or a UUID is the index's own name for a chunk, unless pages have such ids."""
        return bool(source) and (self._has_serial_ids or not _SERIAL.fullmatch(source or ""))

    @cached_property
    def _has_serial_ids(self) -> bool:
        return any(map(_SERIAL.fullmatch, self.pages))

    def likeliest_pages(self, passage: str) -> list[str]:
        """The few pages that have the most of its rarest words, best first."""
        having = (self._pages_by_word.get(word) for word in sorted({*words(passage)}))
        rarest = sorted(filter(None, having), key=len)[:RAREST_WORDS]
        votes = Counter(page for pages in rarest for page in pages)
        return [page for page, _ in votes.most_common(LIKELIEST_PAGES)]

    def pages_with(self, run: Sequence[str]) -> list[str]:
        """Return the pages that have these words in a row."""
        for word in (word for word in run if word not in self._page_sets):
            self._page_sets[word] = frozenset(self._pages_by_word.get(word, ()))
        rarest, *others = sorted((self._page_sets[word] for word in run), key=len)
        return [id for id in rarest.intersection(*others) if f" {' '.join(run)} " in self._page(id)]

    @cached_property
    def _pages_by_word(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for id, text in self.pages.items():
            for word in {*words(text)}:
                found.setdefault(word, []).append(id)
        return found

    def overlap(self, quotes: Sequence[str], passages: Sequence[tuple[str | None, str]]) -> Overlap:
        """A quote that stands in several places counts where most of it was retrieved."""
        placed = [self._place(*passage) for passage in passages]
        got = {position for span in placed for position in span.positions}
        pages = dict.fromkeys(span.page for span in placed)
        evidence: set[Position] = set()
        for quote in map(spaced, quotes):
            places = [span for page in pages for span in _spans(page, quote)]
            places = places or [WordSpan(f"missing{quote}", 0, len(quote.split()))]
            evidence |= max((span.positions for span in places), key=lambda each: len(each & got))
        total = sum(span.length for span in placed)
        return Overlap(len(evidence & got), len(evidence), len(got), total)

    @cached_property
    def coverage(self) -> tuple[int, int, list[str]]:
        """How many words are in some chunk, how many there are, and the pages that lose any."""
        covered: dict[str, set[int]] = {id: set() for id in self.pages}
        for chunk in self.chunks or ():
            for _, start, length in _places(self._page(chunk.page), spaced(chunk.text)):
                covered[chunk.page].update(range(start, start + length))
        sizes = {id: len(self._page(id).split()) for id in covered}
        gaps = [id for id, size in sizes.items() if len(covered[id]) < size]
        return sum(map(len, covered.values())), sum(sizes.values()), gaps

    @cached_property
    def unindexed(self) -> tuple[int, list[str]]:
        """Of how many chunks it is known whether they are indexed, and those that are not."""
        known = [chunk for chunk in self.chunks or () if chunk.indexed is not None]
        return len(known), [str(chunk.chunk_id) for chunk in known if not chunk.indexed]

    @cached_property
    def _chunk_texts(self) -> str:
        return "\n".join(spaced(chunk.text) for chunk in self.chunks or ())

    def in_one_chunk(self, quote: str) -> bool:
        if quote not in self._whole:
            self._whole[quote] = substrings.contains(self._chunk_texts, spaced(quote))
        return self._whole[quote]
