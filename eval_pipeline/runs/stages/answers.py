"""The stage that asks the target. It writes each reply to a journal, so a run can be resumed."""

from collections.abc import Iterable, Iterator
from itertools import chain

from pydantic import TypeAdapter

from eval_pipeline import notices
from eval_pipeline.datasets.cases import Case
from eval_pipeline.datasets.inputs import FILE
from eval_pipeline.errors import InputError, counted, some
from eval_pipeline.evaluator import Evaluator, Key, Question
from eval_pipeline.files.hashes import hash_text
from eval_pipeline.progress import warn, watcher
from eval_pipeline.runs.inputs import dotenv_inputs, noting_openings, system_inputs
from eval_pipeline.runs.permissions import notice_unread_plants
from eval_pipeline.runs.snapshot import Snapshot
from eval_pipeline.runs.stage_evaluator import (
    Shard,
    ShardedStage,
    account_of,
    booked,
    evaluator_for,
    noted,
    setup_of,
)
from eval_pipeline.runtime.garbage import no_collection
from eval_pipeline.store.journal import Contents, Journal, asked_under
from eval_pipeline.store.record import Record
from eval_pipeline.store.rows import Input, Module, Serialized
from eval_pipeline.store.tables import (
    ANSWERS,
    CASES,
    DOCUMENTS,
    INPUTS,
    LAYOUT,
    MODULES,
    RETRIEVALS,
    SHARD_REPLIES,
    Tables,
)
from eval_pipeline.targets.reply import Asked, Reply
from eval_pipeline.targets.setup import Setup


def answers(snapshot: Snapshot, tables: Record) -> Tables:
    """The stage gives the answers, and the retrievals behind each."""
    with notices.collecting() as noticed:
        tables = tables.updated(_prepared(snapshot, tables))
        start, questions = journal_start(snapshot, tables), questions_of(snapshot)
        with (
            noting_openings(snapshot, tables) as noted_inputs,
            evaluator_for(snapshot, tables, "target", asks=True) as evaluator,
        ):
            found = _ask(snapshot, evaluator, questions, snapshot.journal, start, start)
        made = _as_tables(snapshot, tables.updated(noted_inputs), evaluator.setup, *found)
    return made | booked(tables, "target", account_of(evaluator, noticed))


def _prepared(snapshot: Snapshot, tables: Record) -> Tables:
    """Run `prepare`. The project's files that it writes are recorded as it leaves them."""
    if snapshot.prepares_in_a_copy:
        return {}
    suite = snapshot.suite
    with noting_openings(snapshot, tables, is_whole=False) as noted_inputs:
        is_prepared = snapshot.target_with_secrets().get_ready()
    if not (is_prepared and tables.lists_the_project):
        return {}
    before = {row.input: row for row in tables[INPUTS] if row.input.startswith(FILE)}
    with notices.collecting():
        inputs = system_inputs(suite, tables[DOCUMENTS])
    after = {row.input: row for row in inputs if row.input.startswith(FILE)}
    if written := sorted({name.removeprefix(FILE) for name, _ in before.items() ^ after.items()}):
        notices.notice(
            f"target.prepare wrote {some(written)}, which git does not ignore. Add what it builds "
            "to .gitignore, or that is listed among the inputs."
        )
    opened = {row.input: row.opened for row in noted_inputs[INPUTS]}
    files = (row._replace(opened=opened.get(name)) for name, row in after.items())
    return {INPUTS: [*(row for row in tables[INPUTS] if row.input not in before), *files]}


@no_collection()
def questions_of(snapshot: Snapshot, cases: list[Case] | None = None) -> dict[Key, Question]:
    samples = range(snapshot.suite.samples)
    return {(case.id, n): Question(case, n) for case in cases or snapshot.cases for n in samples}


def journal_start(snapshot: Snapshot, tables: Record) -> Contents:
    """A journal starts with all that a resumed run wrote, so this one can be resumed too."""
    inputs = asked_under(tables[INPUTS], tables[CASES], snapshot.target_with_secrets())
    if snapshot.plan.resumed_journal is None:
        return Contents(inputs)
    journal = Journal(snapshot.plan.resumed_journal)
    contents, wanted = journal.read(), questions_of(snapshot).keys()
    results = contents.results(wanted)
    left = {id for id, _ in wanted - results.keys()}
    notices.notice(
        f"Resumed run {journal.run_id[:8]}: kept {counted(len(results), 'answer')}, "
        f"and asked {counted(len(left), 'case')}."
    )
    return Contents(inputs, contents.modules, contents.replies)


