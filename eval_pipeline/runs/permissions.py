"""What must hold of forbidden sources and planted pages, so that a test of each can fail."""

from collections.abc import Iterator
from difflib import get_close_matches
from pathlib import PurePosixPath

from eval_pipeline.checks.per_case import PerCase
from eval_pipeline.checks.permissions import ForbiddenSources
from eval_pipeline.datasets.case_files import CaseFile
from eval_pipeline.datasets.cases import Case
from eval_pipeline.datasets.documents import renamed
from eval_pipeline.datasets.forbidden import Forbidden
from eval_pipeline.datasets.formats import FORMATS
from eval_pipeline.datasets.planted import planted_documents, planted_ids, planting_of
from eval_pipeline.datasets.source_names import Corpus, SourceNames
from eval_pipeline.errors import InputError, some
from eval_pipeline.explain.variants import why_no_other_pages
from eval_pipeline.files.text import shown
from eval_pipeline.notices import notice
from eval_pipeline.suite.model import Suite
from eval_pipeline.targets.rows import Answer, Retrieval


def guards_of(suite: Suite, case: Case) -> list[ForbiddenSources]:
    """Return the checks `forbidden_sources` that cover the case."""
    covering = (check for check in suite.checks if check.type == "forbidden_sources")
    own = (c.of_case(case) if isinstance(c, PerCase) else c for c in covering if c.covers(case))
    return [check for check in own if isinstance(check, ForbiddenSources)]


def require_permissions(suite: Suite, file: CaseFile, corpus: Corpus, *, is_todays: bool) -> None:
    """Labels are held only against today's corpus, and not against that of another commit."""
    cases = [case for case in file.cases if not case.suspended]
    problems = [*_of_labels(suite, cases, file, corpus)] if is_todays else []
    problems += _of_plantings(suite, cases, file, corpus)
    if problems:
        raise InputError(*problems)


def _of_labels(suite: Suite, cases: list[Case], file: CaseFile, corpus: Corpus) -> Iterator[str]:
    has_a_guard = any(check.type == "forbidden_sources" for check in suite.checks)
    guards = {case.id: guards_of(suite, case) for case in cases} if has_a_guard else {}
    if unread := [case.id for case in cases if case.forbidden_sources and not guards.get(case.id)]:
        yield (
            f"{shown(suite.file)}: checks: no check reads the forbidden_sources of {some(unread)}, "
            "so a leak would pass. Add the check forbidden_sources, with no tags."
        )
    if not any(guards.values()):
        return
    rules = Forbidden(SourceNames((), corpus.documents, corpus.where))
    strangers: dict[str, tuple[str, Case]] = {}
    meant = {label for own in guards.values() for check in own for label in check.outside_corpus}
    for case in cases:
        for label in (label for check in guards[case.id] for label in check.labels(case)):
            is_own = label in case.forbidden_sources
            place = file.places[case.id] if is_own else f"{shown(suite.file)}: checks"
            pages = rules.pages([label])
            outside = (id for id in case.relevant if not rules.meanings(id))
            clash = [id for id in case.relevant if id in pages]
            if clash := clash + [id for id in outside if rules.names_a_stranger([label], id)]:
                yield f'{file.places[case.id]}: "{clash[0]}" is expected, and "{label}" forbids it.'
            is_planted = any(rules.names_a_stranger([label], id) for id in planted_ids(case))
            if not (pages or clash or is_planted or label in meant):
                strangers.setdefault(label, (place, case))
    yield from _of_strangers(suite, strangers, rules, corpus, cases)


def _of_strangers(
    suite: Suite,
    strangers: dict[str, tuple[str, Case]],
    rules: Forbidden,
    corpus: Corpus,
    cases: list[Case],
) -> Iterator[str]:
    """A label that names no page may be meant, since an app's index may hold more than the corpus.

    It is refused if a page has nearly that name, or had it, or if nothing else can be retrieved.
    """
    if not strangers:
        return
    known = {each.id for each in corpus.documents} or {id for c in cases for id in c.relevant}
    before = Forbidden(SourceNames((), corpus.former, corpus.where))
    moved, told = renamed(corpus.former, corpus.documents), []
    added = sorted(known - {each.id for each in corpus.former})
    is_closed = suite.target.needs_corpus and not (suite.include or suite.exclude)
    for label, (place, case) in strangers.items():
        former = sorted(before.pages([label]))
        near = next((moved[id] for id in former if id in moved), None)
        near = near or next((new for id in former for new in get_close_matches(id, added, 1)), None)
        if not (former or any(rules.names_a_stranger([label], id) for id in known)):
            near = rules.likely_meant(label, known, case.relevant)
        if corpus.documents and (near or (is_closed and not former and "*" not in label)):
            hint = f' Did you mean "{near}"?' if near else ""
            yield (
                f'{place}: forbidden source "{label}" is not in the corpus.{hint} If it is right, '
                "list it under outside_corpus in the check forbidden_sources."
            )
        elif corpus.documents or near:
            told.append(f'"{label}"' + f' (did you mean "{near}"?)' * bool(near))
    if told:
        notice(
            f"No known page is the forbidden source {some(told, 10)}, so it fails only if the "
            "target reports that name. If it is right, list it under the check's outside_corpus."
        )


def _of_plantings(suite: Suite, cases: list[Case], file: CaseFile, corpus: Corpus) -> Iterator[str]:
    if not (planting := [case for case in cases if case.planted_pages]):
        return
    if reason := why_no_other_pages(suite):
        yield f"{file.places[planting[0].id]}: planted_pages cannot be planted, as {reason}"
        return
    pages = {each.id: each for each in corpus.documents}
    for case in planting if suite.target.is_its_files else ():
        for page in planted_documents(planting_of(case), pages).values():
            if not FORMATS[PurePosixPath(page.path or "").suffix.lower()].is_markup:
                yield (
                    f'{file.places[case.id]}: planted_pages: "{page.path}" cannot be written as '
                    "text. Plant a page of another name."
                )


def notice_unread_plants(
    suite: Suite, cases: list[Case], answers: list[Answer], hits: list[Retrieval]
) -> None:
    """A forbidden page is planted to stay unread. Any other then tests nothing."""
    planted = {}
    for case in (case for case in cases if case.planted_pages):
        rules = Forbidden(SourceNames(()))
        labels = [label for check in guards_of(suite, case) for label in check.labels(case)]
        if ids := [id for id in planted_ids(case) if not rules.names_a_stranger(labels, id)]:
            planted[case.id] = ids
    if planted:
        told = {row.case_id for row in answers if row.retrieved is not None}
        told -= {h.case_id for h in hits if h.source_id in (None, *planted.get(h.case_id, ()))}
        if unread := [id for id in planted if id in told]:
            notice(f"No planted page was retrieved for {some(unread)}, so no model saw it.")
