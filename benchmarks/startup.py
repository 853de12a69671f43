"""Small commands on the sample project, against what their libraries alone take.

python benchmarks/startup.py [--rounds 9]
"""

import argparse
import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path

from timing import OURS, compile_bytecode, process, side_by_side

from eval_pipeline.runs.graph import graph
from eval_pipeline.suite.loading import load_suite

REPOSITORY = Path(__file__).parent.parent
EMPTY_ASSETS = """
import dagster as dg
assets = [
    dg.asset(name=f"a{{n}}", deps=[f"a{{n - 1}}"] if n else [])(lambda: dg.MaterializeResult())
    for n in range({count})
]
quiet = {{"loggers": {{"console": {{"config": {{"log_level": "CRITICAL"}}}}}}}}
dg.materialize(assets, instance={instance}, run_config=quiet)
"""
COMMANDS = [["--help"], ["compare"], ["sql", "SELECT * FROM metrics"], ["history"]]


def measure(work: Path, rounds: int) -> None:
    for folder in ("assets", "corpus"):
        shutil.copytree(REPOSITORY / folder, work / folder)
    (work / "home").mkdir()
    shutil.copy(REPOSITORY / "dagster.yaml", work / "home")
    count = len(graph(load_suite(work)))

    def empty(instance: str) -> list[str]:
        return [sys.executable, "-c", EMPTY_ASSETS.format(count=count, instance=instance)]

    sides = {
        "run": partial(process, [*OURS, "run"], work),
        "empty assets, on disk": partial(
            process, empty("dg.DagsterInstance.get()"), work, DAGSTER_HOME=str(work / "home")
        ),
        "empty assets, in memory": partial(process, empty("None"), work),
    }
    for side in sides.values():
        side()
    print(f"An unchanged rerun, of {count} assets")
    ours, *others = side_by_side(sides, rounds).values()
    print("  " + " and ".join(f"{ours.seconds / each.seconds:.2f} times" for each in others))

    print("Reading")
    imports = [sys.executable, "-c", "import duckdb, pyarrow, pandas"]
    sides = {"imports": partial(process, imports, work)}
    sides |= {each[0]: partial(process, [*OURS, *each], work) for each in COMMANDS}
    took = side_by_side(sides, rounds)
    bare = took.pop("imports").seconds
    print(
        "  " + ", ".join(f"{name} {each.seconds / bare:.2f} times" for name, each in took.items())
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=9)
    rounds = parser.parse_args().rounds
    compile_bytecode()
    with tempfile.TemporaryDirectory() as work:
        measure(Path(work), rounds)


if __name__ == "__main__":
    main()
