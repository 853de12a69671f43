"""The command `relabel`."""

from typing import Annotated

import typer

from eval_pipeline.cli.arguments import SuiteFile
from eval_pipeline.cli.display import telling
from eval_pipeline.cli.json_output import record_facts, record_files
from eval_pipeline.datasets.rewriting import Relabelling, rewrite
from eval_pipeline.errors import InputError, counted, some
from eval_pipeline.files.text import shown
from eval_pipeline.reports.terminal import console, say
from eval_pipeline.runs.snapshot_reader import read_labelled
from eval_pipeline.store.lookup import find_run
from eval_pipeline.suite.loading import locked_suite
from eval_pipeline.suite.model import Suite


def command(
    path: SuiteFile = None,
    dry: Annotated[bool, typer.Option("--dry-run", help="Only list the new labels.")] = False,
) -> None:
    with telling(), locked_suite(path, to_run=True) as suite:
        _relabel(suite, dry)


def _relabel(suite: Suite, dry: bool) -> None:
    out = console()
    if suite.corpus is None:
        raise InputError(f"{shown(suite.file)}: it has no corpus, so no page is seen to move.")
    corpus, written, _, (cases, moves, standings) = read_labelled(
        suite, find_run(suite, "baseline")
    )
    placed = (
        (id, {old: new for old, new in each.pages.items() if old not in each.either})
        for id, each in moves.items()
        if not each.is_written
    )
    pending = {id: pages for id, pages in placed if pages}
    record_facts(dry_run=dry, labels=pending)
    if pending:
        work = Relabelling(suite.case_source, suite.qrels, corpus, written, pending)
        files = work.files()
        for place, case_id, old, new in work.new_labels.values():
            say(out, f"{place} · {case_id} · {old} → {new}")
        rewrite({} if dry else files)
        record_files(*map(shown, files))
        verb = "Would rewrite" if dry else "Rewrote"
        names = some([*map(shown, files)])
        say(out, f"{verb} {counted(len(work.new_labels), 'label')} in {names}.", "bold")
    else:
        say(out, "No label has a page to follow.", "bold")
    ids = {each.id for each in corpus.documents}
    for case in (case for case in cases if not case.suspended and case.id not in standings):
        unclear = moves[case.id].unclear | moves[case.id].either if case.id in moves else {}
        for page, places in unclear.items():
            told = f'left "{page}", and may be on {some(places, 10)}'
            say(out, f"Left for you: the passage of {case.id} has {told}.", "yellow")
        for page in sorted({*case.relevant} - ids - unclear.keys()):
            told = f'"{page}" is gone, and the passage of {case.id} is on no other page'
            say(out, f"Left for you: {told}.", "yellow")
