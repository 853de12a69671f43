"""What a run would call and pay, found without a call that could cost money."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from eval_pipeline import notices
from eval_pipeline.checks.attempts import Attempts
from eval_pipeline.checks.base import Check
from eval_pipeline.checks.rows import mean
from eval_pipeline.checks.scoring import judge_work
from eval_pipeline.datasets.cases import Case
from eval_pipeline.evaluator import Evaluator, Key, Question
from eval_pipeline.judges.base import Judge
from eval_pipeline.llm.ledger import Call, Ledger, Purpose, Spend, spend_by_role
from eval_pipeline.llm.model import DeferredError, Meter
from eval_pipeline.llm.prices import BATCH_SHARE
from eval_pipeline.reports.estimate import Estimate
from eval_pipeline.runs.snapshot import Snapshot
from eval_pipeline.runs.stage_evaluator import setup_of
from eval_pipeline.runs.stages.answers import journal_start, questions_of
from eval_pipeline.runs.stages.engine import retrievals
from eval_pipeline.runs.stages.rescores import rescorers
from eval_pipeline.runs.stages.scores import to_score
from eval_pipeline.runtime.calls import CallError
from eval_pipeline.store.record import Record
from eval_pipeline.store.tables import ANSWERS, NOTICES, RETRIEVALS, Tables
from eval_pipeline.suite.model import Suite
from eval_pipeline.targets.reply import Asked, Passage, Reply
from eval_pipeline.targets.rows import by_case

# Of a usual length, for a case of which no earlier run tells.
_ANSWER = "This sentence stands in for one that the target has not written yet. " * 3
_PASSAGES = [Passage(text=_ANSWER * 5)] * 3


class CallCounter(Evaluator):
    """An evaluator that makes no call which could cost money, and enters each in its ledger."""

    def ask_for_free(self, questions: Iterable[Question], cost_usd: float | None) -> list[Asked]:
        """Return the results that cost nothing. The user's code is priced at `cost_usd` a call."""
        ledger, model, results = self.meter.ledger, self._model, []
        if self.target.cost.is_unseen:
            for case, sample in questions:
                ledger.add(Call("target", case.id, sample, None, cost_usd=cost_usd))
            return []
        requests = self.enter_context(model.deferring()) if model else {}
        for question in questions:
            try:
                results.append(self._put(self._open(()).ask, question))
            except DeferredError:
                pass
            except CallError as error:
                results.append(Asked(question.case.id, question.sample, None, str(error)))
        if model:
            for request in (requests or model.to_confirm()).values():
                ledger.add(model.likely_call(request))
        return results

    def count_judging(self, work: Iterable[tuple[Sequence[Check], Attempts]], share: float) -> None:
        """Enter each call that scoring these would make, at that share of the usual price."""
        by_judge: dict[Judge, list[tuple[Purpose, Callable[[], object]]]] = defaultdict(list)
        for checks, attempts in work:
            for judge, tasks in judge_work(checks, attempts, self.panel, paid=True).items():
                by_judge[judge] += tasks.items()
        for judge, listed in by_judge.items():
            if (model := judge.model) is None:
                calls = [Call(*purpose) for purpose, _ in listed]
            else:
                _, requests = model.from_cache(listed)
                calls = [model.likely_call(request, share) for request in requests.values()]
                calls = calls or [*map(model.likely_call, model.to_confirm().values())]
            for call in calls:
                self.meter.ledger.add(call)


def estimate(snapshot: Snapshot, tables: Record) -> Estimate:
    suite, plan, ledger = snapshot.suite, snapshot.plan, Ledger()
    meter = Meter(snapshot.store.call_cache(), ledger, suite.prices, plan.fresh)
    guessed: set[Key] = set()
    with notices.collecting() as noticed:
        if "retrievals" in suite.target.stages and "answers" in plan.assets:
            free = suite.model_copy(update={"target": suite.target.with_free_retrieval()})
            snapshot = replace(snapshot, plan=plan.model_copy(update={"suite": free.portable()}))
            tables = tables.updated(retrievals(snapshot, tables))
        if "answers" in plan.assets:
            tables = tables.updated(_answers(snapshot, tables, meter, guessed))
    if suite.judging_cost:
        _count_judging(snapshot, tables, meter, guessed)
        noticed += [
            "Answers that are yet to be given count as new to the judge. It will be called "
            "less for each that repeats an earlier one, or makes no claim."
        ] * bool(guessed)
    if snapshot.baseline and {"answers", "confirmations"} <= {*plan.assets}:
        noticed.append("Cases that seem to have broken are asked again, which is not counted here.")
    notes = [*(row.text for row in tables[NOTICES]), *noticed]
    return Estimate(suite.name, spend_by_role(ledger.calls), suite.budget_usd, notes)


def total(suite: Suite, parts: list[Estimate], notes: list[str]) -> Estimate:
    """Of several runs."""
    spend = {}
    for role in dict.fromkeys(role for part in parts for role in part.spend):
        columns = zip(*(part.spend[role] for part in parts if role in part.spend), strict=True)
        spend[role] = Spend._make(None if None in own else round(sum(own), 10) for own in columns)
    told = dict.fromkeys([*notes, *(note for part in parts for note in part.notes)])
    return Estimate(suite.name, spend, suite.budget_usd, [*told])


def _evaluator(snapshot: Snapshot, tables: Record, meter: Meter) -> CallCounter:
    suite = snapshot.suite
    return CallCounter(suite.target, suite.judge_in_use, meter, setup_of(snapshot, tables), 1)


def _answers(snapshot: Snapshot, tables: Record, meter: Meter, guessed: set[Key]) -> Tables:
    """Answers are real where that is free. The others are stand-ins, and go into `guessed`."""
    runs = snapshot.store.records(snapshot.suite.name, ANSWERS, RETRIEVALS)
    earlier, questions = _Earlier(next(runs, snapshot.baseline)), questions_of(snapshot)
    known = journal_start(snapshot, tables).results(questions)
    with _evaluator(snapshot, tables, meter) as evaluator:
        missing = [question for key, question in questions.items() if key not in known]
        known |= {each.key: each for each in evaluator.ask_for_free(missing, earlier.cost_usd)}
    guessed.update(questions.keys() - known.keys())
    results = [known.get(key) or Asked(*key, earlier.reply(q.case)) for key, q in questions.items()]
    with notices.collecting():  # What stand-ins retrieved is nothing to remark on.
        answers, hits = evaluator.target.tables(results, evaluator.setup)
    return {ANSWERS: answers, RETRIEVALS: hits}


def _count_judging(snapshot: Snapshot, tables: Record, meter: Meter, guessed: set[Key]) -> None:
    checks, share = snapshot.suite.checks, BATCH_SHARE if snapshot.plan.batch else 1.0
    with _evaluator(snapshot, tables, meter) as evaluator:
        attempts = to_score(snapshot, tables, evaluator)
        real = {key: attempt for key, attempt in attempts.items() if key not in guessed}
        again = (work for each in rescorers(snapshot, tables) for work in each.outdated())
        work = [(checks, real), *(([check], old) for check, old in again)]
        evaluator.count_judging(work, share)
    with _evaluator(snapshot, tables, meter._replace(fresh=True)) as evaluator:
        attempts = to_score(snapshot, tables, evaluator)
        new = {key: attempt for key, attempt in attempts.items() if key in guessed}
        evaluator.count_judging([(checks, new)], share)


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
