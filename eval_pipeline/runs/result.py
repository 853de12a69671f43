"""The result of a run, which is all that a report says about it."""

from typing import NamedTuple

from eval_pipeline.gate.comparison import compare
from eval_pipeline.gate.findings import Comparison
from eval_pipeline.gate.rules import Rules
from eval_pipeline.lineage.changes import system_changes
from eval_pipeline.lineage.explanation import Explanation
from eval_pipeline.llm.ledger import Role, Spend, spend_by_role
from eval_pipeline.messages.phrases import Phrase
from eval_pipeline.store.damage import DamagedError
from eval_pipeline.store.record import Record
from eval_pipeline.store.rows import Change, Run
from eval_pipeline.store.store import Store
from eval_pipeline.store.tables import CALLS, CASES, SCORES


class Result(NamedTuple):
    run: Run
    comparison: Comparison
    changes: list[Change]
    spend: dict[Role, Spend]
    explanation: Explanation | None
    is_baseline: bool = False
    """Whether the run has been promoted since."""

    @classmethod
    def against(
        cls, store: Store, candidate: Record, baseline: Record | None, name: str | None = None
    ) -> "Result":
        """`name` is what the user called `baseline`, if that was a date or a git ref."""
        run = candidate.run
        # Those that are kept were found with the pages at hand, and so show where text moved.
        changed = _kept_changes(store, run, baseline.run.run_id) if baseline else []
        changed = changed or (system_changes(baseline, candidate) if baseline else [])
        rules = Rules.of(run, baseline.run.run_id if baseline else None)
        comparison = compare(candidate, baseline, rules)
        comparison.against = name or comparison.against
        if comparison.baseline_run_id == run.run_id:
            comparison.notes.append(
                Phrase("This run is compared with itself. Edits need a new run.")
            )
        if run.parent_run_id:
            comparison.caveats.append(
                Phrase("It tests the system of run {}.", run.parent_run_id[:8])
            )
        explanation = Explanation.kept(store, run, comparison.baseline_run_id)
        return cls(run, comparison, changed, spend_by_role(candidate[CALLS]), explanation)

    @classmethod
    def stored(cls, store: Store, run: Run) -> "Result":
        """This is the result as the run itself found it."""
        against = run.baseline_run_id
        changed = _kept_changes(store, run, against)
        spend = spend_by_role(CALLS.read(store.folder_of(run)))
        try:
            comparison = Comparison.from_json(store.comparison(run))
        except ValueError as error:
            raise DamagedError(store.folder_of(run) / "comparison.json", "not JSON") from error
        if not comparison.cases:  # The first release kept neither of these.
            record = Record.in_folder(store.folder_of(run))
            comparison.cases = len(record[CASES])
            comparison.errored = sorted({r.case_id for r in record[SCORES] if r.status == "error"})
        return cls(run, comparison, changed, spend, Explanation.kept(store, run, against))


def _kept_changes(store: Store, run: Run, against: str | None) -> list[Change]:
    return [change for change in store.changes(run, against) or () if change.scope != "evaluation"]
