"""Reading a suite's cases."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from pydantic import ValidationError

from eval_pipeline.datasets import trec
from eval_pipeline.datasets.cases import Case
from eval_pipeline.datasets.columns import BEIR, CASE_FIELDS, PLAIN
from eval_pipeline.datasets.entries import Entries, Entry, Source, read_entries
from eval_pipeline.datasets.source_names import bare, document_id
from eval_pipeline.files.text import shown
from eval_pipeline.messages.errors import MOST_PROBLEMS_SHOWN, InputError, counted, some, suggestion
from eval_pipeline.messages.notices import notice
from eval_pipeline.options import explain

_OF_A_CASE = frozenset(CASE_FIELDS)


class CaseFile(NamedTuple):
    cases: list[Case]
    columns: dict[str, str]
    """The file's column for each field that it has, recorded answers among them."""
    filled: set[str]
    """The fields that have a value in some row."""
    places: dict[str, str]
    """By case."""
    unread: Sequence[str] = ()
    """The columns that are no field."""

    @property
    def fields(self) -> set[str]:
        return set(self.columns)


def read_cases(
    source: Source,
    qrels: Path | None = None,
    documents: Collection[str] | None = None,
    former: Collection[str] = (),
    renamed: Mapping[str, str] = {},
    *,
    asked: bool = True,
) -> CaseFile:
    """The cases in file order, with every mistake in the file reported at once.

    Given the ids of `documents`, expected sources are checked against them and become plain ids.
    An id that is only among the `former` ones, those of the baseline, follows its document if that
    was `renamed`, and otherwise stays and scores as a miss. Cases that will not be `asked` need
    no question, if they have an id.
    """
    problems: list[str] = []
    known = None if documents is None else {*documents, *former}
    found = _entries(source, qrels, known or (), problems)
    cases: dict[str, Case] = {}
    places: dict[str, str] = {}
    for entry in found.entries:
        needed = "question" in found.columns and (asked or "id" not in entry.fields)
        case = _case(entry, needed, problems)
        if case and case.id in cases:
            problems.append(
                f'{entry.place}: the case id "{case.id}" is already used at {places[case.id]}. '
                "Give each case its own."
            )
        elif case:
            cases[case.id] = _with_document_ids(case, known, entry.place, problems)
            places[case.id] = entry.place
    if problems:
        raise InputError(*sorted(problems, key=_line_number))
    if all(case.suspended for case in cases.values()):
        state = "every case is suspended" if cases else "there are no cases in it"
        raise InputError(f"{shown(source.path)}: {state}. Add a question.")
    if documents is not None:
        _notice_lost_documents(list(cases.values()), set(documents), former, renamed)
    filled = {field for entry in found.entries for field in entry.fields}
    relabelled = [case.relabelled(renamed) for case in cases.values()]
    return CaseFile(relabelled, found.columns, filled, places, found.unread)


def _line_number(problem: str) -> int:
    found = re.search(r", (?:line|row|item) (\d+):", problem)
    return int(found[1]) if found else 0


def no_question_column(path: Path) -> InputError:
    return InputError(
        f"{shown(path)}: no column is named question, and the target needs one to ask. "
        "Name it in the suite: columns: {question: ITS NAME}"
    )


def _entries(
    source: Source, qrels: Path | None, known: Collection[str], problems: list[str]
) -> Entries:
    if trec.is_qrels(source.path):
        name = shown(source.path)
        topics = [
            Entry(f"{name}, topic {id}", id, {"expected_sources": grades})
            for id, grades in trec.read_qrels(source.path).items()
        ]
        return Entries(topics, {"id": "topic", "expected_sources": "document"}, PLAIN)
    found = read_entries(source, known, problems)
    if found.entries and not found.fields & {"question", "id"}:
        raise no_question_column(source.path)
    return found._replace(entries=list(_judged(found, qrels))) if qrels else found


