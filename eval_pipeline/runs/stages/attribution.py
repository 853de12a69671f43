"""The stages after the commit: the causes that free replays find, and the reports."""

from gc import collect

from eval_pipeline.explain.inquiry import explain
from eval_pipeline.llm.ledger import Cost
from eval_pipeline.progress import watcher
from eval_pipeline.reports.files import keep_reports
from eval_pipeline.reports.report import Report
from eval_pipeline.reports.result import Result
from eval_pipeline.reports.summary import headline
from eval_pipeline.runs.snapshot import Snapshot
from eval_pipeline.store.record import Record
from eval_pipeline.store.tables import ATTRIBUTIONS, CHANGES, Tables


def attribution(snapshot: Snapshot, tables: Record) -> Tables:
    baseline = snapshot.baseline
    record, result = result_of(snapshot, tables)
    if baseline is None or baseline.run.run_id == record.run.run_id:
        return {ATTRIBUTIONS: [], CHANGES: []}
    tell_verdict(result)
    if result.comparison.moved and "index" in snapshot.suite.target.stages:
        collect()  # LlamaIndex's retrievers hold on to the run's index, in cycles.
    explain(snapshot.suite, record, baseline, result.comparison, Cost.FREE)
    folder = snapshot.store.pair_folder(record.run, baseline.run.run_id)
    return {table: table.read(folder) for table in (ATTRIBUTIONS, CHANGES)}


def tell_verdict(result: Result) -> None:
    """Replays may take a while, and cannot change it."""
    if result.comparison.moved:
        watcher().tell(f"{headline(result.comparison)} Finding what moved the scores.")


def report(snapshot: Snapshot, tables: Record) -> Result:
    """Write the run's reports to the store. This stage makes no table."""
    return kept_report(snapshot, tables).result


def kept_report(snapshot: Snapshot, tables: Record) -> Report:
    record, result = result_of(snapshot, tables)
    return keep_reports(snapshot.suite, result, record, snapshot.baseline)


def result_of(snapshot: Snapshot, tables: Record) -> tuple[Record, Result]:
    """Return this run's or, in a selection that starts after the commit, its parent's."""
    store, plan = snapshot.store, snapshot.plan
    if "regressions" in plan.assets:
        return tables, Result.stored(store, tables.run)
    parent = store.find(plan.parent_run_id or "")
    assert parent is not None
    return parent, Result.against(store, parent, snapshot.baseline)
