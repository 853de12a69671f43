"""`run`, `compare` and `promote`."""

import sys
from pathlib import Path

from eval_pipeline.cli.display import progress_display
from eval_pipeline.dag.launch import dry_run, launch
from eval_pipeline.errors import InputError, counted, some
from eval_pipeline.files.folders import visible_files
from eval_pipeline.files.text import shown
from eval_pipeline.gate.findings import EXIT_CODES
from eval_pipeline.gate.promotion import require_promotable, require_suite
from eval_pipeline.reports.estimate import estimate_as_json, print_estimate
from eval_pipeline.reports.files import write_reports
from eval_pipeline.reports.json import as_json
from eval_pipeline.reports.result import Result
from eval_pipeline.reports.terminal import console, print_findings, print_result, say
from eval_pipeline.stages.flight import Flags
from eval_pipeline.stages.requesting import request_for
from eval_pipeline.store.baseline import DamagedBaselineError, write_baseline
from eval_pipeline.store.lookup import baseline_of, find_run
from eval_pipeline.store.record import Record
from eval_pipeline.store.store import Store
from eval_pipeline.store.tables import CASES, INPUTS, REGRESSIONS, SCORES
from eval_pipeline.suite.loading import load_suite
from eval_pipeline.suite.model import Suite


def run(
    path: Path | None,
    overrides: list[str],
    flags: Flags,
    rescore: str | None,
    json: bool,
    output: Path | None,
    require_baseline: bool,
) -> int:
    suite = load_suite(path, overrides, to_run=True)
    if require_baseline:
        find_run(suite, "baseline")
    output = output and output.absolute()  # The target may change the current folder.
    if output and output.exists() and not output.is_dir():
        raise InputError(f"--output {output}: this is a file. Name a folder.")
    with progress_display():
        result = launch(suite, request_for(suite, "cli", overrides, flags, rescore))
    _print(result, json)
    if output:
        write_reports(result, output)
    return EXIT_CODES[result.run.verdict]


def estimate(
    path: Path | None, overrides: list[str], flags: Flags, rescore: str | None, json: bool
) -> None:
    suite = load_suite(path, overrides, to_run=True)
    with progress_display():
        found = dry_run(suite, request_for(suite, "cli", overrides, flags, rescore))
    if json:
        sys.stdout.write(estimate_as_json(found))
    else:
        print_estimate(console(), found)


def compare(path: Path | None, run: str, against: str, json: bool) -> int:
    suite = load_suite(path)
    baseline, candidate = find_run(suite, against), find_run(suite, run)
    if against == "baseline":
        require_suite(candidate, suite.name)
    result = Result.against(candidate, baseline)
    # The comparison that a run made itself is stored with it already.
    if run != "baseline" and baseline.run.run_id != candidate.run.baseline_run_id:
        rows = result.comparison.regressions
        Store(suite.store_path).add_to_pair(candidate.run, baseline.run.run_id, REGRESSIONS, rows)
    _print(result, json)
    return EXIT_CODES[result.comparison.verdict]


def _print(result: Result, json: bool) -> None:
    if json:
        sys.stdout.write(as_json(result))
    else:
        print_result(console(), result)


def promote(path: Path | None, run: str) -> None:
    suite, out = load_suite(path), console()
    candidate = find_run(suite, run)
    require_promotable(candidate, suite.name)
    try:
        baseline = baseline_of(suite)
    except DamagedBaselineError:
        say(out, "The old baseline is damaged, so it is replaced without a comparison.", "yellow")
        baseline = None
    if baseline and run == "latest" and candidate.run.started_at < baseline.run.started_at:
        raise InputError(
            f"Your latest run, {candidate.run.run_id[:8]}, is older than the baseline. Run again, "
            "or name the run if you mean to go back to it."
        )
    result = Result.against(candidate, baseline)._replace(spend={})
    print_findings(out, result)
    write_baseline(suite.baseline_path, candidate)

    failing = sum(score.passed is False for score in candidate[SCORES])
    accepted = f"{counted(len(candidate[CASES]), 'case')} and {counted(failing, 'failing score')}"
    floors = [row.check_name for row in result.comparison.regressions if row.kind == "floor"]
    if baseline:
        worse = len(result.comparison.regressions) - len(floors)
        accepted += f", accepting {counted(worse, 'regression')}"
    say(out, f"Promoted run {candidate.run.run_id[:8]}, with {accepted}.", "bold")
    say(out, f"Review and commit {shown(suite.baseline_path)}.")
    if floors:
        say(out, f"A baseline does not lower a floor: {some(floors)} will still fail.", "yellow")
    if lost := _lost_documents(candidate):
        say(out, f"Before the next run, update the labels that name {some(lost)}.", "yellow")
    if run == "latest" and (edited := _edited_since(suite, candidate)):
        say(out, f"Edited since that run, and so not in the baseline: {some(edited)}.", "yellow")


def _edited_since(suite: Suite, record: Record) -> list[str]:
    names = (row.input for row in record[INPUTS] if row.input.startswith("file:"))
    paths = [
        suite.file,
        suite.cases,
        *(suite.folder / name.removeprefix("file:") for name in names),
    ]
    paths += filter(None, [suite.qrels, getattr(suite.target, "prompt", None)])
    if suite.corpus:
        paths += visible_files(suite.corpus, []) if suite.corpus.is_dir() else [suite.corpus]
    started = record.run.started_at.timestamp()
    return [shown(p) for p in dict.fromkeys(paths) if p.exists() and p.stat().st_mtime > started]


def _lost_documents(record: Record) -> list[str]:
    """Those that cases expect and the corpus lacks. Only the old baseline still knew of them."""
    present = record.document_hashes()
    cases = (row.case() for row in record[CASES] if not row.suspended)
    expected = {id for case in cases for id in case.expected_sources or ()}
    return sorted(expected - set(present)) if present else []