def _judged(found: Entries, qrels: Path) -> Iterator[Entry]:
    grades, name = trec.read_qrels(qrels), shown(qrels)
    ids = [entry.id for entry in found.entries]
    if ids and grades.keys().isdisjoint(ids):
        raise InputError(
            f"{name}: none of its topics ({some(list(grades), 3)}) is the id of a case "
            f"({some(ids, 3)})."
        )
    if unasked := sorted(grades.keys() - set(ids)):
        notice(f"{name} judges {counted(len(unasked), 'topic')} with no case: {some(unasked)}.")
    # BEIR keeps the queries of every split in one file, and the qrels say which are meant.
    split = found.dialect is BEIR
    if split and (others := [id for id in ids if id not in grades]):
        notice(f"Left out, as {name} does not judge them: the queries {some(others)}.")
    for entry in found.entries:
        if entry.id in grades:
            yield entry._replace(fields={**entry.fields, "expected_sources": grades[entry.id]})
        elif not split:
            yield entry


def _case(entry: Entry, needs_question: bool, problems: list[str]) -> Case | None:
    if needs_question and "question" not in entry.fields:
        problems.append(f"{entry.place}: question: is empty. Fill it in, or remove the case.")
        return None
    data = {"id": entry.id} | {
        key: value for key, value in entry.fields.items() if key in _OF_A_CASE
    }
    if isinstance(data.get("checks"), dict):
        data["checks"] = [data["checks"]]
    try:
        case = Case.model_validate(data)
    except ValidationError as error:
        problems += explain(error, Case, data, entry.place)
        return None
    return case if case.answerable is None else _in_one_spelling(case)


def _in_one_spelling(case: Case) -> Case:
    """Two ways to say the same must give one identity."""
    sources = case.expected_sources
    implied = {} if sources is None and not case.answerable else sources
    plain = case.model_copy(update={"answerable": None, "expected_sources": implied})
    return plain if plain.has_answer == case.answerable else case


def _with_document_ids(case: Case, known: set[str] | None, place: str, problems: list[str]) -> Case:
    if not (case.expected_sources or case.expected_citations):
        return case
    ids: dict[str, str] = {}
    for label in dict.fromkeys([*(case.expected_sources or ()), *case.expected_citations]):
        id = bare(label) if known is None else document_id(label, known)
        if id is None and not case.suspended:
            hint = _nearest(label, known or ()) if len(problems) < MOST_PROBLEMS_SHOWN else ""
            problems.append(
                f'{place}: expected source "{label}" is not in the corpus.'
                + (hint or " A document's id is its path under the corpus folder.")
            )
        ids[label] = id or label
    return case.relabelled(ids)


def _nearest(label: str, ids: Collection[str]) -> str:
    in_a_folder = sorted(id for id in ids if id.endswith(f"/{bare(label)}"))
    return f' Did you mean "{in_a_folder[0]}"?' if in_a_folder else suggestion(bare(label), ids)


def _notice_lost_documents(
    cases: list[Case], documents: set[str], former: Collection[str], renamed: Mapping[str, str]
) -> None:
    expected_by: dict[str, list[str]] = defaultdict(list)
    for case in cases:
        for id in case.relevant if not case.suspended else ():
            if id not in documents:
                expected_by[id].append(case.id)
    for id, case_ids in sorted(expected_by.items()):
        listed = f"{counted(len(case_ids), 'case')}: {some(case_ids)}"
        if id in renamed:
            notice(
                f'The document "{id}" was renamed to "{renamed[id]}", and the labels follow it in '
                f"{listed}. Update them before you promote."
            )
            continue
        name = id.rpartition("/")[2]
        moved = sorted(
            new for new in documents.difference(former) if new.rpartition("/")[2] == name
        )
        notice(
            f'The document "{id}" is gone from the corpus, and scores as a miss in {listed}. '
            + (f'It may now be "{moved[0]}", with other text. ' if moved else "")
            + "If that is meant, update their labels."
        )
