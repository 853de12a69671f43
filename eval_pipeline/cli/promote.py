"""The command `promote`."""

from pathlib import Path
from typing import Annotated

import typer

from eval_pipeline.cli.arguments import RunName, SuiteFile
from eval_pipeline.cli.display import progress_display
from eval_pipeline.datasets.inputs import FILE
from eval_pipeline.evaluator import probe
from eval_pipeline.files.folders import visible_files
from eval_pipeline.files.text import shown
from eval_pipeline.gate.promotion import require_promotable
from eval_pipeline.messages.errors import InputError, counted, some
from eval_pipeline.messages.progress import watcher
from eval_pipeline.reports.findings import print_findings
from eval_pipeline.reports.terminal import console, say
from eval_pipeline.runs.result import Result
from eval_pipeline.store.baseline import DamagedBaselineError, write_baseline
from eval_pipeline.store.export import exported_run
from eval_pipeline.store.lookup import baseline_of, find_run
from eval_pipeline.store.record import Record
from eval_pipeline.store.store import Store
from eval_pipeline.store.tables import CASES, SCORES
from eval_pipeline.store.texts import blobs_of
from eval_pipeline.suite.loading import load_suite
from eval_pipeline.suite.model import Suite
from eval_pipeline.watching.differences import edits, read_today


def command(
    run: RunName = "latest",
    source: Annotated[
        Path | None,
        typer.Option("--from", metavar="DIR", help="Take the run that `run --output DIR` wrote."),
    ] = None,
    path: SuiteFile = None,
    no_repeat: Annotated[
        bool,
        typer.Option("--no-repeat", help="Before a first baseline, do not ask a few cases again."),
    ] = False,
) -> None:
    suite, out = load_suite(path), console()
    if source and run != "latest":
        raise InputError("Name either a run or --from, not both.")
    candidate = exported_run(source) if source else find_run(suite, run)
    require_promotable(candidate, suite.name)
    try:
        baseline = baseline_of(suite)
    except DamagedBaselineError:
        say(out, "The old baseline is damaged, so it is replaced without a comparison.", "yellow")
        baseline = None
    if baseline and run == "latest" and candidate.run.started_at < baseline.run.started_at:
        which = f"The run in {shown(source)}" if source else "Your latest run"
        raise InputError(
            f"{which}, {candidate.run.run_id[:8]}, is older than the baseline. Run again"
            + ("." if source else ", or name the run if you mean to go back to it.")
        )
    result = Result.against(Store(suite.store_path), candidate, baseline)._replace(spend={})
    print_findings(out, result)
    edited = _unlike_today(suite, candidate) if source else _edited_since(suite, candidate)
    advice: list[str] = []
    if not (no_repeat or baseline or edited or source) and probe.may_vary(suite, candidate):
        with progress_display():
            watcher().tell("Repeating a few cases, to see whether their scores vary.")
            advice = probe.probe(suite, candidate)
    blobs = blobs_of(suite, candidate, baseline)
    write_baseline(suite.baseline_path, candidate, blobs, baseline, answers=suite.baseline.answers)

    failing = sum(score.passed is False for score in candidate[SCORES])
    accepted = f"{counted(len(candidate[CASES]), 'case')} and {counted(failing, 'failing score')}"
    floors = [row.check_name for row in result.comparison.regressions if row.kind == "floor"]
    if baseline:
        worse = len(result.comparison.regressions) - len(floors)
        accepted += f", accepting {counted(worse, 'regression')}"
    say(out, f"Promoted run {candidate.run.run_id[:8]}, with {accepted}.", "bold")
    say(out, f"Review and commit {shown(suite.baseline_path)}.")
    for line in advice:
        say(out, line, "yellow")
    if floors:
        say(out, f"A baseline does not lower a floor: {some(floors)} will still fail.", "yellow")
    if lost := _lost_documents(candidate):
        say(out, f"Before the next run, update the labels that name {some(lost)}.", "yellow")
    if run == "latest" and edited:
        how = "Different here than in that run" if source else "Edited since that run"
        say(out, f"{how}, and so not in the baseline: {some(edited)}.", "yellow")


def _unlike_today(suite: Suite, record: Record) -> list[str]:
    """The times of files say nothing about a run on another machine."""
    try:
        return edits(*read_today(suite), record)
    except InputError:
        return []


def _edited_since(suite: Suite, record: Record) -> list[str]:
    paths = [suite.file, *suite.cases, *(suite.folder / name for name in record.inputs_of(FILE))]
    paths += filter(None, [suite.qrels, getattr(suite.target, "prompt", None)])
    if suite.corpus:
        paths += visible_files(suite.corpus, []) if suite.corpus.is_dir() else [suite.corpus]
    started = record.run.started_at.timestamp()
    return [shown(p) for p in dict.fromkeys(paths) if p.exists() and p.stat().st_mtime > started]


def _lost_documents(record: Record) -> list[str]:
    """Those that cases expect and the corpus lacks. Only the old baseline still knew of them."""
    present = record.document_hashes()
    rows = (row for row in record[CASES] if present and not (row.suspended or row.drafted_by))
    cases = (row.case() for row in rows)
    return sorted({id for case in cases for id in case.expected_sources or ()} - set(present))
