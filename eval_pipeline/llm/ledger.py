"""What calls cost: each call of a stage, the budget that stages share, and their sums in words."""

import math
import threading
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from enum import IntEnum
from statistics import median
from typing import Literal, NamedTuple, get_args

from eval_pipeline.errors import counted
from eval_pipeline.phrases import Phrase, joined
from eval_pipeline.runtime.calls import WithheldError

LOCAL_MS = 50
"""Code that answers sooner than this, and reports no cost, is taken to call no paid model."""

Role = Literal["target", "judge", "drafter"]

_SUMMED = ("input_tokens", "output_tokens", "cost_usd")


class Cost(IntEnum):
    """What using a target or a judge may cost, which decides what is done without being asked."""

    FREE = 0
    """It is our own code, and gives the same result each time. `run` replays it unasked."""
    OWN_CODE = 1
    """It is the user's code or service, and a run shows whether it seems to call a paid model."""
    UNKNOWN = 2
    """It may cost money, and nothing says whether it does."""
    PAID = 3
    """It is a hosted model, whose calls the pipeline makes and counts."""

    @property
    def is_unseen(self) -> bool:
        """Whether it may spend money that the pipeline knows of only if a reply says so."""
        return self in (Cost.OWN_CODE, Cost.UNKNOWN)


def seems_local(milliseconds: Sequence[float]) -> bool:
    return bool(milliseconds) and median(milliseconds) < LOCAL_MS


class Purpose(NamedTuple):
    role: Role
    case_id: str
    sample: int = 0
    check_name: str | None = None


class Call(NamedTuple):
    role: Role
    case_id: str
    sample: int
    check_name: str | None
    model: str | None = None
    cached: bool = False
    """If so, this run did not pay for it; the columns below are those of the original call."""
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None
    latency_ms: float | None = None
    error: str | None = None
    """Why a reply that was paid for could not be used."""

    @property
    def purpose(self) -> Purpose:
        return Purpose(self.role, self.case_id, self.sample, self.check_name)


def spent(calls: Iterable[Call]) -> float:
    return math.fsum(call.cost_usd or 0 for call in calls if not call.cached)


class Spend(NamedTuple):
    """One role's calls, summed. A sum is None if any call that was paid for lacks its figure."""

    calls: int
    cached: int
    input_tokens: int | None
    output_tokens: int | None
    cost_usd: float | None


def spend_by_role(calls: Sequence[Call]) -> dict[Role, Spend]:
    spends = {}
    for role in get_args(Role):
        if own := [call for call in calls if call.role == role]:
            paid = [call for call in own if not call.cached]
            columns = ([getattr(call, name) for call in paid] for name in _SUMMED)
            sums = (None if None in column else round(sum(column), 10) for column in columns)
            spends[role] = Spend(len(paid), len(own) - len(paid), *sums)
    return spends


class Ledger:
    """A call is expected to cost as much as the dearest so far, and is made only if that fits."""

    def __init__(
        self,
        budget: float | None = None,
        earlier: Iterable[Call] = (),
        share: float = 1,
        taken: float = 0,
    ) -> None:
        """It may spend `share` of what `earlier` left, less what other runs have `taken`."""
        self.budget = budget
        self.calls: list[Call] = []
        self.stopped = False
        self.on_payment: Callable[[Call], None] = lambda call: None
        self._left = math.inf if budget is None else (budget - taken - spent(earlier)) * share
        self._dearest: float | None = None
        self._lock = threading.Lock()

    def add(self, call: Call) -> None:
        with self._lock:
            self.calls.append(call)
            if not call.cached:
                self.on_payment(call)
                self._left -= call.cost_usd or 0
                self._dearest = max(self._dearest or 0, call.cost_usd or 0)

    def withdraw(self, purposes: Collection[Purpose], models: Collection[str]) -> None:
        """Take back these models' cached replies for these purposes, which were not used."""
        with self._lock:
            self.calls[:] = [
                call
                for call in self.calls
                if not (call.cached and call.model in models and call.purpose in purposes)
            ]

    def told(self) -> list[Call]:
        """Without the calls of a user's own target that tell nothing."""
        return [
            call
            for call in self.calls
            if (call.model, call.input_tokens, call.output_tokens, call.cost_usd) != (None,) * 4
        ]

    def admit(self, estimate: float = 0.0) -> None:
        """`estimate` stands in until a call has been paid for."""
        self.require(estimate if self._dearest is None else self._dearest)

    def require(self, amount: float) -> None:
        if amount > self._left + 1e-12 or self._left < 0:
            self.stopped = True
            raise WithheldError(
                f"not asked, to stay within budget_usd of ${self.budget:g}. "
                "What was paid for is kept."
            )

    def room(self) -> float:
        """How many calls may be in flight. Under a budget the first goes alone, to learn a cost."""
        if self.budget is None or self._dearest == 0:
            return math.inf
        return 1 if self._dearest is None else self._left / self._dearest


def dollars(amount: float) -> str:
    """A cost never rounds to nothing."""
    return "under $0.0001" if 0 < amount < 0.0001 else f"${amount:,.{2 if amount >= 1 else 4}f}"


def spend_lines(spends: Mapping[Role, Spend]) -> list[str]:
    return [joined(" · ", [Phrase(role), *_facts(spend)]) for role, spend in spends.items()]


def _facts(spend: Spend) -> list[str]:
    facts = [counted(spend.calls, "call")]
    if spend.cached:
        facts[0] += f", and {spend.cached:,} from the cache"
    if not spend.calls:
        return facts
    if spend.input_tokens is not None and spend.output_tokens is not None:
        facts.append(f"{spend.input_tokens:,} tokens in, {spend.output_tokens:,} out")
    return [*facts, "cost unknown" if spend.cost_usd is None else dollars(spend.cost_usd)]


def spend_fields(spends: Mapping[Role, Spend]) -> dict[str, dict[str, float | None]]:
    return {role: spend._asdict() for role, spend in spends.items()}
