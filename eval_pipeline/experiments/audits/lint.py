"""Labels that contradict the pages, or each other."""

from collections.abc import Callable, Iterator, Set

from eval_pipeline.datasets.cases import Case
from eval_pipeline.datasets.history import latest, transcript
from eval_pipeline.datasets.library import MOST_OF_AN_ANSWER, Library, also_answering
from eval_pipeline.datasets.text_flow import terms_of
from eval_pipeline.drafts.statements import names_in, plain
from eval_pipeline.errors import clipped, some
from eval_pipeline.files.hashes import hash_value
from eval_pipeline.store.rows import AuditFinding
from eval_pipeline.text.facts import states
from eval_pipeline.text.quantities import KnownQuantities, normal, quantities, quantities_of_a_page
from eval_pipeline.text.words import holds, words

_NO_FACT = {"yes", "no", "true", "false"}


def lint(
    library: Library, cases: list[Case], forbidden: Callable[[Case], Set[str]] = lambda _: set()
) -> list[AuditFinding]:
    """A page that is `forbidden` to a case may well answer it."""
    found = [*_duplicates(cases)]
    for case in sorted(cases, key=lambda each: each.pages) if library.pages else ():
        if case.has_answer is False:
            found += _answered(library, case, forbidden(case))
        else:
            found += (*_evidence(library, case), *_answer(library, case))
            found += _rivals(library, case, forbidden(case))
    return sorted(found, key=lambda each: each.kind)


def _quoted(text: str) -> str:
    return f'"{clipped(text, 80)}"'


def _duplicates(cases: list[Case]) -> Iterator[AuditFinding]:
    first: dict[str, Case] = {}
    for case in (case for case in cases if case.question):
        key = hash_value([words(case.question), words(transcript(case.history)), case.vars])
        if (other := first.setdefault(key, case)) is not case:
            how = ", with other labels" * (other.labels_hash != case.labels_hash)
            yield AuditFinding("duplicate_question", case.id, None, f"it repeats {other.id}{how}")


def _evidence(library: Library, case: Case) -> Iterator[AuditFinding]:
    def is_on(page: str, quote: str) -> bool:
        text = library.pages[page].text
        return holds(text, quote) or holds(plain(text), quote)

    own = [page for page in case.relevant if page in library.pages]
    for quote in filter(words, case.expected_evidence):
        if any(is_on(page, quote) for page in own):
            continue
        near = dict.fromkeys(section.page for section in library.closest(quote))
        others = [page for page in near if is_on(page, quote)]
        others = others or [id for id, page in library.pages.items() if quote in page.text]
        if not others:
            detail = f"its evidence {_quoted(quote)} is on no page"
            yield AuditFinding("evidence_on_no_page", case.id, next(iter(own), None), detail)
        elif case.relevant:
            detail = f"its evidence {_quoted(quote)} is on {some(others, 3)}, not on its own page"
            yield AuditFinding("evidence_on_another_page", case.id, others[0], detail)


def _answer(library: Library, case: Case) -> Iterator[AuditFinding]:
    """An expected answer may be reworded, so its quantities, names and half its terms will do."""
    pages = [page for page in case.relevant if page in library.pages]
    if not pages:
        return
    text = "\n\n".join(library.pages[page].text for page in pages)
    lacking = [
        fact
        for fact in case.required_facts
        if not (holds(text, fact) or states(text, fact) or states(plain(text), fact))
    ]
    answer = case.expected_answer or ""
    if not (lacking or {*words(answer)} <= _NO_FACT or holds(text, answer)):
        known, asked = (
            KnownQuantities(quantities_of_a_page(text)),
            KnownQuantities(quantities(normal(case.question))),
        )
        amounts = (each for each in quantities(normal(answer)) if not each.faint)
        lacking = [each.text for each in amounts if known.lacks(each) and asked.lacks(each)]
        said = terms_of(f"{text} {case.question}")
        lacking += (name for name in names_in(answer) if said.isdisjoint(terms_of(name)))
        is_absent = library.share(answer, text) < MOST_OF_AN_ANSWER and not states(text, answer)
        lacking = lacking or [answer] * (is_absent and not case.required_facts)
    if lacking:
        detail = f"{some(pages, 3)} does not say {some([*map(_quoted, lacking)], 3)}"
        yield AuditFinding("answer_not_on_page", case.id, pages[0], detail)


def _answered(library: Library, case: Case, forbidden: Set[str]) -> Iterator[AuditFinding]:
    answering = library.answering(f"{case.question} {latest(case.history)}")
    if found := next((each for each in answering if each[0].page not in forbidden), None):
        section, sentence = found
        detail = f"it is marked unanswerable, but {section.page} says {_quoted(sentence)}"
        yield AuditFinding("unanswerable_is_answered", case.id, section.page, detail)


def _rivals(library: Library, case: Case, forbidden: Set[str]) -> Iterator[AuditFinding]:
    others = also_answering(library, case) if case.relevant else []
    if pages := [page for page in others if page not in forbidden]:
        detail = f"{some(pages, 3)} answers it too, and is not among its expected_sources"
        yield AuditFinding("another_page_answers", case.id, pages[0], detail)
