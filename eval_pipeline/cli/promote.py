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
from eval_pipeline.gate.comparison import Comparison
from eval_pipeline.reports import wording
from eval_pipeline.reports.commands import Commands
from eval_pipeline.reports.findings import print_findings, print_sections
from eval_pipeline.reports.terminal import console, say
from eval_pipeline.runs.promotion import Promotion, promote
from eval_pipeline.store.merging import Merge, merge_conflict
from eval_pipeline.store.tables import CASES, SCORES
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
        _print_cases(out, done, done.left)
    else:
        _print_run(out, done)
    say(out, f"Review and commit {shown(suite.baseline_path)}.")
    for line in done.warnings:
        say(out, Commands(suite.address).within(line), "yellow")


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


def _print_run(out: Console, done: Promotion) -> None:
    candidate, found = done.candidate, done.result.comparison
    print_findings(out, done.result)
    failing = sum(score.passed is False for score in candidate[SCORES])
    accepted = f"{counted(len(candidate[CASES]), 'case')} and {counted(failing, 'failing score')}"
    if found.baseline_run_id:
        worse = sum(not row.needs_no_baseline for row in found.regressions)
        accepted += f", accepting {counted(worse, 'regression')}"
    say(out, f"Promoted run {candidate.run.run_id[:8]}, with {accepted}.", "bold")


def _print_cases(out: Console, done: Promotion, left: Comparison) -> None:
    standing = {(row.key, row.kind, row.page) for row in left.regressions}
    found = done.result.comparison.regressions
    accepted = [row for row in found if (row.key, row.kind, row.page) not in standing]
    say(out, wording.title(done.result), "bold")
    sections = (
        wording.listed("Accepted", accepted, wording.regression_line),
        wording.listed("Still standing", left.regressions, wording.regression_line),
        wording.listed("Could not be judged", left.unjudged, wording.Line),
    )
    print_sections(out, sections)
    say(out)
    say(
        out,
        f"Promoted {counted(len(done.cases), 'case')} of run {done.candidate.run.run_id[:8]}: "
        f"{some(done.cases)}. That accepts {counted(len(accepted), 'regression')}, and leaves "
        f"{len(left.regressions):,}." + " Some of the run is still unjudged." * bool(left.unjudged),
        "bold",
    )
