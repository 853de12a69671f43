"""A case's passage: which sentences it rests on, where they went, and how its labels followed."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

from pydantic import BaseModel

from eval_pipeline.datasets.cases import Case, SplitCase
from eval_pipeline.datasets.documents import Document
from eval_pipeline.datasets.history import latest
from eval_pipeline.datasets.text_flow import (
    Sentence,
    Sentences,
    TextFlow,
    said,
    says,
    sentences_of,
    terms_of,
)
from eval_pipeline.text.sentences import is_heading, sentences
from eval_pipeline.text.text_index import in_order, members
from eval_pipeline.text.words import holds, words

TIED, CLOSE = 0.9, 0.6
"""Of the best sentence's fit: one that is as likely meant, and one that may stand in for it."""
ALIKE, NEARLY_THE_SAME = 0.6, 0.8
"""The share of their words, in order, that a sentence and its edited form have in common."""
WORDS_OF_A_QUOTE = 4
MOST_FOLLOWED = 20
_ANY_OTHER = ""
"""Stands for a term that no sentence of the page has."""


class Passage(NamedTuple):
    fits: list[tuple[float, Sentence]]
    """The sentences that may be meant, the best first, at 1."""
    quotes: list[str]
    """The labels that the page has word for word."""
    topic: frozenset[str]
    """The terms of the question."""

    @property
    def wordings(self) -> list[str]:
        """The texts whose loss would be its loss, the surest first."""
        return [*self.quotes, *(sentence.text for _, sentence in self.fits[:1])]


class Destination(NamedTuple):
    pages: Sequence[str] = ()
    """None if the passage is nowhere."""
    is_clear: bool = True


@lru_cache(maxsize=64)
def _read(page: str, text: str) -> tuple[Sentences, dict[str, float]]:
    """Return the page's prose, and what each of its terms weighs. Rare ones weigh most."""
    every = [*sentences_of(page, text)]
    prose = [each for each in every if not is_heading(each.text)] or every
    counts = Counter(term for each in every for term in terms_of(each.text))
    total = counts.total()
    weights = {term: math.log(1 + total / count) for term, count in counts.items()}
    return Sentences(prose), weights | {_ANY_OTHER: math.log(1 + total)}


def passage_of(
    case: Case, page: str, text: str, retrieved: Callable[[], Sequence[str]] = tuple
) -> Passage:
    """By its evidence, else by its facts or its answer, else by what it `retrieved` of the page."""
    prose, weights = _read(page, text)
    pool: set[int] = set()
    answer = [*case.required_facts, *filter(None, [case.expected_answer])]
    topic, quotes = terms_of(f"{case.question} {latest(case.history)}"), []
    for given in (case.expected_evidence, case.context, answer):
        if quotes := [quote for quote in given if holds(text, quote)]:
            parts = [part for quote in quotes for part in sentences(quote)]
            pool = {at for part in parts for at in prose.written.holding(part)}
            break
    given_terms = terms_of(" ".join([*answer, *case.expected_evidence]))
    if not (quotes or any(term in weights for term in given_terms)):
        pool = {at for chunk in retrieved() for at in prose.written.held_by(chunk)}
    wanted = {term: weights.get(term, weights[_ANY_OTHER]) for term in topic | given_terms}
    scores = {at: _fit(prose.every[at], wanted) for at in pool} or _closest(prose, wanted)
    fits = [
        (scores[at], prose.every[at]) for at in sorted(scores, key=lambda at: (-scores[at], at))
    ]
    best = fits[0][0] if fits else 0
    close = [(score / best if best else 1, each) for score, each in fits if score >= CLOSE * best]
    return Passage(close[:MOST_FOLLOWED], quotes, topic)


def _fit(sentence: Sentence, wanted: dict[str, float]) -> float:
    """A term counts if it is in its paragraph or heading, and twice if in the sentence itself."""
    own, paragraph, heading = map(terms_of, (sentence.text, sentence.paragraph, sentence.heading))
    return math.fsum(
        weight * (2 if term in own else term in paragraph or term in heading)
        for term, weight in wanted.items()
    )


def _closest(prose: Sentences, wanted: dict[str, float]) -> dict[int, float]:
    """Return by place the fit of every sentence that may be `CLOSE` to the best."""
    known = sorted(filter(prose.paragraphs_by_term.having, wanted), key=wanted.__getitem__)
    scores, seen, best = dict[int, float](), 0, 0.0
    while known and 2 * math.fsum(wanted[term] for term in known) >= CLOSE * best:
        having = prose.on([known.pop()])
        scores |= {at: _fit(prose.every[at], wanted) for at in members(having & ~seen)}
        seen, best = seen | having, max(scores.values())
    return scores if best else dict.fromkeys(range(len(prose.every))[:MOST_FOLLOWED], 0.0)


def destination(passage: Passage, flow: TextFlow) -> Destination:
    """Text counts only where it is new, so an old copy on another page hides no loss."""
    found: list[tuple[float, Destination]] = []
    for fit, sentence in passage.fits:
        if found and fit < TIED * found[0][0]:
            break
        if (place := _of_a_sentence(sentence, passage, flow)).pages:
            if not found and place.pages == [sentence.page]:
                return place
            found.append((fit, place))
    if places := [p for _, p in found if p.is_clear] or [p for _, p in found]:
        pages = list(dict.fromkeys(page for place in places for page in place.pages))
        return Destination(pages, places[0].is_clear and len(pages) == 1)
    if passage.quotes or not passage.fits:
        return Destination()
    # Nothing says that the case rests on just these sentences, and the rest may have moved.
    best = passage.fits[0][1]
    pages = sorted(flow.pages_that_gained(_said_in(best.paragraph)) - {best.page})
    return Destination(pages, not pages)


