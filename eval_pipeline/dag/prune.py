"""Pruning Dagster's own history, which for a small suite is most of the store."""

from collections.abc import Collection, Iterable
from datetime import datetime
from functools import partial

import dagster as dg

from eval_pipeline.dag import decisions
from eval_pipeline.dag.assets.graph import job_name
from eval_pipeline.dag.assets.options import RUN_TAG
from eval_pipeline.dag.experiments import job_names
from eval_pipeline.dag.instance import dagster_home, project_instance
from eval_pipeline.store.store import Store, run_id_of
from eval_pipeline.suite.model import Suite

_OVER = [dg.DagsterRunStatus.SUCCESS, dg.DagsterRunStatus.FAILURE, dg.DagsterRunStatus.CANCELED]


def forget_runs(suite: Suite, dropped: Collection[str], before: datetime, *, dry: bool) -> int:
    """Those `dropped`, and those of the suite's jobs from `before` that the store does not have.

    Gives the bytes that this frees.
    """
    store = Store(suite.store_path)
    size = _drop_events(store, dropped, dry)  # First, to make room for the rest.
    stored = set(map(run_id_of, store.run_names())).difference(dropped)
    with project_instance(store) as instance:
        old = partial(dg.RunsFilter, statuses=_OVER, created_before=before)
        others = {
            run.run_id
            for name in (job_name(suite), *job_names(suite), *decisions.job_names(suite))
            for run in instance.get_runs(old(job_name=name))
            if run.tags.get(RUN_TAG, run.run_id) not in stored
        }
        if dropped:
            others.update(instance.get_run_ids(dg.RunsFilter(tags={RUN_TAG: list(dropped)})))
        size += _drop_events(store, others.difference(dropped), dry)
        for run_id in () if dry else filter(instance.has_run, others.union(dropped)):
            instance.delete_run(run_id)
            _drop_events(store, [run_id], dry)
    return size


def _drop_events(store: Store, run_ids: Iterable[str], dry: bool) -> int:
    """Dagster would empty a run's database, but leave the file."""
    folder, size = dagster_home(store) / "history" / "runs", 0
    for file in (folder / f"{id}.db{end}" for id in run_ids for end in ("", "-wal", "-shm")):
        if file.exists():
            size += file.stat().st_size
            if not dry:
                file.unlink()
    return size
