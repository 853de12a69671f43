"""Whether `audit` agrees with real runs, and what a suite that is drafted with no key is worth.

    python benchmarks/drafts.py DATA agreement|faults|harmless|history|growth|scale [--seed 0]

`DATA` has the folders xquad_en and httpx_docs. Each command is a whole process.
"""

import argparse
import json
import random
import re
import shutil
import subprocess
import tempfile
import textwrap
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from engine import paragraphs
from lineage import FOOTERS, NOTICES
from timing import OURS, Took, compile_bytecode, process, side_by_side

from eval_pipeline.experiments.audits.faults import KINDS

SITES = ("xquad_en", "httpx_docs")

# The engine, over pages of its own. So a real run can have an index that is stale or lacks a page.
APP = """
from pathlib import Path
from eval_pipeline.datasets.cases import Case
from eval_pipeline.datasets.corpus import read_corpus
from eval_pipeline.files.cache import Cache
from eval_pipeline.llm.extractive import complete
from eval_pipeline.targets.engine.chunking import chunk
from eval_pipeline.targets.engine.indexing import index
from eval_pipeline.targets.engine.options import DEFAULT_PROMPT, EngineOptions
from eval_pipeline.targets.engine.retrieval import indexed, retrieve

options, cache = EngineOptions(), Cache(Path(".evals/own.sqlite"))
entries = index(chunk(read_corpus(Path("indexed")), options, cache)[0], options, cache, None)[0]
scorer = indexed(entries)

def answer(question):
    asked = [Case(id="q", question=question)]
    hits = retrieve(asked, entries, options, cache, None, lambda _: scorer)
    context = "\\n\\n".join(f'<source id="{h.source_id}">\\n{h.text}\\n</source>' for h in hits)
    said = complete(DEFAULT_PROMPT.format(context_str=context, query_str=question))
    return {"answer": said, "retrieved": [{"id": h.source_id, "text": h.text} for h in hits]}
"""


class Site:
    """A project with a committed baseline. That of httpx_docs has the pages of its first commit."""

    def __init__(self, root: Path, data: Path, *, drafted: bool) -> None:
        self.root, self.pages, self.commits = root / "project", root / "project/docs", []
        self.root.mkdir()
        if (data / "docs.bundle").exists():
            self._history = root / "history"
            self.git("clone", data / "docs.bundle", self._history)
            self.commits = self.git("-C", self._history, "rev-list", "--reverse", "HEAD").split()
            self.take(self.commits[0])
        else:
            shutil.copytree(data / "corpus", self.pages, copy_function=shutil.copyfile)
            self.pages.chmod(0o755)
        own = next(data.glob("cases.jsonl"), data / "questions.csv")
        shutil.copyfile(own, self.root / own.name)
        self.command("init", "--corpus", "docs", *([] if drafted else ["--cases", own.name]))
        self.git("init")
        self.command("run")
        self.promote()

    def git(self, *arguments: object) -> str:
        identity = ["-c", "user.name=benchmark", "-c", "user.email=benchmark@example.invalid"]
        return self._output(["git", *identity, *arguments])

    def command(self, *arguments: object) -> str:
        return self._output([*OURS, *arguments])

    def _output(self, command: list[object]) -> str:
        done = subprocess.run([*map(str, command)], cwd=self.root, capture_output=True, text=True)
        assert done.returncode == 0, (command, done.stderr[-2000:])
        return done.stdout

    def take(self, commit: str) -> None:
        self.git("-C", self._history, "checkout", commit)
        shutil.rmtree(self.pages, ignore_errors=True)
        shutil.copytree(self._history / "docs", self.pages)

    def promote(self) -> None:
        self.command("promote")
        self.git("add", "--all")
        self.git("commit", "--message", "Accept")

    def restore(self) -> None:
        self.git("reset", "--hard")
        self.git("clean", "-fd")

    def runs(self, *flags: str) -> list[dict[str, Any]]:
        """As a team would: run and, if drafted cases are outdated, redo them and run again."""
        found = [json.loads(self.command("run", "--no-fail", "--json", *flags))]
        if found[0]["outdated"]:
            self.command("draft", "--refresh")
            found.append(json.loads(self.command("run", "--no-fail", "--json", *flags)))
        return found

    def edit(self, page: str, change: Callable[[str], str]) -> None:
        file = self.pages / f"{page}.md"
        file.write_text(change(file.read_text("utf-8")), "utf-8")


