"""The result of a run, which is all that a report says about it."""

from collections.abc import Sequence
from typing import NamedTuple

from eval_pipeline.explain.changes import system_changes
from eval_pipeline.explain.explanation import Explanation, StaleLabel
from eval_pipeline.explain.fixes import Fixes
from eval_pipeline.gate.comparison import Comparison
from eval_pipeline.gate.verdict import compare
from eval_pipeline.llm.ledger import Role, Spend, spend_by_role
from eval_pipeline.store.record import Record
from eval_pipeline.store.rows import Change, Run
from eval_pipeline.store.store import Store
from eval_pipeline.store.tables import CALLS, CASES, CHANGES, SCORES, DamagedError


class Result(NamedTuple):
    run: Run
    comparison: Comparison
    changes: list[Change]
    spend: dict[Role, Spend]
    explanation: Explanation | None
    is_baseline: bool = False
    """Whether the run has been promoted since."""
    accepted: Sequence[str] = ()
    """The cases that `promote --case` has taken from it since."""
    left: int = 0
    """If there are any: how many regressions the run has against today's baseline."""
    fixes: Fixes | None = None
    """None until `explain --fix` has sought some."""

    @property
    def stale_labels(self) -> list[StaleLabel]:
        return self.explanation.stale_labels if self.explanation else []

    @classmethod
    def against(
        cls, store: Store, candidate: Record, baseline: Record | None, name: str | None = None
    ) -> "Result":
        """A run keeps the verdict that it had against its own baseline.

        `name` is what the user called `baseline`, if that was a date or a git ref.
        """
        run = candidate.run
        # Those that are kept were found with the pages at hand, and so show where text moved.
        changed = _kept_changes(store, run, baseline.run.run_id) if baseline else []
        changed = changed or (system_changes(baseline, candidate) if baseline else [])
        is_its_own = (baseline and baseline.run.run_id) == run.baseline_run_id
        is_kept = is_its_own and store.folder_of(run).exists()
        comparison = kept_comparison(store, run) if is_kept else compare(candidate, baseline)
        comparison.against = name or comparison.against
        explanation = Explanation.kept(store, run, comparison.baseline_run_id)
        spend, fixes = (
            spend_by_role(candidate[CALLS]),
            Fixes.kept(store, run, comparison.baseline_run_id),
        )
        return cls(run, comparison, changed, spend, explanation, fixes=fixes)

    @classmethod
    def stored(cls, store: Store, run: Run) -> "Result":
        """This is the result as the run itself found it."""
        against = run.baseline_run_id
        changed = _kept_changes(store, run, against)
        spend = spend_by_role(CALLS.read(store.folder_of(run)))
        explanation, fixes = Explanation.kept(store, run, against), Fixes.kept(store, run, against)
        return cls(run, kept_comparison(store, run), changed, spend, explanation, fixes=fixes)


def kept_comparison(store: Store, run: Run) -> Comparison:
    """Return the comparison that gave the run its verdict."""
    try:
        comparison = Comparison.from_json(store.comparison(run))
    except ValueError as error:
        raise DamagedError(store.folder_of(run) / "comparison.json", "not JSON") from error
    if not comparison.cases:  # Not every stored comparison has these two.
        record = Record.in_folder(store.folder_of(run))
        comparison.cases = len(record[CASES])
        comparison.errored = sorted({r.case_id for r in record[SCORES] if r.status == "error"})
    return comparison


def _kept_changes(store: Store, run: Run, against: str | None) -> list[Change]:
    return [row for row in store.of_pair(run, against, CHANGES) or () if row.scope != "evaluation"]
