"""A result, with the records behind it, for the formats that list every case."""

from functools import cached_property
from itertools import islice
from typing import NamedTuple

from eval_pipeline.lineage.changes import evaluation_changes, system_changes
from eval_pipeline.reports.sheets import Sheet, sheets
from eval_pipeline.reports.without_text import Redaction
from eval_pipeline.runs.result import Result
from eval_pipeline.store.record import Record
from eval_pipeline.store.rows import Change, Run
from eval_pipeline.store.store import Store
from eval_pipeline.store.tables import FOR_A_TREND, METRICS

MOST_STEPS = 30


class Step(NamedTuple):
    run: Run
    means: dict[str, float | None]
    changes: list[Change]
    """Since the step before."""


class Report:
    """With `redact`, nothing that it gives holds users' text."""

    def __init__(
        self,
        store: Store,
        result: Result,
        record: Record,
        baseline: Record | None,
        *,
        redact: bool = False,
        locale: str = "en",
        changes: list[Change] | None = None,
    ) -> None:
        self._store, self._record, self._baseline = store, record, baseline
        self._changes = changes
        self._redaction = Redaction(record, baseline) if redact else None
        self.result = self._redaction.result(result) if self._redaction else result
        self._comparison, self.redact, self.locale = result.comparison, redact, locale

    @cached_property
    def sheets(self) -> list[Sheet]:
        """One for each case, the worst first."""
        baseline = self._baseline
        whole = baseline and (self._store.behind(baseline) or baseline)
        found = sheets(self._record, whole, self._comparison)
        return [*map(self._redaction.sheet, found)] if self._redaction else found

    @cached_property
    def changes(self) -> list[Change]:
        """With their diffs, and with those to cases and checks, if those are known."""
        rows = self._changes or self._store.changes(
            self.result.run, self._comparison.baseline_run_id
        )
        if rows is None:
            return self.result.changes
        return self._redaction.changes(rows) if self._redaction else rows

    @cached_property
    def steps(self) -> list[Step]:
        """The runs that lead up to this one, oldest first. Experiments are not among them."""
        run, baseline = self.result.run, self._baseline
        earlier = (
            each
            for each in self._store.records(run.suite, *FOR_A_TREND)
            if each.run.started_at < run.started_at and not each.run.is_experiment
        )
        records = [*islice(earlier, MOST_STEPS - 2), self._record]
        if baseline and all(each.run.run_id != baseline.run.run_id for each in records):
            records.append(baseline)
        records.sort(key=lambda each: each.run.started_at)
        steps = []
        for before, record in zip([records[0], *records], records, strict=False):
            changes = [*system_changes(before, record), *evaluation_changes(before, record)]
            means = {row.check_name: row.value for row in record[METRICS]}
            shown = Redaction(before, record).changes(changes) if self.redact else changes
            steps.append(Step(record.run, means, shown))
        return steps
