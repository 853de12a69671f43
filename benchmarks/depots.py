"""A project of any size for `commands.py`: an app with its own index, pages, cases and traffic.

Its baseline is committed. Later commits edit one page in fifty, move as many, and lower TOP_K.
"""

import json
import random
import subprocess
from pathlib import Path

from timing import OURS, process

from eval_pipeline.drafts.review_items import Review
from eval_pipeline.store.store import Store
from eval_pipeline.suite.loading import load_suite

APP = r"""
import re
from collections import Counter, defaultdict
from pathlib import Path

TOP_K = 3
SECTIONS, INDEX = [], defaultdict(list)
for page in sorted((Path(__file__).parent / "docs").glob("*.md")):
    for text in re.findall(r"(?m)^\w.*", page.read_text()):
        for word in set(re.findall(r"\w+", text.lower())):
            INDEX[word].append(len(SECTIONS))
        SECTIONS.append({"id": page.stem, "text": text})


def answer(question):
    lists = (INDEX.get(word, []) for word in re.findall(r"\w+", question.lower()))
    votes = Counter(at for each in lists if len(each) < 10 for at in each)
    found = [SECTIONS[at] for at, _ in votes.most_common(TOP_K)]
    return {"answer": found[0]["text"] if found else "I don't know.", "retrieved": found}
"""
SUITE = {
    "name": "depots",
    "corpus": "docs",
    "cases": ["cases.jsonl"],
    "target": {"call": "app.py:answer", "replay": True},
    "checks": ["recall@3", "required_facts", "faithfulness"],
    "traffic": "log.jsonl",
    "remote": "shared",
}
FACTS = {
    "Storage": ("Storing {} at {} costs {} pounds a month.", "What does storing {} at {} cost?"),
    "Delivery": ("An order of {} leaves {} within {} hours.", "When does {} leave {}?"),
}
CASES_PER_PAGE, TURNS_PER_PAGE, DAY = len(FACTS), 10, "2026-01-01"


def git(folder: Path, *arguments: str) -> None:
    author = ["-c", "user.name=benchmark", "-c", "user.email=benchmark@example.invalid"]
    command = ["git", *author, "-c", "gc.auto=0", *arguments]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)


def commit(folder: Path, subject: str) -> None:
    git(folder, "add", "--all")
    git(folder, "commit", "--message", subject)


def edit(file: Path, old: str, new: str) -> None:
    file.write_text(file.read_text().replace(old, new))


def some_pages(folder: Path, first: int) -> list[Path]:
    return sorted((folder / "docs").iterdir())[first::50]


def _write_lines(file: Path, rows: list[dict]) -> None:
    file.write_text("".join(json.dumps(row) + "\n" for row in rows))


def _write_files(folder: Path, pages: int) -> None:
    draw, cases, turns, labelled, queries = random.Random(pages), [], [], [], []

    def word() -> str:
        return "".join(draw.choice("bdfgklmnprstvz") + draw.choice("aeiou") for _ in range(4))

    (folder / "docs").mkdir(parents=True)
    for _ in range(pages):
        name = word().title()
        id, text = name.lower(), f"# {name}\n"
        for heading, (fact, asked) in FACTS.items():
            goods, number = word(), draw.randrange(10, 90)
            sentence, question = fact.format(goods, name, number), asked.format(goods, name)
            text += f"\n## {heading}\n\n{sentence}\n"
            key = {"id": f"case-{len(cases)}"}
            wanted = " ".join(sentence[sentence.index(str(number)) :].split()[:2]).rstrip(".")
            cases.append(
                key | {"question": question, "expected_sources": [id], "required_facts": [wanted]}
            )
            queries.append(key | {"text": question, "relevance": {id: 1}, "retrieved_ids": [id]})
            is_right = draw.random() < 0.5
            said = sentence if is_right else fact.format(goods, name, number + 1)
            labelled.append(
                {"question": question, "context": sentence, "answer": said, "faithful": is_right}
            )
        text += f"\n## Gates\n\nThe {word()} gate of {name} has {draw.randrange(2, 9)} lanes.\n"
        (folder / "docs" / f"{id}.md").write_text(text)
        for _ in range(TURNS_PER_PAGE):
            turn = {"id": f"turn-{len(turns)}", "timestamp": f"{DAY}T12:00:00Z"}
            if draw.random() < 0.1:
                turn |= {"question": f"Can I park a {word()} there?", "answer": "I don't know."}
            else:
                turn |= {"question": question, "answer": sentence}
            turns.append(turn | {"retrieved": [{"id": id, "text": sentence}]})
    for name, rows in {"cases": cases, "log": turns, "labelled": labelled}.items():
        _write_lines(folder / f"{name}.jsonl", rows)
    (folder / "titan.json").write_text(json.dumps({"queries": queries}))
    (folder / "app.py").write_text(APP)
    (folder / "suite.yaml").write_text(json.dumps(SUITE, indent=2))
    (folder / ".gitignore").write_text("shared\ndecisions.json\n__pycache__\n")


def _write_decisions(folder: Path) -> None:
    """Write what the review page saves, once each changed answer is called right."""
    suite = load_suite(folder)
    record = Store(suite.store_path).latest(suite.name)
    hashes = ("kind", "case_hash", "answer_hash", "baseline_hash")
    decisions = [
        {"case": item.case.id, "verdict": "right"} | {key: getattr(item, key) for key in hashes}
        for item in Review(suite, record).waiting()
    ]
    saved = {"review": 1, "suite": suite.name, "run_id": record.run.run_id, "decisions": decisions}
    (folder / "decisions.json").write_text(json.dumps(saved))


def write_project(folder: Path, pages: int) -> None:
    """Its store has the baseline's run, and a run of the last commit, which is worse."""
    _write_files(folder, pages)
    git(folder, "init", "--initial-branch", "main")
    commit(folder, "Write the app")
    process([*OURS, "run"], folder)
    process([*OURS, "promote", "--no-repeat"], folder)
    commit(folder, "Accept the first run")
    for page in some_pages(folder, 0):
        edit(page, " pounds", "0 euros")
    for page in some_pages(folder, 1):
        edit(page, "# ", "# Depot: ")
        page.rename(page.with_stem(f"{page.stem}-depot"))
    commit(folder, "Edit and move some pages")
    edit(folder / "app.py", "TOP_K = 3", "TOP_K = 2")
    commit(folder, "Retrieve less")
    process([*OURS, "run"], folder, code=1)
    _write_decisions(folder)
