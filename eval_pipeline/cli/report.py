"""The command `report`."""

import sys
from json import dumps
from pathlib import Path
from typing import Annotated, Literal

import typer

from eval_pipeline.cli.arguments import Against, AsJson, RunName, SuiteFile
from eval_pipeline.cli.display import progress_display
from eval_pipeline.errors import InputError, counted
from eval_pipeline.files.text import shown
from eval_pipeline.gate.promotion import require_suite
from eval_pipeline.reports.commands import Commands
from eval_pipeline.reports.files import FORMATS, rendered, suffix, write_file
from eval_pipeline.reports.labels import labels_sheet, require_no_labels_in
from eval_pipeline.reports.outputs import output_file
from eval_pipeline.reports.terminal import console, say
from eval_pipeline.runs.readings import reported
from eval_pipeline.store.lookup import find_run
from eval_pipeline.store.store import Store
from eval_pipeline.suite.loading import load_suite
from eval_pipeline.suite.model import Suite

Format = Literal["html", "md", "json", "csv", "junit", "labels", "review"]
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
    json: AsJson = False,
) -> None:
    format = chosen or ("json" if json and not out else _format_of(out))
    if json and not out and format != "json":
        raise InputError(f"With --json, --format {format} needs a file. Name one with --out.")
    suite, err = load_suite(path), console(stderr=True)
    if out:
        require_no_labels_in(out)
        out = output_file("--out", out, suite)
    if locale != "en" and format != "html":
        say(err, "--locale applies to HTML alone.", "yellow")
    if format == "labels":
        _write_labels(suite, run, out, redact)
    elif format == "review":
        _write_review(suite, run, out, redact or bool(against))
    else:
        with progress_display():
            whole = reported(suite, run, against, redact=redact, locale=locale)
        if out:
            write_file(out, rendered(whole, format))
            say(err, f"Wrote {shown(out)}.")
        else:
            sys.stdout.buffer.write(rendered(whole, format))
    if json and out:
        print(dumps({"format": format, "files": [shown(out)]}, indent=2))


def _format_of(out: Path | None) -> str:
    known = {suffix(format): format for format in FORMATS}
    if out and out.suffix.lower() not in known:
        raise InputError(f"--out {out}: name a --format, or end the file in {', '.join(known)}.")
    return known[out.suffix.lower()] if out else "md"


def _write_labels(suite: Suite, run: str, out: Path | None, redact: bool) -> None:
    if redact:
        raise InputError("--redact would leave a reviewer nothing to read.")
    sheet = labels_sheet(suite, find_run(suite, run))
    if out is None:
        sys.stdout.buffer.write(sheet)
        return
    if out.suffix.lower() != ".csv":
        raise InputError(f"--out {shown(out)}: the sheet is CSV. Name a file that ends in .csv.")
    write_file(out, sheet)
    calibrate = Commands(suite.address).command("calibrate", shown(out))
    say(
        console(stderr=True),
        f"Wrote {shown(out)}. Under faithful, put yes if the passages back all that the answer "
        f"says, and no if they do not. Then: {calibrate}",
    )


def _write_review(suite: Suite, run: str, out: Path | None, has_other_flags: bool) -> None:
    from eval_pipeline.drafts.review_items import Review, review_page

    if has_other_flags:
        raise InputError(
            "A review shows whole texts, beside the baseline, so no --redact or --against."
        )
    # Proposed cases can be reviewed before any run.
    is_run = run != "latest" or Store(suite.store_path).latest(suite.name, with_partial=True)
    record = find_run(suite, run, whole=True) if is_run else None
    if record:
        require_suite(record, suite.name)
    review = Review(suite, record)
    page = review_page(review, items := review.waiting())
    if out is None:
        sys.stdout.buffer.write(page)
        return
    write_file(out, page)
    apply = Commands(suite.address).command("review", "FILE")
    then = f" Apply the file that it saves with: {apply}" * bool(items)
    say(console(stderr=True), f"Wrote {shown(out)}, with {counted(len(items), 'item')}.{then}")
