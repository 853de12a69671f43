"""Each stage, which is the function of its asset's name, and a run that calls them in order."""

import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from itertools import takewhile
from typing import Any

from eval_pipeline.reports.result import Result
from eval_pipeline.runs.graph import steps
from eval_pipeline.runs.request import Request
from eval_pipeline.runs.snapshot import Snapshot
from eval_pipeline.runs.stages import (
    answers,
    attribution,
    confirmations,
    engine,
    regressions,
    scores,
)
from eval_pipeline.runs.stages.attribution import report
from eval_pipeline.runs.state import RunState, started
from eval_pipeline.store.record import Record
from eval_pipeline.store.tables import Table, Tables
from eval_pipeline.suite.model import Suite

StageFunction = Callable[[Snapshot, Record], Tables]

FUNCTIONS: dict[str, StageFunction] = {
    stage.__name__: stage
    for stage in (
        *(engine.chunks, engine.index, engine.candidates, engine.retrievals),
        *(answers.answers, scores.scores, scores.metrics, confirmations.confirmations),
        *(regressions.regressions, attribution.attribution),
    )
}
"""The report makes no table, so its asset calls it and shows the result."""
SHARDED = {"answers": answers.SHARDED, "scores": scores.SHARDED}


def run_in_order(
    suite: Suite, request: Request, require: Callable[[Record], None] = lambda tables: None
) -> Result:
    """Call the stages one by one, as within a Dagster step that is a run of its own.

    `require` sees the tables before they are gated. If it raises, no run is stored.
    """
    suite = suite.model_copy(update={"shards": 1})
    with redirect_stdout(sys.stderr), started(suite, request) as state:
        return call_stages(suite, state, request, require)


def call_stages(
    suite: Suite,
    state: RunState,
    request: Request,
    require: Callable[[Record], None] = lambda tables: None,
) -> Result:
    """Take a run that has begun through each stage that the request names."""
    for *_, name in steps(suite):
        if name == "regressions":
            require(state.tables)
        if name in request.assets and name in FUNCTIONS:
            state.keep(FUNCTIONS[name](state.snapshot, state.tables))
    if "report" in request.assets:
        return report(state.snapshot, state.tables)
    return Result.stored(state.store, state.tables.run)


def gated(suite: Suite, request: Request, wanted: Sequence[Table[Any]]) -> list[list[Any]]:
    """Call the stages up to the gate, and return the rows of these tables. Nothing is stored.

    A partial run is only a first look, so its suspects are not asked again.
    """
    suite = suite.model_copy(update={"shards": 1})
    with redirect_stdout(sys.stderr), started(suite, request) as state:
        for name in takewhile("regressions".__ne__, (name for *_, name in steps(suite))):
            if name in FUNCTIONS and not (request.selection.flags and name == "confirmations"):
                state.keep(FUNCTIONS[name](state.snapshot, state.tables))
        tables = state.tables.updated(regressions.regressions(state.snapshot, state.tables))
        return [tables[table] for table in wanted]
