"""Which runs may become the baseline."""

from eval_pipeline.gate.comparison import errors
from eval_pipeline.messages.errors import InputError
from eval_pipeline.store.record import Record
from eval_pipeline.store.rows import REFERENCE_TRIGGERS
from eval_pipeline.store.tables import METRICS


def require_suite(record: Record, suite: str) -> None:
    run = record.run
    if run.suite != suite:
        raise InputError(
            f'Run {run.run_id[:8]} is from the suite "{run.suite}", not "{suite}". '
            "Name that suite's file with --suite."
        )


def require_promotable(record: Record, suite: str) -> None:
    """Failing checks are no obstacle: a baseline records what is, not what should be."""
    require_suite(record, suite)
    refusal = f"Run {record.run.run_id[:8]} cannot be promoted"
    if overrides := record.run.overrides:
        raise InputError(
            f"{refusal}: it was made with --set {', '.join(overrides)}, so the suite file does not "
            "describe it. Put the setting in the file, and run again."
        )
    if record.run.trigger in REFERENCE_TRIGGERS:
        raise InputError(
            f"{refusal}: it belongs to --against-ref or try-upgrade, which test other files and "
            "packages than the project has. Make the change, and run again."
        )
    if record.run.left_out is not None:
        raise InputError(f"{refusal}: it was made with --no-judge. Run again without it.")
    if found := errors(record):
        raise InputError(
            f"{refusal}: it has errors. Mend them, or ask those cases again with run --resume.",
            *found,
        )
    if not any(metric.scored for metric in record[METRICS]):
        raise InputError(f"{refusal}: no check scored any case.")
