"""Loading the user's code, and putting a case to it."""

import inspect
import time
from collections.abc import Iterator
from contextlib import contextmanager

from eval_pipeline.datasets.cases import Case
from eval_pipeline.messages.errors import InputError
from eval_pipeline.targets.base import Ask, notice_no_history
from eval_pipeline.targets.code import Code, Modules
from eval_pipeline.targets.python.callers import caller
from eval_pipeline.targets.python.event_loop import event_loop
from eval_pipeline.targets.python.returned import as_reply, awaited, is_pending
from eval_pipeline.targets.reply import Reply


@contextmanager
def asking(
    code: Code, modules: Modules, cases: list[Case], timeout: float, inputs: object = None
) -> Iterator[Ask]:
    """With `inputs`, the code is a function that builds the system from them."""
    with modules.loaded(code) as system, event_loop() as wait_for:
        if inputs:
            with modules.blamed():
                system = system(inputs)
                system = wait_for(system, None) if inspect.isawaitable(system) else system
        subject = f"what {code} returns" if inputs else str(code)
        variables = {name for case in cases for name in case.vars}
        with modules.blamed(but=InputError):
            call, no_history = caller(system, subject, variables)
        if no_history:
            notice_no_history(cases, subject, no_history)

        def ask(case: Case) -> Reply:
            started = time.perf_counter()
            if is_pending(value := call(case)):
                value = wait_for(awaited(value, started), timeout)
            return as_reply(value, started)

        yield ask
