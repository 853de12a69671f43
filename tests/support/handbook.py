"""Three small pages, and a project whose cases are drafted from them."""

import json

PAGES = {
    "fares": """
        # Fares

        ## Adults

        A monthly pass for an adult costs £42 at any ticket machine.

        ## Children

        A monthly pass for a child costs £17 at any ticket machine.
        """,
    "luggage": """
        # Luggage

        Folded bicycles weighing under 15 kg travel free in the rear carriage.

        ## Lost property

        Unclaimed umbrellas are kept for 90 days in the depot at Harbour Street.
        """,
    "pets": """
        # Pets

        Guide dogs board first through the wide door beside the conductor.
        """,
}

# Its index is a copy of the pages, which only `ingest` brings up to date.
APP = """
import pathlib, re

def answer(question):
    asked = set(re.findall(r"\\w+", question.lower()))
    pages = sorted(pathlib.Path("index").glob("*.md"))
    lines = [(p.stem, line) for p in pages for line in p.read_text().splitlines() if line]
    id, best = max(lines, key=lambda each: len(asked & set(re.findall(r"\\w+", each[1].lower()))))
    return {"answer": best, "retrieved": [{"id": id, "text": best}]}
"""


def write_pages(project, folder="docs"):
    for name, text in PAGES.items():
        project.write(f"{folder}/{name}.md", text)


def ingest(project):
    for old in project.root.glob("index/*"):
        old.unlink()
    for page in project.root.glob("docs/*.md"):
        project.write(f"index/{page.name}", page.read_text("utf-8"))


def drafted_project(project, *, app=False):
    write_pages(project)
    if app:
        project.write("app.py", APP)
        ingest(project)
    done = project.cli("init", "--corpus", "docs", *["--call", "app.py:answer"] * app)
    assert done.code == 0, done.err
    return project


def drafted(project, file="assets/drafted.jsonl"):
    """By their first fact."""
    cases = map(json.loads, project.read(file).splitlines())
    return {case.get("required_facts", [None])[0]: case for case in cases}
