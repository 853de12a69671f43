"""The command `draft`."""

from contextlib import ExitStack
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Annotated

import typer
from pydantic import ValidationError

from eval_pipeline import notices
from eval_pipeline.cli.arguments import SuiteFile
from eval_pipeline.cli.display import progress_display, telling
from eval_pipeline.cli.json_output import record_facts
from eval_pipeline.datasets.library import Library
from eval_pipeline.datasets.rewriting import rewrite, with_appended
from eval_pipeline.drafts import case_file, drafting
from eval_pipeline.drafts.case_file import DraftFile, stale_index_advice
from eval_pipeline.drafts.drafting import added_lines, model_lines, refreshed_lines
from eval_pipeline.drafts.marks import Marks
from eval_pipeline.drafts.questions import Writer
from eval_pipeline.errors import InputError
from eval_pipeline.files.text import shown
from eval_pipeline.files.yaml import parse_yaml
from eval_pipeline.gate.comparison import EXIT_CODES
from eval_pipeline.judges.model import JudgeOptions, ModelJudge
from eval_pipeline.llm.ledger import Ledger
from eval_pipeline.llm.model import Meter, Model
from eval_pipeline.options import explain
from eval_pipeline.reports.terminal import console, say
from eval_pipeline.runs.snapshot_reader import read_labelled
from eval_pipeline.store.lookup import baseline_of
from eval_pipeline.store.store import Store
from eval_pipeline.suite.loading import locked_suite
from eval_pipeline.suite.model import Suite

USUAL_CALLS, USUAL_PROPOSALS = 100, 20
NEWEST_TURNS = 50_000
ABOUT_PROPOSALS = (
    "They hold users' words, so read them before you commit. They are suspended until a person "
    "decides: eval-pipeline report --format review --out review.html"
)


def command(
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A .jsonl file; by default drafted.jsonl.")
    ] = None,
    model: Annotated[
        str | None,
        typer.Option(help="Have it write the questions, such as anthropic:claude-haiku-4-5."),
    ] = None,
    refresh: Annotated[
        bool, typer.Option("--refresh", help="Only redo the drafted cases that are outdated.")
    ] = False,
    from_traffic: Annotated[
        bool, typer.Option("--from-traffic", help="Propose users' questions, for review.")
    ] = False,
    limit: Annotated[
        int | None,
        typer.Option(
            min=1,
            metavar="N",
            help=f"At most N cases; with --model {USUAL_CALLS}, from traffic {USUAL_PROPOSALS}.",
        ),
    ] = None,
    dry: Annotated[
        bool, typer.Option("--dry-run", help="Write nothing, and only estimate the calls.")
    ] = False,
    path: SuiteFile = None,
) -> int:
    if from_traffic and (model or refresh):
        raise InputError(
            "--from-traffic takes users' own questions, and so no --model or --refresh."
        )
    with telling(), locked_suite(path, also=out) as suite:
        place = DraftFile(suite, out and out.absolute())
        if from_traffic:
            return _propose(place, limit or USUAL_PROPOSALS, dry=dry)
        return _draft(place, model, limit, refresh=refresh, dry=dry)


def _propose(place: DraftFile, limit: int, *, dry: bool) -> int:
    from eval_pipeline.drafts.from_traffic import proposals, proposed_lines
    from eval_pipeline.traffic.turns import stored_turns

    suite = place.suite_so_far()
    if not any(stored_turns(suite)):
        raise InputError(
            f"{shown(suite.file)}: no traffic is stored for it. Name the logs under traffic, and "
            "read them with `eval-pipeline traffic`."
        )
    with progress_display():
        found, dropped = read_labelled(suite, baseline_of(suite)), Marks(suite).values("dropped")
        turns = islice(stored_turns(suite), NEWEST_TURNS)
        new = [*islice(proposals(turns, found.corpus.documents, found.written, dropped), limit)]
    lines, cases = proposed_lines(new, shown(place.file), dry=dry), {c.id: c for c, _ in new}
    record_facts(dry_run=dry, cases=[*cases], files=[shown(place.file)] * bool(new))
    if new:
        files = {place.file: with_appended(place.file, "".join(each.line for each in new))}
        case_file.require_readable(suite, found, files, cases)
        if not dry:
            rewrite(files)
            lines += [
                *place.enlist([*cases.values()]),
                ABOUT_PROPOSALS,
            ]
    for at, line in enumerate(lines):
        say(console(), line, "" if at else "bold")
    return EXIT_CODES["pass"]


def _draft(
    place: DraftFile, model: str | None, limit: int | None, *, refresh: bool, dry: bool
) -> int:
    suite, options = place.suite_so_far(), model and _options(place.suite, model)
    if suite.corpus is None:
        raise InputError(f"{shown(suite.file)}: it has no corpus to draft from. Name its folder.")
    ledger, write = Ledger(None if dry else suite.budget_usd), None
    with progress_display(), notices.collecting() as noticed, ExitStack() as stack:
        found = read_labelled(suite, baseline_of(suite))
        library = Library(found.corpus.documents)
        if options:
            meter = Meter(Store(suite.store_path).call_cache(), ledger, suite.prices)
            opened = Model(options, "--model", options.timeout, meter)
            stack.callback(opened.close)
            writer = Writer(ModelJudge(options, opened), options.model, library, found.today.cases)
            most = limit or USUAL_CALLS
            write = partial(writer.write, limit=most, concurrency=suite.concurrency, dry=dry)
        if refresh:
            drafts = drafting.refreshed(suite, library, found, write)
            files = case_file.with_redone(suite, found, drafts.cases)
        else:
            drafting.require_prose(library, shown(suite.corpus))
            drafts = drafting.new_drafts(library, found, write, limit)
            new = [*filter(None, drafts.cases.values())]
            files = {place.file: case_file.with_added(place.file, new)} if new else {}
        if files:
            case_file.require_readable(suite, found, files, drafts.cases)
    if refresh:
        lines = refreshed_lines(drafts, found, dry=dry)
    else:
        lines = added_lines(drafts, found, place.file, dry=dry)
    drafted = [case.id for case in drafts.cases.values() if case]
    record_facts(dry_run=dry, cases=drafted, files=[*map(shown, files)])
    if files and not dry:
        rewrite(files)
        lines += stale_index_advice(suite) if refresh else place.enlist(new)
    if options:
        lines += model_lines(drafts.questions, ledger, suite.budget_usd, dry=dry)
    for at, line in enumerate([*lines, *noticed]):
        say(console(), line, "" if at else "bold")
    has_failed = ledger.stopped or (drafts.questions.errors and not drafts.questions.cases)
    return EXIT_CODES["unjudged" if has_failed else "pass"]


def _options(suite: Suite, text: str) -> JudgeOptions:
    """A model that the suite names is reached at the same address, with the same key."""
    value = parse_yaml(text, Path.cwd(), lambda _: "--model")
    for known in (each for each in suite.hosted_models if each.model == value):
        value = known.model_dump(include={"model", "base_url", "api_key_env"})
        break
    try:
        return JudgeOptions.parse(value, "")
    except ValidationError as error:
        raise InputError(*explain(error, JudgeOptions, value, "--model")) from error
    except ValueError as error:
        raise InputError(f"--model: {error}") from error
