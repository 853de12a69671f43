"""The command `compare`."""

from typing import Annotated

import typer

from eval_pipeline.cli.arguments import AGAINST_HELP, AsJson, NoFail, RunName, SuiteFile
from eval_pipeline.gate.findings import EXIT_CODES
from eval_pipeline.reports.findings import print_result
from eval_pipeline.reports.json import as_json
from eval_pipeline.reports.terminal import console, stdout
from eval_pipeline.review.readings import compared
from eval_pipeline.runs.result import Result
from eval_pipeline.suite.loading import load_suite


def command(
    run: RunName = "latest",
    against: Annotated[str, typer.Option(metavar="RUN", help=AGAINST_HELP)] = "baseline",
    path: SuiteFile = None,
    json: AsJson = False,
    no_fail: NoFail = False,
) -> int:
    _, result = compared(load_suite(path), run, against)
    print_outcome(result, json)
    return 0 if no_fail else EXIT_CODES[result.comparison.verdict]


def print_outcome(result: Result, json: bool) -> None:
    if json:
        stdout().write(as_json(result))
    else:
        print_result(console(), result)
