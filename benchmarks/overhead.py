"""Many cases, a trivial target and four string checks, against digline and pydantic_evals.

    python benchmarks/overhead.py DIGLINE SUITE PYTHON [--cases 10000 100000] [--rounds 3]

DIGLINE is the `digline` command of an environment of its own, and SUITE is its `bench_suite.py`.
PYTHON is the interpreter of an environment with pydantic-evals, which stores and gates nothing.
Each size is timed whole, and then for one case: `run --case` against a peer's suite of that case.
"""

import argparse
import json
import shutil
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from timing import OURS, Took, compile_bytecode, megabytes, process, side_by_side

APP = """
def answer(question, vars):
    n = vars["n"]
    text = f"Locker {n} opens with the code printed on your ticket"
    return f"{text} and stays yours until closing time.\\nSource: guide/page{n % 50}"
"""
CHECKS = [
    {"type": "regex", "name": "cites", "pattern": r"\nSource: guide/page\d+$"},
    {"type": "not_contains", "name": "no_echo", "needle": "Question:"},
    {"type": "length", "name": "long_enough", "minimum": 60},
    {"type": "contains", "name": "mentions_ticket", "needle": "ticket"},
]


def write_project(folder: Path, cases: int) -> None:
    folder.mkdir()
    (folder / "app.py").write_text(APP)
    rows = (
        {"id": f"case-{n:06d}", "question": f"How do I open locker {n}?", "vars": {"n": n}}
        for n in range(cases)
    )
    (folder / "cases.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    suite = {"name": "lockers", "cases": "cases.jsonl", "target": {"call": "app.py:answer"}}
    (folder / "suite.yaml").write_text(json.dumps(suite | {"checks": CHECKS}))


class Peers(NamedTuple):
    digline: Path
    suite: Path
    python: Path

    def in_digline(self, cases: int, folder: Path) -> Callable[[], Took]:
        """Promote a baseline there, and return what runs and gates."""
        folder.mkdir()
        shutil.copy(self.suite, folder)

        def command(name: str, *arguments: str) -> Took:
            line = [self.digline, name, "--suite", self.suite.name, *arguments]
            return process(line, folder, BENCH_N=str(cases))

        def gated() -> Took:
            run = command("run")
            gate = command("compare", "--run", run.out.strip())
            memory = max(run.megabytes, gate.megabytes)
            return Took(run.seconds + gate.seconds, memory, cpu=run.cpu + gate.cpu)

        command("promote", "--run", command("run").out.strip(), "--replacing", "none")
        return gated

    def in_pydantic_evals(self, cases: int, folder: Path) -> Callable[[], Took]:
        # With -P, no script of this folder stands in for a module that the peer imports.
        script = Path(__file__).with_name("pydantic_evals_suite.py").absolute()
        return partial(process, [self.python, "-P", script], folder, BENCH_N=str(cases))

    def against(self, ours: Callable[[], Took], cases: int, rounds: int, folder: Path) -> Took:
        digline = self.in_digline(cases, folder)
        before = megabytes(folder)
        sides = {"digline": digline, "pydantic_evals": self.in_pydantic_evals(cases, folder)}
        took = side_by_side({"ours": ours} | sides, rounds)
        own = took.pop("ours")
        for name, peer in took.items():
            wall, cpu = peer.seconds / own.seconds, peer.cpu / own.cpu
            print(f"  {wall:.2f} times the speed of {name}, and {cpu:.2f} times in CPU seconds")
        print(f"  digline stores {(megabytes(folder) - before) / rounds:.2f} MB for each run")
        return own


def measure(peers: Peers, cases: int, rounds: int, work: Path) -> Took:
    write_project(ours := work / "ours", cases)
    process([*OURS, "run"], ours)
    process([*OURS, "promote", "--no-repeat"], ours)
    run, before = [*OURS, "run", "--require-baseline"], megabytes(ours)
    print(f"{cases:,} cases")
    whole = peers.against(partial(process, run, ours), cases, rounds, work / "all")
    print(f"  we store {(megabytes(ours) - before) / rounds:.2f} MB")
    print("One case of them")
    peers.against(partial(process, [*run, "--case", "case-000000"], ours), 1, rounds, work / "one")
    return whole


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in Peers._fields:
        parser.add_argument(name, type=Path)
    parser.add_argument("--cases", type=int, nargs="+", default=[10_000, 100_000])
    parser.add_argument("--rounds", type=int, default=3)
    given = parser.parse_args()
    peers = Peers(*(getattr(given, name).absolute() for name in Peers._fields))
    compile_bytecode(peers.digline.with_name("python"), peers.python)
    found = []
    for cases in given.cases:
        with tempfile.TemporaryDirectory() as work:
            found.append(measure(peers, cases, given.rounds, Path(work)))
    if found[1:]:
        first, last = found[0], found[-1]
        print(f"from first to last: {last.seconds / first.seconds:.1f} times the time, ", end="")
        print(f"and {last.megabytes / first.megabytes:.1f} times the memory")


if __name__ == "__main__":
    main()