@contextmanager
def site(data: Path, *, drafted: bool) -> Iterator[Site]:
    print(f"\n{data.name}, with {'drafted cases' if drafted else 'its own questions'}", flush=True)
    with tempfile.TemporaryDirectory() as work:
        yield Site(Path(work), data, drafted=drafted)


OF_PAGES = [f"--kind={kind}" for kind in KINDS[: KINDS.index("prompt_without_context") + 1]]
"""The kinds of fault that `really_caught` can make."""


def really_caught(project: Site, fault: dict[str, Any]) -> bool:
    """The fault is made in the files, from what `audit --json` says of it."""
    kind, page, old, new = (fault[key] for key in ("kind", "document", "old", "new"))
    flags: list[str] = []
    if kind in ("page_not_indexed", "stale_index"):
        shutil.copytree(project.pages, project.root / "indexed")
        (project.root / "assets/app.py").write_text(APP)
        flags = ["--set", "target={type: python, call: 'app.py:answer'}"]
    if kind in ("page_deleted", "page_not_indexed"):
        ((project.root / "indexed" if flags else project.pages) / f"{page}.md").unlink()
    elif kind == "crowding_page":
        file = project.pages / f"{page}.md"
        file.with_name(f"0-old-{file.name}").write_text(new, "utf-8")
    elif kind == "smaller_top_k":
        flags = ["--set", f"target.top_k={new}"]
    elif kind == "prompt_without_context":
        (project.root / "assets/prompt.txt").write_text("Question: {query_str}\nAnswer:\n")
        flags = ["--set", "target.prompt=prompt.txt"]
    else:
        project.edit(page, lambda text: text.replace(old, new, 1))
    verdicts = {each["verdict"] for each in project.runs(*flags)}
    project.restore()
    return verdicts != {"pass"}


def print_kinds(audit: dict[str, Any]) -> None:
    for kind, counts in audit["kinds"].items():
        print(f"  {kind:24} {counts['caught']:4} of {counts['planted']}", flush=True)


def agreement(data: Path, seed: int) -> None:
    for drafted in (False, True):
        with site(data / "xquad_en", drafted=drafted) as project:
            found: list[str] = []

            def cold(*arguments: object, project: Site = project, found: list[str] = found) -> Took:
                shutil.rmtree(project.root / ".evals")
                took = process([*OURS, *arguments, "--json"], project.root)
                found.append(took.out)
                return took

            sides = {
                "cold run": lambda: cold("run"),
                "audit": lambda: cold("audit", "--seed", seed, *OF_PAGES),
            }
            times = side_by_side(sides, 3)
            audit, rng = json.loads(found[-1]), random.Random(seed)
            ratio = times["audit"].seconds / times["cold run"].seconds
            print(f"  {audit['planted']} faults take {ratio:.1f} times a cold run")
            print_kinds(audit)
            counts: Counter[tuple[str, bool, bool]] = Counter()
            for caught in (True, False):
                for fault in rng.sample([f for f in audit["faults"] if f["caught"] == caught], 20):
                    counts[fault["kind"], caught, really_caught(project, fault)] += 1
            for (kind, said, real), count in sorted(counts.items()):
                print(f"  {kind:24} audit: {said!s:6} run: {real!s:6} {count}")
            print(
                f"  {sum(n for (_, said, real), n in counts.items() if said == real)} of 40 agree"
            )


def faults(data: Path, seed: int) -> None:
    """Every page, and every section, gets each kind of fault."""
    for name in SITES:
        for drafted in (True, False):
            with site(data / name, drafted=drafted) as project:
                flags = "--faults", 10_000, "--seed", seed, "--json", *OF_PAGES
                audit = json.loads(project.command("audit", *flags))
                print(f"  {audit['cases']} cases")
                print_kinds(audit)
                stale = (each for each in audit["faults"] if each["kind"] == "stale_index")
                others = sum(bool({*each["caught_by"]} - {"context_freshness"}) for each in stale)
                print(f"  stale indexes caught by another check than context_freshness: {others}")


