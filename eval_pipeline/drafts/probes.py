"""Probes: cases that ask for a fact in the words of the sentence that gives it."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, cached_property
from itertools import chain, groupby, islice

import regex

from eval_pipeline.datasets.cases import Case
from eval_pipeline.datasets.library import Library
from eval_pipeline.datasets.sections import Section
from eval_pipeline.datasets.standing import Place
from eval_pipeline.datasets.text_flow import terms_of
from eval_pipeline.drafts.statements import Fact, Statement, facts, plain, statements
from eval_pipeline.files.hashes import hash_value
from eval_pipeline.text.facts import states
from eval_pipeline.text.substrings import count
from eval_pipeline.text.words import UNSPACED, holds, length_of, words

PROBE = "probe"
"""The `drafted_by` of a probe."""
GAP = "…"
MOST_TRIED, MOST_RIVALS, MOST_RIVALRY = 12, 3, 0.7
MOST_CODE, MOST_FLAWS = 4, 5
"""For a fact that is worth guarding, a statement may have this many more flaws than the best."""
PLAIN_WORD = 0.25
"""A particular fact is worth this much more rivalry than a plain word."""
ENOUGH_TERMS, MOST_WORDS = 6, 40
"""A question with fewer terms gets its heading before it. A longer sentence is avoided."""

_LEANS_ON_ANOTHER = re.compile(
    r"(?i)(?:its?|this|these|that|they|he|she|his|her|their|or|and|but|see|here|let)\b"
)
_CODE_LIKE = re.compile(r"\w[_.(]\w|\(\)|(?<!\S)\.\w")


def drafted_id(page: str, *content: object) -> str:
    name = re.sub(r"[\W_]+", "-", page.casefold())[-32:].strip("-")
    return f"drafted-{name}-{hash_value([page, *content])[:6]}"


def _flaws(statement: Statement) -> int:
    """The best statement is a whole sentence of plain words, which is clear by itself."""
    said = statement.said
    length = max(len(said.split()), length_of(said) // 2)
    return (
        5 * (not statement.is_whole)
        + 2 * (len(_CODE_LIKE.findall(said)) * ("`" in statement.written) > MOST_CODE)
        + 2 * (len(terms_of(said)) <= ENOUGH_TERMS - 2)
        + length // MOST_WORDS * 2
        + bool(_LEANS_ON_ANOTHER.match(said))
        + 3 * ("](" in statement.quote)
    )


class Prober:
    """Drafts probes, which repeat no question or id of `cases` or of each other."""

    def __init__(self, library: Library, cases: Sequence[Case]) -> None:
        self._library = library
        self._statements = cache(lambda section: [*statements(section)])
        self._asked = {tuple(words(case.question)) for case in cases}
        self._ids = {case.id for case in cases}

    @cached_property
    def _times_said(self) -> Counter[str]:
        return Counter(
            each.said for own in self._library.sections for each in self._statements(own)
        )

    def of(self, section: Section) -> Case | None:
        """A sentence that stands in several places, such as a footer, shows the loss of none."""
        page = self._library.pages[section.page].text
        own = (each for each in self._statements(section) if self._times_said[each.said] <= 1)
        ranked = sorted((each for each in own if count(page, each.quote, 2) == 1), key=self._merit)
        close = (each for each in ranked if _flaws(each) <= _flaws(ranked[0]) + MOST_FLAWS)
        best = sorted(
            (
                (each, fact)
                for each in close
                for fact in facts(each, self._library, particular=True)
            ),
            key=lambda choice: _flaws(choice[0]) - choice[1].worth,
        )
        rest = ((each, fact) for each in ranked for fact in facts(each, self._library))
        return self._first(chain(best[: MOST_TRIED // 3], rest))

    def successor(self, old: Case, place: Place) -> Case | None:
        """Return a probe that asks for what the edit brought, which a stale index will not know.

        It keeps the facts that someone added to a probe, if the section still gives them.
        """
        before, asked = " ".join(old.expected_evidence), terms_of("".join(old.required_facts[:1]))

        def order(choice: tuple[Statement, Fact]) -> tuple[bool, ...]:
            fact = choice[1]
            is_new = not (states(before, fact.text) or states(old.question, fact.text))
            is_kept = len(asked & terms_of(fact.text)) * 2 >= len(asked) > 0
            return not (is_new and fact.is_particular), not is_kept, not is_new

        self._asked.discard(tuple(words(old.question)))
        sections = self._library.holding([place.page], place.text)
        own = (e for s in sections for e in self._statements(s) if holds(place.text, e.written))
        choices = [(each, fact) for each in own for fact in facts(each, self._library)]
        alike = (self._first(each) for _, each in groupby(sorted(choices, key=order), order))
        new = next(filter(None, chain(alike, map(self.of, sections))), None)
        if new is None:
            return None
        added = old.required_facts[1:] if old.drafted_by == PROBE else []
        kept = (each for each in added if any(states(plain(s.text), each) for s in sections))
        own_facts = [*dict.fromkeys([*new.required_facts, *kept])]
        return new.model_copy(update={"id": old.id, "vars": old.vars, "required_facts": own_facts})

    def _merit(self, statement: Statement) -> tuple[int, float]:
        """The least is the best. Rare terms set a sentence apart from all others."""
        rarest = sorted(map(self._library.rarity, terms_of(statement.said)))[-ENOUGH_TERMS - 1 :]
        return _flaws(statement), -round(math.fsum(rarest), 6)

    def _first(self, choices: Iterable[tuple[Statement, Fact]]) -> Case | None:
        """A question that fits other sections too would come and go with any edit of theirs."""
        worded = ((q, *choice) for choice in choices for q in self._wordings(*choice))
        new = (each for each in worded if tuple(words(each[0])) not in self._asked)
        best, least = None, math.inf
        for question, statement, fact in islice(new, MOST_TRIED):
            rivalry = self._rivalry(question, statement.section)
            cost = max(rivalry, MOST_RIVALRY) + PLAIN_WORD * (not fact.is_particular)
            if cost < least:
                best, least = (question, statement, fact), cost
            if rivalry <= MOST_RIVALRY:
                break
        if best is None:
            return None
        question, statement, fact = best
        self._asked.add(tuple(words(question)))
        id = drafted_id(statement.section.page, question)
        while id in self._ids:  # Among thousands on one page, two short hashes are often equal.
            id = drafted_id(statement.section.page, question, id)
        self._ids.add(id)
        return Case(
            id=id,
            question=question,
            expected_answer=fact.text,
            expected_sources={statement.section.page: 1},
            expected_evidence=[statement.quote],
            required_facts=[fact.text],
            drafted_by=PROBE,
        )

    def _rivalry(self, question: str, own: Section) -> float:
        """How well the best other section fits the question, beside its own."""
        library = self._library
        others = [each for each in library.closest(question) if each.key != own.key][:MOST_RIVALS]
        first, *rest = (library.share(question, f"{s.heading} {s.text}") for s in (own, *others))
        return max(rest, default=0) / (first or 1)

    def _wordings(self, statement: Statement, fact: Fact) -> Iterator[str]:
        """Alone if that says enough, and else after its heading or its page's title."""
        gapped = statement.said.removesuffix(GAP).replace(fact.text, GAP, 1).rstrip(".!。！।：")
        gapped = re.sub(rf"(?:(?<= )\.)?{GAP}(?:\((?:\.\.\.)?\)|=\.*)?", GAP, gapped)
        gapped += "？" if regex.search(UNSPACED, gapped) else "?"
        size, section = len(terms_of(gapped)), statement.section
        if size >= ENOUGH_TERMS:
            yield gapped
        for topic in (section.heading, *(self._library.pages[section.page].names or ())[:1]):
            topic = plain(topic).rstrip(".:?")
            is_words = not regex.search(r"[<>{}=_#]|://|\w\(", topic)
            if is_words and terms_of(topic) - terms_of(gapped) and not states(topic, fact.text):
                yield f"{topic}: {gapped}"
        if size >= ENOUGH_TERMS // 2:
            yield gapped
