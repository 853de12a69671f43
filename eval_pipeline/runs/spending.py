"""The models that a run pays for: whether they can be called, and the account of their calls."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from eval_pipeline.llm.ledger import Call, Ledger, Role
from eval_pipeline.llm.model import Meter, Model
from eval_pipeline.runs.state import Request, RunState
from eval_pipeline.store.store import Store
from eval_pipeline.store.tables import CALLS
from eval_pipeline.suite.model import Suite

OUT_OF_BUDGET = "The budget ran out. `run --resume` goes on from here."


@contextmanager
def target_model(suite: Suite, meter: Meter) -> Iterator[Model | None]:
    if suite.target.hosted is None:
        yield None
    else:
        with closing(
            Model(suite.target.hosted, "target.llm", suite.target.timeout, meter)
        ) as model:
            yield model


def require_models(suite: Suite, request: Request, store: Store) -> None:
    """A missing key stops the run here, before anything is paid for."""
    if request.batch:
        suite.judge.require_batches()
    judging = "scores" in request.assets and any(check.judged for check in suite.checks)
    used = {
        "target.llm": suite.target.hosted if "answers" in request.assets else None,
        "judge": suite.judge.hosted if judging else None,
    }
    meter = Meter(store.call_cache(), Ledger(suite.budget_usd), suite.prices)
    for setting, options in used.items():
        if options:
            with closing(Model(options, setting, 1, meter)) as model:
                model.require_ready(needs_key=not request.dry)


@contextmanager
def metering(flight: RunState, role: Role | None) -> Iterator[Meter]:
    """The calls made meanwhile are staged afterwards."""
    suite = flight.suite
    ledger = Ledger(suite.budget_usd, other_calls(flight, role))
    yield Meter(flight.store.call_cache(flight.cache_keys), ledger, suite.prices, flight.plan.fresh)
    stage_calls(flight, role, ledger.told(), stopped=ledger.stopped)


def other_calls(flight: RunState, role: Role | None) -> list[Call]:
    return [call for call in flight.staging.read(CALLS) if call.role != role]


def stage_calls(flight: RunState, role: Role | None, new: list[Call], *, stopped: bool) -> None:
    """In place of any earlier ones of `role`."""
    ordered = sorted(new, key=lambda call: call.purpose)
    flight.staging.write(CALLS, [*other_calls(flight, role), *ordered])
    if stopped:
        flight.amend(out_of_budget=True)
        flight.add_notices([OUT_OF_BUDGET])
