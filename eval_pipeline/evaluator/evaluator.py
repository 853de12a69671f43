"""Asking some cases again, and scoring the new answers."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import partial

from eval_pipeline.checks.attempts import attempts_of
from eval_pipeline.checks.base import Check
from eval_pipeline.checks.scoring import score_all
from eval_pipeline.llm.model import Meter
from eval_pipeline.messages import notices
from eval_pipeline.messages.errors import InputError
from eval_pipeline.messages.progress import Progress, watching
from eval_pipeline.runs.spending import target_model
from eval_pipeline.runtime.calls import call_all
from eval_pipeline.runtime.redaction import Redactor
from eval_pipeline.stages.answers import policy_for
from eval_pipeline.stages.one_question import Question, put_to, to_store
from eval_pipeline.store.rows import Confirmation
from eval_pipeline.suite.model import Suite
from eval_pipeline.targets.base import Target
from eval_pipeline.targets.reply import Asked, Reply
from eval_pipeline.targets.setup import Setup

Wanted = Mapping[tuple[str, int], Sequence[Check]]
"""By case and sample: the checks to score it by."""
Repeat = Callable[[Wanted], list[Confirmation]]


@contextmanager
def repeating(suite: Suite, target: Target, setup: Setup, meter: Meter) -> Iterator[Repeat]:
    """The target is opened once, however often the function is called."""
    cases = {case.id: case for case in setup.cases}
    texts = {document.id: document.text for document in setup.documents}
    policy = policy_for(suite, target, setup, meter.ledger, has_answers=True)

    def repeat(wanted: Wanted) -> list[Confirmation]:
        # The engine's retrieval does not vary, so its model is not paid to show that.
        results = {key: Asked(*key, Reply()) for key in wanted}
        questions = [
            Question(cases[id], sample)
            for (id, sample), checks in wanted.items()
            if target.must_answer(only_ranks=all(check.only_ranks for check in checks))
        ]
        redactor = Redactor(target.secrets())
        with closing(
            call_all(questions, partial(put_to, target, put, meter.ledger), policy)
        ) as calls:
            results |= {
                (r.case_id, r.sample): r for r in (to_store(c, target, redactor) for c in calls)
            }
        rows: list[Confirmation] = []
        with watching(Progress()), notices.collecting():
            answers, hits = target.tables(list(results.values()), setup)
            attempts = attempts_of(judge, setup.cases, answers, hits, texts, None, setup.secrets)
            said = {row[:2]: row.answer for row in answers}
            names = {key: {check.label for check in checks} for key, checks in wanted.items()}
            for check in suite.checks:
                own = {
                    key: attempts[key]
                    for key, checks in wanted.items()
                    if check.label in names[key]
                }
                own = {key: attempt for key, attempt in own.items() if check.covers(attempt.case)}
                scores = (
                    score_all([check], own, judge, suite.concurrency, batch=False) if own else []
                )
                rows += (Confirmation(*row[:5], row.reason, said[row[:2]]) for row in scores)
        return rows

    try:
        with (
            target_model(suite, meter) as model,
            target.open(setup._replace(model=model)) as put,
            suite.judge_in_use.open(meter) as judge,
        ):
            yield repeat
    except InputError as error:
        raise InputError(*map(Redactor(target.secrets()).error, error.problems)) from None
