"""What replaying a check may cost, which decides the commands that replay it."""

import json
import math
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property

from eval_pipeline.checks.base import Check
from eval_pipeline.checks.rows import mean
from eval_pipeline.datasets.inputs import SETTING
from eval_pipeline.errors import InputError, counted
from eval_pipeline.evaluator import Evaluator, Question
from eval_pipeline.explain.mixes import Mixes, expected_starts
from eval_pipeline.explain.noise import NOISY_SAMPLES
from eval_pipeline.explain.pair import Pair
from eval_pipeline.gate.comparison import Movement
from eval_pipeline.judges.base import JudgeChoice
from eval_pipeline.judges.catalogue import judge_type
from eval_pipeline.judges.offline.choice import OFFLINE
from eval_pipeline.llm.ledger import LOCAL_MS, Cost, dollars, seems_local
from eval_pipeline.store.record import Record
from eval_pipeline.store.tables import ANSWERS, CALLS
from eval_pipeline.targets.base import Target
from eval_pipeline.targets.reply import Reply
from eval_pipeline.targets.rows import Answer

SOUNDINGS = 3


def reports_a_spend(replies: Iterable[Answer | Reply]) -> bool:
    """Whether any of the replies gives tokens or a cost, as a paid model's do."""
    return any(each.cost_usd or each.input_tokens or each.output_tokens for each in replies)


def as_measured(cost: Cost, record: Record) -> Cost:
    """The user's code may be calling a paid model, unless this run of it suggests otherwise."""
    if cost != Cost.OWN_CODE:
        return cost
    times = [row.latency_ms for row in record[ANSWERS] if row.latency_ms is not None]
    # A run that scored its parent's answers made no call, and the answers tell what they took.
    has_paid = reports_a_spend(record[ANSWERS])
    is_silent = not has_paid and all(call.role != "target" for call in record[CALLS])
    return cost if is_silent and seems_local(times) else Cost.UNKNOWN


def _judge_called(identity: str, choices: Iterable[JudgeChoice]) -> JudgeChoice | None:
    for choice in (each for each in choices if isinstance(each, judge_type(identity))):
        with suppress(InputError):  # The user's function no longer loads.
            if choice.identity == identity:
                return choice
    return None


class Costs:
    def __init__(self, pair: Pair, mixes: Mixes, allowed: Cost = Cost.PAID) -> None:
        self._pair, self._mixes, self._allowed = pair, mixes, allowed
        self._ends = [*filter(None, map(mixes.target, (0, mixes.everything)))]
        self.to_retrieve = max(map(self._to_retrieve_with, self._ends))
        self._to_answer = as_measured(max(end.cost for end in self._ends), pair.after.record)
        # Only the newer run's model was measured.
        if self._ends[0].cost and mixes.settings & mixes.mix(pair.inputs_from("answers")):
            self._to_answer = max(self._to_answer, Cost.UNKNOWN)

    def _to_retrieve_with(self, end: Target) -> Cost:
        """Either run may have measured that end's reranker. A baseline file holds no times."""
        if not end.retrieval_cost:
            return Cost.FREE
        pair = self._pair
        own = json.dumps(end.settings(pair.suite.folder).get("rerank"), ensure_ascii=False)
        is_newer = pair.after.values.get(f"{SETTING}rerank") == own
        record = pair.after.record if is_newer else pair.whole_before
        return end.measured_retrieval_cost(record[ANSWERS])

    @property
    def seems_local(self) -> bool:
        return self._to_answer <= Cost.OWN_CODE

    def sound_out(self, evaluator: Evaluator) -> None:
        """An app that was broken may be quick only since it no longer gets as far as its model.

        So its older version is asked a few times first. The first answer may include loading.
        """
        if self._allowed >= Cost.PAID:
            return
        question = Question(evaluator.setup.cases[0], 0)
        replies = [asked.reply for _ in range(SOUNDINGS) for asked, _ in evaluator.ask([question])]
        times = [reply.latency_ms or 0 for reply in replies[1:] if reply]
        told = reports_a_spend(filter(None, replies))
        if told or (times and min(times) >= LOCAL_MS):
            raise InputError(
                "it seems to call a model, which may be paid, so it waits for `explain --replay`."
            )

    @cached_property
    def checks(self) -> dict[str, Check]:
        """Each with the judge that it had in the newer run, of those whose judge is still there."""
        pair, found = self._pair, {}
        own = (judge for check in pair.checks.values() for judge in check.judges if judge)
        choices = [OFFLINE, pair.suite.judge, *pair.suite.judges, *own]
        for name, check in sorted(pair.checks.items(), key=lambda each: bool(each[1].parts)):
            if not pair.judges[name]:
                found[name] = check
            elif not check.parts:
                if judge := _judge_called(pair.judges[name][0], choices):
                    found[name] = check.judged_by(judge)
            elif all(part.label in found for part in check.parts):
                found[name] = check.among(found)
        return found

    def _answers(self, check_name: str) -> bool:
        return self._ends[-1].must_answer(only_ranks=self._pair.checks[check_name].only_ranks)

    def of(self, check_name: str) -> Cost | None:
        """Return what replaying a check takes, or None if no replay could stand for its score."""
        check = self._pair.checks[check_name]
        if check.reads & {"usage", "index", "baseline"} or check_name not in self.checks:
            return None
        answering = self._to_answer if self._answers(check_name) else Cost.FREE
        scoring = Cost.OWN_CODE if check.code else Cost.FREE
        return max(self.to_retrieve, answering, scoring, self._pair.judging_cost(check_name))

    def may_vary(self, check_name: str) -> bool:
        own = self._answers(check_name) and self._to_answer > Cost.FREE
        return own or self._pair.judging_cost(check_name) > Cost.FREE

    def estimate(self, moves: list[Movement]) -> str:
        """Return the cost in words, if each case has one cause and little noise."""
        pair, mixes = self._pair, self._mixes

        def calls(case_id: str) -> int:
            wide = len(mixes.inputs) if mixes.by_checkout else len(mixes.global_changes)
            suspects = wide + (not mixes.by_checkout) * mixes.mix(pair.near(case_id)).bit_count()
            if suspects <= 1:
                return 2 * NOISY_SAMPLES
            return 4 * NOISY_SAMPLES + 2 * math.ceil(math.log2(suspects) - 1)

        asked = {move.case_id for move in moves if self._answers(move.check_name)}
        counts = {
            "target": sum(map(calls, asked)) if self._to_answer > Cost.OWN_CODE else 0,
            "judge": sum(
                calls(m.case_id) for m in moves if pair.judging_cost(m.check_name) > Cost.OWN_CODE
            ),
        }
        paid = [call for call in pair.after.record[CALLS] if call.cost_usd is not None]
        prices = {role: mean([c.cost_usd or 0 for c in paid if c.role == role]) for role in counts}
        known = sum(count * (prices[role] or 0) for role, count in counts.items())
        unknown = self.to_retrieve or any(n and prices[role] is None for role, n in counts.items())
        cost = f" and {dollars(known)}" if known else ""
        cases = counted(len({move.case_id for move in moves}), "case")
        more = f", with {'more' if known else 'a'} cost that is not known" if unknown else ""
        starts = f"{counted(expected_starts(mixes), 'start')} and " * mixes.by_checkout
        each = " for one cause" * mixes.by_checkout
        told = counted(sum(counts.values()), "call")
        return f"Replaying {cases} takes about {starts}{told}{cost}{each}{more}."
