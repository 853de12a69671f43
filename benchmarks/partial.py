"""`run --case` on a large suite, against a run of a suite that has only that case.

python benchmarks/partial.py [--cases 10000] [--rounds 7]
"""

import argparse
import tempfile
from pathlib import Path

from overhead import write_project
from timing import OURS, compile_bytecode, process, side_by_side

COUNTING = """
_answer = answer

def answer(question, vars):
    with open("asked.log", "a") as log:
        print(question, file=log)
    return _answer(question, vars)
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=10_000)
    parser.add_argument("--rounds", type=int, default=7)
    given = parser.parse_args()
    compile_bytecode()
    with tempfile.TemporaryDirectory() as work:
        large, small = Path(work, "large"), Path(work, "small")
        for folder, cases in ((large, given.cases), (small, 1)):
            write_project(folder, cases)
            (folder / "app.py").write_text((folder / "app.py").read_text() + COUNTING)
            process([*OURS, "run"], folder)
            process([*OURS, "promote", "--no-repeat"], folder)
            (folder / "asked.log").unlink()
        run = [*OURS, "run", "--require-baseline"]
        sides = {
            "one of many": lambda: process([*run, "--case", "case-000000"], large),
            "the only one": lambda: process(run, small),
        }
        chosen, only = side_by_side(sides, given.rounds).values()
        calls = len((large / "asked.log").read_text().splitlines())
    print(
        f"  {chosen.seconds / only.seconds:.2f} times as long; {calls} calls in {given.rounds} runs"
    )


if __name__ == "__main__":
    main()
