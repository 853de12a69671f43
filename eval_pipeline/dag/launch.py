"""Materializing a suite's assets in this process."""

import sys
import uuid
from collections.abc import Sequence
from contextlib import redirect_stdout

from eval_pipeline.reports.result import Result
from eval_pipeline.stages.flight import Flight, Request
from eval_pipeline.stages.graph import graph
from eval_pipeline.stages.start import start
from eval_pipeline.store.store import Store
from eval_pipeline.suite.model import Suite


def launch(
    suite: Suite,
    trigger: str,
    overrides: Sequence[str] = (),
    *,
    fresh: bool = False,
    resume: bool = False,
) -> Result:
    """`overrides` are those that `suite` was loaded with."""
    store = Store(suite.store_path)
    store.create()
    request = Request(
        run_id=str(uuid.uuid4()),
        trigger=trigger,
        assets=list(graph(suite)),
        fresh=fresh,
        resume=resume,
        overrides=[override.partition("=")[0].strip() for override in overrides],
    )
    flight = Flight(store, request.run_id, lambda: suite)
    # What the user's own code prints must not end up among the results.
    with flight.staging.owned(), redirect_stdout(sys.stderr):
        # Before Dagster is imported, so that bad input is refused at once and leaves no run.
        start(flight, suite, request)
        _materialize(suite, store, request)
    record = store.find(request.run_id)
    assert record is not None
    return Result.stored(store, record.run)


def _materialize(suite: Suite, store: Store, request: Request) -> None:
    import dagster as dg

    from eval_pipeline.dag.assets import TRIGGER_TAG
    from eval_pipeline.dag.definitions import job_name, suite_definitions
    from eval_pipeline.dag.instance import project_instance

    job = suite_definitions(suite, lambda: suite).resolve_job_def(job_name(suite))
    with project_instance(store) as instance:
        try:
            job.execute_in_process(
                instance=instance,
                run_id=request.run_id,
                tags={TRIGGER_TAG: request.trigger},
                run_config={"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}},
            )
        except dg.DagsterExecutionInterruptedError as error:
            raise KeyboardInterrupt from error
        except dg.Failure as failure:
            raise (failure.__cause__ or failure) from None