def _prose(text: str) -> list[str]:
    """The paragraphs that are plain sentences."""
    blocks = re.sub(r"(?s)```.*?```", "", text).split("\n\n")
    return [b.strip() for b in blocks if re.match(r"[A-Z].{60}", b.strip()) and b.strip() in text]


def footer_added(text: str, rng: random.Random) -> str:
    return f"{text.rstrip()}\n\n{rng.choice(FOOTERS)}\n"


def introduction_added(text: str, rng: random.Random) -> str:
    return text.replace("\n\n", f"\n\n{' '.join(FOOTERS)}\n\n", 1)


def parts_reordered(text: str, rng: random.Random) -> str:
    first, *parts = re.split(r"\n\n(?=## )" if "\n## " in text else r"\n\n", text.strip())
    return "\n\n".join([first, *rng.sample(parts, len(parts))]) + "\n"


def lines_rewrapped(text: str, rng: random.Random) -> str:
    for block in _prose(text):
        wrapped = textwrap.fill(block, 72, break_long_words=False, break_on_hyphens=False)
        text = text.replace(block, wrapped)
    return text


def words_made_bold(text: str, rng: random.Random) -> str:
    for block in _prose(text):
        text = text.replace(block, re.sub(r"(?<= )([a-z]{7,})(?= )", r"**\1**", block))
    return text


def sentences_reworded(text: str, rng: random.Random) -> str:
    synonyms = {"also": "additionally", "but": "yet", "use": "employ", "many": "numerous"}
    synonyms |= {"can": "may", "which": "that", "including": "such as", "because": "since"}
    for block in _prose(text):
        words = rf"(?<= )(?:{'|'.join(synonyms)})(?= )"
        text = text.replace(block, re.sub(words, lambda word: synonyms[word[0]], block))
    return text


def harmless_edit(project: Site, number: int, rng: random.Random) -> str:
    edits = [footer_added, introduction_added, parts_reordered, lines_rewrapped, words_made_bold]
    edits += [sentences_reworded]
    files = sorted(project.pages.rglob("*.md"))
    while not project.git("status", "--porcelain"):
        file = rng.choice(files)
        text, turn = file.read_text("utf-8"), number % (len(edits) + 4)
        if turn < len(edits):
            name = edits[turn].__name__
            file.write_text(edits[turn](text, rng), "utf-8")
        elif turn == len(edits):
            name, title = "page_added", rng.choice(NOTICES)
            (project.pages / "notice.md").write_text(f"# {title}\n\n{title}: ask at reception.\n")
        elif turn == len(edits) + 1:
            name = "page_renamed"
            file.rename(file.with_stem(f"{file.stem}-page"))
        elif blocks := _prose(text):
            is_split = turn == len(edits) + 2
            name, block = ("page_split" if is_split else "paragraph_moved"), rng.choice(blocks)
            moved = text[text.index(block) :] if is_split else block
            other = file.with_stem(f"{file.stem}-more") if is_split else rng.choice(files)
            file.write_text(text.replace(moved, ""), "utf-8")
            with other.open("a", encoding="utf-8") as end:
                end.write(f"\n\n{moved}\n")
    return f"{name} {file.stem}"


def harmless(data: Path, seed: int) -> None:
    for name in SITES:
        with site(data / name, drafted=True) as project:
            failed = 0
            for number in range(40):
                edit = harmless_edit(project, number, random.Random(f"{seed}/{number}"))
                runs = project.runs()
                failed += any(each["verdict"] != "pass" for each in runs)
                print(f"  {edit}: {told(runs)}", flush=True)
                project.restore()
            print(f"  {failed} of 40 failed")


def told(runs: list[dict[str, Any]]) -> str:
    last, outdated = runs[-1], len(runs[0]["outdated"])
    reasons = {row["case_id"] or row["check"]: row["reason"] for row in last["regressions"]}
    verdicts = ", then ".join(each["verdict"] for each in runs)
    lines = [f"{id}: {reason}" for id, reason in reasons.items()] + last["unjudged"]
    return "\n      ".join([verdicts + f" ({outdated} outdated)" * bool(outdated), *lines])


