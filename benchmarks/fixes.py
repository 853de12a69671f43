"""Whether the first fix of `explain --fix` makes a real run pass, and keeps the harmless changes.

    python benchmarks/fixes.py DATA/xquad_en engine|app [--trials 56] [--seed 0]

Each trial hides one of the seven harms of lineage.py among 20 harmless changes, and adds one more
to the harmed file itself. `engine` has XQuAD's 1,190 questions. `app` is examples/own_index on 200
of them, whose settings are in its code. Each verified fix is applied by git, and followed by a run.
"""

import argparse
import os
import random
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import commits
import lineage
from lineage import HARMLESS, Project

import eval_pipeline

KEPT = "# Checked in June."
"""The harmless edit of the harmed file."""
MOST_DRAWS = {"engine": 1, "app": 4}
"""A harm may touch none of the app's questions, so it is drawn again if the gate passes."""
Harm = Callable[[Project, str, random.Random], str]

OF_THE_APP: dict[str, Harm] = {
    "prompt_broken": commits.HARMS["prompt"][0],
    "top_k": commits.HARMS["code"][1],
    "chunk_size": commits.HARMS["code"][2],
}


class Trial(NamedTuple):
    harm: str
    failed: bool
    """Whether the harm failed the gate."""
    cured: bool
    """Whether the first fix is verified, undoes the harm, and gives a run that passes."""
    kept: bool
    verified: int
    held: int
    """How many of the verified fixes gave a run that passes."""
    runs_worth: float


def file_of(planted: str) -> str:
    kind, _, name = planted.partition(":")
    others = {"setting": "suite.yaml", "prompt": "prompt.txt", "document": f"corpus/{name}.md"}
    return others.get(kind, name)


def contents(project: Project) -> dict[str, bytes]:
    paths = (*project.root.glob("*.*"), *project.root.glob("corpus/*"))
    files = (path for path in paths if path.is_file() and path.name != "index.json")
    return {path.relative_to(project.root).as_posix(): path.read_bytes() for path in files}


def plant(project: Project, system: str, harm: Harm, rng: random.Random) -> str:
    """Make the changes, and return the harmed file."""
    page = rng.choice([each for each in project.pages if len(project.cases_of(each)) >= 3])
    if system == "engine":
        planted = harm(project, page, rng)
        lineage.make_harmless(project, [p for p in project.pages if p != page], planted, rng)
    else:
        planted = OF_THE_APP.get(harm.__name__, harm)(project, page, rng)
        project.pages = sorted(path.stem for path in project.root.glob("corpus/*.md"))
        others = [each for each in project.pages if each not in (page, "forum")]
        for edit in rng.choices(commits.EVERYDAY, k=HARMLESS):
            edit(project, rng.choice(others), rng)
    name = file_of(planted)
    if (project.root / name).exists() and name != "corpus/forum.md":
        project.write(name, f"{project.read(name).rstrip()}\n\n{KEPT}\n")
    return name


def trial(project: Project, system: str, suite: str, harm: Harm, rng: random.Random) -> Trial:
    for _ in range(MOST_DRAWS[system]):
        project.git("reset", "--hard")
        project.git("clean", "-fd")
        project.pages = sorted(path.stem for path in project.root.glob("corpus/*.md"))
        harmed = plant(project, system, harm, rng)
        if (run := eval_pipeline.run(suite)).verdict != "pass":
            break
    before = contents(project)
    found = eval_pipeline.explain(suite=suite, fix=True)
    assert contents(project) == before
    outcomes = []
    for fix in (each for each in found.fixes if each.evidence == "verified"):
        apply = ["git", "apply", "--whitespace=nowarn"]
        subprocess.run(apply, input=fix.patch.encode(), check=True)
        after = contents(project)
        changed = {name for name in before | after if before.get(name) != after.get(name)}
        has_edit = (KEPT.encode() in after.get(harmed, b"")) == (
            KEPT.encode() in before.get(harmed, b"")
        )
        passes = eval_pipeline.run(suite).verdict == "pass"
        outcomes.append((passes, harmed in changed, changed == {harmed} and has_edit))
        subprocess.run([*apply, "--reverse"], input=fix.patch.encode(), check=True)
    passes, undoes, kept = outcomes[0] if outcomes else (False, False, False)
    told = [f"{fix.evidence}: {fix.description}" for fix in found.fixes] or found.notes[-2:]
    print(harmed, run.verdict, outcomes, *told, sep=" | ", flush=True)
    held, worth = sum(each[0] for each in outcomes), found.fix_answers / len(project.cases)
    failed = run.verdict != "pass"
    return Trial(harm.__name__, failed, passes and undoes, kept, len(outcomes), held, worth)


def set_up(root: Path, data: Path, system: str) -> tuple[Project, str]:
    if system == "app":
        return commits.set_up(root, data, root.with_name("starts")), "python.yaml"
    project = Project(root, data)
    project.write_suite("bm25")
    lineage.prepare(project, 1)
    return project, "suite.yaml"


def summarise(trials: list[Trial]) -> None:
    print(f"\n{'harm':17} trials failed  right  of the failed  verified held  most runs' worth")
    for harm in [*dict.fromkeys(each.harm for each in trials), "all"]:
        own = [each for each in trials if harm in (each.harm, "all")]
        right = [each for each in own if each.cured and each.kept]
        print(
            f"{harm:17} {len(own):6} {sum(t.failed for t in own):6} {len(right):6}"
            f" {sum(t.failed for t in right):14} {sum(t.verified for t in own):9}"
            f" {sum(t.held for t in own):4} {max(t.runs_worth for t in own):17.2f}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("system", choices=["engine", "app"])
    parser.add_argument("--trials", type=int, default=56)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        project, suite = set_up(Path(work, "project"), arguments.data.resolve(), arguments.system)
        os.chdir(project.root)
        harms = [*lineage.HARMS] * arguments.trials
        randoms = (random.Random(f"{arguments.seed}/{n}") for n in range(arguments.trials))
        paired = zip(harms, randoms, strict=False)
        summarise([trial(project, arguments.system, suite, harm, rng) for harm, rng in paired])


if __name__ == "__main__":
    main()
