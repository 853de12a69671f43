"""Whether a drafted case still fits the pages. Runs and baselines keep this."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from functools import cached_property, lru_cache
from typing import Literal, NamedTuple

from pydantic import BaseModel

from eval_pipeline.datasets.cases import Case
from eval_pipeline.datasets.passages import ALIKE, NEARLY_THE_SAME, terms_of
from eval_pipeline.datasets.text_flow import Sentence, TextFlow, sentences_of
from eval_pipeline.text.sentences import is_heading, sentences
from eval_pipeline.text.words import holds, words

IN_ITS_PLACE, ON_ITS_PAGE = 1 / 3, 0.5
"""How alike a new sentence must be to stand for an old one: under its heading, and elsewhere."""
MOST_CANDIDATES = 20

_STYLE = re.compile(r"[*`]|\b_+|_+\b")

State = Literal["outdated", "gone", "retired"]
"""A passage was edited, or is lost, or its loss has been accepted."""
NOT_ASKED: dict[State, str] = {
    "outdated": "drafted, and outdated by an edit of its passage",
    "retired": "drafted, and its passage is gone",
}


class Place(NamedTuple):
    page: str
    text: str


class Standing(BaseModel, defer_build=True):
    """A case that fits the pages has none."""

    state: State
    place: Place | None = None
    """The sentence that stands in the passage's place, or else the passage that is gone."""

    def applied_to(self, case: Case) -> Case:
        """One whose passage is gone is still asked, so that its loss can be explained."""
        return case.model_copy(update={"suspended": NOT_ASKED.get(self.state)})


class Edits:
    """Today's pages, and the `flow` of their text since the baseline.

    `unread` are the pages whose old text is not known. With no baseline, that is all of them.
    """

    def __init__(self, pages: Mapping[str, str], flow: TextFlow, unread: set[str]) -> None:
        self._pages, self._flow, self._unread = pages, flow, unread

    def standing_of(self, case: Case, *, is_accepted: bool | None) -> Standing | None:
        """`is_accepted` is whether the baseline had lost it, and None if that lacks the case."""
        if case.has_answer is False:
            return self._if_answered(case)
        pages, found = [*case.relevant] or [*self._pages], None
        for quote in case.expected_evidence:
            if any(_stands_on(self._pages.get(id, ""), quote, case) for id in pages):
                continue
            parts = [part for part in sentences(quote) if not self._holds(pages, part)] or [quote]
            page = max(pages, key=lambda id: len(terms_of(quote) & terms_of(self._then(id))))
            heirs = [self._heir(page, part) for part in parts]
            if is_accepted or None in heirs:
                is_new = is_accepted is None and not holds(self._then(page), quote)
                state: State = "retired" if is_accepted or is_new else "gone"
                return Standing(state=state, place=Place(page, " ".join(quote.split())))
            found = found or Standing(state="outdated", place=heirs[0])
        return found

    def _holds(self, pages: list[str], text: str) -> bool:
        return any(holds(self._pages.get(id, ""), text) for id in pages)

    def _then(self, page: str) -> str:
        is_changed = page in self._flow.before or page in self._flow.after
        return (self._flow.before if is_changed else self._pages).get(page, "")

    def _if_answered(self, case: Case) -> Standing | None:
        asked = terms_of(case.question)
        for new in self._sharing_terms(case.question):
            if len(asked & terms_of(f"{new.heading} {new.text}")) >= NEARLY_THE_SAME * len(asked):
                return Standing(state="outdated", place=Place(new.page, new.text))
        return None

    def _heir(self, page: str, quote: str) -> Place | None:
        """Only new text counts, so that a like sentence which was always there hides no loss."""
        olds = [each for each in sentences_of(page, self._then(page)) if not is_heading(each.text)]
        was = max(olds, key=lambda each: _likeness(quote, each.text), default=None)
        least = ALIKE if page in self._unread else IN_ITS_PLACE
        if was and _likeness(quote, was.text) >= least and self._holds([page], was.text):
            return Place(page, was.text)  # The case was drafted from another form of it.
        rivals = [each.text for each in self._lost[page] if not (was and each.words == was.words)]
        fitting = []
        for new in self._sharing_terms(quote):
            likeness, is_here = _likeness(quote, new.text), new.page == page
            is_in_place = is_here and was is not None and new.heading == was.heading
            # A sentence that is another's edited form does not stand for this one too.
            is_taken = likeness < NEARLY_THE_SAME or _likeness(new.text, quote) >= ALIKE
            if is_taken and any(
                _in_order(r, new.text) > _in_order(quote, new.text) for r in rivals
            ):
                continue
            if likeness >= (IN_ITS_PLACE if is_in_place else ON_ITS_PAGE if is_here else ALIKE):
                fitting.append((likeness, is_here, Place(new.page, new.text)))
        return max(fitting)[2] if fitting else None

    @cached_property
    def _lost(self) -> dict[str, list[Sentence]]:
        found = defaultdict(list)
        for each in self._flow.lost:
            found[each.page].append(each)
        return found

    @cached_property
    def _gained(self) -> dict[str, list[Sentence]]:
        found = defaultdict(list)
        for each in self._flow.gained:
            for term in () if is_heading(each.text) else terms_of(each.text):
                found[term].append(each)
        return found

    def _sharing_terms(self, text: str) -> Iterator[Sentence]:
        shared = Counter(new for term in sorted(terms_of(text)) for new in self._gained[term])
        return (new for new, _ in shared.most_common(MOST_CANDIDATES))


@lru_cache(maxsize=64)
def _flat(text: str) -> str:
    return " ".join(text.split())


def _stands_on(page: str, quote: str, case: Case) -> bool:
    """Markup and punctuation may change, but not a sign that is part of a fact, as in £5."""
    if f" {' '.join(quote.split())} " in f" {_flat(page)} ":
        return True
    page, quote = (_STYLE.sub("", each) for each in (page, quote))
    if not holds(page, quote):
        return False
    from eval_pipeline.text.facts import states

    there = " ".join(each for each in sentences(page) if holds(each, quote)) or page
    return all(states(there, fact) for fact in case.required_facts if states(quote, fact))


def _in_order(first: str, second: str) -> float:
    from rapidfuzz.distance import Indel

    return float(Indel.normalized_similarity(words(first), words(second)))


def _likeness(quote: str, sentence: str) -> float:
    """The share of the quote's terms that it keeps. Words in the same order count too."""
    kept = len(terms_of(quote) & terms_of(sentence)) / (len(terms_of(quote)) or 1)
    in_order = _in_order(quote, sentence)
    return max(kept, in_order if in_order >= ON_ITS_PAGE else 0)