def history(data: Path, seed: int) -> None:
    """After each commit the team accepts what failed, and drafts for the new sections."""
    with site(data / "httpx_docs", drafted=True) as project:
        for commit in project.commits[1:]:
            project.take(commit)
            runs = project.runs()
            subject = project.git("-C", "../history", "log", "-1", "--format=%h %s").strip()
            print(f"  {subject[:70]}: {told(runs)}", flush=True)
            project.promote()
            project.command("draft", "--refresh")
            project.command("draft")
            if project.git("status", "--porcelain"):
                project.command("run")
                project.promote()


def _plans(sections: int, seed: int) -> Iterator[str]:
    """Yield sections that are worded alike, each with a price."""
    rng = random.Random(seed)
    for number in range(sections):
        name, *parts = (
            "".join(rng.choice("bcdfghklmnprst") + rng.choice("aeiou") for _ in range(3))
            for _ in range(4)
        )
        yield (
            f"## {name.title()} plan\n\nThe Acme {name} plan for {parts[0]} and {parts[1]} costs "
            f"{number + 11} pounds with {parts[2]} included.\n\n"
        )


@contextmanager
def _accepted(pages: list[str]) -> Iterator[Path]:
    """Yield a project with drafted cases and their baseline. Its app answers at once."""
    with tempfile.TemporaryDirectory() as work:
        root = Path(work)
        (root / "docs").mkdir()
        for number, text in enumerate(pages):
            (root / f"docs/{number}.md").write_text(text)
        (root / "app.py").write_text("def answer(question): return 'Ask the staff.'\n")
        (root / "cases.jsonl").write_text('{"question": "Hello?"}\n')
        suite = {"name": "s", "corpus": "docs", "cases": "cases.jsonl"}
        suite |= {"target": {"call": "app.py:answer"}, "checks": ["required_facts"]}
        (root / "suite.yaml").write_text(json.dumps(suite))
        for command in (["draft"], ["run"], ["promote", "--no-repeat"]):
            process([*OURS, *command], root)
        yield root


def growth(data: Path, seed: int) -> None:
    """Each size is four times the last, so its cost, less start-up, should be too."""
    for size in (150, 600, 2400):
        sections, took = [*_plans(size, seed)], {}
        with _accepted(["".join(sections[at : at + 4]) for at in range(0, size, 4)]) as root:
            (root / "docs/guide").mkdir()
            for page in [*root.glob("docs/*.md")]:
                (root / "docs/guide" / page.name).write_text(f"{page.read_text()}Ask for more.\n")
                page.unlink()
            took["run"] = process([*OURS, "run"], root)
            took["relabel"] = process([*OURS, "relabel"], root)
            assert f"Rewrote {size:,} labels" in took["relabel"].out
        with _accepted(["".join(sections)]) as root:
            (root / "docs/0.md").write_text("".join(sections).replace(" pounds", ".50 pounds"))
            took["draft --refresh"] = process([*OURS, "draft", "--refresh"], root)
            print(f"  {took['draft --refresh'].out.partition('.')[0]} of {size:,}")
        figures = ", ".join(f"{name} {each.cpu:.1f}" for name, each in took.items())
        print(f"  {size:,} sections, in CPU s: {figures}", flush=True)


def scale(data: Path, seed: int) -> None:
    """Each page has two paragraphs of 60 words."""
    with tempfile.TemporaryDirectory() as work:
        root, texts = Path(work), paragraphs(60)
        (root / "docs").mkdir()
        for number in range(10_000):
            (root / f"docs/{number}.md").write_text(f"{next(texts)}\n\n{next(texts)}\n")
        drafting = process([*OURS, "init", "--corpus", "docs"], root)
        cases = len((root / "assets/drafted.jsonl").read_text().splitlines())
        run = process([*OURS, "run"], root)
        for name, took in (("drafting", drafting), ("cold run", run)):
            print(f"  {name}: {took.seconds:.0f} s, {took.cpu:.0f} CPU s, {took.megabytes:,.0f} MB")
        print(f"  {cases:,} cases, in {drafting.cpu / run.cpu:.2f} times a cold run")


def main() -> None:
    parts = {each.__name__: each for each in (agreement, faults, harmless, history, growth, scale)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    compile_bytecode()
    parts[arguments.part](arguments.data.absolute(), arguments.seed)


if __name__ == "__main__":
    main()
