"""The command `compare`."""

from functools import partial
from typing import Annotated

import typer

from eval_pipeline.cli.arguments import RUN_HELP, AsJson, NoFail, RunName, SuiteFile
from eval_pipeline.gate.findings import EXIT_CODES
from eval_pipeline.gate.promotion import require_suite
from eval_pipeline.reports.findings import print_result
from eval_pipeline.reports.json import as_json
from eval_pipeline.reports.terminal import console, stdout
from eval_pipeline.runs.result import Result
from eval_pipeline.store.lookup import find_run
from eval_pipeline.store.store import Store
from eval_pipeline.store.tables import CHANGES, REGRESSIONS
from eval_pipeline.suite.loading import load_suite


def command(
    run: RunName = "latest",
    against: Annotated[str, typer.Option(metavar="RUN", help=RUN_HELP)] = "baseline",
    path: SuiteFile = None,
    json: AsJson = False,
    no_fail: NoFail = False,
) -> int:
    suite = load_suite(path)
    baseline, candidate = find_run(suite, against), find_run(suite, run)
    if against == "baseline":
        require_suite(candidate, suite.name)
    store = Store(suite.store_path)
    result = Result.against(store, candidate, baseline)
    # The comparison that a run made itself is stored with it already.
    if run != "baseline" and baseline.run.run_id != candidate.run.baseline_run_id:
        from eval_pipeline.lineage.pair import Pair

        keep = partial(store.add_to_pair, candidate.run, baseline.run.run_id)
        keep(REGRESSIONS, result.comparison.regressions)
        keep(CHANGES, Pair(suite, baseline, candidate).all_changes())
    print_outcome(result, json)
    return 0 if no_fail else EXIT_CODES[result.comparison.verdict]


def print_outcome(result: Result, json: bool) -> None:
    if json:
        stdout().write(as_json(result))
    else:
        print_result(console(), result)
