"""The command `history`."""

from collections.abc import Iterable
from itertools import islice
from typing import Annotated, Any

import typer

from eval_pipeline.cli.arguments import SuiteFile
from eval_pipeline.cli.json_output import record_facts
from eval_pipeline.cli.show import baseline_if_whole
from eval_pipeline.errors import InputError, choices, suggestion
from eval_pipeline.reports.commands import Commands
from eval_pipeline.reports.history import print_credits, print_history, print_trend, run_fields
from eval_pipeline.reports.terminal import console, say
from eval_pipeline.store.record import Record
from eval_pipeline.store.store import Store
from eval_pipeline.store.tables import METRICS
from eval_pipeline.suite.loading import load_suite

_CREDITS = """
    SELECT run_id, started_at, git_commit, committed_at, uncommitted, a.baseline_run_id, check_name,
        evidence, sum(contribution) AS contribution,
        list(case_id ORDER BY contribution, case_id) AS cases
    FROM attributions a JOIN runs USING (run_id)
    WHERE a.suite = $1 AND input = $2 AND check_name = coalesce($3, check_name)
    AND selection IS NULL AND NOT EXISTS (
        FROM runs b WHERE b.run_id = a.baseline_run_id AND b.started_at > runs.started_at
    )
    GROUP BY ALL ORDER BY started_at DESC, a.baseline_run_id, contribution, check_name
"""
_INPUTS = """
    SELECT input FROM inputs WHERE suite = $1 UNION SELECT input FROM changes WHERE suite = $1
    UNION SELECT 'unexplained'
"""


def command(
    path: SuiteFile = None,
    limit: Annotated[int, typer.Option(min=1, help="How many runs to list.")] = 20,
    check: Annotated[
        str | None, typer.Option(metavar="NAME", help="One check, with what changed at each step.")
    ] = None,
    input: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="Each movement credited to it, such as document:refunds."
        ),
    ] = None,
) -> None:
    suite, out = load_suite(path), console()
    store = Store(suite.store_path)
    record_facts(suite=suite.name, **{"runs" if input is None else "credits": []})
    if not (count := len(store.run_names(suite.name))):
        start = Commands(suite.address).command("run")
        say(out, f'The suite "{suite.name}" has no runs yet. Start one with `{start}`.')
        return
    if check is not None:
        _require_check(store.records(suite.name, METRICS), check)
    if input is not None:
        credits = _query(store, _CREDITS, [suite.name, input, check])
        runs = list(dict.fromkeys(row["run_id"] for row in credits))
        count = len(runs)
        if credits:
            credits = [row for row in credits if row["run_id"] in runs[:limit]]
            record_facts(credits=credits)
            print_credits(out, credits)
        else:
            _require_input(store, suite.name, input)
            say(out, f"No movement is credited to {input}.")
    elif check is not None:
        records = store.timeline(suite.name, limit, lambda r: not (r.selection or r.experiment))
        listed = len(records)
        count = count if listed == limit else listed
        record_facts(runs=[*map(run_fields, records)])
        if records:
            oldest = records[-1].run
            records += store.timeline(
                suite.name, 1, lambda r: r.is_a_step and r.place < oldest.place
            )
        print_trend(
            out, store, check, ((records[at], _before(records, at)) for at in range(listed))
        )
    else:
        baseline = baseline_if_whole(suite)
        records = list(islice(store.records(suite.name, METRICS), limit))
        record_facts(runs=[*map(run_fields, records)])
        print_history(out, store, records, baseline)
    if count > limit:
        say(out, f"… and {count - limit:,} older; --limit lists more", "dim")


def _query(store: Store, sql: str, parameters: list[Any]) -> list[dict[str, Any]]:
    from eval_pipeline.store.views import query

    return list(query(store, sql, parameters).to_pylist())


def _before(records: list[Record], at: int) -> Record | None:
    """An experiment is no step on the way to the next run."""
    return next((record for record in records[at + 1 :] if record.run.is_a_step), None)


def _require_check(records: Iterable[Record], name: str) -> None:
    known: dict[str, None] = {}
    for record in records:
        known |= dict.fromkeys(metric.check_name for metric in record[METRICS])
        if name in known:
            return
    raise InputError(f'--check: no run has a check "{name}".{choices(name, list(known))}')


def _require_input(store: Store, suite: str, name: str) -> None:
    known = [row["input"] for row in _query(store, _INPUTS, [suite])]
    if name not in known:
        meant = next((each for each in known if each.endswith((f":{name}", f".{name}"))), name)
        raise InputError(f'--input: no run has an input "{name}".{suggestion(meant, known)}')
