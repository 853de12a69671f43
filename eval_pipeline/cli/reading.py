"""`history`, `show` and `sql`."""

import sys
from pathlib import Path

from eval_pipeline.reports.case import print_case
from eval_pipeline.reports.history import print_history
from eval_pipeline.reports.rows import print_rows, rows_as_csv, rows_as_json
from eval_pipeline.reports.terminal import console, say
from eval_pipeline.store.baseline import DamagedBaselineError
from eval_pipeline.store.lookup import baseline_of, find_run
from eval_pipeline.store.record import Record
from eval_pipeline.store.store import Store
from eval_pipeline.store.views import query
from eval_pipeline.suite.loading import load_suite
from eval_pipeline.suite.model import Suite


def _baseline_if_whole(suite: Suite) -> Record | None:
    try:
        return baseline_of(suite)
    except DamagedBaselineError as error:
        say(console(stderr=True), str(error), "yellow")
        return None


def history(path: Path | None, limit: int) -> None:
    suite, out = load_suite(path), console()
    folders = Store(suite.store_path).run_folders(suite.name)[::-1]
    if not folders:
        say(out, f'The suite "{suite.name}" has no runs yet. Start one with `eval-pipeline run`.')
        return
    baseline = _baseline_if_whole(suite)
    records = [Record.in_folder(folder) for folder in folders[:limit]]
    print_history(out, records, baseline.run.run_id if baseline else None)
    if len(folders) > limit:
        say(out, f"… and {len(folders) - limit:,} older; --limit lists more", "dim")


def show(path: Path | None, run: str, case_id: str) -> None:
    suite = load_suite(path)
    record = find_run(suite, run)
    baseline = _baseline_if_whole(suite) if record.run.suite == suite.name else None
    print_case(console(), record, case_id, baseline)


def sql(path: Path | None, statement: str, format: str) -> None:
    rows = query(Store(load_suite(path).store_path), statement)
    if format == "table":
        print_rows(console(), rows)
    else:
        sys.stdout.write(rows_as_json(rows) if format == "json" else rows_as_csv(rows))
