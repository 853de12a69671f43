"""The command `backfill`."""

from functools import partial
from typing import Annotated

import typer

from eval_pipeline.cli import arguments
from eval_pipeline.cli.display import progress_display
from eval_pipeline.experiments.backfill import Backfill, commits_in
from eval_pipeline.gate.comparison import EXIT_CODES
from eval_pipeline.reports.backfill import Backfilled, backfill_as_json, print_backfill
from eval_pipeline.reports.estimate import estimate_as_json, print_estimate
from eval_pipeline.reports.terminal import console, print_as, say
from eval_pipeline.suite.loading import load_suite
from eval_pipeline.suite.locating import suite_option


def command(
    span: Annotated[
        str, typer.Argument(metavar="RANGE", help="Such as v1.0..HEAD. HEAD is all of its history.")
    ],
    every: Annotated[int, typer.Option(min=1, metavar="N", help="Only each Nth commit.")] = 1,
    yes: Annotated[bool, typer.Option("--yes", help="Make the calls that may cost money.")] = False,
    retry: Annotated[bool, typer.Option("--retry", help="Try the gaps again.")] = False,
    no_judge: arguments.NoJudge = False,
    dry: arguments.DryRun = False,
    path: arguments.SuiteFile = None,
    json: arguments.AsJson = False,
) -> int:
    suite = load_suite(path, to_run=True)
    commits = commits_in(suite.folder, span, every)
    backfill = Backfill(suite, no_judge=no_judge, retry={each.id for each in commits if retry})
    if dry or (backfill.may_cost and not yes and backfill.pending(commits)):
        with progress_display():
            estimate = backfill.estimate(commits)
        print_as(json, estimate, estimate_as_json, partial(print_estimate, noun="backfill"))
        if not dry:
            say(console(stderr=True), "Nothing was run. To make these calls, add --yes.", "yellow")
        return EXIT_CODES["pass" if dry else "unjudged"]
    try:
        with progress_display():
            steps = [*backfill.steps(commits, may_pay=yes)]
    except KeyboardInterrupt:
        say(console(stderr=True), "Interrupted. The same command goes on from here.")
        raise
    found = Backfilled(suite.name, steps, backfill.notes, suite_option(suite.address))
    print_as(json, found, backfill_as_json, print_backfill)
    return EXIT_CODES["pass" if any(step.result for step in steps) else "unjudged"]
