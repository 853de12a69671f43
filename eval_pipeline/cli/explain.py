"""The command `explain`."""

from typing import Annotated

import typer

from eval_pipeline.cli.arguments import Against, AsJson, RunName, SuiteFile
from eval_pipeline.cli.display import progress_display
from eval_pipeline.gate.promotion import require_suite
from eval_pipeline.llm.cost_kinds import Cost
from eval_pipeline.messages.errors import InputError
from eval_pipeline.replay import inquiry
from eval_pipeline.reports.explanation import explanation_as_json, print_explanation
from eval_pipeline.reports.terminal import console, stdout
from eval_pipeline.runs.result import Result
from eval_pipeline.store.lookup import find_run, reference_of
from eval_pipeline.store.store import Store
from eval_pipeline.suite.loading import load_suite


def command(
    run: RunName = "latest",
    against: Against = None,
    replay: Annotated[
        bool, typer.Option("--replay", help="Also make the replays that may cost money.")
    ] = False,
    commits: Annotated[
        bool, typer.Option("--commits", help="Also replay to find each cause's commit and edit.")
    ] = False,
    path: SuiteFile = None,
    json: AsJson = False,
) -> None:
    suite = load_suite(path)
    store, run_id = Store(suite.store_path), find_run(suite, run).run.run_id
    record = store.find(run_id)
    if record is None:
        raise InputError(
            f"Run {run_id[:8]} is not in the store, and the baseline file alone holds too little "
            "to explain it. It can be the other side: explain RUN --against baseline"
        )
    require_suite(record, suite.name)
    baseline = find_run(suite, against) if against else reference_of(suite, record)
    comparison = Result.against(store, record, baseline).comparison
    allowed = Cost.PAID if replay else Cost.OWN_CODE
    with progress_display():
        found = inquiry.explain(suite, record, baseline, comparison, allowed, commits=commits)
    changes = inquiry.changes_between(suite, record, baseline)
    if json:
        stdout().write(explanation_as_json(found, changes, commits=commits))
    else:
        print_explanation(console(), found, changes)
