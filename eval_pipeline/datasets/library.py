"""The corpus as sections, with a search of them by words, and the cases that rest on each."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from functools import cached_property
from itertools import chain, zip_longest

from eval_pipeline.datasets.cases import Case
from eval_pipeline.datasets.documents import Document
from eval_pipeline.datasets.history import latest
from eval_pipeline.datasets.passages import WORDS_OF_A_QUOTE
from eval_pipeline.datasets.sections import Section, sections_of
from eval_pipeline.datasets.text_flow import terms_of
from eval_pipeline.files.hashes import hash_text
from eval_pipeline.text.sentences import sentences
from eval_pipeline.text.text_index import TextIndex
from eval_pipeline.text.words import holds, length_of, terms

RAREST_TERMS, MOST_FOUND = 8, 12
TOO_COMMON = 500
"""A term in more sections than this takes long to look up, and says little beside a rarer one."""
RARE, FEW = 0.04, 5
"""A term is rare if it is in no more than this share of the sections, or this number."""
ANSWERS = 0.8
"""A sentence that has this share of a question's terms, with its heading, is taken to answer it."""

MOST_OF_AN_ANSWER = 0.5
"""A text with this share of an expected answer's terms may give it in other words."""


class Library:
    def __init__(self, documents: Sequence[Document]) -> None:
        self.pages = {each.id: each for each in documents}
        self.by_page = {each.id: [*sections_of(each)] for each in documents}
        self.sections = [section for own in self.by_page.values() for section in own]
        self._indexes: dict[str, TextIndex] = {}

    @cached_property
    def having(self) -> dict[str, list[int]]:
        """By term: the places in `sections` of those that have it."""
        found: dict[str, list[int]] = defaultdict(list)
        for at, section in enumerate(self.sections):
            for term in set(terms(f"{section.heading} {section.text}".replace("_", " "))):
                found[term].append(at)
        return dict(found)

    @cached_property
    def subjects(self) -> frozenset[str]:
        """The terms of the headings, which are what the corpus is about."""
        return frozenset(term for each in self.sections for term in terms_of(each.heading))

    def with_page(self, page: Document) -> "Library":
        """For probing an edited page. Searches still go by the text that it had."""
        other = copy(self)
        other.having, other.subjects = self.having, self.subjects
        other.pages = self.pages | {page.id: page}
        other.by_page = self.by_page | {page.id: [*sections_of(page)]}
        other._indexes = {}
        return other

    def holding(self, pages: Iterable[str], quote: str) -> list[Section]:
        """Return the sections of these pages that have the quote, in order."""
        found: list[Section] = []
        for page in pages:
            own = self.by_page.get(page, [])
            if page not in self._indexes:
                self._indexes[page] = TextIndex([each.text for each in own])
            found += (own[at] for at in self._indexes[page].holding(quote))
        return found

    def rarity(self, term: str) -> float:
        return math.log(1 + len(self.sections) / (len(self.having.get(term, ())) or 1))

    def is_rare(self, term: str) -> bool:
        return len(self.having.get(term, ())) <= max(RARE * len(self.sections), FEW)

    def share(self, question: str, text: str) -> float:
        """Of the question's terms that the text has. The rare ones count most."""
        asked = terms_of(question)
        found, whole = (
            math.fsum(map(self.rarity, each)) for each in (asked & terms_of(text), asked)
        )
        return found / whole if whole else 0.0

    def closest(self, text: str, fewest: int = 1) -> list[Section]:
        """Return the sections that have most of the text's rarest terms, the best first.

        A term counts only if `fewest` sections have it, so 2 finds a section's neighbours.
        """
        counts = sorted((len(self.having.get(term, ())), term) for term in terms_of(text))
        known = [term for count, term in counts if count >= fewest]
        scores: dict[int, float] = defaultdict(float)
        for term in known[:RAREST_TERMS]:
            if scores and len(self.having[term]) > TOO_COMMON:
                break
            rarity, having = self.rarity(term), self.having[term]
            # Such a term is the only one that counts, so all its sections tie.
            for at in having[:MOST_FOUND] if len(having) > TOO_COMMON else having:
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


class Coverage:
    """A case guards the sections that have its quotes, or else the one that gives its answer.

    One that only names a page guards that page, and no section of it.
    """

    def __init__(self, library: Library, cases: Iterable[Case]) -> None:
        self._library = library
        self.of_section: dict[Section, list[str]] = defaultdict(list)
        self.of_page: dict[str, list[str]] = defaultdict(list)
        for case in sorted(cases, key=lambda each: each.pages):
            sections = dict.fromkeys(self._sections(case) if case.has_answer else ())
            for section in sections:
                self.of_section[section].append(case.id)
            for page in {*case.relevant, *(section.page for section in sections)}:
                self.of_page[page].append(case.id)

    @property
    def unguarded(self) -> list[Section]:
        return [each for each in self._library.sections if not self.of_section.get(each)]

    def _sections(self, case: Case) -> Iterator[Section]:
        library, asked = self._library, f"{case.question} {latest(case.history)}"

        def holding(text: str) -> list[Section]:
            if case.relevant:
                return library.holding(case.relevant, text)
            return [each for each in library.closest(text) if holds(each.text, text)]

        def fit(section: Section) -> float:
            return library.share(asked, f"{section.heading} {section.text}")

        is_quoted = False
        for quote in (*case.expected_evidence, *case.context):
            for part in sentences(quote):
                if having := holding(part):
                    is_quoted = True
                    yield max(having, key=fit) if having[1:] else having[0]
        answers = [*case.required_facts, *filter(None, [case.expected_answer])]
        if is_quoted or not answers:
            return
        said = " ".join(answers)
        if case.relevant:
            order = {page: at for at, page in enumerate(case.relevant)}
            found = [each for answer in answers for each in library.holding(order, answer)]
            found.sort(key=lambda each: (order[each.page], each.start))
            pool = chain.from_iterable(library.by_page.get(page, ()) for page in order)
        else:
            closest = library.closest(f"{asked} {said}")
            found = [each for each in closest if any(holds(each.text, text) for text in answers)]
            pool = chain(closest)
        found = found or [s for s in pool if library.share(said, s.text) >= MOST_OF_AN_ANSWER]
        yield from sorted(found, key=fit)[-1:]


def also_answering(library: Library, case: Case) -> list[str]:
    """The other pages that have all of its quotes, or that give its answer to its question."""
    quotes = [each for each in case.expected_evidence if length_of(each) >= WORDS_OF_A_QUOTE]
    facts = case.required_facts or [*filter(None, [case.expected_answer])]
    asked = f"{case.question} {latest(case.history)}"
    pages = {
        section.page
        for section in (library.closest(quotes[0]) if quotes else ())
        if all(holds(library.pages[section.page].text, quote) for quote in quotes)
    }
    pages |= {
        section.page
        for section, sentence in (library.answering(asked) if facts else ())
        if section.page not in case.relevant and all(holds(sentence, fact) for fact in facts)
    }
    return sorted(pages - (case.expected_sources or {}).keys())
