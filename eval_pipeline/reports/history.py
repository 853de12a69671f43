"""A suite's runs over time, or one check or input of them."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any

from rich.console import Console
from rich.text import Text

from eval_pipeline.checks.rows import Metric
from eval_pipeline.errors import clipped, some
from eval_pipeline.reports import wording
from eval_pipeline.reports.terminal import VERDICT_STYLES, plain, print_table, say
from eval_pipeline.reports.trend import TrendStep, trend_step
from eval_pipeline.store.record import Record
from eval_pipeline.store.store import Store
from eval_pipeline.store.tables import METRICS
from eval_pipeline.suite.settings import label_of

FIXED_COLUMNS_WIDTH = 56
COMMIT_WIDTH = 21
LONGEST_SETTINGS = 80

MOST_CHANGES = 4


def print_history(
    out: Console, store: Store, records: list[Record], baseline: Record | None
) -> None:
    """A row per run. Checks that do not fit the terminal's width go on in a further table."""
    accepted = {
        part.run.run_id: "in the baseline" if at else "baseline"
        for at, part in enumerate(baseline.parts if baseline else ())
    }
    values = [{metric.check_name: metric for metric in record[METRICS]} for record in records]
    names = list(dict.fromkeys(name for metrics in values for name in metrics))
    commit = ["Commit"] * any(record.run.git_commit for record in records)
    for page, checks in enumerate(_pages(names, out.width, COMMIT_WIDTH * len(commit))):
        rows: list[list[str | Text]] = []
        for record, metrics in zip(records, values, strict=True):
            run = record.run
            marks = [accepted[run.run_id]] if run.run_id in accepted else []
            told = clipped(label_of(record.settings()), LONGEST_SETTINGS)
            marks += [told if run.experiment else f"--set {told}"] * bool(told)
            marks += ["--no-judge"] * (run.left_out is not None) + ["partial"] * bool(run.selection)
            marks += ["pulled"] * store.is_pulled(run)
            facts: list[str | Text] = [
                f"{run.started_at:%Y-%m-%d %H:%M}",
                *[_commit(run.git_commit, run.committed_at, run.uncommitted)] * len(commit),
                plain(run.verdict, VERDICT_STYLES[run.verdict]),
                ", ".join([f"{run.trigger} {(run.experiment or '')[:8]}".strip(), *marks]),
            ]
            means = [
                wording.number(metric.value) + "!" * bool(metric.errors) if metric else ""
                for metric in map(metrics.get, checks)
            ]
            rows.append([plain(run.run_id[:8]), *([] if page else facts), *means])
        header = ["Run"] if page else ["Run", "Started (UTC)", *commit, "Verdict", "Trigger"]
        if page:
            out.print()
        numeric = range(len(header), len(header) + len(checks))
        print_table(out, [*header, *checks], rows, numeric)
    _explain_marks(out, (record.run.uncommitted for record in records))


def _commit(id: str | None, committed_at: datetime | None, uncommitted: bool | None) -> str:
    date = f" {committed_at:%Y-%m-%d}" if committed_at else ""
    return (id or "")[:7] + "+" * bool(uncommitted) + date


def _explain_marks(out: Console, uncommitted: Iterable[bool | None]) -> None:
    if any(uncommitted):
        say(out, "+ marks a run that had uncommitted edits.", "dim")


def run_fields(record: Record) -> dict[str, Any]:
    """Return a run with its metrics, for `--json`."""
    keys = "run_id", "started_at", "verdict", "trigger", "git_commit", "committed_at", "experiment"
    own = {key: getattr(record.run, key) for key in (*keys, "uncommitted")}
    metrics = {metric.check_name: metric.value for metric in record[METRICS]}
    partial = bool(record.run.selection)
    return own | {"partial": partial, "settings": record.settings(), "metrics": metrics}


def _pages(names: list[str], width: int, taken: int) -> list[list[str]]:
    pages: list[list[str]] = [[]]
    room = width - FIXED_COLUMNS_WIDTH - taken
    for name in names:
        needed = max(len(name), 6) + 2
        if needed > room:
            pages.append([])
            room = width - 10
        pages[-1].append(name)
        room -= needed
    return pages


def print_trend(
    out: Console, store: Store, check: str, steps: Iterable[tuple[Record, Record | None]]
) -> None:
    """`steps` gives each run with the one before it."""
    rows = []
    for record, earlier in steps:
        run, now, step, changes = record.run, _metric(record, check), "", []
        if earlier:
            was = _metric(earlier, check)
            if now.value is not None and was.value is not None and round(now.value - was.value, 9):
                step = wording.signed(now.value - was.value)
            changes = [_changes(trend_step(store, earlier, record), check)]
            if step and was.scored != now.scored:
                changes.append(f"the mean is of {now.scored:,} scores, and was of {was.scored:,}")
        kind = "--set" if run.overrides else run.trigger
        name = run.run_id[:8] + f" ({kind})" * run.is_experiment
        mean = wording.number(now.value) + "!" * bool(now.errors)
        started = f"{run.started_at:%Y-%m-%d %H:%M}"
        commit = _commit(run.git_commit, run.committed_at, run.uncommitted)
        rows.append([name, started, commit, mean, step, "; ".join(filter(None, changes))])
    _print_with_commits(
        out, ["Run", "Started (UTC)", "Commit", check, "Step", "Changes"], rows, 3, 4
    )


def _print_with_commits(
    out: Console, header: list[str], rows: list[list[str]], *numeric: int
) -> None:
    """The third column has the commits, and is left out if no run has one."""
    if not any(row[2] for row in rows):
        header, *rows = ([*row[:2], *row[3:]] for row in (header, *rows))
        numeric = tuple(at - 1 for at in numeric)
    print_table(out, header, rows, numeric)
    _explain_marks(out, (row[2][7:8] == "+" for row in rows if "Commit" in header))


def _metric(record: Record, check: str) -> Metric:
    return next((m for m in record[METRICS] if m.check_name == check), Metric(check, None, 0, 0, 0))


def _changes(step: TrendStep, check: str) -> str:
    """List first the changes that moved this check."""
    own = [c for c in step.changes if not c.input.startswith("check:") or c.input[6:] == check]
    own.sort(key=lambda change: -abs(step.shares[change.input].get(check, 0)))
    return some([*map(wording.change_label, own)], MOST_CHANGES)


def print_credits(out: Console, credits: Iterable[Mapping[str, Any]]) -> None:
    rows = [
        [
            row["run_id"][:8],
            f"{row['started_at']:%Y-%m-%d %H:%M}",
            _commit(row["git_commit"], row["committed_at"], row["uncommitted"]),
            row["baseline_run_id"][:8],
            row["check_name"],
            wording.signed(row["contribution"]),
            row["evidence"],
            some(row["cases"], 3),
        ]
        for row in credits
    ]
    header = [
        "Run",
        "Started (UTC)",
        "Commit",
        "Against",
        "Check",
        "Contribution",
        "Evidence",
        "Cases",
    ]
    _print_with_commits(out, header, rows, 5)
