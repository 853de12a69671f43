"""How a stage, or one shard of it, gets its evaluator and accounts for the calls that this made."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, closing
from functools import cache
from pathlib import Path
from typing import NamedTuple

from eval_pipeline import notices
from eval_pipeline.datasets.cases import Case
from eval_pipeline.datasets.documents import renamed
from eval_pipeline.errors import some
from eval_pipeline.evaluator import Evaluator
from eval_pipeline.explain.variants import Bench, Variant
from eval_pipeline.files.logs import append, whole_lines
from eval_pipeline.files.writing import write_atomically
from eval_pipeline.gate.findings import Finding
from eval_pipeline.llm.ledger import Call, Ledger, Role
from eval_pipeline.llm.model import Meter, Model
from eval_pipeline.notices import Doubt
from eval_pipeline.runs.snapshot import Snapshot, former_documents
from eval_pipeline.store.record import Record
from eval_pipeline.store.rows import CacheKey, Notice
from eval_pipeline.store.tables import (
    ANSWERS,
    CACHE_KEYS,
    CALLS,
    CASES,
    DOCUMENTS,
    INPUTS,
    MODULES,
    NOTICES,
    RERANKINGS,
    RETRIEVALS,
    Tables,
)
from eval_pipeline.targets.code import Modules
from eval_pipeline.targets.setup import Setup

OUT_OF_BUDGET = Notice(Finding.of("out_of_budget").text, "out_of_budget")


def setup_of(snapshot: Snapshot, tables: Record) -> Setup:
    suite, modules = snapshot.suite, Modules(snapshot.suite.folder)
    modules.hashes.update(tables[MODULES])
    former = former_documents(snapshot.accepted, snapshot.baseline)
    return Setup(
        snapshot.cases,
        suite.case_source,
        tables[DOCUMENTS],
        tables.values().get("prompt"),
        [hit for hit in tables[RETRIEVALS] if hit.sample == 0],
        modules,
        suspended=[case.case_id for case in tables[CASES] if case.suspended],
        renamed=renamed(former, tables[DOCUMENTS]),
        cache=snapshot.cache,
        secrets=snapshot.secrets,
        conventions=suite.conventions,
        is_partial=bool(snapshot.plan.selection.flags),
        reported=snapshot.plan.reported,
        rerankings=tables[RERANKINGS],
        streams_close=_closed_a_stream(snapshot.accepted) or _closed_a_stream(snapshot.baseline),
        accepted=_accepted_answers(snapshot),
    )


def _accepted_answers(snapshot: Snapshot) -> Callable[[str], Sequence[str | None]]:
    """They are read when a check first asks, and only where the question is still the same."""

    @cache
    def by_case() -> dict[str, list[str | None]]:
        found: dict[str, list[str | None]] = {}
        if baseline := snapshot.baseline:
            record = (baseline.withheld and snapshot.store.behind(baseline)) or baseline
            asked = {(case.id, case.question_hash) for case in snapshot.cases}
            same = {r.case_id for r in baseline[CASES] if (r.case_id, r.question_hash) in asked}
            for row in (row for row in record[ANSWERS] if row.case_id in same):
                if row.answer is not None or row.key in baseline.withheld:
                    found.setdefault(row.case_id, []).append(row.answer)
        return found

    return lambda case_id: by_case().get(case_id, ())


def _closed_a_stream(record: Record | None) -> bool:
    return record is not None and any(
        "ended" in record.details(row)
        for row in record[ANSWERS]
        if row.ended is not None or record.omitted
    )


def evaluator_for(
    snapshot: Snapshot, tables: Record, role: Role | None, *, asks: bool, share: float = 1
) -> Evaluator:
    """Return an evaluator that may spend `share` of the budget left, but for calls of `role`.

    Only an evaluator that `asks` needs the target as the suite has it today, with its secrets.
    """
    suite, cache = snapshot.suite, snapshot.store.call_cache(snapshot.used_keys)
    ledger = Ledger(suite.budget_usd, _other_calls(tables, role), share, snapshot.plan.spent_usd)
    meter = Meter(cache, ledger, suite.prices, snapshot.plan.fresh)
    target = snapshot.target_with_secrets() if asks else suite.target
    setup = setup_of(snapshot, tables)
    with ExitStack() as stack:
        plants = any(case.planted_pages for case in setup.cases)
        if asks and (plants or snapshot.prepares_in_a_copy):
            bench = Bench(suite, target, setup, tables[INPUTS], snapshot.cache, stack)
            if snapshot.prepares_in_a_copy:
                setup = setup._replace(scratch=bench.prepared(Variant()))
            setup = bench.plantable(Variant(), setup)
        evaluator = Evaluator(target, suite.judge_in_use, meter, setup, suite.concurrency)
        evaluator.push(stack.pop_all())
    return evaluator


def account_of(evaluator: Evaluator, noticed: Sequence[str] = ()) -> Record:
    """Return the calls and notices of one stage, or of one shard."""
    ledger = evaluator.meter.ledger
    told = [*[OUT_OF_BUDGET] * ledger.stopped, *map(Notice.of, noticed)]
    return Record.of({CALLS: ledger.told(), NOTICES: told})


def booked(tables: Record, role: Role | None, *accounts: Record) -> Tables:
    """Add these accounts to the run's calls and notices, in place of earlier calls of `role`."""
    calls = sorted((call for each in accounts for call in each[CALLS]), key=lambda c: c.purpose)
    told = dict.fromkeys(row for each in (tables, *accounts) for row in each[NOTICES])
    return {CALLS: [*_other_calls(tables, role), *calls], NOTICES: list(told)}