@lru_cache(maxsize=64)
def _said_in(paragraph: str) -> set[tuple[str, ...]]:
    return {*map(said, sentences(paragraph))}


def _candidates(
    old: Sentence, quotes: list[str], new: Sentences, among: int, least: float = ALIKE
) -> Iterator[tuple[Sentence, float]]:
    """Yield those that are so alike, with their likeness, and those that have a quote of it."""
    for each in new.at(new.said.alike(old.words, least, among)):
        if (score := in_order(old.words, each.words)) >= least:
            yield each, score
    for quote in quotes:
        first = words(quote)[0]
        for each in new.at(new.written.holding(quote, among)):
            if first in each.words and in_order(old.words, each.words) < least:
                yield each, 0.0


def _of_a_sentence(old: Sentence, passage: Passage, flow: TextFlow) -> Destination:
    """Another sentence that has only moved is no edit of this one, so only new text is searched."""
    if says(flow.after.get(old.page, ""), old.text):
        return Destination([old.page])
    topic = passage.topic & (terms_of(old.text) | terms_of(old.heading))
    quotes = [quote for quote in passage.quotes if holds(old.text, quote)]
    long = [quote for quote in quotes if len(words(quote)) >= WORDS_OF_A_QUOTE]
    copies, by_page = flow.gained_by_words.get(old.words, []), flow.new.by_page
    near = flow.new.on(topic) | by_page.having(old.page)
    copied_to = {each.page for each in copies}

    firm: dict[str, tuple[float, float]] = {}
    doubtful = []

    def elsewhere() -> Iterator[tuple[Sentence, float]]:
        """Off its topic and its page, a sentence is at most doubtful, and must have any quote."""
        if not firm:
            having = sum({1 << at for q in quotes for at in flow.new.written.holding(q, ~near)})
            among, least = (having, ALIKE) if quotes else (~near, NEARLY_THE_SAME)
            yield from _candidates(old, [], flow.new, among, least)

    likeliest = chain(((each, 1.0) for each in copies), _candidates(old, quotes, flow.new, near))
    for new, score in chain(likeliest, elsewhere()):
        around = [flow.after[new.page]] if score == 1 else [new.heading, new.paragraph]
        on_topic = all(any(term in terms_of(text) for text in around) for term in topic)
        same = score >= (ALIKE if topic else NEARLY_THE_SAME) or any(
            holds(new.text, q) for q in long
        )
        if same and on_topic and new.page == old.page:
            return Destination([old.page])  # It was edited, even if its old form was archived.
        # One that says more, and came with nothing else, may be about something else.
        is_lone = not flow.shared[old.page, new.page]
        if same and on_topic and is_lone and len(terms_of(new.text)) > len(terms_of(old.text)):
            doubtful.append(new.page)
        elif (same and on_topic) or (new.page == old.page and (same or on_topic)):
            if copied_to <= {new.page} and not near & ~by_page.having(new.page):
                return Destination([new.page])  # No other page has a rival.
            setting = _alike((old.heading, old.paragraph), (new.heading, new.paragraph))
            firm[new.page] = max(firm.get(new.page, (0, 0)), (score, setting))
        elif (score >= NEARLY_THE_SAME and not quotes) or (
            any(holds(new.text, q) for q in quotes) and (score or (topic and on_topic))
        ):
            doubtful.append(new.page)
    if not firm:
        return Destination(sorted(set(doubtful)), not doubtful)
    best = max(firm.values())
    pages = [p for p, (a, b) in firm.items() if a >= TIED * best[0] and b >= CLOSE * best[1]]
    return (
        Destination([old.page]) if old.page in pages else Destination(sorted(pages), not pages[1:])
    )


@lru_cache(maxsize=64)
def _alike(first: tuple[str, str], second: tuple[str, str]) -> float:
    """Return how alike two paragraphs are, each with its heading."""
    return in_order(words(" ".join(first)), words(" ".join(second)))


class Followed(BaseModel, defer_build=True):
    """How a case's labels followed its passages to other pages. Runs and baselines keep this."""

    labels_hash: str
    sources: dict[str, float] | None
    citations: list[str]
    """These three are the case's before it followed anything."""
    pages: dict[str, str] = {}
    """From each of those labels to where its passage is now."""
    unclear: dict[str, list[str]] = {}
    """From a page that a passage left to those that it may be on."""
    either: dict[str, list[str]] = {}
    """From a label whose page was only split to all that its passage may be on. `pages` has one."""
    names: dict[str, list[str]] = {}
    """The path and the titles that each page in `pages` had, by which a label may name it."""
    is_written: bool = False
    """Whether the case file has the new labels already."""

    def original(self, case: Case) -> Case:
        labels = {"expected_sources": self.sources, "expected_citations": self.citations}
        return case.model_copy(update=labels)

    def applied_to(self, case: Case) -> Case:
        return self.widened(self.original(case).relabelled(self.pages))

    def widened(self, case: Case) -> Case:
        """Let any candidate stand for a label that could not be placed."""
        either = {self.pages.get(label, label): pages for label, pages in self.either.items()}
        return SplitCase.model_construct(**vars(case), either=either) if either else case

    def former_documents(self) -> list[Document]:
        listed = self.names.items()
        return [
            Document(id, "", "", path or None, titles or None) for id, (path, *titles) in listed
        ]
