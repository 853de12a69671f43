"""The labels of a case that still say what an edit took from its pages."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import pairwise

from eval_pipeline.datasets.cases import Case
from eval_pipeline.explain.changes import document_sides
from eval_pipeline.explain.explanation import StaleLabel
from eval_pipeline.explain.pair import Pair
from eval_pipeline.text.words import as_shown, holds, terms

QUOTES = ("context", "expected_evidence")


def stale_labels(pair: Pair, case_id: str) -> Iterator[tuple[str, StaleLabel]]:
    """Yield each stale label of the case, after the name of the change that outdated it."""
    case = pair.cases[case_id]
    ids = [*case.relevant] or pair.retrieved(case_id)
    for name in () if case.drafted_by else pair.changed_among(ids):
        change = pair.changes[name]
        sides = zip((pair.old_documents, pair.documents), document_sides(change), strict=True)
        old, new = ("\n\n".join(side[id].text for id in own if id in side) for side, own in sides)
        today = [new, *(pair.documents[id].text for id in ids if id in pair.documents)]
        found = [*outdated_by(case, None if name in pair.without_old_text else old, today)]
        if change.change == "removed":
            gone = (id for id in document_sides(change)[0] if id in case.relevant)
            found = [*(("expected_sources", id) for id in gone), *found]
        yield from ((name, StaleLabel(case_id, *label)) for label in found)


def outdated_by(case: Case, old: str | None, today: list[str]) -> Iterator[tuple[str, str]]:
    """Yield the field and text of each label that the edit from `old` to `today[0]` outdates.

    The rest of `today` are the case's pages. Without `old`, only a quotation can be told stale.
    """
    labels = {"expected_answer": [case.expected_answer or ""]}
    labels |= {key: getattr(case, key) for key in ("accepted_answers", "required_facts", *QUOTES)}
    for field, texts in labels.items():
        for text in (text for text in texts if text and not _is_in(today, text)):
            if field in QUOTES if old is None else _was_edited(text, old, today[0]):
                yield field, text


def _is_in(pages: Iterable[str], text: str) -> bool:
    return any(holds(_as_shown(page), as_shown(text)) for page in pages)


def _was_edited(label: str, old: str, new: str) -> bool:
    """A label in other words counts if it has a number, or two words in a row, that went."""
    gone, pairs = _lost(old, new)
    own = terms(as_shown(label))
    is_a_number = any(term in gone and any(map(str.isdigit, term)) for term in own)
    is_a_phrase = any(two in pairs and not gone.isdisjoint(two) for two in pairwise(own))
    return is_a_number or is_a_phrase or _is_in([old], label)


_as_shown = lru_cache(maxsize=64)(as_shown)


@lru_cache(maxsize=64)
def _lost(old: str, new: str) -> tuple[set[str], set[tuple[str, str]]]:
    """Return the terms, and the pairs of terms, that the page now has less often."""
    before, after = terms(_as_shown(old)), terms(_as_shown(new))
    pairs = Counter(pairwise(before)) - Counter(pairwise(after))
    return {*(Counter(before) - Counter(after))}, {*pairs}
