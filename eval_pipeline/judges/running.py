"""Putting many things to a judge: from the cache, then several at a time or in batches."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from typing import TypeVar

from eval_pipeline.calling import GIVE_UP_AFTER, Called, Policy, call_all
from eval_pipeline.errors import InputError
from eval_pipeline.judges.claims import Claim, Judge
from eval_pipeline.judges.model import ModelJudge
from eval_pipeline.judges.options import OFFLINE_IDENTITY, JudgeChoice
from eval_pipeline.llm.ledger import Purpose
from eval_pipeline.llm.model import DeferredError, Meter, Request, serving

Value = TypeVar("Value")
Tasks = Mapping[Purpose, Callable[[], Value]]
"""Each puts one thing to the judge."""


class _Offline:
    """Its patterns are slow to compile, so it is imported at the first answer."""

    identity = OFFLINE_IDENTITY

    def claims(self, question: str, answer: str, context: Sequence[str]) -> list[Claim]:
        from eval_pipeline.judges.offline import OfflineJudge

        return OfflineJudge().claims(question, answer, context)


@contextmanager
def opened(choice: JudgeChoice, meter: Meter) -> Iterator[Judge]:
    if choice == "offline":
        yield _Offline()
    else:
        with closing((judge := ModelJudge(choice, meter)).model):
            yield judge


def require_batchable(choice: JudgeChoice) -> None:
    if choice == "offline" or choice.provider != "anthropic":
        raise InputError("--batch needs a Claude judge, such as judge: anthropic:claude-haiku-4-5.")


def from_cache(
    judge: ModelJudge, tasks: Tasks[Value]
) -> tuple[dict[Purpose, Value], dict[str, Request]]:
    """The results that need no call, and the requests that the other tasks would send."""
    done = {}
    with judge.model.deferring() as requests:
        for purpose in tasks:
            with suppress(DeferredError):
                done[purpose] = _perform(tasks, purpose)
    return done, requests


def judge_all(
    judge: Judge, tasks: Tasks[Value], concurrency: int, *, batch: bool = False
) -> Iterator[Called[Purpose, Value]]:
    """One result per task, as each finishes."""
    if not isinstance(judge, ModelJudge):
        yield from (Called(purpose, task()) for purpose, task in tasks.items())
        return
    options, model = judge.options, judge.model
    done, requests = from_cache(judge, tasks)
    yield from (Called(*result) for result in done.items())
    policy = Policy(concurrency, options.timeout, options.retries)
    if batch:
        from eval_pipeline.llm.batches import settle_in_batches

        settle_in_batches(model, requests, options.retries)
    else:
        policy = policy._replace(give_up_after=GIVE_UP_AFTER, room=model.meter.ledger.room)
    left = [purpose for purpose in tasks if purpose not in done]
    yield from call_all(left, lambda purpose: _perform(tasks, purpose), policy)


def _perform(tasks: Tasks[Value], purpose: Purpose) -> Value:
    with serving(purpose):
        return tasks[purpose]()
