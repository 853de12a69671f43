"""What a backfill, the local judge and the pytest plugin take.

python benchmarks/features.py DATA backfill|local|plugin
"""

import argparse
import json
import shutil
import sys
import tempfile
from functools import partial
from itertools import islice
from pathlib import Path

from timing import OURS, Took, compile_bytecode, process, side_by_side


def tell(name: str, took: Took) -> None:
    print(f"  {name}: {took.seconds:.1f} s, {took.cpu:.1f} CPU s", flush=True)


def write_suite(work: Path, **keys: object) -> None:
    (work / "suite.yaml").write_text(json.dumps({"name": "timed", **keys}))


def backfill(data: Path, work: Path) -> None:
    """Time all of HTTPX's commits, beside one run at the first of them."""
    process(["git", "clone", "--quiet", data / "httpx_docs/docs.bundle", "."], work)
    shutil.copyfile(data / "httpx_docs/questions.csv", work / "questions.csv")
    write_suite(work, corpus="docs", cases="questions.csv", checks=["recall@3"])
    for name in ("with an empty store", "again"):
        tell(name, process([*OURS, "backfill", "HEAD"], work))
    shutil.rmtree(work / ".evals")
    first = process(["git", "rev-list", "--max-parents=0", "HEAD"], work).out.strip()
    process(["git", "checkout", "--quiet", first], work)
    tell("one run", process([*OURS, "run"], work))


def local(data: Path, work: Path) -> None:
    """Time `faithfulness` on MTRAG's first 100 answers."""
    with (data / "mtrag_rated/answers.jsonl").open(encoding="utf-8") as lines:
        rows = [*map(json.loads, islice(lines, 100))]
    cases = (
        {key: row[key] for key in ("id", "question", "answer")}
        | {"retrieved_texts": row["context"]}
        for row in rows
    )
    (work / "cases.jsonl").write_text("".join(json.dumps(case) + "\n" for case in cases))
    target = {"type": "recorded"}
    write_suite(work, cases="cases.jsonl", target=target, judge="local", checks=["faithfulness"])
    for name in ("with an empty store", "again"):
        tell(name, process([*OURS, "run"], work))


def plugin(data: Path, work: Path) -> None:
    """Time one empty test, with no `--eval-suite` and no other plugin."""
    (work / "test_empty.py").write_text("def test_empty(): pass")
    command = [sys.executable, "-m", "pytest"]
    alone = partial(process, folder=work, PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")
    ours = [*command, "-p", "eval_pipeline.testing.plugin"]
    side_by_side({"with": partial(alone, ours), "without": partial(alone, command)}, rounds=21)


def main() -> None:
    parts = {each.__name__: each for each in (backfill, local, plugin)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("part", choices=parts)
    given = parser.parse_args()
    compile_bytecode()
    with tempfile.TemporaryDirectory() as work:
        parts[given.part](given.data.absolute(), Path(work))


if __name__ == "__main__":
    main()
