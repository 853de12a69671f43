"""The project's persistent Dagster instance, which `run` writes to and `ui` opens."""

import re
import shutil
import sqlite3
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import dagster as dg
import yaml

from eval_pipeline.dag.assets.options import RUN_TAG
from eval_pipeline.dag.event_log import EventLog
from eval_pipeline.errors import InputError, UnfinishedError, causes, clipped, described
from eval_pipeline.files.text import shown
from eval_pipeline.files.writing import write_atomically
from eval_pipeline.progress import warn
from eval_pipeline.store.staging import sweep_killed
from eval_pipeline.store.store import Store

SUITES_VARIABLE = "EVAL_PIPELINE_SUITES"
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
def project_instance(
    store: Store, *, keeps_connections: bool = False
) -> Iterator[dg.DagsterInstance]:
    """`keeps_connections` is for a run whose steps are all in this process."""
    home = dagster_home(store)
    if found := re.search(r"\?|%[0-9a-fA-F]{2}", str(home)):
        raise InputError(
            f"{store.root}: Dagster reads this path as a URL, and would misread the {found[0]} in "
            "it. Name another folder as the suite's store."
        )
    store.create()
    with store.lock("dagster"):
        try:
            instance = _whole(home, keeps_connections)
        except Exception as error:
            if not _is_damage(error):
                raise
            warn(_set_aside(home))
            instance = _whole(home, keeps_connections)
    try:
        with instance:
            for run_id in sweep_killed(store):
                tagged = instance.get_runs(dg.RunsFilter(tags={RUN_TAG: run_id}))
                run = instance.get_run_by_id(run_id) or next(iter(tagged), None)
                if run and not run.is_finished:
                    instance.report_run_failed(run, "The process of this run was killed.")
            yield instance
    except Exception as error:
        if isinstance(error, InputError) or not _is_damage(error):
            raise
        with store.lock("dagster"):
            raise UnfinishedError(f"{_set_aside(home)} Run the command again.") from None


def _whole(home: Path, keeps_connections: bool) -> dg.DagsterInstance:
    """Two first starts at once, or one that is killed, can leave the databases unopenable. So they
    are made under a lock, and moved into place when they are whole."""
    if not home.exists():
        fresh = home.with_suffix(".partial")
        shutil.rmtree(fresh, ignore_errors=True)
        write_atomically(fresh / "dagster.yaml", _SETTINGS)
        _open(fresh).dispose()
        fresh.rename(home)
    try:
        return _open(home, keeps_connections)
    except (yaml.YAMLError, UnicodeError, dg.DagsterInvalidConfigError) as error:
        raise InputError(
            f"{shown(home / 'dagster.yaml')}: Dagster cannot read it. Mend it, or delete it. "
            f"{clipped(described(error))}"
        ) from None


def _is_damage(error: BaseException) -> bool:
    """Whether a database is no longer whole. One that is busy or full is."""
    return any(
        isinstance(link, sqlite3.DatabaseError)
        and re.search(r"malformed|not a database|no such (table|column)", str(link))
        for link in causes(error)
    )


def _set_aside(home: Path) -> str:
    """Gives what to tell the user."""
    aside = home.with_suffix(f".damaged-{uuid.uuid4().hex[:8]}")
    with suppress(FileNotFoundError):  # Another process was first.
        home.rename(aside)
    return (
        f"Dagster's history was damaged, and starts anew. No run is lost from the store. The old "
        f"files are in {shown(aside)}, which can be deleted."
    )


def _open(home: Path, keeps_connections: bool = False) -> dg.DagsterInstance:
    overrides: dict[str, Any] = {**_IN_THIS_PROCESS}
    settings = home / "dagster.yaml"
    # The user may have named another storage there.
    if keeps_connections and not (settings.is_file() and b"storage" in settings.read_bytes()):
        overrides["event_log_storage"] = {
            "module": EventLog.__module__,
            "class": EventLog.__name__,
            "config": {"base_dir": str(home / "history" / "runs")},
        }
    instance = dg.DagsterInstance.local_temp(str(home), overrides=overrides)
    # Each database is created when it is first read.
    instance.get_runs(limit=1)
    instance.get_asset_keys(limit=1)
    instance.all_instigator_state()
    return instance
