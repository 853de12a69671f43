"""Reading a file of cases."""

from collections import defaultdict
from collections.abc import Collection
from pathlib import Path

from pydantic import ValidationError

from eval_pipeline.datasets.cases import Case
from eval_pipeline.datasets.labels import document_id
from eval_pipeline.errors import MOST_PROBLEMS_SHOWN, InputError, counted, some, suggestion
from eval_pipeline.files.jsonl import read_jsonl
from eval_pipeline.files.text import shown
from eval_pipeline.notices import notice
from eval_pipeline.options import explain


def read_cases(
    path: Path, documents: Collection[str] | None = None, former: Collection[str] = ()
) -> list[Case]:
    """The cases in file order, with every mistake in the file reported at once.

    Given the ids of `documents`, expected sources are checked against them and become plain ids.
    An id that is only among the `former` ones, those of the baseline, stays and scores as a miss.
    """
    problems: list[str] = []
    cases: dict[str, Case] = {}
    places: dict[str, str] = {}
    known = None if documents is None else {*documents, *former}
    for place, data in read_jsonl(path, problems):
        try:
            case = Case.model_validate(data)
        except ValidationError as error:
            problems += explain(error, Case, data, place)
            continue
        if case.id in cases:
            problems.append(
                f'{place}: the case id "{case.id}" is already used at {places[case.id]}. '
                "Give each case its own."
            )
            continue
        if known is not None:
            case = _with_document_ids(case, known, place, problems)
        cases[case.id], places[case.id] = case, place
    if problems:
        raise InputError(*problems)
    if all(case.suspended for case in cases.values()):
        state = "every case is suspended" if cases else "there are no cases"
        raise InputError(f'{shown(path)}: {state}. Add a line like {{"id": "a", "question": "…"}}.')
    if documents is not None:
        _notice_lost_documents(list(cases.values()), set(documents))
    return list(cases.values())


def _with_document_ids(case: Case, known: set[str], place: str, problems: list[str]) -> Case:
    if not case.expected_sources:
        return case
    sources: dict[str, float] = {}
    for label, grade in case.expected_sources.items():
        id = document_id(label, known)
        if id is None and not case.suspended:
            hint = suggestion(label, known) if len(problems) < MOST_PROBLEMS_SHOWN else ""
            problems.append(
                f'{place}: expected source "{label}" is not in the corpus.'
                + (hint or " A document's id is its path under the corpus folder.")
            )
        sources[id or label] = max(grade, sources.get(id or label, grade))
    return case.model_copy(update={"expected_sources": sources})


def _notice_lost_documents(cases: list[Case], documents: set[str]) -> None:
    expected_by: dict[str, list[str]] = defaultdict(list)
    for case in cases:
        if not case.suspended:
            for id in case.relevant.keys() - documents:
                expected_by[id].append(case.id)
    for id, case_ids in sorted(expected_by.items()):
        notice(
            f'The document "{id}" is gone from the corpus, and scores as a miss in '
            f"{counted(len(case_ids), 'case')}: {some(case_ids)}. "
            "If that is meant, update their labels."
        )
