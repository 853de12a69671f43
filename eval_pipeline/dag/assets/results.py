"""What each asset does: call one stage, and describe what came of it.

A function's name is its asset's, and its docstring is the description in Dagster's UI.
"""

from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

import dagster as dg

from eval_pipeline.dag.assets.metadata import content_version, describe
from eval_pipeline.datasets.inputs import DEPENDENCY, DOCUMENT, FILE, SETTING
from eval_pipeline.llm.ledger import Role, spend_by_role
from eval_pipeline.messages.progress import watcher
from eval_pipeline.reports import markdown, wording
from eval_pipeline.runs.state import RunState
from eval_pipeline.stages import answers as asking
from eval_pipeline.stages import confirmations as confirming
from eval_pipeline.stages import engine
from eval_pipeline.stages import scores as judging
from eval_pipeline.stages.sharded import SHARDED
from eval_pipeline.store import tables
from eval_pipeline.store.rows import Input
from eval_pipeline.store.tables import Row, Table
from eval_pipeline.watching.alerts import alert

GATE = "gate"

_TIMED = ("latency_ms", "latencies", "attempts")
_UNTIMED = attrgetter(*(name for name in tables.ANSWERS.schema.names if name not in _TIMED))


class AssetResult(NamedTuple):
    version: dg.DataVersion
    metadata: dict[str, Any]
    checks: Sequence[dg.AssetCheckResult] = ()


def _made(table: Table[Row], rows: Sequence[Row], **facts: Any) -> AssetResult:
    return AssetResult(content_version(rows), describe(table, rows) | facts)


def _inputs(flight: RunState, *prefixes: str) -> list[Input]:
    return [row for row in flight.staging.read(tables.INPUTS) if row.input.startswith(prefixes)]


def _spend(flight: RunState, role: Role) -> dict[str, Any]:
    spend = spend_by_role(flight.staging.read(tables.CALLS)).get(role)
    return spend._asdict() if spend else {}


def corpus(flight: RunState) -> AssetResult:
    """The documents, each with the hash of its text."""
    documents = flight.staging.read(tables.DOCUMENTS)
    characters = sum(len(document.text) for document in documents)
    metadata = describe(tables.DOCUMENTS, documents) | {"characters": characters}
    return AssetResult(content_version(_inputs(flight, DOCUMENT)), metadata)


def prompt(flight: RunState) -> AssetResult:
    """The template that the question and the retrieved passages are put into."""
    text = flight.prompt() or ""
    return _made(tables.INPUTS, _inputs(flight, "prompt"), text=text, characters=len(text))


def settings(flight: RunState) -> AssetResult:
    """The target's settings and code, and the checks."""
    rows, checks = (
        _inputs(flight, SETTING, FILE, "embedding"),
        flight.staging.read(tables.CHECKS),
    )
    listed = describe(tables.CHECKS, checks)["preview"]
    return AssetResult(
        content_version([rows, checks]), describe(tables.INPUTS, rows) | {"checks": listed}
    )


def dependencies(flight: RunState) -> AssetResult:
    """The installed versions of the target's packages and of the watched ones."""
    return _made(tables.INPUTS, _inputs(flight, DEPENDENCY))


def cases(flight: RunState) -> AssetResult:
    """The questions, with their labels."""
    rows = flight.staging.read(tables.CASES)
    return _made(tables.CASES, rows, suspended=sum(bool(row.suspended) for row in rows))


def baseline(flight: RunState) -> AssetResult:
    """The accepted run, read from its file in git. Only `eval-pipeline promote` writes it."""
    record = flight.baseline
    if record is None:
        return _made(tables.METRICS, [], run_id="none yet")
    metadata = describe(tables.METRICS, record[tables.METRICS]) | {"run_id": record.run.run_id}
    return AssetResult(content_version([record.run.run_id, record[tables.METRICS]]), metadata)


def chunks(flight: RunState) -> AssetResult:
    """The documents, split by LlamaIndex's node parser. Unchanged ones come from the cache."""
    rows, computed = engine.chunks(flight)
    return _made(tables.CHUNKS, rows, documents_split=computed)


