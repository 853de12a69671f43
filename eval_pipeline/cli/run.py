"""The command `run`."""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from eval_pipeline.cli import arguments
from eval_pipeline.cli.display import progress_display
from eval_pipeline.dag.launch import launched
from eval_pipeline.errors import InputError
from eval_pipeline.experiments import refs
from eval_pipeline.gate.comparison import EXIT_CODES
from eval_pipeline.reports.estimate import estimate_as_json, print_estimate
from eval_pipeline.reports.files import FORMATS, file_name, write_output
from eval_pipeline.reports.findings import print_result
from eval_pipeline.reports.fixes import print_fixes
from eval_pipeline.reports.json import as_json, no_run_as_json
from eval_pipeline.reports.outputs import output_folder
from eval_pipeline.reports.result import Result
from eval_pipeline.reports.terminal import console, print_as, say, stdout
from eval_pipeline.runs.differences import NothingToRunError, with_due_cases
from eval_pipeline.runs.request import Flags, Request, Selection, request_for
from eval_pipeline.runs.snapshot_reader import preview
from eval_pipeline.runs.stages.dry_run import estimate
from eval_pipeline.store import lookup
from eval_pipeline.store.rows import Verdict
from eval_pipeline.store.store import Store
from eval_pipeline.suite.loading import load_suite
from eval_pipeline.suite.model import Suite


def command(
    path: arguments.SuiteFile = None,
    overrides: arguments.Overrides = None,
    cases: Annotated[
        list[str] | None, typer.Option("--case", metavar="ID", help="Ask this case. It repeats.")
    ] = None,
    tags: Annotated[
        list[str] | None,
        typer.Option("--tag", metavar="TAG", help="Ask the cases with this tag. It repeats."),
    ] = None,
    failed: Annotated[
        bool, typer.Option("--failed", help="Ask the cases that failed in the last whole run.")
    ] = False,
    changed: Annotated[
        bool,
        typer.Option("--changed", help="Ask the cases that expect or retrieved a changed page."),
    ] = False,
    fresh: arguments.Fresh = False,
    resume: Annotated[
        bool, typer.Option("--resume", help="Ask only what an interrupted or errored run lacks.")
    ] = False,
    rescore: Annotated[
        str | None, typer.Option(metavar="RUN", help="Score that run's answers; ask nothing.")
    ] = None,
    no_judge: arguments.NoJudge = False,
    batch: arguments.Batch = False,
    dry: arguments.DryRun = False,
    json: arguments.AsJson = False,
    output: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also write the reports and the run there.")
    ] = None,
    against_ref: Annotated[
        str | None,
        typer.Option(metavar="REF", help="Also run that commit, and gate only on the difference."),
    ] = None,
    require_baseline: Annotated[
        bool, typer.Option("--require-baseline", help="Exit 64 if there is no baseline.")
    ] = False,
    no_fail: arguments.NoFail = False,
    fix: Annotated[
        bool, typer.Option("--fix", help="If it does not pass, verify the causes and seek a fix.")
    ] = False,
) -> int:
    suite = load_suite(path, overrides or [], to_run=True)
    flags = Flags(fresh=fresh, resume=resume, no_judge=no_judge, batch=batch)
    selection = Selection(cases=cases or [], tags=tags or [], failed=failed, changed=changed)
    request = request_for(suite, "cli", flags, rescore, selection=selection)
    if require_baseline and not dry:
        lookup.require_baseline(suite)
    output = output and output_folder("--output", output, map(file_name, FORMATS), suite)
    try:
        with progress_display():
            request = with_due_cases(suite, request)
        if dry:
            _estimate(suite, request, against_ref, json)
            return 0
        verdict = _run(suite, request, against_ref, json, output, fix)
    except NothingToRunError as nothing:
        if json:
            stdout().write(no_run_as_json(suite.name, str(nothing)))
        else:
            say(console(), str(nothing))
        return 0
    return 0 if no_fail else EXIT_CODES[verdict]


def _run(
    suite: Suite,
    request: Request,
    against_ref: str | None,
    json: bool,
    output: Path | None,
    fix: bool,
) -> Verdict:
    with ExitStack() as held:
        try:
            with progress_display():
                if against_ref is not None:
                    request = refs.against_ref(suite, request, against_ref)
                result = held.enter_context(launched(suite, request))
        except KeyboardInterrupt:
            say(
                console(stderr=True),
                "Interrupted. `run --resume` keeps any answers that had come in.",
            )
            raise
        if fix and result.run.verdict != "pass":
            result = _with_fixes(suite, result)
        print_as(json, result, as_json, print_result)
        if result.fixes and not json:
            print_fixes(console(), result.fixes, Store(suite.store_path), result.run)
        if result.run.overrides:
            say(console(stderr=True), lookup.how_to_name(result.run))
        if output:
            write_output(suite, result, output)
    return result.run.verdict


def _with_fixes(suite: Suite, result: Result) -> Result:
    """The verdict stands, whatever becomes of the search."""
    from eval_pipeline.experiments.fixes.finding import explained_with_fixes

    try:
        with progress_display():
            read, fixes = explained_with_fixes(suite, result.run.run_id)
    except InputError as error:
        say(console(stderr=True), f"No fix was sought. {error}", "yellow")
        return result
    return result._replace(explanation=read.found, fixes=fixes)


def _estimate(suite: Suite, request: Request, ref: str | None, json: bool) -> None:
    with progress_display():
        found = estimate(*preview(suite, request))
    if ref is not None:
        say(console(stderr=True), "The run of --against-ref is not in this estimate.", "yellow")
    print_as(json, found, estimate_as_json, print_estimate)
