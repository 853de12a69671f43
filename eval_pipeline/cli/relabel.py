"""The command `relabel`."""

import shutil
from typing import Annotated

import typer

from eval_pipeline.cli.arguments import SuiteFile
from eval_pipeline.datasets.case_files import read_cases
from eval_pipeline.datasets.corpus import read_corpus
from eval_pipeline.datasets.relabelling import Relabelling
from eval_pipeline.datasets.source_labels import Corpus
from eval_pipeline.files.atomic import replacing
from eval_pipeline.files.text import shown
from eval_pipeline.messages import notices
from eval_pipeline.messages.errors import InputError, counted, some
from eval_pipeline.reports.terminal import console, say
from eval_pipeline.runs.following import follow
from eval_pipeline.runs.snapshot import named_documents
from eval_pipeline.store.lookup import find_run
from eval_pipeline.store.store import Store
from eval_pipeline.suite.loading import load_suite


def command(
    path: SuiteFile = None,
    dry: Annotated[bool, typer.Option("--dry-run", help="Only list the new labels.")] = False,
) -> None:
    suite, out = load_suite(path, to_run=True), console()
    if suite.corpus is None:
        raise InputError(f"{shown(suite.file)}: it has no corpus, so no page is seen to move.")
    baseline, store = find_run(suite, "baseline"), Store(suite.store_path)
    store.create()
    with notices.collecting():
        pages = read_corpus(suite.corpus, suite.include, suite.exclude, store.cache(fresh=False))
        corpus = Corpus(pages, named_documents(baseline), suite.whereabouts)
        source, unread = suite.case_source, baseline.before_history
        written = read_cases(source, suite.qrels, corpus, asked=False, before_history=unread).cases
        cases, moves = follow(suite, written, pages, baseline)
    pending = {id: each.pages for id, each in moves.items() if each.pages and not each.is_written}
    if pending:
        work = Relabelling(source, suite.qrels, corpus, written, pending)
        files = work.files()
        for place, case_id, old, new in work.new_labels.values():
            say(out, f"{place} · {case_id} · {old} → {new}")
        for file, data in () if dry else files.items():
            with replacing(file.resolve()) as new_file:
                new_file.write(data)
                shutil.copymode(file, new_file.name)
        verb = "Would rewrite" if dry else "Rewrote"
        names = some([*map(shown, files)])
        say(out, f"{verb} {counted(len(work.new_labels), 'label')} in {names}.", "bold")
    else:
        say(out, "No label has a page to follow.", "bold")
    ids = {each.id for each in pages}
    for case in (case for case in cases if not case.suspended):
        unclear = moves[case.id].unclear if case.id in moves else {}
        for page, places in unclear.items():
            told = f'left "{page}", and may be on {some(places, 10)}'
            say(out, f"Left for you: the passage of {case.id} has {told}.", "yellow")
        for page in sorted(case.relevant.keys() - ids - unclear.keys()):
            told = f'"{page}" is gone, and the passage of {case.id} is on no other page'
            say(out, f"Left for you: {told}.", "yellow")
