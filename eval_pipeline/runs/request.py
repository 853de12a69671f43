"""From the arguments of `run` to a request."""

import uuid
from collections.abc import Sequence

from eval_pipeline.gate.promotion import require_suite
from eval_pipeline.messages.errors import InputError
from eval_pipeline.runs.graph import graph
from eval_pipeline.runs.state import Flags, Request
from eval_pipeline.store.lookup import find_run
from eval_pipeline.store.store import Store
from eval_pipeline.suite.model import Suite

_READ_BY_THE_TARGET = ("target", "samples", "corpus", "include", "exclude")


def request_for(
    suite: Suite, trigger: str, overrides: Sequence[str], flags: Flags, rescore: str | None
) -> Request:
    """`overrides` are those that `suite` was loaded with."""
    keys = [override.partition("=")[0].strip() for override in overrides]
    assets = list(graph(suite))
    return Request(
        **flags.model_dump(),
        run_id=str(uuid.uuid4()),
        trigger=trigger,
        assets=assets if rescore is None else assets[assets.index("scores") :],
        overrides=keys,
        parent_run_id=None if rescore is None else _to_rescore(suite, rescore, keys, flags),
    )


def _to_rescore(suite: Suite, reference: str, overridden: list[str], flags: Flags) -> str:
    idle = [f"--set {key}" for key in overridden if key.partition(".")[0] in _READ_BY_THE_TARGET]
    if idle := idle + ["--resume"] * flags.resume:
        raise InputError(f"--rescore does not call the target, so {idle[0]} would do nothing.")
    record = find_run(suite, reference)
    require_suite(record, suite.name)
    if Store(suite.store_path).find(record.run.run_id) is None:
        raise InputError(
            f"The baseline's run, {record.run.run_id[:8]}, is not in this store, and the baseline "
            "file lacks the passages that it retrieved. Rescore it where it was made, or run again."
        )
    return record.run.run_id
