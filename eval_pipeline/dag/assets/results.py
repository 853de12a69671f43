"""What Dagster shows of each asset, once its stage has run.

A function's name is its asset's, and its docstring is the description in Dagster's UI.
"""

from collections.abc import Callable, Sequence
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

import dagster as dg

from eval_pipeline.checks.rows import Score
from eval_pipeline.dag.alerts import alert
from eval_pipeline.dag.assets.advice import advice
from eval_pipeline.dag.assets.metadata import (
    PREVIEW_ROWS,
    as_markdown,
    content_version,
    describe,
    prose,
)
from eval_pipeline.datasets.inputs import DEPENDENCY, DOCUMENT, FILE, SETTING
from eval_pipeline.explain.diffs import edit_in_words
from eval_pipeline.gate.comparison import Comparison
from eval_pipeline.llm.ledger import Role, spend_by_role
from eval_pipeline.progress import watcher
from eval_pipeline.reports import markdown, wording
from eval_pipeline.reports.report import Report
from eval_pipeline.reports.result import Result
from eval_pipeline.reports.summary import headline
from eval_pipeline.runs.snapshot import Snapshot
from eval_pipeline.runs.stages.attribution import kept_report
from eval_pipeline.store import tables
from eval_pipeline.store.record import Record
from eval_pipeline.store.rows import Attribution, Change, Input
from eval_pipeline.store.store import Store
from eval_pipeline.store.tables import Row, Table
from eval_pipeline.suite.model import Suite

GATE = "gate"
AGAINST = "baseline"
"""In the metadata of `regressions`, it names the baseline that was in git at the time."""

_TIMED = ("latency_ms", "latencies", "attempts")
_UNTIMED = attrgetter(*(name for name in tables.ANSWERS.schema.names if name not in _TIMED))


class AssetResult(NamedTuple):
    version: dg.DataVersion
    metadata: dict[str, Any]
    checks: Sequence[dg.AssetCheckResult] = ()


def _result(table: Table[Row], rows: Sequence[Row], **facts: Any) -> AssetResult:
    return AssetResult(content_version(rows), describe(table, rows) | facts)


def _inputs(staged: Record, *prefixes: str) -> list[Input]:
    return [row for row in staged[tables.INPUTS] if row.input.startswith(prefixes)]


def _spend(staged: Record, role: Role) -> dict[str, Any]:
    spend = spend_by_role(staged[tables.CALLS]).get(role)
    return spend._asdict() if spend else {}


def corpus(snapshot: Snapshot, staged: Record) -> AssetResult:
    """The documents, each with the hash of its text."""
    documents = staged[tables.DOCUMENTS]
    characters = sum(len(document.text) for document in documents)
    metadata = describe(tables.DOCUMENTS, documents) | {"characters": characters}
    return AssetResult(content_version(_inputs(staged, DOCUMENT)), metadata)


def prompt(snapshot: Snapshot, staged: Record) -> AssetResult:
    """The template that the question and the retrieved passages are put into."""
    text = staged.values().get("prompt") or ""
    return _result(tables.INPUTS, _inputs(staged, "prompt"), text=text, characters=len(text))


def settings(snapshot: Snapshot, staged: Record) -> AssetResult:
    """The target's settings and code, and the checks."""
    rows, checks = _inputs(staged, SETTING, FILE, "embedding", "reranker"), staged[tables.CHECKS]
    listed = {"checks": describe(tables.CHECKS, checks)["preview"]}
    return AssetResult(content_version([rows, checks]), describe(tables.INPUTS, rows) | listed)


def dependencies(snapshot: Snapshot, staged: Record) -> AssetResult:
    """The installed versions of the target's packages and of the watched ones."""
    return _result(tables.INPUTS, _inputs(staged, DEPENDENCY))


def cases(snapshot: Snapshot, staged: Record) -> AssetResult:
    """The questions, with their labels."""
    rows = staged[tables.CASES]
    return _result(tables.CASES, rows, suspended=sum(bool(row.suspended) for row in rows))


def baseline(snapshot: Snapshot, staged: Record) -> AssetResult:
    """The accepted run, read from its file in git. `promote` writes it, as a job or a command."""
    return of_baseline(snapshot.baseline)


def name_of(baseline: Record | None) -> str:
    return baseline.run.run_id if baseline else "none yet"


def of_baseline(record: Record | None) -> AssetResult:
    if record is None:
        return _result(tables.METRICS, [], run_id=name_of(record))
    metadata = describe(tables.METRICS, record[tables.METRICS]) | {"run_id": record.run.run_id}
    return AssetResult(content_version([record.run.run_id, record[tables.METRICS]]), metadata)


def chunks(snapshot: Snapshot, staged: Record) -> AssetResult:
    """The documents, split by LlamaIndex's node parser. Unchanged ones come from the cache."""
    computed = staged[tables.COMPUTED][0].documents
    return _result(tables.CHUNKS, staged[tables.CHUNKS], documents_split=computed)


def index(snapshot: Snapshot, staged: Record) -> AssetResult:
    """Each chunk's search terms and vector. Unchanged documents come from the cache."""
    computed = staged[tables.COMPUTED][0].documents
    return _result(tables.INDEX, staged[tables.INDEX], documents_indexed=computed)


def candidates(snapshot: Snapshot, staged: Record) -> AssetResult:
    """What the retriever found for each case, before the reranker chooses among it."""
    return _result(tables.CANDIDATES, staged[tables.CANDIDATES])


def retrievals(snapshot: Snapshot, staged: Record) -> AssetResult:
    """What was retrieved for each case, best first."""
    return _result(tables.RETRIEVALS, staged[tables.RETRIEVALS])