def _ask(
    snapshot: Snapshot,
    evaluator: Evaluator,
    questions: dict[Key, Question],
    journal: Journal,
    start: Contents,
    known: Contents,
) -> tuple[list[Asked], dict[str, str]]:
    """Return a result for each question, in order, and the hashes of the modules behind them.

    The journal begins with `start`. What `known` holds is not asked again.
    """
    results = known.results(questions)
    versions = _versions(results.values())
    missing = [question for key, question in questions.items() if key not in results]
    suite, progress = snapshot.suite, watcher()
    watch_spend = suite.target.cost.is_unseen and suite.budget_usd is not None
    progress.begin("answers", len(missing))
    arriving = evaluator.ask(missing, None if results else suite.gate.max_errors)
    kept = [*results.values()]

    def asked_again() -> Iterator[tuple[Asked, bool]]:
        """The fresh replies may show that the resumed ones are another model's."""
        if again := [questions[each.key] for each in kept if evaluator.is_outdated(each)]:
            yield from evaluator.ask(again)

    with journal.writing(start) as writer:
        for result, hurried in chain(arriving, asked_again()):
            results[result.key] = result
            writer.note_modules(evaluator.setup.modules.hashes)
            if result.reply is None:
                progress.errored(result.case_id, result.error or "")
            else:
                _require_version(result.reply, versions)
                writer.note_reply(result)
                if watch_spend and result.reply.cost_usd is None:
                    watch_spend = False
                    warn(
                        "The target reports no cost_usd, so its own spend is unknown, and "
                        "budget_usd does not hold it back."
                    )
            if not hurried:
                writer.flush()
            progress.advance()
    return [results[key] for key in questions], known.modules | writer.modules


def _as_tables(
    snapshot: Snapshot, tables: Record, setup: Setup, results: list[Asked], modules: dict[str, str]
) -> Tables:
    target = snapshot.suite.target
    rows, hits = target.tables(results, setup)
    notice_unread_plants(snapshot.suite, setup.cases, rows, hits)
    layout = target.layout(snapshot.suite.cases)
    inputs = {row.input: row for row in tables[INPUTS]}
    known = {row.version for row in tables[INPUTS]}
    inputs |= {row.input: row for row in _discovered(results, modules) if row.version not in known}
    inputs |= {row.input: row for row in dotenv_inputs(snapshot.suite)}
    return {ANSWERS: rows, RETRIEVALS: hits, LAYOUT: layout, INPUTS: list(inputs.values())}


def _versions(results: Iterable[Asked]) -> list[str]:
    return sorted({r.reply.version for r in results if r.reply and r.reply.version is not None})


def _require_version(reply: Reply, resumed: list[str]) -> None:
    if resumed and reply.version not in (None, *resumed):
        raise InputError(
            "The run cannot be resumed, because the target's version changed from "
            f'"{some(resumed)}" to "{reply.version}". Run without --resume.'
        )


def _discovered(results: list[Asked], modules: dict[str, str]) -> list[Input]:
    """The inputs that only asking reveals."""
    inputs = [Input(FILE + path, hash) for path, hash in sorted(modules.items())]
    if versions := _versions(results):
        inputs.append(Input("version", hash_text("\n".join(versions)), some(versions)))
    if models := sorted({result.model for result in results if result.model}):
        inputs.append(Input("model", hash_text("\n".join(models)), some(models)))
    if len(models) > 1:
        notices.notice(f"The answers are from several models: {some(models)}.")
    if len(versions) > 1:
        told = f"The target's version changed during the run: {some(versions)}. Run again."
        notices.notice(notices.Doubt(told))
    return inputs


def _split(snapshot: Snapshot, tables: Record) -> Tables:
    with notices.collecting() as noticed:
        made = _prepared(snapshot, tables)
        with snapshot.journal.writing(journal_start(snapshot, tables.updated(made))):
            return made | booked(tables, None, noted(noticed))


def _work(snapshot: Snapshot, tables: Record, shard: Shard, evaluator: Evaluator) -> Tables:
    questions, journal = questions_of(snapshot, shard.cases), snapshot.journal
    own = journal.part(shard.number)
    results, modules = _ask(snapshot, evaluator, questions, own, Contents(), journal.read())
    adapter = TypeAdapter(Asked)
    rows = [Serialized(adapter.dump_json(result, exclude_none=True)) for result in results]
    return {SHARD_REPLIES: rows, MODULES: [*map(Module._make, modules.items())]}


def _join(snapshot: Snapshot, tables: Record, parts: list[Record]) -> Tables:
    adapter = TypeAdapter(Asked)
    asked = (adapter.validate_json(row.json) for part in parts for row in part[SHARD_REPLIES])
    by_key = {result.key: result for result in asked}
    results = [by_key[key] for key in questions_of(snapshot)]
    modules = {path: hash for part in parts for path, hash in part[MODULES]}
    with notices.collecting() as noticed:
        made = _as_tables(snapshot, tables, setup_of(snapshot, tables), results, modules)
    return made | booked(tables, None, noted(noticed))


SHARDED = ShardedStage("target", _split, _work, _join)
