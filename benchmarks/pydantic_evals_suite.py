"""The cases, target and checks of `overhead.py`, for pydantic_evals. $BENCH_N counts the cases."""

import os
import re
from dataclasses import dataclass

from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import Contains, Evaluator, EvaluatorContext


@dataclass
class Cites(Evaluator):
    def evaluate(self, ctx: EvaluatorContext) -> bool:
        return bool(re.search(r"\nSource: guide/page\d+$", ctx.output))


@dataclass
class NoEcho(Evaluator):
    def evaluate(self, ctx: EvaluatorContext) -> bool:
        return "Question:" not in ctx.output


@dataclass
class LongEnough(Evaluator):
    def evaluate(self, ctx: EvaluatorContext) -> bool:
        return len(ctx.output) >= 60


async def answer(inputs: dict) -> str:
    n = inputs["n"]
    text = f"Locker {n} opens with the code printed on your ticket"
    return f"{text} and stays yours until closing time.\nSource: guide/page{n % 50}"


cases = [
    Case(name=f"case-{n:06d}", inputs={"n": n, "question": f"How do I open locker {n}?"})
    for n in range(int(os.environ["BENCH_N"]))
]
checks = [Cites(), NoEcho(), LongEnough(), Contains("ticket")]
report = Dataset(name="lockers", cases=cases, evaluators=checks).evaluate_sync(
    answer, progress=False
)
assert len(report.cases) == len(cases) and report.averages().assertions == 1
