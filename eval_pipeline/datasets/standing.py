"""Whether a drafted case still fits the pages. Runs and baselines keep this."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, cached_property, lru_cache
from itertools import islice
from typing import Literal, NamedTuple

from pydantic import BaseModel

from eval_pipeline.datasets.cases import Case, OutdatedCase
from eval_pipeline.datasets.passages import ALIKE, NEARLY_THE_SAME
from eval_pipeline.datasets.text_flow import (
    Sentence,
    Sentences,
    TextFlow,
    says,
    sentences_of,
    terms_of,
)
from eval_pipeline.text.blocks import unlinked
from eval_pipeline.text.sentences import is_heading, sentences
from eval_pipeline.text.staleness import goes_on
from eval_pipeline.text.substrings import contains, count
from eval_pipeline.text.text_index import TextIndex, in_order, members
from eval_pipeline.text.words import as_shown, holds, without_comments, words

WITH_ITS_FACT, IN_ITS_PLACE, ON_ITS_PAGE = 0.15, 1 / 3, 0.5
"""How alike a new sentence must be to stand for an old one. The first two are under its heading."""
PLACEHOLDERS = frozenset({"nan", "undefined", "null", "todo", "tbd", "tbc", "fixme", "xxx"})
MOST_CANDIDATES = 20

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

    def applied_to(self, case: Case, *, is_watched: bool) -> Case:
        """A case whose passage is gone is still asked, so that its loss can be explained.

        So is an outdated one that `is_watched` by a check for a stale index.
        """
        if self.state == "outdated" and is_watched:
            return OutdatedCase.model_construct(**{k: getattr(case, k) for k in Case.model_fields})
        return case.model_copy(update={"suspended": NOT_ASKED.get(self.state)})


class Edits:
    """Today's pages, and the `flow` of their text since the baseline.

    `unread` are the pages whose old text is not known. With no baseline, that is all of them.
    What a page said is then known only from the quotes of the `cases`.
    """

    def __init__(
        self, pages: Mapping[str, str], flow: TextFlow, unread: set[str], cases: Sequence[Case] = ()
    ) -> None:
        self._pages, self._flow, self._unread, self._cases = pages, flow, unread, cases
        self._olds = lru_cache(maxsize=64)(self._read_olds)
        self._rivals = lru_cache(maxsize=64)(self._read_rivals)
        self._in_sight = cache(lambda page: without_comments(pages.get(page, "")))

    def standing_of(self, case: Case, *, is_accepted: bool | None) -> Standing | None:
        """`is_accepted` is whether the baseline had lost it, and None if that lacks the case."""
        if case.has_answer is False:
            return self._if_answered(case)
        pages, found = [*case.relevant] or [*self._pages], None
        for quote in (each for each in case.expected_evidence if not self._has(pages, each)):
            parts = [part for part in sentences(quote) if not self._has(pages, part)] or [quote]
            page = max(pages, key=lambda id: len(terms_of(quote) & terms_of(self._then(id))))
            heirs = [self._heir(page, part, case.required_facts) for part in parts]
            if is_accepted or None in heirs:
                is_new = is_accepted is None and not holds(self._then(page), quote)
                state: State = "retired" if is_accepted or is_new else "gone"
                return Standing(state=state, place=Place(page, " ".join(quote.split())))
            found = found or Standing(state="outdated", place=heirs[0])
        return found

    def _has(self, pages: list[str], quote: str) -> bool:
        """Whether a page has the quote, in any markup or punctuation, and does not go on."""
        shown = as_shown(unlinked(quote))
        flat = f" {' '.join(shown.split())} "
        return any(
            contains(_shown(text), flat)
            or (holds(_shown(text), shown) and not goes_on(unlinked(quote), unlinked(text)))
            for text in (self._pages.get(id, "") for id in pages)
        )

    def _then(self, page: str) -> str:
        is_changed = page in self._flow.before or page in self._flow.after
        return (self._flow.before if is_changed else self._pages).get(page, "")

    def _if_answered(self, case: Case) -> Standing | None:
        asked = terms_of(case.question)
        for new in filter(self._holds_today, self._sharing_terms(case.question)):
            if len(asked & terms_of(f"{new.heading} {new.text}")) >= NEARLY_THE_SAME * len(asked):
                return Standing(state="outdated", place=Place(new.page, new.text))
        return None

    def _heir(self, page: str, quote: str, facts: list[str]) -> Place | None:
        """Only new text counts, so that a like sentence which was always there hides no loss."""
        was = _likeliest(quote, self._olds(page))
        fitting = []
        for new in (*self._sharing_terms(quote), *filter(None, [was])):
            likeness, is_here = _likeness(quote, new.text), new.page == page
            # It may still have the words of `was`: only a sign changed, or an edit was undone.
            if new is was:
                least = ALIKE if page in self._unread else IN_ITS_PLACE
            elif was and is_here and new.heading == was.heading:
                least = WITH_ITS_FACT if _keeps(new.text, facts) else IN_ITS_PLACE
            elif was and not _is_on_its_subject(new, quote, was.heading):
                continue
            else:
                least = ON_ITS_PAGE if is_here else ALIKE
            if likeness >= least and not _is_cut(quote, new.text, facts):
                fit = likeness + _keeps(new.text, facts) / 4, is_here, new is not was
                fitting.append(((*fit, new.page, new.text), new))
        ranked = sorted(fitting, key=lambda each: each[0], reverse=True)
        there = (new for _, new in ranked if self._holds_today(new))
        edits = (new for new in there if not self._is_a_rivals(page, quote, was, new.text))
        fresh = (new for new in edits if new.page == page or not self._is_a_copy(new))
        return next((Place(new.page, new.text) for new in fresh), None)

    def _read_olds(self, page: str) -> Sentences:
        every = sentences_of(page, self._then(page))
        return Sentences([each for each in every if not is_heading(each.text)])

    def _read_rivals(self, page: str) -> tuple[Sentences, TextIndex]:
        """Return the sentences that the page lost, and if that is not known, its cases' quotes."""
        quotes = self._quotes[page] if page in self._unread else []
        return Sentences(self._flow.lost_by_page.get(page, [])), TextIndex(quotes)

    def _is_a_rivals(self, page: str, quote: str, was: Sentence | None, new: str) -> bool:
        """Return whether the new sentence is rather an edit of another one than of the quote."""
        if _likeness(quote, new) >= NEARLY_THE_SAME and _likeness(new, quote) < ALIKE:
            return False  # The quote was merged into it.
        said, (lost, quotes) = words(new), self._rivals(page)
        own = in_order(words(quote), said)

        def closer(index: TextIndex) -> Iterator[int]:
            return (at for at in index.alike(said, own) if in_order(index.words[at], said) > own)

        others = lost.at(closer(lost.written))
        return any(not (was and each.words == was.words) for each in others) or any(
            not holds(self._quotes[page][at], quote) for at in closer(quotes)
        )

    def _holds_today(self, old: Sentence) -> bool:
        """Whether the sentence's page still has its words in sight, and not in a comment."""
        return says(self._in_sight(old.page), old.text)

    @cached_property
    def _quotes(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = defaultdict(list)
        for case in self._cases:
            for page in case.relevant:
                found[page] += case.expected_evidence
        return found

    @cached_property
    def _gained(self) -> Sentences:
        new = dict.fromkeys(self._flow.new.every)
        return Sentences([each for each in new if not is_heading(each.text)])

    def _sharing_terms(self, text: str) -> Iterator[Sentence]:
        best = islice(self._gained.by_term.sharing_most(sorted(terms_of(text))), MOST_CANDIDATES)
        return self._gained.at(best)

    @cached_property
    def _all_then(self) -> str:
        return "\n".join(map(self._then, self._pages))

    def _is_a_copy(self, new: Sentence) -> bool:
        """Whether another page had that very sentence all along."""
        own = self._then(new.page) if new.page in self._pages else ""
        times = count(own, new.text, len(own))
        return count(self._all_then, new.text, times + 1) > times


def _likeliest(quote: str, among: Sentences) -> Sentence | None:
    """Return the first of those that have the highest `_likeness`."""
    if not among.every:
        return None
    _, keeping_most = among.by_term.by_share(terms_of(quote))[0]
    first = next(members(keeping_most))
    least = max(ON_ITS_PAGE, _likeness(quote, among.every[first].text))
    places = sorted({first, *among.written.most_alike(words(quote), least)})
    return max(among.at(places), key=lambda each: _likeness(quote, each.text))


@lru_cache(maxsize=64)
def _shown(text: str) -> str:
    return f" {' '.join(as_shown(unlinked(text)).split())} "


def _numbers(text: str) -> set[str]:
    return {word for word in words(text) if word.isdecimal()}


def _keeps(text: str, facts: list[str]) -> bool:
    """Whether it has one of them, or at least that one's numbers."""
    return any(holds(text, fact) or set() < _numbers(fact) <= _numbers(text) for fact in facts)


def _is_on_its_subject(new: Sentence, quote: str, heading: str) -> bool:
    """Under "Denmark", the words that stood under "Norway" say something else."""
    subject = terms_of(heading) & terms_of(quote)
    return not subject or any(subject & terms_of(each) for each in (new.heading, new.paragraph))


def _is_cut(quote: str, new: str, facts: list[str]) -> bool:
    """Return whether the new sentence only lacks the quote's fact, with nothing in its place."""
    is_shorter = {*words(as_shown(new))} - PLACEHOLDERS < {*words(as_shown(quote))}
    particular = (fact for fact in facts if not fact.islower() or _numbers(fact))
    return is_shorter and any(holds(quote, fact) and not _keeps(new, [fact]) for fact in particular)


def _likeness(quote: str, sentence: str) -> float:
    """The share of the quote's terms that it keeps. Words in the same order count too."""
    kept = len(terms_of(quote) & terms_of(sentence)) / (len(terms_of(quote)) or 1)
    ordered = in_order(words(quote), words(sentence))
    return max(kept, ordered if ordered >= ON_ITS_PAGE else 0)
