"""Whether `explain` finds one harmful change among 20 harmless ones, and how long it takes.

    python benchmarks/lineage.py DATA/xquad_en [--trials 56] [--seed 0] [--retriever bm25]

Each trial is a checkout with no store, as in CI. `explain` is timed as a whole process, after the
caches and the explanation that `run` stored are deleted. A cold run has no store and no baseline.
"""

import argparse
import json
import math
import random
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from eval_pipeline.targets.engine.options import DEFAULT_PROMPT

HARMLESS = 20
CHECKS = ["recall@3", "mrr@3", "answer_f1"]
FOOTERS = ["Last reviewed in May.", "Send corrections to the editors.", "See the index for more."]
NOTICES = ["Parking permits", "Canteen menu", "Printer toner", "Desk booking", "Bicycle shed"]


class Project:
    def __init__(self, root: Path, data: Path) -> None:
        self.root = root
        shutil.copytree(data / "corpus", root / "corpus", copy_function=shutil.copyfile)
        (root / "corpus").chmod(0o755)
        shutil.copyfile(data / "cases.jsonl", root / "cases.jsonl")
        self.cases = [json.loads(line) for line in self.read("cases.jsonl").splitlines()]
        self.pages = sorted(path.stem for path in (root / "corpus").iterdir())

    def write_suite(self, retriever: str) -> None:
        self.retriever = retriever
        self.write("prompt.txt", DEFAULT_PROMPT)
        files = {"corpus": "corpus", "cases": "cases.jsonl"}
        target = {"prompt": "prompt.txt", "retriever": retriever}
        self.write(
            "suite.yaml", json.dumps({"name": "x", **files, "target": target, "checks": CHECKS})
        )

    def read(self, name: str) -> str:
        return (self.root / name).read_text("utf-8")

    def write(self, name: str, text: str) -> None:
        (self.root / name).write_text(text, "utf-8")

    def edit(self, page: str, change: Callable[[str], str]) -> str:
        self.write(f"corpus/{page}.md", change(self.read(f"corpus/{page}.md")))
        return f"document:{page}"

    def set(self, key: str, value: int) -> str:
        suite = json.loads(self.read("suite.yaml"))
        suite["target"][key] = value
        self.write("suite.yaml", json.dumps(suite))
        return f"setting:target.{key}"

    def cases_of(self, page: str) -> list[dict[str, Any]]:
        return [case for case in self.cases if page in case["expected_sources"]]

    def git(self, *arguments: str) -> None:
        identity = ["-c", "user.name=benchmark", "-c", "user.email=benchmark@example.invalid"]
        subprocess.run(
            ["git", *identity, *arguments], cwd=self.root, check=True, capture_output=True
        )

    def command(self, *arguments: str) -> tuple[str, float]:
        """What it printed, and the seconds it took."""
        started = time.perf_counter()
        command = [sys.executable, "-m", "eval_pipeline", *arguments]
        done = subprocess.run(
            command,
            cwd=self.root,
            check=True,
            stdout=subprocess.PIPE,
            text=True,
            stderr=subprocess.DEVNULL,
        )
        return done.stdout, time.perf_counter() - started


def page_deleted(project: Project, page: str, rng: random.Random) -> str:
    (project.root / f"corpus/{page}.md").unlink()
    return f"document:{page}"


def paragraph_cut(project: Project, page: str, rng: random.Random) -> str:
    paragraph = rng.choice(project.read(f"corpus/{page}.md").strip().split("\n\n")[1:])
    return project.edit(page, lambda text: text.replace(f"\n\n{paragraph}", ""))


def fact_altered(project: Project, page: str, rng: random.Random) -> str:
    """The answer to one question is replaced by the answer to a question on another page."""
    fact = rng.choice(project.cases_of(page))["expected_answer"]
    other = rng.choice([c for c in project.cases if page not in c["expected_sources"]])
    whole = rf"(?<!\w){re.escape(fact)}(?!\w)"
    return project.edit(page, lambda text: re.sub(whole, lambda _: other["expected_answer"], text))


def distracting_page(project: Project, page: str, rng: random.Random) -> str:
    cases = project.cases_of(page)
    asked = [case["question"] for case in rng.sample(cases, min(len(cases), 8))]
    project.write("corpus/forum.md", "# Forum\n\n" + "\n\n".join(f"{q} No idea." for q in asked))
    return "document:forum"


def prompt_broken(project: Project, page: str, rng: random.Random) -> str:
    project.write(
        "prompt.txt", DEFAULT_PROMPT.replace(rng.choice(["{context_str}", "{query_str}"]), "")
    )
    return "prompt"


def top_k(project: Project, page: str, rng: random.Random) -> str:
    return project.set("top_k", rng.choice([1, 2]))


def chunk_size(project: Project, page: str, rng: random.Random) -> str:
    return project.set("chunk_size", rng.choice([40, 48, 64]))


