"""Showing the latest run against today's baseline, with no new run and no call.

A run's assets tell how it stood when it ended. `promote`, a pull or `explain` changes that.
"""

from typing import Any

import dagster as dg

from eval_pipeline.dag.assets import results
from eval_pipeline.dag.assets.metadata import FRAMES, STORED_AS
from eval_pipeline.dag.assets.results import AGAINST, AssetResult
from eval_pipeline.explain.inquiry import explain
from eval_pipeline.llm.ledger import Cost
from eval_pipeline.reports.report import Report
from eval_pipeline.reports.result import Result
from eval_pipeline.runs.differences import edits, read_today
from eval_pipeline.store.lookup import baseline_of
from eval_pipeline.store.record import Record
from eval_pipeline.store.store import Store
from eval_pipeline.store.tables import ATTRIBUTIONS, CHANGES
from eval_pipeline.suite.model import Suite

VERSION_TAG = "dagster/data_version"
_INPUT_TAG = "dagster/input_data_version/"


class Shown:
    """What a Dagster instance shows of one suite's assets."""

    def __init__(self, instance: dg.DagsterInstance, suite: Suite) -> None:
        self._instance, self._slug = instance, suite.slug
        self._versions: dict[str, str] = {}

    def _key(self, name: str) -> dg.AssetKey:
        return dg.AssetKey([self._slug, name])

    def _event(self, name: str) -> dg.EventLogEntry | None:
        return self._instance.get_latest_materialization_event(self._key(name))

    def time(self, name: str) -> float:
        """Return when the asset was last materialized, or 0."""
        return event.timestamp if (event := self._event(name)) else 0

    def last(self, name: str) -> dg.AssetMaterialization | None:
        return event.asset_materialization if (event := self._event(name)) else None

    def fact(self, name: str, label: str) -> Any:
        entry = last.metadata.get(label) if (last := self.last(name)) else None
        return entry.value if entry else None

    def replace(self, name: str, made: AssetResult | None = None) -> None:
        """Show `made`, or the same again, as following from what was replaced before it."""
        if (last := self.last(name)) is None:
            return
        tags, key = dict(last.tags or {}), self._key(name)
        tags |= {tag: version for tag, version in self._versions.items() if tag in tags}
        if made:
            tags[VERSION_TAG] = made.version.value
            self._versions[_INPUT_TAG + key.to_user_string()] = made.version.value
        report = self._instance.report_runless_asset_event
        report(dg.AssetMaterialization(key, metadata=(made or last).metadata, tags=tags))
        for check in made.checks if made else ():
            told: dict[str, Any] = {"description": check.description, "severity": check.severity}
            name = str(check.check_name)
            report(dg.AssetCheckEvaluation(key, name, check.passed, check.metadata, **told))


def explained_at(suite: Suite, shown: Shown) -> float:
    """Return when the store's causes or fixes of the run that is shown were last written."""
    store = Store(suite.store_path)
    if (record := _shown_run(store, shown)) is None:
        return 0
    folder = store.pair_folder(record.run, shown.fact("regressions", AGAINST) or "")
    files = *folder.glob("*.json"), *store.report_folder(record.run).glob("*.json")
    return max((file.stat().st_mtime for file in files), default=0)


def restate(instance: dg.DagsterInstance, suite: Suite) -> str:
    """Bring the baseline, the gate and the report up to date, and say what was done."""
    store, shown, baseline = Store(suite.store_path), Shown(instance, suite), baseline_of(suite)
    is_behind = shown.fact("regressions", AGAINST) != results.name_of(baseline)
    if not (is_behind or explained_at(suite, shown) > shown.time("report")):
        return "The gate is of today's baseline."
    if is_behind:
        shown.replace("baseline", results.of_baseline(baseline))
    record = store.latest(suite.name) if is_behind else _shown_run(store, shown)
    if record is None or not shown.time("regressions"):
        return "There is no run to show."
    is_older = baseline and record.run.started_at < baseline.run.started_at
    if is_behind and is_older and edits(*read_today(suite), record):
        return "The baseline is newer than the last run, so the gate waits for another."

    def told(name: str, made: AssetResult) -> None:
        if name in FRAMES:
            made.metadata[STORED_AS] = run.run_id
        shown.replace(name, made)

    result, run = Result.against(store, record, baseline), record.run
    if is_behind:
        shown.replace("scores")
        shown.replace("confirmations")
        told("regressions", results.of_comparison(suite, result.comparison, baseline))
    since, against = shown.time("regressions"), result.comparison.baseline_run_id
    if baseline and against != run.run_id and not result.explanation:
        explain(suite, record, baseline, result.comparison, Cost.FREE)
        result = Result.against(store, record, baseline)
    if shown.time("regressions") == since:  # Else a run has ended during the replays.
        rows = store.of_pair(run, against, ATTRIBUTIONS) or []
        changes = store.of_pair(run, against, CHANGES) or []
        told("attribution", results.of_causes(record, rows, changes))
        result = result._replace(is_baseline=against == run.run_id)
        told("report", results.of_report(Report(suite, result, record, baseline)))
    return f"Run {run.run_id[:8]}, against today's baseline: {result.comparison.verdict}."


def _shown_run(store: Store, shown: Shown) -> Record | None:
    return store.find(shown.fact("regressions", STORED_AS) or "")
