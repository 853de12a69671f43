"""The corpus as sections, with a search of them by words."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from functools import cached_property
from itertools import zip_longest

from eval_pipeline.datasets.documents import Document
from eval_pipeline.datasets.passages import terms_of
from eval_pipeline.datasets.sections import Section, sections_of
from eval_pipeline.files.hashes import hash_text
from eval_pipeline.text.sentences import sentences
from eval_pipeline.text.words import terms

RAREST_TERMS, MOST_FOUND = 8, 12
TOO_COMMON = 500
"""A term in more sections than this takes long to look up, and says little beside a rarer one."""
RARE, FEW = 0.04, 5
"""A term is rare if it is in no more than this share of the sections, or this number."""
ANSWERS = 0.8
"""A sentence that has this share of a question's terms, with its heading, is taken to answer it."""


class Library:
    def __init__(self, documents: Sequence[Document]) -> None:
        self.pages = {each.id: each for each in documents}
        self.by_page = {each.id: [*sections_of(each)] for each in documents}
        self.sections = [section for own in self.by_page.values() for section in own]

    @cached_property
    def _having(self) -> dict[str, list[int]]:
        found: dict[str, list[int]] = defaultdict(list)
        for at, section in enumerate(self.sections):
            for term in set(terms(f"{section.heading} {section.text}".replace("_", " "))):
                found[term].append(at)
        return dict(found)

    def with_page(self, page: Document) -> "Library":
        """For probing an edited page. Searches still go by the text that it had."""
        other = copy(self)
        other._having = self._having
        other.pages = self.pages | {page.id: page}
        other.by_page = self.by_page | {page.id: [*sections_of(page)]}
        return other

    def rarity(self, term: str) -> float:
        return math.log(1 + len(self.sections) / (len(self._having.get(term, ())) or 1))

    def is_rare(self, term: str) -> bool:
        return len(self._having.get(term, ())) <= max(RARE * len(self.sections), FEW)

    def share(self, question: str, text: str) -> float:
        """Of the question's terms that the text has. The rare ones count most."""
        asked = terms_of(question)
        found, whole = (
            math.fsum(map(self.rarity, each)) for each in (asked & terms_of(text), asked)
        )
        return found / whole if whole else 0.0

    def closest(self, text: str, fewest: int = 1) -> list[Section]:
        """Those that have most of its rarest terms, the best first.

        A term counts only if `fewest` sections have it, so 2 finds a section's neighbours.
        """
        counts = sorted((len(self._having.get(term, ())), term) for term in terms_of(text))
        known = [term for count, term in counts if count >= fewest]
        scores: dict[int, float] = defaultdict(float)
        for term in known[:RAREST_TERMS]:
            if scores and len(self._having[term]) > TOO_COMMON:
                break
            rarity = self.rarity(term)
            for at in self._having[term]:
                scores[at] += rarity
        return [self.sections[at] for at, _ in Counter(scores).most_common(MOST_FOUND)]

    def answering(self, question: str) -> Iterator[tuple[Section, str]]:
        """Each section with the sentence in it that has nearly all that the question asks about."""
        for section in self.closest(question):
            if self.share(question, f"{section.heading} {section.text}") >= ANSWERS:
                for sentence in sentences(section.text):
                    if self.share(question, f"{section.heading} {sentence}") >= ANSWERS:
                        yield section, sentence

    def spread(self, among: Iterable[Section]) -> list[Section]:
        """One of each page in turn, so that any first few of them lie all over the corpus."""
        by_page = defaultdict(list)
        for section in among:
            by_page[section.page].append(section)
        turns = zip_longest(*(by_page[page] for page in sorted(by_page, key=hash_text)))
        return [section for turn in turns for section in turn if section]
