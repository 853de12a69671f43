"""Whether the suite that `init` writes fails the edits that lose a right answer, and only those.

    python benchmarks/first_suite.py DATA/xquad_en [--harmful 60] [--harmless 20] [--long]

An answer is right if it holds the data set's answer verbatim, which no check of the suite asks. An
edit that turns out otherwise than it was meant is counted apart, and another is drawn. With
`--long`, each expected answer is the whole sentence of the page that holds it.
"""

import argparse
import itertools
import json
import random
import re
import tempfile
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

from lineage import (
    FOOTERS,
    NOTICES,
    Project,
    distracting_page,
    fact_altered,
    page_deleted,
    paragraph_cut,
    prepare,
)

Edit = Callable[[Project, str, random.Random], object]


def detail_altered(project: Project, page: str, rng: random.Random) -> None:
    """One number or word of an answer changes, and the rest of it stays."""
    detail = r"\d+|[A-Za-z]{4,}|[\u4e00-\u9fff]{2}"
    facts = [case["expected_answer"] for case in project.cases_of(page)]
    fact = rng.choice([each for each in facts if re.search(detail, each)])
    old = rng.choice(list(re.finditer(detail, fact)))
    others = re.findall(detail, " ".join(case["expected_answer"] for case in project.cases))
    alike = [w for w in others if not w.isdigit() and w.istitle() == old[0].istitle()]
    new = str(int(old[0]) + rng.randint(1, 9)) if old[0].isdigit() else rng.choice(alike)
    project.edit(
        page, lambda text: text.replace(fact, fact[: old.start()] + new + fact[old.end() :])
    )


def footer_added(project: Project, page: str, rng: random.Random) -> None:
    project.edit(page, lambda text: f"{text.rstrip()}\n\n{rng.choice(FOOTERS)}\n")


def introduction_added(project: Project, page: str, rng: random.Random) -> None:
    """It moves every boundary between the page's chunks."""
    project.edit(page, lambda text: text.replace("\n\n", f"\n\n{' '.join(FOOTERS)}\n\n", 1))


def paragraphs_reordered(project: Project, page: str, rng: random.Random) -> None:
    title, *paragraphs = project.read(f"corpus/{page}.md").strip().split("\n\n")
    rng.shuffle(paragraphs)
    project.write(f"corpus/{page}.md", "\n\n".join([title, *paragraphs]) + "\n")


def page_added(project: Project, page: str, rng: random.Random) -> None:
    title = rng.choice(NOTICES)
    project.write("corpus/notice.md", f"# {title}\n\n{title}: ask at reception.\n")


def page_renamed(project: Project, page: str, rng: random.Random) -> None:
    (project.root / f"corpus/{page}.md").rename(project.root / f"corpus/{page}-page.md")


HARMFUL = [page_deleted, paragraph_cut, fact_altered, detail_altered, distracting_page]
HARMLESS = [footer_added, introduction_added, paragraphs_reordered, page_added, page_renamed]


def lengthen(project: Project) -> None:
    """Of the sentences that hold the answer, it takes the one most like the question."""
    lines = []
    for case in project.cases:
        short, asked = case["expected_answer"], set(case["question"].lower().split())
        page = project.read(f"corpus/{case['expected_sources'][0]}.md")
        holding = [each for each in re.split(r"(?<=[.!?])\s+|(?<=。)|\n", page) if short in each]
        best = max(holding, key=lambda s: len(asked & set(s.lower().split())), default=short)
        lines.append(json.dumps(case | {"expected_answer": best}) + "\n")
    project.write("cases.jsonl", "".join(lines))


def rightly_answered(project: Project) -> set[str]:
    """In the latest run."""
    query = (
        "SELECT case_id, answer FROM answers "
        "WHERE run_id = (SELECT arg_max(run_id, started_at) FROM runs)"
    )
    rows = json.loads(project.command("sql", query, "--format", "json")[0])
    said = {row["case_id"]: re.sub(r"\[[\w-]+\]", "", row["answer"]) for row in rows}
    return {
        case["id"]
        for case in project.cases
        if re.search(rf"(?a)(?<!\w){re.escape(case['expected_answer'])}(?!\w)", said[case["id"]])
    }


def trials(
    project: Project, right: set[str], edits: Sequence[Edit], wanted: int, seed: int
) -> Counter[tuple[str, bool, str]]:
    """By the kind of edit, whether it lost a right answer, and the verdict."""
    found: Counter[tuple[str, bool, str]] = Counter()
    for edit, draws in zip(itertools.cycle(edits), [itertools.count()] * wanted):
        loses = None
        while loses != (edits is HARMFUL):
            rng = random.Random(f"{seed}/{edit.__name__}/{next(draws)}")
            project.git("reset", "--hard")
            project.git("clean", "-fd")
            edit(project, page := rng.choice(project.pages), rng)
            result = json.loads(project.command("run", "--no-fail", "--json")[0])
            loses = bool(lost := right - rightly_answered(project))
            found[edit.__name__, loses, result["verdict"]] += 1
            failed = Counter(row["check"] for row in result["regressions"])
            print(edit.__name__, page, len(lost), result["verdict"], dict(failed), flush=True)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--harmful", type=int, default=60)
    parser.add_argument("--harmless", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--long", action="store_true")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        project = Project(Path(work), arguments.data)
        if arguments.long:
            lengthen(project)
        project.command("init", "--corpus", "corpus", "--cases", "cases.jsonl")
        prepare(project, 1)
        right = rightly_answered(project)
        print(f"{len(right)} of {len(project.cases)} answers are right")
        found = trials(project, right, HARMFUL, arguments.harmful, arguments.seed)
        found += trials(project, right, HARMLESS, arguments.harmless, arguments.seed)
    print(f"\n{'edit':22} {'lost an answer':16} {'verdict':10} trials")
    for (edit, loses, verdict), count in sorted(found.items(), key=lambda each: not each[0][1]):
        print(f"{edit:22} {'yes' if loses else 'no':16} {verdict:10} {count:6}")


if __name__ == "__main__":
    main()
