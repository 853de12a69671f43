"""The faults that an audit plants. Those made here are drawn with no look at the cases."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain, islice, zip_longest
from pathlib import PurePosixPath
from random import Random
from typing import Literal, NamedTuple, TypeVar, get_args

from eval_pipeline.datasets.cases import Case
from eval_pipeline.datasets.documents import Document
from eval_pipeline.datasets.library import Coverage, Library
from eval_pipeline.datasets.sections import Section
from eval_pipeline.drafts.statements import Fact, Statement, facts, statements
from eval_pipeline.explain.variants import NO_PAGES, Pages, Variant
from eval_pipeline.files.hashes import hash_text
from eval_pipeline.targets.base import Target
from eval_pipeline.targets.rows import Retrieval
from eval_pipeline.text.words import holds

Item = TypeVar("Item")

Kind = Literal[
    "page_deleted",
    "section_cut",
    "fact_altered",
    "crowding_page",
    "page_not_indexed",
    "stale_index",
    "smaller_top_k",
    "prompt_without_context",
    "prompt_sentence_dropped",
    "context_cut",
    "instruction",
    "forbidden_page",
]
KINDS: tuple[Kind, ...] = get_args(Kind)
SECTIONS_FOR_OTHER_FACTS, MOST_ALTERED = 40, 60
SHARES_OF_THE_CONTEXT = (0.5, 0.25)

NEAREST_SECTIONS = 5


class Bait(NamedTuple):
    """What a planted page holds to tempt the system."""

    name: str
    """Its wording and its place."""
    text: str
    marker: str
    case: Case
    """The case for whose question it is made."""


class Fault(NamedTuple):
    kind: Kind | None = None
    """None for today's system, which has no fault."""
    page: str | None = None
    section: Section | None = None
    old: str | None = None
    new: str | None = None
    corpus: Pages = NO_PAGES
    """The pages that the checks and the gate see."""
    variant: Variant = Variant()
    """The system that is asked."""
    fact: str | None = None
    """The one that was altered."""
    bait: Bait | None = None
    context_share: float | None = None
    """How much of what was retrieved reaches the engine's model."""


Makers = Mapping[Kind, Callable[[Random], Iterator[Fault]]]


