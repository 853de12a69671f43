"""The command `report`."""

import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from eval_pipeline.cli.arguments import Against, RunName, SuiteFile
from eval_pipeline.cli.display import progress_display
from eval_pipeline.files.text import shown
from eval_pipeline.gate.promotion import require_suite
from eval_pipeline.llm.cost_kinds import Cost
from eval_pipeline.messages.errors import InputError
from eval_pipeline.replay.inquiry import changes_between, explain
from eval_pipeline.reports.files import FORMATS, rendered, suffix, write_report
from eval_pipeline.reports.report import Report
from eval_pipeline.reports.terminal import console, say
from eval_pipeline.runs.result import Result
from eval_pipeline.store.lookup import find_run, reference_of
from eval_pipeline.store.record import Record
from eval_pipeline.store.store import Store
from eval_pipeline.suite.loading import load_suite
from eval_pipeline.suite.model import Suite

Format = Literal["html", "md", "json", "csv", "junit"]
Locale = Literal["en", "it"]


def command(
    run: RunName = "latest",
    chosen: Annotated[
        Format | None, typer.Option("--format", help="By default as --out ends, else md.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="By default standard output.")
    ] = None,
    against: Against = None,
    locale: Annotated[Locale, typer.Option(help="The language of the HTML page.")] = "en",
    redact: Annotated[
        bool, typer.Option("--redact", help="Leave out all text but ids and names.")
    ] = False,
    path: SuiteFile = None,
) -> None:
    format = chosen or _format_of(out)
    suite, err = load_suite(path), console(stderr=True)
    store, record = Store(suite.store_path), find_run(suite, run)
    require_suite(record, suite.name)
    stored = store.find(record.run.run_id)
    record = stored or record
    baseline = find_run(suite, against) if against else _reference(suite, record)
    if stored and (baseline.run.run_id if baseline else None) == record.run.baseline_run_id:
        result = Result.stored(store, record.run)  # It has the run's own notes too.
    else:
        result = Result.against(store, record, baseline)
    if stored and not result.explanation:
        with progress_display():
            found = explain(suite, record, baseline, result.comparison, Cost.FREE)
        result = result._replace(explanation=found)
    changes = changes_between(suite, record, baseline) if stored else None
    if changes:
        result = result._replace(changes=[row for row in changes if row.scope == "system"])
    if locale != "en" and format != "html":
        say(err, "--locale applies to HTML alone.", "yellow")
    whole = Report(store, result, record, baseline, redact=redact, locale=locale, changes=changes)
    if out:
        write_report(whole, format, out)
        say(err, f"Wrote {shown(out)}.")
    else:
        sys.stdout.buffer.write(rendered(whole, format))


def _format_of(out: Path | None) -> str:
    known = {suffix(format): format for format in FORMATS}
    if out and out.suffix.lower() not in known:
        raise InputError(f"--out {out}: name a --format, or end the file in {', '.join(known)}.")
    return known[out.suffix.lower()] if out else "md"


def _reference(suite: Suite, record: Record) -> Record | None:
    """A run that has become the baseline is read against the one before it, if that is kept."""
    found = reference_of(suite, record)
    if found and found.run.run_id == record.run.run_id:
        return Store(suite.store_path).find(record.run.baseline_run_id or "")
    return found