def answers(snapshot: Snapshot, staged: Record) -> AssetResult:
    """The answer to each case, or its error."""
    rows = staged[tables.ANSWERS]
    facts = {"errors": sum(row.error is not None for row in rows)} | _spend(staged, "target")
    version = content_version([*map(_UNTIMED, rows)])
    return AssetResult(version, describe(tables.ANSWERS, rows, lambda r: not r.error) | facts)


def scores(snapshot: Snapshot, staged: Record) -> AssetResult:
    """Each check on each answer: scored, skipped or error."""
    rows = staged[tables.SCORES]
    failing = sum(row.passed is False for row in rows)
    errors = sum(row.status == "error" for row in rows)
    checks = {check.check_name: check for check in staged[tables.CHECKS]}

    def worst(row: Score) -> tuple[bool, ...]:
        misses = checks[row.check_name].misses(row.score)
        return row.status != "error", row.passed is not False, not misses

    facts = {"failing": failing, "errors": errors} | _spend(staged, "judge")
    return AssetResult(content_version(rows), describe(tables.SCORES, rows, worst) | facts)


def metrics(snapshot: Snapshot, staged: Record) -> AssetResult:
    """The mean of each check."""
    rows = staged[tables.METRICS]
    means = {f"mean {row.check_name}": row.value for row in rows if row.value is not None}
    return _result(tables.METRICS, rows, **means)


def confirmations(snapshot: Snapshot, staged: Record) -> AssetResult:
    """Fresh samples of the cases that seem to have broken, to tell that from noise."""
    rows = staged[tables.CONFIRMATIONS]
    return _result(tables.CONFIRMATIONS, rows, cases=len({row.case_id for row in rows}))


def regressions(snapshot: Snapshot, staged: Record) -> AssetResult:
    """What got worse than the baseline. The run is committed to the store here."""
    found = Comparison.from_json(staged[tables.COMPARISON][0].json)
    return of_comparison(snapshot.suite, found, snapshot.accepted)


def to_the_report(suite: Suite) -> str:
    return f"See [the causes, and what to do next](/assets/{suite.slug}/report)."


def of_comparison(suite: Suite, found: Comparison, accepted: Record | None) -> AssetResult:
    lines = [*map(wording.regression_line, found.regressions), *map(wording.Line, found.unjudged)]
    told = [headline(found).replace("`", "")]
    told += (": ".join(filter(None, (line.text, line.detail))) + "." for line in lines[:1])
    link = f" {to_the_report(suite)}" * bool(lines)
    listed = partial(wording.listed, "Findings", lines, lambda line: line)
    gate = dg.AssetCheckResult(
        check_name=GATE,
        passed=found.verdict == "pass",
        description=markdown.escaped(" ".join(told), 2000) + link,
        metadata={
            "verdict": found.verdict,
            "regressions": len(found.regressions),
            **(prose(lambda: markdown.section(listed()), "findings") if lines else {}),
        },
    )
    facts = {"verdict": found.verdict, AGAINST: name_of(accepted)}
    metadata = facts | describe(tables.REGRESSIONS, found.regressions)
    return AssetResult(content_version([found]), metadata, [gate])


def attribution(snapshot: Snapshot, staged: Record) -> AssetResult:
    """Each movement since the baseline, shared among the inputs that caused it."""
    return of_causes(staged, staged[tables.ATTRIBUTIONS], staged[tables.CHANGES])


def of_causes(record: Record, rows: list[Attribution], changes: list[Change]) -> AssetResult:
    signs = {check.check_name: check.sign for check in record[tables.CHECKS]}
    metadata = describe(tables.ATTRIBUTIONS, rows, lambda r: r.contribution * signs[r.check_name])
    causes = {row.input for row in rows}
    first = sorted(changes, key=lambda change: change.input not in causes)[:PREVIEW_ROWS]
    cells = [(each.input, each.change, _edit(each)) for each in first]
    metadata["changes"] = dg.MetadataValue.md(markdown.table(("input", "change", "edit"), cells))
    return AssetResult(content_version([rows, changes]), metadata)


def _edit(change: Change) -> str:
    if change.diff is None or change.change == "loosened":
        return change.diff or f"{change.before or 'none'} → {change.after or 'none'}"
    lines = change.diff.split("\n")
    old, new = ("\n".join(each[1:] for each in lines if each[:1] == sign) for sign in "-+")
    return edit_in_words(old, new)


def report_metadata(store: Store, result: Result) -> dict[str, Any]:
    return {
        "verdict": result.comparison.verdict,
        **prose(lambda: markdown.summary(result)),
        "folder": dg.MetadataValue.path(store.report_folder(result.run)),
    }


def of_report(whole: Report) -> AssetResult:
    result, first = whole.result, advice(whole)
    if causes := wording.cause_lines(result)[: wording.MOST_CAUSES]:
        first["top causes"] = "\n".join(f"- {markdown.escaped(line.text)}" for line in causes)
    metadata = {label: as_markdown(text) for label, text in first.items()}
    metadata |= report_metadata(whole.store, result)
    return AssetResult(content_version([result.comparison, result.changes]), metadata)


def report(snapshot: Snapshot, staged: Record) -> AssetResult:
    """What to do next, and the verdict with its causes. The store has these as files too."""
    made = of_report(whole := kept_report(snapshot, staged))
    if snapshot.suite.watch.webhook and (told := alert(snapshot.current_suite(), whole.result)):
        made.metadata["webhook"] = told
        watcher().tell(told)
    return made


RESULTS: dict[str, Callable[[Snapshot, Record], AssetResult]] = {
    function.__name__: function
    for function in (
        *(corpus, prompt, settings, dependencies, cases, baseline),
        *(chunks, index, candidates, retrievals, answers, scores, metrics, confirmations),
        *(regressions, attribution, report),
    )
}
