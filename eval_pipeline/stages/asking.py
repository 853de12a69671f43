"""The stage that asks the target, whichever kind it is."""

from collections.abc import Iterable
from contextlib import closing

from eval_pipeline import notices
from eval_pipeline.datasets.cases import Case
from eval_pipeline.errors import InputError, counted, some
from eval_pipeline.hashing import hash_text
from eval_pipeline.progress import watcher
from eval_pipeline.stages import replies
from eval_pipeline.stages.flight import Flight
from eval_pipeline.stages.resuming import asked_under
from eval_pipeline.store.journal import Contents, Journal
from eval_pipeline.store.rows import Input
from eval_pipeline.store.tables import ANSWERS, CASES, DOCUMENTS, INPUTS, RETRIEVALS
from eval_pipeline.suite.model import Suite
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
        [case.case_id for case in staging.read(CASES) if case.suspended],
    )
    with notices.collecting() as noticed:
        try:
            results, modules = _ask_missing(flight, target, setup)
        except InputError as error:
            raise InputError(*map(Redactor(target.secrets()).error, error.problems)) from None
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
    flight: Flight, target: Target, setup: Setup
) -> tuple[list[Asked], dict[str, str]]:
    """A result for each case, in their order, and the hashes of the modules behind them."""
    earlier, results = _resumed(flight, setup.cases)
    versions = _versions(results.values())
    missing = [case for case in setup.cases if case.id not in results]
    inputs = asked_under(flight.staging.read(INPUTS), flight.staging.read(CASES))
    policy = _policy(flight.suite, target, setup, has_answers=bool(results))
    progress = watcher()
    progress.begin("answers", len(missing))
    with (
        target.open(setup) as put,
        flight.journal.writing(inputs, earlier) as journal,
        closing(ask_all(missing, put, policy)) as arriving,
    ):
        redactor = Redactor(target.secrets())  # Only now, as an app may load its keys on import.
        for raw in arriving:
            result = results[raw.case_id] = _fit_to_store(raw, redactor, timed=target.live)
            journal.note_modules(setup.modules.hashes)
            if result.reply is None:
                progress.errored(result.case_id, result.error or "")
            else:
                _require_version(result.reply, versions)
                journal.note_reply(result)
            progress.advance()
    return [results[case.id] for case in setup.cases], journal.modules


def _resumed(flight: Flight, cases: list[Case]) -> tuple[Contents, dict[str, Asked]]:
    """What the run being continued wrote down, and its results for these cases."""
    if flight.plan.resumed_journal is None:
        return Contents(), {}
    journal = Journal(flight.plan.resumed_journal)
    contents = journal.read()
    results = {case.id: kept for case in cases if (kept := contents.result(case.id))}
    notices.notice(
        f"Resumed run {journal.run_id[:8]}: kept {counted(len(results), 'answer')}, "
        f"and asked {counted(len(cases) - len(results), 'case')}."
    )
    return contents, results


def _policy(suite: Suite, target: Target, setup: Setup, *, has_answers: bool) -> Policy:
    may_be_down = target.live and not has_answers
    return Policy(
        concurrency=target.most_at_once(suite.concurrency),
        timeout=target.timeout,
        retries=target.retries,
        give_up_after=max(GIVE_UP_AFTER, suite.gate.max_errors + 1) if may_be_down else None,
        describe=setup.modules.placed,
    )


def _fit_to_store(result: Asked, redactor: Redactor, *, timed: bool) -> Asked:
    if result.reply is None:
        error = redactor.error(result.error or "")[:LONGEST_ERROR]
        return result._replace(error=error.encode(errors="replace").decode())
    fields = redactor.reply(result.reply.model_dump(exclude_none=True))
    if timed:
        fields["latency_ms"] = result.milliseconds
    return result._replace(reply=Reply.model_validate(fields))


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
