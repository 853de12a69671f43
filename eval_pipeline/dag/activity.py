"""Whether a run of a suite is going on, in Dagster or in any process that shares its store."""

import time
from datetime import datetime

import dagster as dg

from eval_pipeline.dag.assets.graph import job_name
from eval_pipeline.dag.assets.options import EXPERIMENT_TAG, VERDICT_TAG
from eval_pipeline.runs.state import plans_in_flight
from eval_pipeline.store.store import Store
from eval_pipeline.suite.model import Suite

SILENT_SECONDS = 120
"""Dagster keeps a killed run as started for ever. One with no step at work is dead after this."""

_Status = dg.DagsterRunStatus
_UNFINISHED = [
    *(_Status.QUEUED, _Status.NOT_STARTED, _Status.STARTING, _Status.STARTED, _Status.CANCELING)
]


def is_active(instance: dg.DagsterInstance, suite: Suite) -> bool:
    runs = instance.get_runs(dg.RunsFilter(statuses=_UNFINISHED))
    return _at_work(suite) or any(_holds(run, suite) and _alive(instance, run) for run in runs)


def was_lost(instance: dg.DagsterInstance, tags: dict[str, str]) -> bool:
    """Whether the run with these tags died from outside. Ask only when none is active."""
    runs = instance.get_runs(dg.RunsFilter(tags=tags), limit=1)
    return any(
        not run.is_finished or run.tags.get("dagster/failure_reason") == "UNEXPECTED_TERMINATION"
        for run in runs
    )


def failed_since(instance: dg.DagsterInstance, suite: Suite, when: datetime) -> bool:
    """Whether a run of the project's assets that began later has left them red."""
    later = instance.get_runs(dg.RunsFilter(statuses=[_Status.FAILURE], created_after=when))
    own = (run for run in later if _holds(run, suite) and EXPERIMENT_TAG not in run.tags)
    return any(run.tags.get(VERDICT_TAG) == "unjudged" for run in own)


def _at_work(suite: Suite) -> bool:
    runs = plans_in_flight(Store(suite.store_path))
    return any(plan.suite["name"] == suite.name and staging.in_use for plan, staging in runs)


def _holds(run: dg.DagsterRun, suite: Suite) -> bool:
    selected = {key.path[0] for key in run.asset_selection or ()}
    return run.job_name == job_name(suite) or suite.slug in selected


def _alive(instance: dg.DagsterInstance, run: dg.DagsterRun) -> bool:
    events = instance.get_records_for_run(run.run_id, limit=1, ascending=False).records
    heard = [event.timestamp for event in events] or [
        record.create_timestamp.timestamp()
        for record in instance.get_run_records(dg.RunsFilter(run_ids=[run.run_id]))
    ]
    return run.status == _Status.QUEUED or time.time() - max(heard, default=0) < SILENT_SECONDS
