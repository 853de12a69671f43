"""The command `promote`."""

from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

from eval_pipeline.cli.arguments import RunName, SuiteFile
from eval_pipeline.cli.display import progress_display
from eval_pipeline.cli.json_output import record_facts, record_files
from eval_pipeline.errors import InputError, counted, some
from eval_pipeline.files.text import shown
from eval_pipeline.reports import wording
from eval_pipeline.reports.findings import print_findings, print_sections
from eval_pipeline.reports.terminal import console, say
from eval_pipeline.runs.promotion import promote
from eval_pipeline.store.merging import Merge, merge_conflict
from eval_pipeline.suite.loading import load_suite


def command(
    run: RunName = "latest",
    cases: Annotated[
        list[str] | None,
        typer.Option("--case", metavar="ID", help="Accept only this case. It repeats."),
    ] = None,
    source: Annotated[
        Path | None,
        typer.Option("--from", metavar="DIR", help="Take the run that `run --output DIR` wrote."),
    ] = None,
    merge: Annotated[
        bool,
        typer.Option("--merge", help="Resolve git's conflict in the baseline. It runs nothing."),
    ] = False,
    path: SuiteFile = None,
    no_repeat: Annotated[
        bool,
        typer.Option("--no-repeat", help="Before a first baseline, do not ask a few cases again."),
    ] = False,
) -> None:
    suite, out = load_suite(path), console()
    if source and run != "latest":
        raise InputError("Name either a run or --from, not both.")
    if merge:
        if source or cases or run != "latest":
            raise InputError("--merge takes both sides from git, and so no run, --case or --from.")
        _print_merge(out, merge_conflict(suite), shown(suite.baseline_path))
        return
    with progress_display():
        done = promote(suite, run, cases or (), source, repeat=not no_repeat)
    record_facts(run_id=done.candidate.run.run_id, cases=[*done.cases], warnings=[*done.warnings])
    record_files(shown(suite.baseline_path))
    if done.left:
        say(out, wording.title(done.result), "bold")
        print_sections(out, done.sections())
        say(out)
    else:
        print_findings(out, done.result)
    say(out, done.headline, "bold")
    say(out, f"Review and commit {shown(suite.baseline_path)}.")
    for line in done.warnings:
        say(out, line, "yellow")


def _print_merge(out: Console, done: Merge, path: str) -> None:
    record_facts(ours=[*done.ours], theirs=[*done.theirs], both=[*done.both], files=[path])
    for ids, how in (
        (done.ours, "as our side accepted"),
        (done.theirs, "as their side accepted"),
        (done.both, "changed on both sides, with the better scores"),
    ):
        if ids:
            say(out, f"{counted(len(ids), 'case')} {how}: {some(ids, 10)}.")
    say(out, f"Merged {path}. Add it with `git add`, and go on with the merge.", "bold")
