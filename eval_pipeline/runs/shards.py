"""A share of a run's cases, with its share of the concurrency and of the budget."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel

from eval_pipeline.datasets.cases import Case
from eval_pipeline.files.atomic import write_atomically
from eval_pipeline.files.logs import append, whole_lines
from eval_pipeline.llm.ledger import Call, Ledger, Role
from eval_pipeline.llm.model import Meter
from eval_pipeline.messages import notices
from eval_pipeline.runs.spending import other_calls, stage_calls
from eval_pipeline.runs.state import RunState
from eval_pipeline.store.tables import CALLS


class Outcome(BaseModel):
    """What a shard has to tell beside its tables. It is written last, and so marks it as done."""

    notices: list[str] = []
    modules: dict[str, str] = {}
    out_of_budget: bool = False


class Shard(NamedTuple):
    number: int
    role: Role
    cases: list[Case]
    concurrency: int
    folder: Path

    @property
    def done(self) -> bool:
        return (self.folder / "outcome.json").exists()

    def outcome(self) -> Outcome:
        return Outcome.model_validate_json((self.folder / "outcome.json").read_bytes())


def shards_of(flight: RunState, role: Role) -> list[Shard]:
    """Each has a case, and may make a call, so there can be fewer than the suite asks for."""
    cases, concurrency = flight.active_cases(), flight.suite.concurrency
    count = min(flight.suite.shards, concurrency, len(cases))
    return [
        Shard(
            number,
            role,
            cases[number::count],
            len(range(number, concurrency, count)),
            flight.staging.folder / "shards" / f"{role}-{number}",
        )
        for number in range(count)
    ]


@contextmanager
def working(flight: RunState, shard: Shard) -> Iterator[tuple[Meter, Outcome]]:
    """What an attempt that died had paid counts against the shard's budget, and is in its calls."""
    suite, log, outcome = flight.suite, shard.folder / "paid.jsonl", Outcome()
    share = len(shard.cases) / len(flight.active_cases())
    ledger = Ledger(suite.budget_usd, other_calls(flight, shard.role), share)
    for line in whole_lines(log.read_bytes() if log.exists() else b""):
        ledger.add(Call(*line))
    paid = {call.purpose for call in ledger.calls if call.error is None}
    ledger.on_payment = lambda call: append(log, call)
    cache = flight.store.call_cache(flight.cache_keys)
    with notices.collecting() as outcome.notices:
        yield Meter(cache, ledger, suite.prices, flight.plan.fresh, paid), outcome
    CALLS.write(shard.folder, [c for c in ledger.told() if not (c.cached and c.purpose in paid)])
    flight.share_cache_keys()
    outcome.out_of_budget = ledger.stopped
    write_atomically(shard.folder / "outcome.json", outcome.model_dump_json().encode())


def gather(flight: RunState, role: Role) -> list[Shard]:
    """Stage the calls and notices of the shards, which are all done."""
    shards = shards_of(flight, role)
    outcomes = [shard.outcome() for shard in shards]
    calls = [call for shard in shards for call in CALLS.read(shard.folder)]
    stopped = any(outcome.out_of_budget for outcome in outcomes)
    stage_calls(flight, role, calls, stopped=stopped)
    told = [notice for outcome in outcomes for notice in outcome.notices]
    if len(shards) == flight.suite.concurrency < flight.suite.shards:
        told.append(f"A concurrency of {len(shards)} allows no more shards than that.")
    flight.add_notices(told)
    return shards
