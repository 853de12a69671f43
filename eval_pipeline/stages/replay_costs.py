"""What replaying a check would take, and so who may ask for it."""

from enum import IntEnum
from statistics import median

from eval_pipeline.checks.metrics import mean
from eval_pipeline.errors import counted
from eval_pipeline.gate.findings import Movement
from eval_pipeline.judges.options import judge_identity
from eval_pipeline.lineage.mixes import Mixes
from eval_pipeline.lineage.pair import Pair
from eval_pipeline.reports.spend import dollars
from eval_pipeline.store.record import Record
from eval_pipeline.store.tables import ANSWERS, CALLS
from eval_pipeline.targets.code import Code
from eval_pipeline.targets.engine.options import EngineOptions

NOISY_SAMPLES = 5
"""Noise alone puts five passes beside five failures at most once in 1,024 times."""
LOCAL_MS = 50
"""Code that answers sooner than this, and reports no cost, is taken to call no paid model."""


class Effort(IntEnum):
    BUILT_IN = 0
    """What `run` does unasked."""
    OWN_CODE = 1
    """`explain`."""
    PAID = 2
    """`explain --replay`."""


def seems_local(record: Record) -> bool:
    times = [row.latency_ms for row in record[ANSWERS] if row.latency_ms is not None]
    quick = bool(times) and median(times) < LOCAL_MS
    return quick and not any(call.role == "target" for call in record[CALLS])


class Costs:
    def __init__(self, pair: Pair, mixes: Mixes) -> None:
        self._pair, self._mixes = pair, mixes
        ends = mixes.target(0), mixes.target(mixes.everything)
        self._engines = [end for end in ends if isinstance(end, EngineOptions)]
        self._models = [e.llm for e in self._engines if e.llm != "extractive"]
        own_embedding = any(isinstance(engine.embedding, Code) for engine in self._engines)
        embeds = own_embedding and any(engine.uses_vectors for engine in self._engines)
        self.to_retrieve = Effort.PAID if embeds else Effort.BUILT_IN
        self._to_answer = self._effort_to_answer()

    def _effort_to_answer(self) -> Effort:
        if self._engines and not self._models:
            return Effort.BUILT_IN
        measured = all(
            isinstance(e.llm, Code) and e.llm == self._engines[-1].llm
            for e in self._engines
            if e.llm != "extractive"
        )
        return Effort.OWN_CODE if measured and seems_local(self._pair.after.record) else Effort.PAID

    def _answers(self, check_name: str) -> bool:
        return not (self._engines and self._pair.only_ranks(check_name))

    def effort(self, check_name: str) -> Effort | None:
        """None if no replay could stand for the recorded score."""
        pair, check = self._pair, self._pair.checks[check_name]
        by_model = pair.judged_by_model(check_name)
        judge = judge_identity(pair.suite.judge if by_model else "offline")
        if check.reads & {"usage", "index"} or (check.judged and judge != pair.judge):
            return None
        answering = self._to_answer if self._answers(check_name) else Effort.BUILT_IN
        scoring = Effort.PAID if by_model else Effort.OWN_CODE if check.code else Effort.BUILT_IN
        return max(self.to_retrieve, answering, scoring)

    def may_vary(self, check_name: str) -> bool:
        own = self._answers(check_name) and self._to_answer > Effort.BUILT_IN
        return own or self._pair.judged_by_model(check_name)

    def estimate(self, moves: list[Movement]) -> str:
        """As if each case took every mix of the changes that reach it, at the run's mean cost."""
        pair, mixes = self._pair, self._mixes

        def calls(case_id: str) -> int:
            players = len(mixes.global_changes) + mixes.mix(pair.near(case_id)).bit_count()
            return NOISY_SAMPLES << min(max(players, 1), 5)

        asked = {move.case_id for move in moves if self._answers(move.check_name)}
        counts = {
            "target": sum(map(calls, asked)) if self._to_answer == Effort.PAID else 0,
            "judge": sum(calls(m.case_id) for m in moves if pair.judged_by_model(m.check_name)),
        }
        paid = [call for call in pair.after.record[CALLS] if call.cost_usd is not None]
        prices = {role: mean([c.cost_usd or 0 for c in paid if c.role == role]) for role in counts}
        known = sum(count * (prices[role] or 0) for role, count in counts.items())
        unknown = self.to_retrieve or any(n and prices[role] is None for role, n in counts.items())
        cost = f" and {dollars(known)}" if known else ""
        cases = counted(len({move.case_id for move in moves}), "case")
        more = f", with {'more' if known else 'a'} cost that is not known" if unknown else ""
        return f"Replaying {cases} takes about {counted(sum(counts.values()), 'call')}{cost}{more}."
