"""The command `explain`."""

from typing import Annotated

import typer

from eval_pipeline.cli.arguments import Against, AsJson, RunName, SuiteFile
from eval_pipeline.cli.display import progress_display
from eval_pipeline.explain.choice import Choice
from eval_pipeline.reports.explanation import explanation_as_json, print_explanation
from eval_pipeline.reports.fixes import print_fixes
from eval_pipeline.reports.terminal import console, stdout
from eval_pipeline.runs.readings import explained
from eval_pipeline.store.store import Store
from eval_pipeline.suite.loading import load_suite


def command(
    run: RunName = "latest",
    against: Against = None,
    cases: Annotated[
        list[str] | None,
        typer.Option("--case", metavar="ID", help="Explain only this case. It repeats."),
    ] = None,
    checks: Annotated[
        list[str] | None,
        typer.Option("--check", metavar="NAME", help="Explain only this check. It repeats."),
    ] = None,
    replay: Annotated[
        bool, typer.Option("--replay", help="Also make the replays that may cost money.")
    ] = False,
    commits: Annotated[
        bool, typer.Option("--commits", help="Also replay to find each cause's commit and edit.")
    ] = False,
    fix: Annotated[
        bool, typer.Option("--fix", help="Also try fixes, and give those that work as patches.")
    ] = False,
    path: SuiteFile = None,
    json: AsJson = False,
) -> None:
    suite, choice = load_suite(path), Choice(cases or (), checks or ())
    with progress_display():
        read = explained(
            suite, run, against, replay=replay, commits=commits, choice=choice, to_fix=fix
        )
        fixes = None
        if fix:
            from eval_pipeline.experiments.fixes.finding import fixes_for

            fixes = fixes_for(suite, read, choice, replay=replay)
    if json:
        stdout().write(explanation_as_json(read.found, read.changes, fixes, commits=commits))
        return
    print_explanation(console(), read.found, read.changes, is_chosen=bool(choice))
    if fixes:
        print_fixes(console(), fixes, Store(suite.store_path), read.record.run)
