"""Putting cases to a target: several at a time, with a time limit and bounded retries."""

import threading
import time
from collections import deque
from collections.abc import Callable, Generator
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from typing import NamedTuple

from eval_pipeline.datasets.cases import Case
from eval_pipeline.errors import described
from eval_pipeline.targets.base import Ask
from eval_pipeline.targets.reply import Reply, TargetError

FIRST_WAIT_SECONDS = 0.5
LONGEST_WAIT_SECONDS = 120.0


class Policy(NamedTuple):
    concurrency: int
    timeout: float
    retries: int
    give_up_after: int | None = None
    """Ask no more cases once this many have failed and none has succeeded."""
    describe: Callable[[BaseException], str] = described


class Asked(NamedTuple):
    case_id: str
    reply: Reply | None
    error: str | None = None
    attempts: int = 1
    milliseconds: float | None = None
    """How long the last attempt took."""


@dataclass(eq=False)
class _Attempt:
    case: Case
    number: int = 1
    wait: float = 0.0


def ask_all(cases: list[Case], ask: Ask, policy: Policy) -> Generator[Asked, None, None]:
    """One result per case, as each finishes.

    A thread cannot be stopped, so a call that overruns is left behind and a new thread takes its
    place. The threads are daemons, so that such a call does not keep the process alive.
    """
    todo: SimpleQueue[_Attempt | None] = SimpleQueue()
    done: SimpleQueue[tuple[_Attempt, Reply | TargetError, float]] = SimpleQueue()
    closed = threading.Event()
    deadlines: dict[_Attempt, float] = {}
    waiting, threads, answered, failed = deque(cases), 0, 0, 0

    def work() -> None:
        while (attempt := todo.get()) and not closed.wait(attempt.wait):
            started = time.perf_counter()
            outcome = _try(ask, attempt.case, policy)
            done.put((attempt, outcome, (time.perf_counter() - started) * 1000))

    def add_thread() -> None:
        nonlocal threads
        threads += 1
        threading.Thread(target=work, name="eval-pipeline-ask", daemon=True).start()

    def submit(attempt: _Attempt) -> None:
        deadlines[attempt] = time.monotonic() + attempt.wait + policy.timeout
        todo.put(attempt)

    try:
        for _ in range(min(policy.concurrency, len(cases))):
            add_thread()
        while waiting or deadlines:
            while waiting and len(deadlines) < policy.concurrency:
                submit(_Attempt(waiting.popleft()))
            try:
                patience = max(min(deadlines.values()) - time.monotonic(), 0)
                attempt, outcome, milliseconds = done.get(timeout=patience)
            except Empty:
                attempt, outcome = (
                    min(deadlines, key=deadlines.__getitem__),
                    timed_out(policy.timeout),
                )
                add_thread()
            if deadlines.pop(attempt, None) is None:
                continue  # It was given up on, and has come back after all.
            if isinstance(outcome, Reply):
                answered += 1
                yield Asked(attempt.case.id, outcome, None, attempt.number, milliseconds)
            elif outcome.retry and attempt.number <= policy.retries:
                wait = max(FIRST_WAIT_SECONDS * 2 ** (attempt.number - 1), outcome.wait or 0)
                submit(_Attempt(attempt.case, attempt.number + 1, min(wait, LONGEST_WAIT_SECONDS)))
            else:
                failed += 1
                yield Asked(attempt.case.id, None, str(outcome), attempt.number)
                while waiting and not answered and failed == policy.give_up_after:
                    reason = f"not asked, because the first {failed} cases all failed."
                    yield Asked(waiting.popleft().id, None, reason, attempts=0)
    finally:
        closed.set()
        for _ in range(threads):
            todo.put(None)


def timed_out(seconds: float) -> TargetError:
    return TargetError(
        f"no reply within {seconds:g} s. Raise timeout, or lower concurrency.", retry=True
    )


def _try(ask: Ask, case: Case, policy: Policy) -> Reply | TargetError:
    try:
        return ask(case)
    except TargetError as error:
        return error
    except (
        BaseException
    ) as error:  # Also sys.exit() and a cancelled task, which must not end the run.
        return TargetError(policy.describe(error), retry=True)
