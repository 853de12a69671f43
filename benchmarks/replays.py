"""What the replays of `run` cost when many pages break at once.

    python benchmarks/replays.py DATA/xquad_en [--retriever bm25] [--rounds 3]

Each of 200 pages is one of XQuAD's paragraphs, and then four others with their words spelt
backwards, so that pages are as long as real ones. Fifty then lose their text.
"""

import argparse
import json
import random
import shutil
import subprocess
import tempfile
from pathlib import Path

from timing import OURS, Took, compile_bytecode, process, side_by_side

PAGES, BROKEN = 200, 50


def write_project(root: Path, data: Path, retriever: str, per_page: int) -> list[Path]:
    texts = {
        (file.stem, number): text
        for file in sorted((data / "corpus").iterdir())
        for number, text in enumerate(file.read_text("utf-8").strip().split("\n\n")[1:])
    }
    asked = [json.loads(line) for line in (data / "cases.jsonl").read_text("utf-8").splitlines()]
    rng, cases, pages = random.Random(0), [], []
    (root / "corpus").mkdir()
    for (source, number), text in [*texts.items()][:PAGES]:
        filler = (" ".join(w[::-1] for w in t.split()) for t in rng.sample([*texts.values()], 4))
        pages.append(page := root / f"corpus/{source}-{number}.md")
        page.write_text("\n\n".join([text, *filler]), "utf-8")
        own = [c for c in asked if source in c["expected_sources"] and c["expected_answer"] in text]
        asked = [case for case in asked if case not in own]
        cases += (case | {"expected_sources": [page.stem]} for case in own[:per_page])
    (root / "cases.jsonl").write_text("".join(json.dumps(case) + "\n" for case in cases))
    suite = {"name": "x", "corpus": "corpus", "cases": "cases.jsonl"}
    suite |= {"target": {"retriever": retriever}, "checks": ["recall@3", "mrr@3", "answer_f1"]}
    (root / "suite.yaml").write_text(json.dumps(suite))
    print(f"{len(cases)} cases, {retriever}")
    return rng.sample(pages, BROKEN)


def measure(work: Path, data: Path, retriever: str, per_page: int, rounds: int) -> None:
    whole, broken = work / "whole", work / "broken"
    whole.mkdir()
    pages = write_project(whole, data, retriever, per_page)
    shutil.copytree(whole, broken)
    for command in ("run", "promote"):
        process([*OURS, command], broken)
    identity = ["-c", "user.name=benchmark", "-c", "user.email=benchmark@example.invalid"]
    for arguments in (["init"], ["add", "."], ["commit", "-m", "Baseline"]):
        subprocess.run(["git", *identity, *arguments], cwd=broken, check=True, capture_output=True)
    for page in pages:
        (broken / page.relative_to(whole)).write_text("This page is being rewritten.\n")

    def cold(folder: Path, code: int) -> Took:
        shutil.rmtree(folder / ".evals", ignore_errors=True)
        return process([*OURS, "run"], folder, code)

    took = side_by_side({"cold": lambda: cold(whole, 0), "broken": lambda: cold(broken, 1)}, rounds)
    checks = json.loads(process([*OURS, "explain", "--json"], broken).out)["checks"]
    causes = [cause for check in checks.values() for cause in check["causes"]]
    shown = sum(abs(cause["contribution"]) for cause in causes if cause["evidence"] == "verified")
    share = shown / sum(abs(cause["contribution"]) for cause in causes)
    print(f"  {took['broken'].seconds / took['cold'].seconds:.1f} times; {share:.1%} verified")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--retriever", default="bm25")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    compile_bytecode()
    for per_page in (1, 5):
        with tempfile.TemporaryDirectory() as work:
            measure(Path(work), arguments.data, arguments.retriever, per_page, arguments.rounds)


if __name__ == "__main__":
    main()
