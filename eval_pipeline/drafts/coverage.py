"""Which cases rest on which sections."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from eval_pipeline.datasets.cases import Case
from eval_pipeline.datasets.history import latest
from eval_pipeline.datasets.passages import WORDS_OF_A_QUOTE
from eval_pipeline.datasets.sections import Section
from eval_pipeline.drafts.library import Library
from eval_pipeline.text.sentences import sentences
from eval_pipeline.text.words import holds, length_of

MOST_OF_AN_ANSWER = 0.5
"""A text with this share of an expected answer's terms may give it in other words."""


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
        own = [section for page in case.relevant for section in library.by_page.get(page, ())]

        def fit(section: Section) -> float:
            return library.share(asked, f"{section.heading} {section.text}")

        is_quoted = False
        for quote in (*case.expected_evidence, *case.context):
            for part in sentences(quote):
                pool = own if case.relevant else library.closest(part)
                if having := [section for section in pool if holds(section.text, part)]:
                    is_quoted = True
                    yield max(having, key=fit) if having[1:] else having[0]
        answers = [*case.required_facts, *filter(None, [case.expected_answer])]
        if is_quoted or not answers:
            return
        said = " ".join(answers)
        pool = own if case.relevant else library.closest(f"{asked} {said}")
        giving = [each for each in pool if any(holds(each.text, answer) for answer in answers)]
        giving = giving or [s for s in pool if library.share(said, s.text) >= MOST_OF_AN_ANSWER]
        yield from sorted(giving, key=fit)[-1:]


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
