"""From what a user calls a run to its record."""

from eval_pipeline.files.text import shown
from eval_pipeline.messages.errors import InputError
from eval_pipeline.store.baseline import read_baseline
from eval_pipeline.store.record import Record
from eval_pipeline.store.store import Store
from eval_pipeline.suite.model import Suite


def baseline_of(suite: Suite) -> Record | None:
    baseline = read_baseline(suite.baseline_path)
    if baseline and baseline.run.suite != suite.name:
        raise InputError(
            f'{shown(suite.baseline_path)}: this is the baseline of "{baseline.run.suite}", not '
            f'of "{suite.name}". Delete it, then run and promote.'
        )
    return baseline


def no_baseline(suite: Suite) -> str:
    return (
        f"{shown(suite.baseline_path)}: there is no baseline yet. "
        "Run the suite, and accept the result with `eval-pipeline promote`."
    )


def find_run(suite: Suite, reference: str) -> Record:
    """`reference` is an id, a unique prefix of one, `latest` or `baseline`."""
    if reference == "baseline":
        record, absent = baseline_of(suite), no_baseline(suite)
    elif reference == "latest":
        record = Store(suite.store_path).latest(suite.name)
        absent = f'The suite "{suite.name}" has no runs yet. Start one with `eval-pipeline run`.'
    else:
        record = Store(suite.store_path).find(reference)
        absent = f'There is no run "{reference}". `eval-pipeline history` lists them.'
    if record is None:
        raise InputError(absent)
    return record


def reference_of(suite: Suite, record: Record) -> Record | None:
    """What a run is read against, unless the user says: the baseline, or what stood in for it."""
    run = record.run
    stand_in = Store(suite.store_path).find(run.baseline_run_id or "") if run.against else None
    return stand_in or baseline_of(suite)
