"""Real traffic: how often simulated days alert, and what reading many turns takes.

python benchmarks/traffic.py alerts [--seed 0]
python benchmarks/traffic.py speed [--turns 100000] [--rounds 3]
"""

import argparse
import json
import random
import shutil
import tempfile
from collections import Counter
from datetime import date, timedelta
from functools import partial
from pathlib import Path

import numpy as np
from overhead import write_project
from timing import OURS, Took, compile_bytecode, process, side_by_side

from eval_pipeline.checks.rows import CheckDefinition
from eval_pipeline.traffic.alerts import find_alerts
from eval_pipeline.traffic.days import Day, Measure

CHECKS = [
    CheckDefinition("cites", "", "case", 0.0, threshold=1),
    CheckDefinition("faithfulness", "", "case", 0.0, threshold=0.8),
    CheckDefinition("latency", "", "mean", 0.1, lower_is_better=True, unit="ms"),
]


def simulated(draw, number: int, size: int, refused: float = 0.1, sway: float = 0) -> Day:
    """Return a day of six measures. `sway` is the relative spread of each rate between days."""

    def count(rate: float) -> int:
        return int(draw.binomial(size, min(max(rate * draw.normal(1, sway), 0), 1)))

    def measure(scores) -> Measure:
        return Measure(value=np.mean(scores), counts=Counter(float(f"{s:.3g}") for s in scores))

    rates = {"refused": count(refused), "disliked": count(0.04), "errors": count(0.01)}
    return Day(
        day=date(2026, 1, 1) + timedelta(number),
        turns=size,
        rated=rates["disliked"],
        rates={name: Measure.share(bad, size) for name, bad in rates.items()},
        metrics={
            "cites": Measure.share(size - count(0.05), size),
            "faithfulness": measure(draw.binomial(4, 0.9, min(size, 100)) / 4),
            "latency": measure(draw.lognormal(7 + draw.normal(0, sway / 2), 0.8, size)),
        },
    )


def alerts(seed: int) -> None:
    draw = np.random.default_rng(seed)
    for size, sway in ((20, 0), (500, 0), (5000, 0), (500, 0.15), (5000, 0.15)):
        months = ([simulated(draw, n, size, sway=sway) for n in range(51)] for _ in range(20))
        days = sum(len({alert.day for alert in find_alerts(each, CHECKS)}) for each in months)
        print(f"steady, {size:,} turns a day, sway {sway:.0%}: {days} of 1,000 days alert")
    for earlier, sway in ((1, 0), (3, 0), (7, 0), (14, 0), (14, 0.15)):
        caught = 0
        for _ in range(300):
            days = [simulated(draw, n, 500, sway=sway) for n in range(earlier)]
            days.append(simulated(draw, earlier, 500, 0.2))
            found = find_alerts(days, CHECKS)
            caught += any((a.day, a.metric) == (days[-1].day, "refused") for a in found)
        print(f"doubled after {earlier} days, sway {sway:.0%}: {caught} of 300 alert")


def as_a_trace(row: dict, number: int) -> dict:
    """Return the turn as three spans of OpenInference, in OTLP."""
    said = {"input.value": row["question"], "output.value": row["answer"]}
    found = {f"retrieval.documents.{n}.document.id": id for n, id in enumerate(row["retrieved"])}
    kinds = {"CHAIN": said, "RETRIEVER": found, "LLM": said}
    spans = [
        {
            "traceId": f"{number:032x}",
            "spanId": f"{3 * number + at:016x}",
            "parentSpanId": f"{3 * number:016x}" * bool(at),
            "startTimeUnixNano": str(row["timestamp"] * 10**9),
            "endTimeUnixNano": str((row["timestamp"] + 1) * 10**9),
            "attributes": [
                {"key": key, "value": {"stringValue": value}}
                for key, value in (own | {"openinference.span.kind": kind}).items()
            ],
        }
        for at, (kind, own) in enumerate(kinds.items())
    ]
    return {"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}


def write_log(file: Path, turns: int, days: int, traced: bool = False) -> None:
    """Write the questions and answers of `overhead.py`. A tenth are refused, and some masked."""
    draw = random.Random(0)
    with file.open("w") as log:
        for n in range(turns):
            text = f"Locker {n} opens with the code printed on your ticket"
            answer = f"{text} and stays yours until closing time.\nSource: guide/page{n % 50}"
            row = {
                "id": f"turn-{n:06d}",
                "timestamp": 1_767_225_600 + n * days * 86_400 // turns,
                "user_id": draw.randrange(5000),
                "question": f"How do I open locker {n}?" + f" I am u{n}@example.com" * (n % 50 < 1),
                "answer": f"I don't know about locker {n}." if draw.random() < 0.1 else answer,
                "retrieved": [f"guide/page{(n + k) % 50}" for k in range(3)],
            }
            log.write(json.dumps(as_a_trace(row, n + 1) if traced else row) + "\n")


def cpu(command: str, folder: Path) -> Took:
    """Return the processor's seconds, which other work on the machine moves less than the clock."""
    shutil.rmtree(folder / ".evals", ignore_errors=True)
    took = process([*OURS, command], folder)
    return took._replace(seconds=took.cpu)


def speed(turns: int, rounds: int) -> None:
    compile_bytecode()
    with tempfile.TemporaryDirectory() as work:
        write_project(folder := Path(work, "project"), turns)
        suite = json.loads((folder / "suite.yaml").read_text())
        sides = {"run": partial(cpu, "run", folder)}
        for name, shape in {"a log of one day": (1, False), "OTLP of 30 days": (30, True)}.items():
            (own := Path(work, name)).mkdir()
            (own / "cases.jsonl").write_text('{"question": "How do I open a locker?"}\n')
            shutil.copy(folder / "app.py", own)
            (own / "suite.yaml").write_text(json.dumps(suite | {"traffic": "log.jsonl"}))
            write_log(own / "log.jsonl", turns, *shape)
            sides[name] = partial(cpu, "traffic", own)
        side_by_side(sides, rounds)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["alerts", "speed"])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--turns", type=int, default=100_000)
    parser.add_argument("--rounds", type=int, default=3)
    given = parser.parse_args()
    alerts(given.seed) if given.what == "alerts" else speed(given.turns, given.rounds)
