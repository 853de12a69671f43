"""The command `review`."""

from pathlib import Path
from typing import Annotated

import typer

from eval_pipeline.cli.arguments import SuiteFile
from eval_pipeline.cli.display import telling
from eval_pipeline.cli.json_output import record_facts
from eval_pipeline.drafts.decisions import Plan, newest_run, read_decisions
from eval_pipeline.drafts.review_items import Review
from eval_pipeline.errors import InputError, clipped, counted, some
from eval_pipeline.files.text import shown
from eval_pipeline.reports.commands import Commands
from eval_pipeline.reports.terminal import console, say
from eval_pipeline.suite.loading import locked_suite


def command(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="What the review page saved.")],
    source: Annotated[
        Path | None,
        typer.Option("--from", metavar="DIR", help="Take the run that `run --output DIR` wrote."),
    ] = None,
    dry: Annotated[bool, typer.Option("--dry-run", help="Only show what would change.")] = False,
    path: SuiteFile = None,
) -> None:
    out = console()
    with telling(), locked_suite(path) as suite:
        given = read_decisions(file, suite.name)
        record, is_exported = newest_run(suite, given.run_id, source)
        plan = Plan(review := Review(suite, record), given)
        for step in plan.steps:
            case, decision = step.item.case, step.decision
            say(
                out, f"{clipped(case.question or case.id, 80)} · {decision.verdict or 'no verdict'}"
            )
            for line in (*step.told, *[f"comment: {decision.comment}"] * bool(decision.comment)):
                say(out, f"  {' '.join(line.split())}")
        files = [*review.editor.files(), *[suite.baseline_path] * bool(plan.promoted)]
        warnings = [] if dry else plan.apply(source if is_exported else None)
    decided = [{"case_id": s.item.case.id, "verdict": s.decision.verdict} for s in plan.steps]
    record_facts(dry_run=dry, decisions=decided, files=[*map(shown, files)])
    if plan.steps:
        names = some([*map(shown, [*files, review.marks.path])], 10)
        verb = "Would apply" if dry else "Applied"
        say(out, f"{verb} {counted(len(plan.steps), 'decision')}, in {names}.", "bold")
    elif not plan.refused:
        say(out, "There is nothing to apply.", "bold")
    if plan.repeated:
        say(out, f"Applied before: {counted(plan.repeated, 'decision')}.")
    for label in ("correct", "faithful"):
        if plan.steps and len(review.marks.values(label)) > 1:
            words = "calibrate", shown(review.marks.path), "--label", label
            say(out, f"To measure the judge: {Commands(suite.address).command(*words)}")
    for line in warnings:
        say(out, line, "yellow")
    if plan.refused:
        again = "Not applied. `report --format review` writes a page of things as they are now."
        raise InputError(again, *plan.refused)