def outdated_replies(snapshot: Snapshot, tables: Record) -> list[Notice]:
    """A doubt, if a later stage or another shard retired the model of cached replies."""
    calls, suite = tables[CALLS], snapshot.suite
    if all(call.cached for call in calls) or len({call.model for call in calls}) < 2:
        return []
    meter, gone = Meter(snapshot.store.call_cache(), Ledger()), set[str]()
    hosted = {"target": [suite.target.hosted], "judge": [judge.hosted for judge in suite.judges]}
    for role, choices in hosted.items():
        retired = {c.model for c in calls if c.cached and c.role == role and c.model}
        for options in filter(None, choices if retired else ()):
            with closing(Model(options, role, 1, meter)) as model:
                retired = {name for name in retired if not model.served.counts(name)}
        gone |= retired
    told = f"A later call showed that {some(sorted(gone))}, whose cached replies were used, is no"
    return [Notice.of(Doubt(f"{told} longer served. Run again."))] * bool(gone)


def noted(texts: Iterable[str]) -> Record:
    return Record.of({NOTICES: [*map(Notice.of, texts)]})


def out_of_budget(tables: Record) -> bool:
    return any(row.code == OUT_OF_BUDGET.code for row in tables[NOTICES])


def _other_calls(tables: Record, role: Role | None) -> list[Call]:
    return [call for call in tables[CALLS] if call.role != role]


class Shard(NamedTuple):
    """A share of a run's cases, with its share of the concurrency and of the budget."""

    number: int
    cases: list[Case]
    concurrency: int
    folder: Path


class ShardedStage(NamedTuple):
    """A stage in three kinds of step, which together give the same tables as the stage itself."""

    role: Role
    split: Callable[[Snapshot, Record], Tables]
    work: Callable[[Snapshot, Record, Shard, Evaluator], Tables]
    join: Callable[[Snapshot, Record, list[Record]], Tables]

    def shards(self, snapshot: Snapshot) -> list[Shard]:
        """Each shard needs a case and room for a call, so there may be fewer than asked for."""
        cases, concurrency = snapshot.cases, snapshot.suite.concurrency
        count = min(snapshot.suite.shards, concurrency, len(cases))
        folder = snapshot.folder / "shards"
        return [
            Shard(
                n, cases[n::count], len(range(n, concurrency, count)), folder / f"{self.role}-{n}"
            )
            for n in range(count)
        ]

    def work_on(self, snapshot: Snapshot, tables: Record, number: int) -> None:
        """Write a shard's tables to its folder. What an attempt that died had paid is counted."""
        shard = self.shards(snapshot)[number]
        log, done = shard.folder / "paid.jsonl", shard.folder / "done"
        if done.exists():  # A broker may deliver a step twice.
            return
        share, asks = len(shard.cases) / len(snapshot.cases), self.role == "target"
        evaluator = evaluator_for(snapshot, tables, self.role, asks=asks, share=share)
        ledger = evaluator.meter.ledger
        for line in whole_lines(log.read_bytes() if log.exists() else b""):
            ledger.add(Call(*line))
        paid = {call.purpose for call in ledger.calls if call.error is None}
        ledger.on_payment = lambda call: append(log, call)
        evaluator.meter = evaluator.meter._replace(paid=paid)
        evaluator.concurrency = shard.concurrency
        with notices.collecting() as noticed, evaluator:
            made = self.work(snapshot, tables, shard, evaluator)
        account = account_of(evaluator, noticed)
        made[CALLS] = [c for c in account[CALLS] if not (c.cached and c.purpose in paid)]
        made |= {NOTICES: account[NOTICES], CACHE_KEYS: [*map(CacheKey, snapshot.used_keys)]}
        for table, rows in made.items():
            table.write(shard.folder, rows)
        write_atomically(done, b"")

    def merge(self, snapshot: Snapshot, tables: Record) -> Tables:
        """The stage's tables, from those of its shards, which are all done."""
        parts = [Record.in_folder(shard.folder) for shard in self.shards(snapshot)]
        snapshot.used_keys.update(row.key for part in parts for row in part[CACHE_KEYS])
        fewer = len(parts) == snapshot.suite.concurrency < snapshot.suite.shards
        told = [f"A concurrency of {len(parts)} allows no more shards than that."] * fewer
        made = booked(tables, self.role, *parts, noted(told))
        return made | self.join(snapshot, tables.updated(made), parts)
