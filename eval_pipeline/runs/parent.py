"""What a partial materialization takes from its parent run.

What the system was given comes from the parent wherever the stage that reads it is skipped. How
the result is judged (labels, checks, the baseline) is today's.
"""

import json
from collections.abc import Callable
from typing import Any, NamedTuple

from eval_pipeline import notices
from eval_pipeline.datasets.documents import Document
from eval_pipeline.datasets.inputs import DEPENDENCY, DOCUMENT, FILE, OUR_VERSION, SETTING
from eval_pipeline.errors import InputError, counted, some
from eval_pipeline.gate.alignment import Alignment
from eval_pipeline.runs.graph import STAGES, graph
from eval_pipeline.runs.inputs import system_inputs
from eval_pipeline.runs.request import Request
from eval_pipeline.runtime.redaction import filled_in
from eval_pipeline.store.record import Record
from eval_pipeline.store.rows import CaseRow, Confirmation, Input
from eval_pipeline.store.staging import Unfinished
from eval_pipeline.store.store import Store
from eval_pipeline.store.tables import (
    ANSWERS,
    CASES,
    CHECKS,
    CONFIRMATIONS,
    INPUTS,
    LAYOUT,
    METRICS,
    RERANKINGS,
    RESCORES,
    RETRIEVALS,
    SCORES,
    Table,
    Tables,
)
from eval_pipeline.suite.loading import parse_suite
from eval_pipeline.suite.model import Suite
from eval_pipeline.targets.catalogue import recorded_type
from eval_pipeline.targets.rows import Reranking

_TABLES: dict[str, tuple[Table[Any], ...]] = {
    "retrievals": (RETRIEVALS,),
    "answers": (ANSWERS, LAYOUT),
    "scores": (SCORES, CASES, CHECKS, RESCORES),
    "metrics": (METRICS,),
}


class Inheritance(NamedTuple):
    parent: Record
    skipped: tuple[str, ...]

    @classmethod
    def of(cls, request: Request, store: Store, suite: Suite) -> "Inheritance | None":
        """Return None if the run skips no stage before the selected ones."""
        selected = [at for at, stage in enumerate(STAGES) if stage in request.assets]
        if not selected:
            return None
        between = (stage for stage in STAGES[selected[0] : selected[-1]] if stage in graph(suite))
        if gap := [stage for stage in between if stage not in request.assets]:
            raise InputError(
                f"The selection skips {', '.join(gap)}, between stages that it runs, and would mix "
                "two runs. Select every stage in between. If the UI lacks one, reload definitions."
            )
        if STAGES[selected[0]] == next(stage for stage in STAGES if stage in graph(suite)):
            return None
        pinned = request.parent_run_id
        parent = store.find(pinned) if pinned else store.latest(suite.name)
        if parent is None:
            lack = f"run {pinned[:8]} did not finish" if pinned else "the suite has no runs yet"
            lack += " that were made here without --set" * bool(
                not pinned and store.run_names(suite.name)
            )
            raise InputError(
                f"Materializing from {STAGES[selected[0]]} down takes the earlier stages from a "
                f"finished run, but {lack}. Materialize all assets first."
            )
        skipped = STAGES[: selected[0]]
        if not pinned and (newer := Unfinished(store, suite.name).among(skipped)):
            raise InputError(
                f"The latest {newer[-1]} are from a materialization that stopped before "
                f"regressions, and so were not stored. Those of run {parent.run.run_id[:8]} are "
                "older. Materialize all assets; with the tag eval_pipeline/resume: true, the "
                "target is not asked again."
            )
        if "answers" not in skipped and recorded_type(parent.values()) is not type(suite.target):
            raise InputError(
                f"Run {parent.run.run_id[:8]} had another type of target. Materialize all assets."
            )
        return cls(parent, skipped)

    @property
    def has_answers(self) -> bool:
        return "answers" in self.skipped

    def suite(self, today: Suite) -> Suite:
        """Today's suite, with the parent's settings for the skipped stages."""
        values, stages = self.parent.values(), today.target.stages
        # Once the answers are skipped, nothing reads their settings.
        earlier = (stages[name] for name in stages.keys() & {*self.skipped} - {"answers"})
        then = {key: values.get(SETTING + key) for stage in earlier for key in stage.settings}
        if not any(then.values()):
            return today
        data = today.portable()
        data["target"] |= {key: value and json.loads(value) for key, value in then.items()}
        whole = filled_in(data, today.portable(), today.portable(secrets=True))
        return parse_suite(whole, today.address)

    def inputs(self, today: Callable[[], list[Input]]) -> list[Input]:
        if self.has_answers:
            return self.parent[INPUTS]
        # Chunks and the index are not kept, but rebuilt when needed, so by today's packages.
        prefixes = (DEPENDENCY,) if "retrievals" in self.skipped else ()
        inherited = [row for row in self.parent[INPUTS] if row.input.startswith(prefixes)]
        return inherited + [row for row in today() if not row.input.startswith(prefixes)]

    def outdated(
        self, rows: list[Input], suite: Suite, documents: Callable[[], list[Document]]
    ) -> list[str]:
        """The names of the run's inputs that are not as `suite` has them today."""
        try:
            with notices.collecting():
                today = {row.input: row.hash for row in system_inputs(suite, documents())}
        except InputError:
            return ["inputs that cannot be read"]
        changed = {name for name, _ in today.items() - {row.version for row in rows}}
        for name, hash, *_ in (row for row in rows if row.input not in today):
            # A run learns of a module only by importing it.
            edited = name.startswith(FILE) and not suite.has_file(name, hash)
            if edited or name.startswith(DOCUMENT):
                changed.add(name)
        return sorted(changed - {OUR_VERSION})

    def tables(self, today: Tables) -> Tables:
        """The tables of the skipped stages, cut down to the cases of this run."""
        cases = self.parent[CASES] if "scores" in self.skipped else today[CASES]
        if "retrievals" in self.skipped and "scores" not in self.skipped:
            self._require_asked(cases)
        active = {case.case_id for case in cases if not case.suspended}
        taken = {t: self.parent[t] for stage in self.skipped for t in _TABLES.get(stage, ())}
        for table in taken.keys() & {RETRIEVALS, ANSWERS}:
            taken[table] = [row for row in taken[table] if row.case_id in active]
        if "retrievals" in self.skipped:
            reranked = (row for row in self.parent[ANSWERS] if row.candidates is not None)
            taken[RERANKINGS] = [Reranking.behind(row) for row in reranked if not row.sample]
        if self.has_answers:
            taken[CONFIRMATIONS] = self._confirmations(Record.of(today | taken))
        return taken

    def _confirmations(self, staged: Record) -> list[Confirmation]:
        """Keep the parent's fresh samples that today's checks and labels would score alike."""
        aligned, rows = Alignment(staged, self.parent), self.parent[CONFIRMATIONS]
        kept = (row for row in rows if row.check_name in aligned.checks)
        return [row for row in kept if aligned.relation(row.case_id, row.check_name) == "same"]

    def _require_asked(self, cases: list[CaseRow]) -> None:
        asked = {(c.case_id, c.question_hash) for c in self.parent[CASES] if not c.suspended}
        new = [
            case.case_id
            for case in cases
            if not case.suspended and (case.case_id, case.question_hash) not in asked
        ]
        if new:
            raise InputError(
                f"Run {self.parent.run.run_id[:8]} did not ask {counted(len(new), 'case')} as "
                f"they stand now: {some(new)}. Run the whole suite."
            )