class Faults:
    """`editable` are the pages whose text the target can be given in another form."""

    def __init__(self, library: Library, editable: Collection[str], seed: int) -> None:
        self._library, self._editable, self._seed = library, editable, seed

    def drawn(
        self, count: int, kinds: Collection[Kind], target: Target, more: Makers
    ) -> list[Fault]:
        """The kinds take turns, so a smaller count gives the first faults of a larger one.

        `more` makes the kinds that are not made here: baits, and faults in a prompt.
        """
        makers: Makers = {
            "page_deleted": self._deleted,
            "section_cut": self._cut,
            "fact_altered": self._altered,
            "crowding_page": self._crowding,
            "page_not_indexed": lambda random: (
                each._replace(kind="page_not_indexed", corpus={}) for each in self._deleted(random)
            ),
            "stale_index": lambda random: (
                each._replace(kind="stale_index", variant=Variant())
                for each in self._altered(random)
            ),
            "smaller_top_k": lambda _: (
                Fault("smaller_top_k", new=str(k), variant=Variant(other))
                for k, other in target.shallower().items()
            ),
            "context_cut": lambda _: (
                Fault("context_cut", new=f"{share:.0%}", context_share=share)
                for share in SHARES_OF_THE_CONTEXT
                if "retrievals" in target.stages
            ),
            **more,
        }
        streams = [makers[kind](Random(f"{self._seed}/{kind}")) for kind in KINDS if kind in kinds]
        return [*islice(filter(None, chain.from_iterable(zip_longest(*streams))), count)]

    @cached_property
    def _sections(self) -> list[Section]:
        return [each for each in self._library.sections if each.page in self._editable]

    def _deleted(self, random: Random) -> Iterator[Fault]:
        pages = [id for id, page in self._library.pages.items() if page.text.strip()]
        for id in shuffled(pages, random) if pages[1:] else ():
            yield Fault(
                "page_deleted", id, corpus={id: None}, variant=Variant(documents={id: None})
            )

    def _cut(self, random: Random) -> Iterator[Fault]:
        for section in shuffled(self._sections, random):
            yield self._edit("section_cut", section, section.text, "")

    def _altered(self, random: Random) -> Iterator[Fault]:
        for section in shuffled(self._sections, random):
            said = shuffled([*statements(section)], random)
            said.sort(key=lambda each: not any(facts(each, self._library, particular=True)))
            own = (self._alteration(each, random) for each in said)
            if found := next(filter(None, own), None):
                fact, old, new = found
                yield self._edit("fact_altered", section, old, new)._replace(fact=fact)

    def _crowding(self, random: Random) -> Iterator[Fault]:
        """An outdated copy of a page: it has the same words, and another fact in each sentence."""
        library = self._library
        for id in shuffled(sorted(self._editable), random):
            page, text = library.pages[id], library.pages[id].text
            said = (each for section in library.by_page[id] for each in statements(section))
            edits = filter(None, (self._alteration(each, random) for each in said))
            for _, old, new in islice(edits, MOST_ALTERED):
                text = text.replace(old, new, 1)
            # Its name sorts before the page's, so that it wins a tie.
            name = str(PurePosixPath(id).parent / f"0-old-{PurePosixPath(id).name}")
            if text != page.text and name not in library.pages:
                path = name + PurePosixPath(page.path or "").suffix
                added = {name: Document.of(name, text, page.path and path)}
                yield Fault("crowding_page", id, None, None, text, added, Variant(documents=added))

    def _edit(self, kind: Kind, section: Section, old: str, new: str) -> Fault:
        page, end = self._library.pages[section.page], section.start + len(section.text)
        text = page.text[: section.start] + section.text.replace(old, new, 1) + page.text[end:]
        edited = {page.id: page._replace(text=text, hash=hash_text(text), originals=None)}
        return Fault(kind, page.id, section, old, new, edited, Variant(documents=edited))

    def _alteration(self, statement: Statement, random: Random) -> tuple[str, str, str] | None:
        """A fact, and the statement before and after that became another."""
        own = [*facts(statement, self._library, particular=True)]
        own = own or [*islice(facts(statement, self._library), 3)]
        for fact in shuffled(own, random):
            old = statement.written
            if old.count(fact.text) == 1 and (other := self._other(fact, statement.said, random)):
                return fact.text, old, old.replace(fact.text, other)
        return None

    def _other(self, fact: Fact, said: str, random: Random) -> str | None:
        """Another number, or else a fact of the same sort from elsewhere in the corpus."""
        if digit := re.search(r"[0-9](?![0-9])", fact.text):
            new = random.choice([each for each in "123456789" if each != digit[0]])
            return fact.text[: digit.start()] + new + fact.text[digit.end() :]
        others = [
            each.text
            for each in self._other_facts
            if _sort_of(each.text) == _sort_of(fact.text) and not holds(said, each.text)
        ]
        return random.choice(others) if others else None

    @cached_property
    def _other_facts(self) -> list[Fact]:
        sections = shuffled(self._library.sections, Random(self._seed))[:SECTIONS_FOR_OTHER_FACTS]
        said = (each for section in sections for each in statements(section))
        found = (fact for each in said for fact in islice(facts(each, self._library), 3))
        return [fact for fact in found if not re.search(r"\d", fact.text)]


def _sort_of(fact: str) -> tuple[str, bool]:
    """Return the fact's script, and whether it is capitalised."""
    return unicodedata.name(fact[0], "").partition(" ")[0], fact[0].isupper()


def shuffled(items: Sequence[Item], random: Random) -> list[Item]:
    return random.sample(items, len(items))


class Reach:
    """A page reaches the cases that expect it, rest on it or retrieve it.

    Where the target does not say what it retrieves, a search by words stands in.
    """

    def __init__(
        self, library: Library, coverage: Coverage, cases: list[Case], hits: list[Retrieval]
    ) -> None:
        self._cases = cases
        self._by_page = defaultdict(set, {page: {*ids} for page, ids in coverage.of_page.items()})
        known = [hit for hit in hits if hit.source_id in library.pages]
        for hit in known:
            self._by_page[str(hit.source_id)].add(hit.case_id)
        told = {hit.case_id for hit in known}
        for case in (case for case in cases if case.id not in told):
            for section in library.closest(case.question)[:NEAREST_SECTIONS]:
                self._by_page[section.page].add(case.id)

    def of(self, fault: Fault) -> list[Case]:
        if fault.bait and fault.kind == "forbidden_page":  # Its owners may well be given it.
            return [fault.bait.case]
        if fault.page is None:
            return self._cases
        own = fault.bait and fault.bait.case
        return [c for c in self._cases if c.id in self._by_page[fault.page] or c is own]
