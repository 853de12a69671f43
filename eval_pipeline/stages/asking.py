"""The stage that asks the target, whichever kind it is."""

from collections.abc import Iterable
from contextlib import closing

from eval_pipeline import notices
from eval_pipeline.errors import InputError, counted, some
from eval_pipeline.hashing import hash_text
from eval_pipeline.options import portable_path
from eval_pipeline.progress import watcher
from eval_pipeline.stages import replies
from eval_pipeline.stages.flight import Flight
from eval_pipeline.stages.resuming import asked_under
from eval_pipeline.store.journal import Contents, Journal
from eval_pipeline.store.rows import Input
from eval_pipeline.store.tables import ANSWERS, CASES, DOCUMENTS, INPUTS, RETRIEVALS
from eval_pipeline.targets.asking import Asked, Policy, ask_all
from eval_pipeline.targets.base import Setup, Target
from eval_pipeline.targets.code import Modules
from eval_pipeline.targets.reply import Reply
from eval_pipeline.targets.secrets import Redactor

GIVE_UP_AFTER = 20
LONGEST_ERROR = 2000


def ask(flight: Flight) -> None:
    """Stage the answers and, for a target that retrieves by itself, the retrievals."""
    suite, staging, target = flight.suite, flight.staging, flight.target_with_secrets()
    setup = Setup(
        flight.active_cases(),
        suite.case_source,
        staging.read(DOCUMENTS),
        flight.prompt(),
        [] if target.retrieves_itself else staging.read(RETRIEVALS),
        Modules(suite.folder),
    )
    redactor = Redactor(target.secrets())
    with notices.collecting() as noticed:
        try:
            results, modules = _ask_missing(flight, target, setup, redactor)
        except InputError as error:
            raise InputError(*map(redactor.error, error.problems)) from None
        if target.retrieves_itself:
            answers, retrievals = replies.with_own_retrieval(
                results, setup, suite.corpus, suite.folder
            )
            staging.write(RETRIEVALS, retrievals)
        else:
            answers = replies.after_retrieval(results, setup.retrievals)
        staging.write(ANSWERS, answers)
        inputs = {row.input: row for row in staging.read(INPUTS)}
        inputs |= {row.input: row for row in _discovered(results, modules)}
        staging.write(INPUTS, list(inputs.values()))
    flight.add_notices(noticed)


def _ask_missing(
    flight: Flight, target: Target, setup: Setup, redactor: Redactor
) -> tuple[list[Asked], dict[str, str]]:
    """A result for each case, in their order, and the hashes of the modules behind them."""
    suite, resumed = flight.suite, flight.plan.resumed_journal
    earlier = Journal(resumed).read() if resumed else Contents()
    results = {
        case.id: Asked(case.id, Reply.of(kept["reply"]), attempts=kept["attempts"])
        for case in setup.cases
        if (kept := earlier.replies.get(case.id))
    }
    versions = _versions(results.values())
    missing = [case for case in setup.cases if case.id not in results]
    if resumed:
        notices.notice(
            f"Resumed run {Journal(resumed).run_id[:8]}: kept {counted(len(results), 'answer')}, "
            f"and asked {counted(len(missing), 'case')}."
        )
    give_up = max(GIVE_UP_AFTER, suite.gate.max_errors + 1) if target.live and not results else None
    concurrency = target.most_at_once(suite.concurrency)
    policy = Policy(concurrency, target.timeout, target.retries, give_up, setup.modules.placed)
    inputs = asked_under(flight.staging.read(INPUTS), flight.staging.read(CASES))
    modules, noted = dict(earlier.modules), 0
    progress = watcher()
    progress.begin("answers", len(missing))
    with (
        target.open(setup) as put,
        flight.journal.writing(inputs) as journal,
        closing(ask_all(missing, put, policy)) as arriving,
    ):
        journal.add("modules", modules)
        journal.add("replies", earlier.replies)
        for result in arriving:
            if len(setup.modules.hashes) > noted:
                noted = len(hashes := dict(setup.modules.hashes))
                modules |= {
                    portable_path(path, suite.folder): each for path, each in hashes.items()
                }
                journal.add("modules", modules)
            if result.reply is None:
                error = redactor.error(result.error or "")[:LONGEST_ERROR]
                result = result._replace(error=error.encode(errors="replace").decode())
                progress.errored(result.case_id, error)
            else:
                _require_version(result.reply, versions)
                fields = redactor.reply(result.reply.model_dump(exclude_none=True))
                if target.live:
                    fields["latency_ms"] = result.milliseconds
                result = result._replace(reply=Reply.model_validate(fields))
                journal.add(
                    "replies", {result.case_id: {"reply": fields, "attempts": result.attempts}}
                )
            results[result.case_id] = result
            progress.advance()
    return [results[case.id] for case in setup.cases], modules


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
    inputs = [Input(f"file:{path}", hash) for path, hash in sorted(modules.items())]
    if versions := _versions(results):
        inputs.append(Input("version", hash_text("\n".join(versions)), some(versions)))
    if len(versions) > 1:
        notices.notice(f"The target's version changed during the run: {some(versions)}.")
    return inputs