HARMS = {
    page_deleted: "recall@3",
    paragraph_cut: "recall@3",
    fact_altered: "answer_f1",
    distracting_page: "mrr@3",
    prompt_broken: "answer_f1",
    top_k: "recall@3",
    chunk_size: "recall@3",
}
"""Each with the metric that it is aimed at."""


def make_harmless(project: Project, pages: list[str], planted: str, rng: random.Random) -> None:
    """Everyday edits. Nothing holds them to moving no case: they shift chunks and term weights."""
    made = [project.set("min_word_length", 2)] if project.retriever == "bm25" else []
    if planted != "prompt":
        project.write("prompt.txt", "Be brief.\n" + DEFAULT_PROMPT)
        made.append("prompt")
    for at, title in enumerate(rng.sample(NOTICES, 2)):
        project.write(f"corpus/notice-{at}.md", f"# {title}\n\n{title}: ask at reception.\n")
        made.append(title)
    renamed, *edited = rng.sample(pages, HARMLESS - len(made))
    (project.root / f"corpus/{renamed}.md").rename(project.root / f"corpus/{renamed}-page.md")
    edits: list[Callable[[str], str]] = [
        lambda text: f"{text.rstrip()}\n\n{rng.choice(FOOTERS)}\n",
        lambda text: text.replace("\n", " (overview)\n", 1),
        lambda text: text.replace(". ", ".  ", 1),
    ]
    for page in edited:
        project.edit(page, rng.choice(edits))


class Trial(NamedTuple):
    harm: str
    planted: str
    metric: str
    checks: dict[str, Any]
    seconds: float
    notes: list[str]

    def fell(self, metric: str) -> bool:
        return bool(self.checks[metric]["delta"] < -1e-9)

    def top(self, metric: str) -> dict[str, Any]:
        return dict(self.checks[metric]["causes"][0])

    @property
    def error(self) -> float:
        """The largest gap between a delta and the sum of its contributions."""
        return max(
            float(abs(check["delta"] - math.fsum(c["contribution"] for c in check["causes"])))
            for check in self.checks.values()
        )


def trial(project: Project, number: int, seed: int) -> Trial:
    rng = random.Random(f"{seed}/{number}")
    harm, metric = list(HARMS.items())[number % len(HARMS)]
    project.git("reset", "--hard")
    project.git("clean", "-fdx")
    page = rng.choice(project.pages)
    planted = harm(project, page, rng)
    make_harmless(project, [other for other in project.pages if other != page], planted, rng)
    project.command("run", "--no-fail")
    for kept in ("comparisons", "cache"):
        shutil.rmtree(project.root / ".evals" / kept)
    printed, seconds = project.command("explain", "--json")
    found = json.loads(printed)
    assert len(found["changes"]) == HARMLESS + 1, found["changes"]
    return Trial(harm.__name__, planted, metric, found["checks"], seconds, found["notes"])


def prepare(project: Project, cold_runs: int) -> float:
    """Commit a baseline, and give the median seconds of a cold run."""
    times = []
    for _ in range(cold_runs):
        shutil.rmtree(project.root / ".evals", ignore_errors=True)
        times.append(project.command("run")[1])
    project.command("promote")
    for arguments in (["init"], ["add", "."], ["commit", "-m", "Baseline"]):
        project.git(*arguments)
    return statistics.median(times)


def summarise(trials: list[Trial], cold: float) -> None:
    print(f"\n{'harm':17} trials fell  top verified  explain / cold run of {cold:.1f} s")
    for harm in [*dict.fromkeys(each.harm for each in trials), "all"]:
        own = [each for each in trials if harm in (each.harm, "all")]
        fell = [each for each in own if each.fell(each.metric)]
        right = [each for each in fell if each.top(each.metric)["input"] == each.planted]
        verified = sum(each.top(each.metric)["evidence"] == "verified" for each in right)
        ratios = [each.seconds / cold for each in own]
        print(
            f"{harm:17} {len(own):6} {len(fell):4} {len(right):4} {verified:8}"
            f"  median {statistics.median(ratios):.2f}, most {max(ratios):.2f}"
        )
    tops = [t.top(name)["input"] == t.planted for t in trials for name in CHECKS if t.fell(name)]
    print(f"Over every check that fell, aimed at or not: {sum(tops)} of {len(tops)}")
    print(f"Largest gap between a delta and its contributions: {max(t.error for t in trials):.1e}")
    print(f"Approximate: {sum(any('Approximate' in n for n in t.notes) for t in trials)} trials")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--trials", type=int, default=56)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--retriever", default="bm25")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        project = Project(Path(work), arguments.data)
        project.write_suite(arguments.retriever)
        cold, trials = prepare(project, 3), []
        for number in range(arguments.trials):
            trials.append(done := trial(project, number, arguments.seed))
            tops = (
                f"{name} {done.checks[name]['delta']:+.4f} {done.top(name)['input']}"
                for name in CHECKS
                if done.fell(name)
            )
            print(f"{number:3} {done.planted} {done.seconds:.1f} s:", "; ".join(tops), flush=True)
        summarise(trials, cold)


if __name__ == "__main__":
    main()
