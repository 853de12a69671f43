"""Many cases, a trivial target and four string checks: run and gate, against digline.

    python benchmarks/overhead.py DIGLINE SUITE [--cases 10000 100000] [--rounds 3]

DIGLINE is the `digline` command of an environment of its own, and SUITE is its `bench_suite.py`.
"""

import argparse
import json
import shutil
import tempfile
from pathlib import Path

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


def measure(digline: Path, suite: Path, cases: int, rounds: int, work: Path) -> Took:
    ours, theirs = work / "ours", work / "theirs"
    write_project(ours, cases)
    theirs.mkdir()
    shutil.copy(suite, theirs)

    def peer(command: str, *arguments: str) -> Took:
        return process(
            [digline, command, "--suite", suite.name, *arguments], theirs, BENCH_N=str(cases)
        )

    def peer_gate() -> Took:
        run = peer("run")
        gate = peer("compare", "--run", run.out.strip())
        return Took(run.seconds + gate.seconds, max(run.megabytes, gate.megabytes))

    peer("promote", "--run", peer("run").out.strip(), "--replacing", "none")
    process([*OURS, "run"], ours)
    process([*OURS, "promote", "--no-repeat"], ours)
    before = megabytes(ours), megabytes(theirs)
    print(f"{cases:,} cases")
    sides = {
        "ours": lambda: process([*OURS, "run", "--require-baseline"], ours),
        "digline": peer_gate,
    }
    took = side_by_side(sides, rounds)
    own, other = (
        (megabytes(f) - was) / rounds for f, was in zip((ours, theirs), before, strict=True)
    )
    print(f"  {took['digline'].seconds / took['ours'].seconds:.1f} times faster")
    print(
        f"  stored for each run: {own:.2f} MB against {other:.2f} MB, {other / own:.1f} times less"
    )
    return took["ours"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("digline", type=Path)
    parser.add_argument("suite", type=Path)
    parser.add_argument("--cases", type=int, nargs="+", default=[10_000, 100_000])
    parser.add_argument("--rounds", type=int, default=3)
    given = parser.parse_args()
    compile_bytecode(given.digline.with_name("python"))
    found = []
    for cases in given.cases:
        with tempfile.TemporaryDirectory() as work:
            found.append(
                measure(given.digline.absolute(), given.suite, cases, given.rounds, Path(work))
            )
    first, last = found[0], found[-1]
    print(f"from first to last: {last.seconds / first.seconds:.1f} times the time, ", end="")
    print(f"and {last.megabytes / first.megabytes:.1f} times the memory")


if __name__ == "__main__":
    main()
