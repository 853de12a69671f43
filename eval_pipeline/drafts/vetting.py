"""From what a model wrote to a case, or to the reason for dropping it. All of it is checked."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from eval_pipeline.datasets.cases import Case
from eval_pipeline.datasets.history import Message, latest
from eval_pipeline.datasets.passages import ALIKE, terms_of
from eval_pipeline.datasets.sections import Section
from eval_pipeline.drafts.coverage import also_answering
from eval_pipeline.drafts.library import Library
from eval_pipeline.drafts.probes import drafted_id
from eval_pipeline.drafts.prompts import Evidence, Kind, Written
from eval_pipeline.drafts.statements import plain
from eval_pipeline.text.facts import states
from eval_pipeline.text.words import holds, length_of, words

QUESTION_WORDS, QUOTE_WORDS, FACT_WORDS = range(3, 80), range(3, 200), range(1, 16)

_POINTS_AT_THE_TEXT = re.compile(
    r"""(?ix) \b(?:this|these|the(?=\ (?:passage|excerpt|above|author|given|provided)))
        \ (?:passage|excerpt|text|document|section|page|article|paragraph|table|above|author|given
        |provided)s?\b
    | \b(?:according\ to|in|from|does)\ the\ (?:text|context|article|paragraph|document)
        (?=\s*[,?]|\ (?:say|state|mention|describe))
    | \b(?:mentioned|described|listed|shown)\ (?:above|here|below)\b
    | [本该上]文|文中|这段
    | \b(?:im|dem)\ Text\b|\b(?:le|ce)\ texte\b|\b(?:el|este)\ texto\b|\bnel\ testo\b"""
)
_ANSWERED = "a page answers what was meant to be unanswerable"
_LEANS = re.compile(r"(?i)\b(?:it|its|they|them|their|he|she|his|her|this|these|those)\b")


class Task(NamedTuple):
    kind: Kind
    sections: tuple[Section, ...]
    old: Case | None = None
    """The outdated case that it redoes."""

    @property
    def id(self) -> str:
        first = self.sections[0]
        return self.old.id if self.old else drafted_id(first.page, self.kind, first.text)


class DroppedError(Exception):
    """Its message says why, of one draft or of many."""


class Vetter:
    """It repeats none of `cases`, nor one that it has let through."""

    def __init__(self, library: Library, cases: Iterable[Case], drafted_by: str) -> None:
        self._library, self._drafted_by = library, drafted_by
        self._known = {case.id: (case, terms_of(_asked(case))) for case in cases}

    def case(self, task: Task, written: Written) -> Case:
        question, earlier = (
            " ".join(t.split()) for t in (written.question, written.earlier_question)
        )
        if not question:
            raise DroppedError("the model found nothing to ask")
        earlier = earlier if task.kind == "follow-up" else ""
        if task.kind == "unanswerable" and written.evidence:
            raise DroppedError(_ANSWERED)
        found = [_on_its_page(each, task) for each in written.evidence[: len(task.sections)]]
        if task.kind != "unanswerable" and len({page for page, _ in found}) < len(task.sections):
            raise DroppedError("a page has no quote")
        facts = list(dict.fromkeys(each.fact for _, each in found))
        asked = f"{earlier} {question}"
        if any(holds(asked, fact) or states(asked, fact) for fact in facts):
            raise DroppedError("the question gives away its answer")
        if _POINTS_AT_THE_TEXT.search(asked) or not self._stands_alone(earlier or question):
            raise DroppedError("the question makes no sense alone")
        pages = (self._library.pages[each.page].text for each in task.sections)
        if question[-1] not in "?？؟" and any(holds(text, question) for text in pages):
            raise DroppedError("the question is a copy of the page's words")
        if not found and next(self._library.answering(question), None):
            raise DroppedError(_ANSWERED)
        case = Case(
            id=task.id,
            question=question,
            history=[Message(role="user", content=earlier)] if earlier else [],
            expected_answer="; ".join(facts) or None,
            expected_sources={page: 1 for page, _ in found},
            expected_evidence=[each.quote for _, each in found],
            required_facts=facts,
            vars=task.old.vars if task.old else {},
            drafted_by=self._drafted_by,
        )
        own = terms_of(_asked(case))
        near = (e for e, its in self._known.values() if len(own & its) >= ALIKE * len(own | its))
        if any(_repeats(case, other) for other in near if other.id != case.id):
            raise DroppedError("the question repeats another")
        others = dict.fromkeys(also_answering(self._library, case), 1.0)
        self._known[case.id] = case, own
        return case.model_copy(update={"expected_sources": case.relevant | others})

    def _stands_alone(self, question: str) -> bool:
        """It must name something that the pages speak of, and more if it has a pronoun."""
        own, fewest = terms_of(question), 3 if _LEANS.search(question) else 1
        is_on_topic = bool(self._library.closest(question))
        return length_of(question) in QUESTION_WORDS and len(own) >= fewest and is_on_topic


def _on_its_page(evidence: Evidence, task: Task) -> tuple[str, Evidence]:
    """The page, and the quote as that spells it."""
    quote, fact = evidence.quote.strip(), plain(evidence.fact).strip(" .,;:。")
    section = next((each for each in task.sections if holds(each.text, quote)), None)
    if section is None or length_of(quote) not in QUOTE_WORDS:
        raise DroppedError("the quote is not on the page")
    if quote not in section.text:
        found = re.search(r"\W*".join(map(re.escape, words(quote))), section.text, re.IGNORECASE)
        quote = found[0] if found else quote
    if length_of(fact) not in FACT_WORDS or not states(plain(quote), fact):
        raise DroppedError("the fact is not a few words of the quote")
    return section.page, Evidence(quote=quote, fact=fact)


def _asked(case: Case) -> str:
    return f"{latest(case.history)} {case.question}"


def _repeats(case: Case, other: Case) -> bool:
    """Of two like questions: whether they have the same words, or the same answer."""
    answer = " ".join([other.expected_answer or "", *other.required_facts])
    is_alike = all(holds(answer, fact) for fact in case.required_facts)
    is_same = words(_asked(case)) == words(_asked(other))
    return is_same or (is_alike and case.has_answer == other.has_answer)