def index(flight: RunState) -> AssetResult:
    """Each chunk's search terms and vector. Unchanged documents come from the cache."""
    rows, computed = engine.index(flight)
    return _made(tables.INDEX, rows, documents_indexed=computed)


def _ask(flight: RunState) -> None:
    (SHARDED["answers"].merge if flight.suite.shards > 1 else asking.ask)(flight)


def retrievals(flight: RunState) -> AssetResult:
    """What was retrieved for each case, best first."""
    if "retrievals" in flight.suite.target.stages:
        return _made(tables.RETRIEVALS, engine.retrievals(flight))
    _ask(flight)
    return _made(tables.RETRIEVALS, flight.staging.read(tables.RETRIEVALS))


def answers(flight: RunState) -> AssetResult:
    """The answer to each case, or its error."""
    if "retrievals" in flight.suite.target.stages:
        _ask(flight)
    rows = flight.staging.read(tables.ANSWERS)
    errors = sum(row.error is not None for row in rows)
    version = content_version([*map(_UNTIMED, rows)])
    return AssetResult(
        version, describe(tables.ANSWERS, rows) | {"errors": errors} | _spend(flight, "target")
    )


def scores(flight: RunState) -> AssetResult:
    """Each check on each answer: scored, skipped or error."""
    (SHARDED["scores"].merge if flight.suite.shards > 1 else judging.scores)(flight)
    rows = flight.staging.read(tables.SCORES)
    failing = sum(row.passed is False for row in rows)
    errors = sum(row.status == "error" for row in rows)
    return _made(tables.SCORES, rows, failing=failing, errors=errors, **_spend(flight, "judge"))


def metrics(flight: RunState) -> AssetResult:
    """The mean of each check."""
    rows = judging.metrics(flight)
    means = {f"mean {row.check_name}": row.value for row in rows if row.value is not None}
    return _made(tables.METRICS, rows, **means)


def confirmations(flight: RunState) -> AssetResult:
    """Fresh samples of the cases that seem to have broken, to tell that from noise."""
    rows = confirming.confirmations(flight)
    return _made(tables.CONFIRMATIONS, rows, cases=len({row.case_id for row in rows}))


def regressions(flight: RunState) -> AssetResult:
    """What got worse than the baseline. The run is committed to the store here."""
    found = judging.regressions(flight)
    lines = [wording.regression_line(row).text for row in found.regressions] + found.unjudged
    listed = "\n".join(f"- {markdown.escaped(line)}" for line in lines[: wording.MOST_LINES])
    gate = dg.AssetCheckResult(
        check_name=GATE,
        passed=found.verdict == "pass",
        description=markdown.escaped(wording.verdict(found).replace("`", "")),
        metadata={
            "verdict": found.verdict,
            "regressions": len(found.regressions),
            **({"findings": dg.MetadataValue.md(listed)} if lines else {}),
        },
    )
    metadata = describe(tables.REGRESSIONS, found.regressions) | {"verdict": found.verdict}
    return AssetResult(content_version([found]), metadata, [gate])


def attribution(flight: RunState) -> AssetResult:
    """Each movement since the baseline, shared among the inputs that caused it."""
    rows, changes = judging.attribution(flight)
    listed = describe(tables.CHANGES, changes).get("preview", "none")
    metadata = describe(tables.ATTRIBUTIONS, rows) | {"changes": listed}
    return AssetResult(content_version([rows, changes]), metadata)


def report(flight: RunState) -> AssetResult:
    """The run's summary, also written to the store, with an HTML report if the gate failed."""
    result = judging.report(flight)
    metadata: dict[str, Any] = {
        "summary": dg.MetadataValue.md(markdown.summary(result)),
        "verdict": result.comparison.verdict,
        "folder": dg.MetadataValue.path(flight.store.report_folder(result.run)),
    }
    if flight.suite.watch.webhook and (told := alert(flight.current_suite(), result)):
        metadata["webhook"] = told
        watcher().tell(told)
    return AssetResult(content_version([result.comparison, result.changes]), metadata)


BODIES: dict[str, Callable[[RunState], AssetResult]] = {
    body.__name__: body
    for body in (
        *(corpus, prompt, settings, dependencies, cases, baseline),
        *(chunks, index, retrievals, answers, scores, metrics, confirmations),
        *(regressions, attribution, report),
    )
}
