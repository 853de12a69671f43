"""`run`."""

from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from eval_pipeline.cli.comparing import print_outcome
from eval_pipeline.cli.display import progress_display
from eval_pipeline.dag.launch import dry_run, launched
from eval_pipeline.gate.findings import EXIT_CODES
from eval_pipeline.messages.errors import InputError
from eval_pipeline.reports.estimate import estimate_as_json, print_estimate
from eval_pipeline.reports.files import write_reports
from eval_pipeline.reports.report import Report
from eval_pipeline.reports.terminal import console, say, stdout
from eval_pipeline.runs.request import Flags, Request, request_for
from eval_pipeline.store.export import export_run
from eval_pipeline.store.lookup import find_run, no_baseline, reference_of
from eval_pipeline.store.store import Store
from eval_pipeline.suite.loading import load_suite
from eval_pipeline.suite.model import Suite
from eval_pipeline.trials.refs import against_ref


class Asked(NamedTuple):
    """The arguments of `run` that decide what is run."""

    path: Path | None
    overrides: list[str]
    flags: Flags
    rescore: str | None
    ref: str | None

    def load(self) -> tuple[Suite, Request]:
        suite = load_suite(self.path, self.overrides, to_run=True)
        return suite, request_for(suite, "cli", self.flags, self.rescore)


def run(asked: Asked, json: bool, output: Path | None, require_baseline: bool) -> int:
    suite, request = asked.load()
    if require_baseline and not suite.baseline_path.exists():
        raise InputError(no_baseline(suite))
    output = output and output.absolute()  # The target may change the current folder.
    if output and output.exists() and not output.is_dir():
        raise InputError(f"--output {output}: this is a file. Name a folder.")
    with ExitStack() as held:
        try:
            with progress_display():
                if asked.ref is not None:
                    request = against_ref(suite, request, asked.ref)
                result = held.enter_context(launched(suite, request))
        except KeyboardInterrupt:
            say(
                console(stderr=True),
                "Interrupted. `run --resume` keeps any answers that had come in.",
            )
            raise
        print_outcome(result, json)
        if output:
            store, record = Store(suite.store_path), find_run(suite, request.run_id)
            write_reports(Report(store, result, record, reference_of(suite, record)), output)
            export_run(store, result.run, output)
    return EXIT_CODES[result.run.verdict]


def estimate(asked: Asked, json: bool) -> None:
    with progress_display():
        found = dry_run(*asked.load())
    if asked.ref is not None:
        say(console(stderr=True), "The run of --against-ref is not in this estimate.", "yellow")
    if json:
        stdout().write(estimate_as_json(found))
    else:
        print_estimate(console(), found)
