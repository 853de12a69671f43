"""What a run would call and pay, found without a call that could cost money."""

from contextlib import ExitStack, suppress

from eval_pipeline.checks.metrics import mean
from eval_pipeline.checks.rows import Score
from eval_pipeline.checks.scoring import judge_tasks
from eval_pipeline.datasets.cases import Case
from eval_pipeline.judges.base import Tasks
from eval_pipeline.judges.model import ModelJudge
from eval_pipeline.llm.cost import Cost
from eval_pipeline.llm.ledger import Call, Ledger, spend_by_role
from eval_pipeline.llm.model import DeferredError, Meter, serving
from eval_pipeline.llm.prices import BATCH_SHARE
from eval_pipeline.messages import notices
from eval_pipeline.reports.estimate import Estimate
from eval_pipeline.runs.spending import target_model
from eval_pipeline.runs.state import RunState
from eval_pipeline.runtime.calls import CallError
from eval_pipeline.stages import answers as asking
from eval_pipeline.stages import engine
from eval_pipeline.stages.one_question import put_to
from eval_pipeline.stages.rescores import outdated
from eval_pipeline.stages.scores import to_score
from eval_pipeline.store.record import Record
from eval_pipeline.store.tables import ANSWERS, RETRIEVALS
from eval_pipeline.targets.reply import Asked, Passage, Reply
from eval_pipeline.targets.rows import Answer, Retrieval, by_case

# Of a usual length, for a case of which no earlier run tells.
_ANSWER = "This sentence stands in for one that the target has not written yet. " * 3
_PASSAGES = [Passage(text=_ANSWER * 5)] * 3

Keys = set[tuple[str, int]]


def estimate(flight: RunState) -> Estimate:
    suite, staging, ledger = flight.suite, flight.staging, Ledger()
    meter = Meter(flight.store.call_cache(), ledger, suite.prices, flight.plan.fresh)
    guessed: Keys = set()
    with notices.collecting() as noticed:
        if "answers" in flight.plan.assets:
            answers, retrievals = _answers(flight, meter, guessed)
            staging.write(ANSWERS, answers)
            staging.write(RETRIEVALS, retrievals)
        else:
            answers, retrievals = staging.read(ANSWERS), staging.read(RETRIEVALS)
    if suite.judge.hosted:
        known = [row for row in answers if (row.case_id, row.sample) not in guessed]
        unknown = [row for row in answers if (row.case_id, row.sample) in guessed]
        entered: set[str] = set()
        _judge(flight, meter, known, retrievals, entered)
        if flight.baseline:
            _judge_baseline(flight, meter, flight.baseline, entered)
        _judge(flight, meter._replace(fresh=True), unknown, retrievals, set())
        if unknown and any(check.judged for check in suite.checks):
            noticed.append(
                "Answers that are yet to be given count as new to the judge. It will be called "
                "less for each that repeats an earlier one, or makes no claim."
            )
    if (
        "confirmations" in flight.plan.assets
        and flight.baseline
        and "answers" in flight.plan.assets
    ):
        noticed.append("Cases that seem to have broken are asked again, which is not counted here.")
    notes = [*flight.plan.notices, *noticed]
    return Estimate(suite.name, spend_by_role(ledger.calls), suite.budget_usd, notes)


def _answers(flight: RunState, meter: Meter, guessed: Keys) -> tuple[list[Answer], list[Retrieval]]:
    """Real ones where they are free. The others are stand-ins, and are added to `guessed`."""
    target, ledger = flight.suite.target, meter.ledger
    if "retrievals" in target.stages:
        _retrieve(flight)
    earlier = _Earlier(
        next(flight.store.records(flight.suite.name, ANSWERS, RETRIEVALS), flight.baseline)
    )
    with target_model(flight.suite, meter) as model, ExitStack() as stack:
        setup = asking.setup_of(flight, model)
        questions = asking.questions_of(flight, setup.cases)
        results = asking.journal_start(flight).results(questions)
        put = None if target.cost == Cost.OWN_CODE else stack.enter_context(target.open(setup))
        requests = stack.enter_context(model.deferring()) if model else {}
        for key, question in questions.items():
            if key in results:
                continue
            if put is None:
                ledger.add(Call("target", *key, None, cost_usd=earlier.cost_usd))
            else:
                try:
                    results[key] = put_to(target, put, ledger, question)
                except DeferredError:
                    pass
                except CallError as error:
                    results[key] = Asked(*key, None, str(error))
            if key not in results:
                results[key] = Asked(*key, earlier.reply(question.case))
                guessed.add(key)
        for request in requests.values():
            assert model is not None
            ledger.add(model.likely_call(request))
    with notices.collecting():  # What stand-ins retrieved is nothing to remark on.
        return target.tables([results[key] for key in questions], setup)


def _retrieve(flight: RunState) -> None:
    free = flight.suite.target.with_free_retrieval()
    flight.suite = flight.suite.model_copy(update={"target": free})
    engine.retrievals(flight)


class _Earlier:
    """What an earlier run suggests that the target will do."""

    def __init__(self, record: Record | None) -> None:
        answers = record[ANSWERS] if record else []
        self._answers = {row.case_id: row for row in answers if row.error is None}
        self._hits = by_case(record[RETRIEVALS] if record else [])
        self.cost_usd = mean([row.cost_usd for row in answers if row.cost_usd is not None])

    def reply(self, case: Case) -> Reply:
        if (row := self._answers.get(case.id)) is None:
            return Reply(answer=_ANSWER, retrieved=_PASSAGES)
        hits = self._hits.get((case.id, row.sample), [])
        passages = [Passage(id=hit.source_id, text=hit.text or _PASSAGES[0].text) for hit in hits]
        return Reply(answer=row.answer, retrieved=None if row.retrieved is None else passages)


def _judge(
    flight: RunState, meter: Meter, answers: list[Answer], hits: list[Retrieval], entered: set[str]
) -> None:
    with flight.suite.judge.open(meter) as judge:
        assert isinstance(judge, ModelJudge)
        tasks = judge_tasks(flight.suite.checks, to_score(flight, judge, answers, hits))
        _enter(flight, meter, judge, tasks, entered)


def _judge_baseline(flight: RunState, meter: Meter, baseline: Record, entered: set[str]) -> None:
    with flight.suite.judge.open(meter) as judge:
        assert isinstance(judge, ModelJudge)
        for check, _, attempts in outdated(flight, judge, baseline):
            _enter(flight, meter, judge, judge_tasks([check], attempts or {}), entered)


def _enter(
    flight: RunState, meter: Meter, judge: ModelJudge, tasks: Tasks[Score], entered: set[str]
) -> None:
    share = BATCH_SHARE if flight.plan.batch else 1.0
    with judge.model.deferring() as requests:
        for purpose, task in tasks.items():
            with suppress(DeferredError), serving(purpose):
                task()
    for request in requests.values():
        if request.key not in entered:
            entered.add(request.key)
            meter.ledger.add(judge.model.likely_call(request, share))
