"""The project's persistent Dagster instance, which `run` writes to and `ui` opens."""

import re
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import dagster as dg

from eval_pipeline.dag.spreading import RUN_TAG
from eval_pipeline.errors import InputError
from eval_pipeline.files.atomic import write_atomically
from eval_pipeline.store.staging import sweep_killed
from eval_pipeline.store.store import Store

_SETTINGS = b"telemetry:\n  enabled: false\nnux:\n  enabled: false\n"
# Capturing output would take the terminal away from the progress display.
_IN_THIS_PROCESS = {
    "compute_logs": {
        "module": "dagster._core.storage.noop_compute_log_manager",
        "class": "NoOpComputeLogManager",
    }
}


def dagster_home(store: Store) -> Path:
    return store.root / "dagster"


@contextmanager
def project_instance(store: Store) -> Iterator[dg.DagsterInstance]:
    home = dagster_home(store)
    if found := re.search(r"\?|%[0-9a-fA-F]{2}", str(home)):
        raise InputError(
            f"{store.root}: Dagster reads this path as a URL, and would misread the {found[0]} in "
            "it. Name another folder as the suite's store."
        )
    store.create()
    # Two first starts at once, or one that is killed, can leave the databases unopenable. So they
    # are made under a lock, and moved into place when they are whole.
    with store.lock("dagster"):
        if not home.exists():
            fresh = store.root / "dagster.partial"
            shutil.rmtree(fresh, ignore_errors=True)
            write_atomically(fresh / "dagster.yaml", _SETTINGS)
            _open(fresh).dispose()
            fresh.rename(home)
        instance = _open(home)
    with instance:
        for run_id in sweep_killed(store):
            tagged = instance.get_runs(dg.RunsFilter(tags={RUN_TAG: run_id}))
            run = instance.get_run_by_id(run_id) or next(iter(tagged), None)
            if run and not run.is_finished:
                instance.report_run_failed(run, "The process of this run was killed.")
        yield instance


@contextmanager
def kept_open(store: Store, run_id: str) -> Iterator[None]:
    """Dagster connects for each event, and SQLite tidies its files whenever the last one leaves."""
    with ExitStack() as stack:
        for name in ("index", run_id):
            if (folder := dagster_home(store) / "history" / "runs").is_dir():
                idle = stack.enter_context(closing(sqlite3.connect(folder / f"{name}.db")))
                with suppress(sqlite3.OperationalError):  # It is busy; this only saves time.
                    idle.execute("PRAGMA journal_mode = WAL")
                    idle.execute("SELECT count(*) FROM sqlite_master")
        yield


def _open(home: Path) -> dg.DagsterInstance:
    instance = dg.DagsterInstance.local_temp(str(home), overrides=_IN_THIS_PROCESS)
    # Each database is created when it is first read.
    instance.get_runs(limit=1)
    instance.get_asset_keys(limit=1)
    instance.all_instigator_state()
    return instance
