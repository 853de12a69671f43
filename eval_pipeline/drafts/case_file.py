"""The file that drafted cases go to, as lines of JSON. Its other lines keep their bytes."""

import io
import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from eval_pipeline.datasets.cases import LABELS, Case
from eval_pipeline.datasets.history import as_dicts
from eval_pipeline.datasets.rewriting import line_of, read_back, rewrite, with_appended
from eval_pipeline.errors import InputError
from eval_pipeline.files.editable import editable
from eval_pipeline.files.text import read_text, shown
from eval_pipeline.reports.outputs import output_file
from eval_pipeline.runs.snapshot_reader import Labelled
from eval_pipeline.suite.case_list import cases_line, with_case_file
from eval_pipeline.suite.model import Suite

USUAL_NAME = "drafted.jsonl"
REDRAFTED = {"id", "question", "history", "drafted_by", *LABELS} - {"forbidden_sources"}
"""A redone case keeps any other key that someone gave it, such as its tags."""

_READS_THE_FACT = {"required_facts", "answer_given", "correctness"}


def as_lines(cases: Iterable[Case]) -> str:
    return "".join(json.dumps(fields_of(case), ensure_ascii=False) + "\n" for case in cases)


def fields_of(case: Case) -> dict[str, Any]:
    asked = {"id": case.id, "history": as_dicts(case.history), "question": case.question}
    fields = {**asked, **case.filled(LABELS), "drafted_by": case.drafted_by}
    fields["expected_sources"] = [*case.relevant]
    return {key: value for key, value in fields.items() if value or key == "expected_sources"}


def with_added(path: Path, cases: Sequence[Case]) -> bytes:
    return with_appended(path, as_lines(cases))


def with_redone(suite: Suite, found: Labelled, new: Mapping[str, Case | None]) -> dict[Path, bytes]:
    """Each of those cases has its successor in its place, or with None is dropped."""
    edits: dict[Path, dict[int, Case | None]] = {}
    for id, case in new.items():
        if place := line_of(found.places[id], suite.cases):
            edits.setdefault(place[0], {})[place[1]] = case

    def redone(line: str, case: Case | None) -> str:
        if case is None:
            return ""
        others = {key: value for key, value in json.loads(line).items() if key not in REDRAFTED}
        return json.dumps(fields_of(case) | others, ensure_ascii=False) + line[len(line.rstrip()) :]

    files = {}
    for path, own in edits.items():
        file = editable(path)
        lines = enumerate(io.StringIO(file.texts[0], newline=""))
        kept = (redone(line, own[at]) if at in own else line for at, line in lines)
        files[path] = file.with_texts(["".join(kept)])
    return files


def require_readable(
    suite: Suite, found: Labelled, files: Mapping[Path, bytes], new: Mapping[str, Case | None]
) -> None:
    """The files must give the `new` cases, and every other case just as it was."""

    def identities(cases: Iterable[Case | None]) -> dict[str, tuple[str, str]]:
        return {case.id: case.identity_as_written for case in cases if case}

    wanted = identities(({case.id: case for case in found.written} | dict(new)).values())
    read = read_back(suite.case_source, suite.qrels, found.corpus, files)
    if wanted and identities(read) != wanted:
        raise InputError(
            f"{', '.join(map(shown, files))}: the suite would not read drafted cases there as they "
            "are meant, so nothing was written. Give them a file of their own with --out, and see "
            "that the suite's columns sets none of their fields to null."
        )


def stale_index_advice(suite: Suite) -> list[str]:
    """The built-in engine's index is always that of today's pages."""
    is_checked = any(check.type == "context_freshness" for check in suite.checks)
    if is_checked or "index" in suite.target.stages or not suite.target.live:
        return []
    return ["To catch a stale index after any edit, add the check context_freshness."]


class DraftFile:
    def __init__(self, suite: Suite, out: Path | None) -> None:
        self.suite, self._is_named = suite, out is not None
        usual = next((path for path in suite.cases if path.name == USUAL_NAME), None)
        wanted = out or usual or suite.folder / USUAL_NAME
        self.file = next((p for p in suite.cases if p.resolve() == wanted.resolve()), wanted)
        if self.file.suffix.lower() != ".jsonl" or self.file.is_dir():
            raise InputError(
                f"--out {shown(self.file)}: drafted cases are lines of JSON. Name a file that ends "
                "in .jsonl."
            )
        output_file("--out", self.file, suite, adding_cases=True)

    def suite_so_far(self) -> Suite:
        """Return the suite, with this file among its case files just if it holds any cases."""
        others = [path for path in self.suite.cases if path != self.file]
        is_filled = self.file.is_file() and bool(read_text(self.file).strip())
        every = dict.fromkeys([*self.suite.cases, self.file])
        return self.suite.model_copy(update={"cases": [*every] if is_filled else others})

    def enlist(self, cases: list[Case]) -> list[str]:
        """Add the file to the suite, unless the user named it. Return what there is to tell."""
        suite, name, told = self.suite, shown(self.suite.file), []
        asked = [case for case in cases if not case.suspended]
        if self.file not in suite.cases:
            obstacle = self._obstacle(asked) if asked else ""
            edited = None if self._is_named or obstacle else with_case_file(suite, self.file)
            if edited:
                rewrite({suite.file: edited})
            told += [
                f"Added it to the cases of {name}."
                + " Run, and promote so that the new cases gate." * bool(asked)
                if edited
                else f"{obstacle}To use them, put in {name}: {cases_line(suite, self.file)}"
            ]
        if not asked:
            return told
        gating = {check.type for check in suite.checks if check.gate_mode != "off"}
        if gating.isdisjoint(_READS_THE_FACT):
            told.append("No check of the suite reads their facts. Add required_facts.")
        return told + stale_index_advice(suite)

    def _obstacle(self, cases: list[Case]) -> str:
        if not self.suite.target.live:
            return "The target is a log, so record its answers to them first. "
        try:
            self.suite.target.require(cases)
        except InputError as error:
            return f"The target cannot ask them as they are: {error.problems[0]} "
        return ""
