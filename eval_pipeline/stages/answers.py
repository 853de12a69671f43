"""The stage that asks the target, whichever kind it is."""

from collections.abc import Iterable
from contextlib import closing
from functools import partial
from typing import NamedTuple

from eval_pipeline.datasets.cases import Case
from eval_pipeline.datasets.inputs import FILE
from eval_pipeline.datasets.renames import renames
from eval_pipeline.files.hashes import hash_text
from eval_pipeline.llm.cost import Cost
from eval_pipeline.llm.ledger import Ledger
from eval_pipeline.llm.model import Meter, Model
from eval_pipeline.messages import notices
from eval_pipeline.messages.errors import InputError, counted, some
from eval_pipeline.messages.progress import warn, watcher
from eval_pipeline.runs.resume import asked_under
from eval_pipeline.runs.spending import metering, target_model
from eval_pipeline.runs.state import RunState
from eval_pipeline.runtime.calls import GIVE_UP_AFTER, Policy, call_all
from eval_pipeline.runtime.garbage import no_collection
from eval_pipeline.runtime.redaction import Redactor
from eval_pipeline.stages.one_question import Question, put_to, to_store
from eval_pipeline.store.journal import Contents, Journal
from eval_pipeline.store.rows import Input
from eval_pipeline.store.tables import ANSWERS, CASES, DOCUMENTS, INPUTS, LAYOUT, RETRIEVALS
from eval_pipeline.suite.model import Suite
from eval_pipeline.targets.base import Target
from eval_pipeline.targets.code import Modules
from eval_pipeline.targets.reply import Asked, Reply
from eval_pipeline.targets.setup import Setup


class Work(NamedTuple):
    """All of a run's cases, or one shard's."""

    cases: list[Case]
    concurrency: int
    journal: Journal
    start: Contents
    """What the journal is to begin with."""
    known: Contents
    """What need not be asked again."""


def ask(flight: RunState) -> None:
    """Stage the answers, and the retrievals behind each."""
    with notices.collecting() as noticed:
        with metering(flight, "target") as meter:
            cases, start = flight.active_cases(), journal_start(flight)
            work = Work(cases, flight.suite.concurrency, flight.journal, start, start)
            results, modules = answer(flight, work, meter)
        stage_answers(flight, results, modules)
    flight.add_notices(noticed)


def stage_answers(flight: RunState, results: list[Asked], modules: dict[str, str]) -> None:
    staging = flight.staging
    answers, retrievals = flight.suite.target.tables(results, setup_of(flight, None))
    staging.write(RETRIEVALS, retrievals)
    staging.write(ANSWERS, answers)
    staging.write(LAYOUT, flight.suite.target.layout(flight.suite.cases))
    inputs = {row.input: row for row in staging.read(INPUTS)}
    inputs |= {row.input: row for row in _discovered(results, modules)}
    staging.write(INPUTS, list(inputs.values()))


def setup_of(flight: RunState, model: Model | None) -> Setup:
    suite, staging = flight.suite, flight.staging
    modules = Modules(suite.folder)
    modules.hashes |= flight.plan.modules
    hits = staging.read(RETRIEVALS)
    documents = staging.read(DOCUMENTS)
    former = flight.former_documents()
    return Setup(
        flight.active_cases(),
        suite.case_source,
        documents,
        flight.prompt(),
        [hit for hit in hits if hit.sample == 0],
        modules,
        [case.case_id for case in staging.read(CASES) if case.suspended],
        model,
        renames(former, {document.id: document.hash for document in documents}),
        flight.cache,
        flight.secrets,
        suite.corpus,
    )


@no_collection()
def questions_of(flight: RunState, cases: list[Case]) -> dict[tuple[str, int], Question]:
    samples = range(flight.suite.samples)
    return {(case.id, sample): Question(case, sample) for case in cases for sample in samples}


def journal_start(flight: RunState) -> Contents:
    """With all that the run being continued wrote down, so that this one can be continued too."""
    target = flight.target_with_secrets()
    inputs = asked_under(flight.staging.read(INPUTS), flight.staging.read(CASES), target)
    if flight.plan.resumed_journal is None:
        return Contents(inputs)
    journal = Journal(flight.plan.resumed_journal)
    contents, wanted = journal.read(), questions_of(flight, flight.active_cases()).keys()
    results = contents.results(wanted)
    left = {id for id, _ in wanted - results.keys()}
    notices.notice(
        f"Resumed run {journal.run_id[:8]}: kept {counted(len(results), 'answer')}, "
        f"and asked {counted(len(left), 'case')}."
    )
    return Contents(inputs, contents.modules, contents.replies)


def answer(flight: RunState, work: Work, meter: Meter) -> tuple[list[Asked], dict[str, str]]:
    """A result for each case and sample, in order, and the hashes of the modules behind them."""
    target = flight.target_with_secrets()
    with target_model(flight.suite, meter) as model:
        try:
            return _ask_missing(flight, work, target, setup_of(flight, model), meter.ledger)
        except InputError as error:
            raise InputError(*map(Redactor(target.secrets()).error, error.problems)) from None


def _ask_missing(
    flight: RunState, work: Work, target: Target, setup: Setup, ledger: Ledger
) -> tuple[list[Asked], dict[str, str]]:
    questions = questions_of(flight, work.cases)
    results = work.known.results(questions)
    versions = _versions(results.values())
    missing = [question for key, question in questions.items() if key not in results]
    policy = policy_for(flight.suite, target, setup, ledger, has_answers=bool(results))
    policy = policy._replace(concurrency=min(policy.concurrency, work.concurrency))
    watch_spend = target.cost == Cost.OWN_CODE and ledger.budget is not None
    progress = watcher()
    progress.begin("answers", len(missing))
    with (
        target.open(setup) as put,
        work.journal.writing(work.start) as journal,
        closing(call_all(missing, partial(put_to, target, put, ledger), policy)) as arriving,
    ):
        redactor = Redactor(target.secrets())  # Only now, as an app may load its keys on import.
        for called in arriving:
            result = to_store(called, target, redactor)
            results[result.case_id, result.sample] = result
            journal.note_modules(setup.modules.hashes)
            if result.reply is None:
                progress.errored(result.case_id, result.error or "")
            else:
                _require_version(result.reply, versions)
                journal.note_reply(result)
                if watch_spend and result.reply.cost_usd is None:
                    watch_spend = False
                    warn(
                        "The target reports no cost_usd, so its own spend is unknown, and "
                        "budget_usd does not hold it back."
                    )
            if not called.hurried:
                journal.flush()
            progress.advance()
    return [results[key] for key in questions], work.known.modules | journal.modules


def policy_for(
    suite: Suite, target: Target, setup: Setup, ledger: Ledger, *, has_answers: bool
) -> Policy:
    may_be_down = target.live and not has_answers
    policy = Policy(
        concurrency=target.most_at_once(suite.concurrency),
        timeout=target.timeout,
        retries=target.retries,
        give_up_after=max(GIVE_UP_AFTER, suite.gate.max_errors + 1) if may_be_down else None,
        describe=setup.modules.placed,
    )
    return policy._replace(room=ledger.room) if target.cost else policy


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
        notices.notice(
            f"The answers are from several models: {some(models)}. --fresh replaces cached ones."
        )
    if len(versions) > 1:
        notices.notice(f"The target's version changed during the run: {some(versions)}.")
    return inputs
