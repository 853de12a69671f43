"""Putting the cases to a target, several at a time."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, as_completed

from eval_pipeline.datasets.cases import Case
from eval_pipeline.errors import described
from eval_pipeline.progress import watcher
from eval_pipeline.targets.replies import Answer


class TargetError(Exception):
    """A case could not be answered. The message goes into its error row as it is."""


def ask_all(cases: list[Case], ask: Callable[[Case], str], concurrency: int) -> list[Answer]:
    """One row per case, in the order of the cases. A case that raises is an error row."""

    def attempt(case: Case) -> Answer:
        started = time.perf_counter()
        try:
            answer = ask(case)
        except (Exception, SystemExit) as error:
            reason = str(error) if isinstance(error, TargetError) else described(error)
            return Answer(case.id, 0, error=reason)
        return Answer(case.id, 0, answer, latency_ms=(time.perf_counter() - started) * 1000)

    progress = watcher()
    progress.begin("answers", len(cases))
    pool = ThreadPoolExecutor(concurrency)
    try:
        futures = [pool.submit(attempt, case) for case in cases]
        for future in as_completed(futures):
            row = future.result()
            if row.error is not None:
                progress.errored(row.case_id, row.error)
            progress.advance()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    return [future.result() for future in futures]
