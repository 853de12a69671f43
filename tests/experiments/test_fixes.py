"""`explain --fix`: each fix is applied by git, and then a real run has its say."""

import shutil
import subprocess

import pytest
from projects import REPOSITORY, write_rooms
from wheels import WHISPERS, write_project

from eval_pipeline import explain

pytestmark = pytest.mark.integration

APP = """
import json, os, random, re
from pathlib import Path

TOP_K = 1
if not Path("storage").exists():
    Path("storage").mkdir()
    pages = {page.stem: page.read_text() for page in Path("corpus").glob("*.md")}
    Path("storage/pages.json").write_text(json.dumps(pages))
PAGES = json.loads(Path("storage/pages.json").read_text())

def answer(question):
    with open(os.environ["ASKED"], "a") as log:
        log.write("x")
    hits = [{"id": id, "text": text} for id, text in PAGES.items() if id in question][:TOP_K]
    lead = random.choice(["", "Sure. ", "Here it is. "])
    return {"answer": lead + " ".join(hit["text"] for hit in hits), "retrieved": hits}
"""


def fixes(project, *flags):
    done = project.cli("explain", "--fix", "--json", *flags)
    assert done.code == 0, done.err
    return done.json["fixes"]


def apply(project, fix, *flags):
    if fix["patch"]:
        subprocess.run(["git", "apply", *flags], input=fix["patch"].encode(), check=True)
    return project.cli("run").code


def outline(fix):
    return fix["kind"], fix["evidence"], fix["mends"], fix["breaks"]


def files_of(project):
    paths = (p for p in project.root.rglob("*") if not {".evals", ".git"} & {*p.parts})
    return {path: path.read_bytes() for path in paths if path.is_file()}


def write_app(project, monkeypatch, log, checks=("required_facts",), **keys):
    monkeypatch.setenv("ASKED", str(log))
    project.write("app.py", APP)
    project.write(".gitignore", "storage/\n")
    write_rooms(project, 8, {"call": "app.py:answer", "replay": True}, checks, **keys)
    rows = project.read("cases.jsonl").splitlines()
    facts = (
        f'{row[:-1]}, "required_facts": ["{at + 10} people"]}}\n' for at, row in enumerate(rows)
    )
    project.write("cases.jsonl", "".join(facts))
    project.commit()
    assert project.cli("run").code == project.cli("promote", "--no-repeat").code == 0
    project.commit("Baseline")


def test_only_the_harmful_edit_is_undone_and_new_labels_are_a_decision(starter):
    """The project is in no git checkout."""
    starter.accept()
    old = starter.read("corpus/returns.md")
    starter.write("corpus/returns.md", old.replace("30 days", "14 days") + "\nThanks.\n")
    starter.edit("corpus/warranty.md", "\n\n", "\n\nHello.\n\n")
    before = files_of(starter)
    ran = starter.cli("run", "--fix", "--json", "--output", ".evals/out")
    revert, labels = ran.json["fixes"]
    assert ran.code == 1 and files_of(starter) == before and len(starter.sql("FROM runs")) == 2
    assert outline(revert) == ("revert", "verified", ["return-window"], [])
    assert outline(labels) == ("labels", "decision", ["return-window"], [])
    again = explain(fix=True)
    assert again.fixes[0].patch == revert["patch"] and again.json()["fixes"][0] == revert

    for text in (starter.read(".evals/out/report.md"), starter.cli("report").out):
        advice = text.partition("### What to do next\n\n")[2]
        assert (
            advice.startswith("Undo this edit of corpus/returns.md") and revert["patch"] in advice
        )
    assert "Undo this edit of corpus/returns.md" in starter.read(".evals/out/report.html")
    assert "30 days" not in starter.cli("report", "--redact").out

    assert apply(starter, labels) == 0 and "30 days" not in starter.read("assets/cases.jsonl")
    assert apply(starter, labels, "--reverse") == 1
    assert apply(starter, revert) == 0 and starter.read("corpus/returns.md") == old + "\nThanks.\n"

    starter.edit("corpus/returns.md", "Thanks", "Bye")
    stale = starter.cli("explain", "--fix", "--json").json
    assert not stale["fixes"] and "document:returns changed after the run" in stale["notes"][-1]


def test_a_case_that_always_failed_gets_a_setting_or_loses_a_crowding_page(empty):
    write_rooms(empty, 8, {"top_k": 1}, ["recall@5"])
    empty.write("corpus/forum.md", "How many people seat the amber room? Amber room, amber room.")
    assert empty.cli("run").code == 0
    found = {fix["kind"]: fix for fix in fixes(empty)}
    assert {kind: outline(fix)[1:] for kind, fix in found.items()} == {
        kind: ("verified", ["amber"], []) for kind in ("setting", "remove_page")
    }
    assert "rank 2. Set target.top_k to 2. That takes about" in found["setting"]["description"]
    apply(empty, found["setting"])
    assert empty.cli("run", "--json").json["metrics"] == {"recall@5": 1}


def test_an_app_that_varies_has_two_causes_undone_within_three_runs(
    empty, monkeypatch, tmp_path_factory
):
    log = tmp_path_factory.mktemp("log") / "asked"
    write_app(empty, monkeypatch, log, samples=3)
    empty.edit("app.py", "if id in question]", 'if id in question and id != "birch"]')
    empty.edit("app.py", '"Sure. "', '"Of course. "')
    empty.edit("app.py", 'hit["text"] for', 'hit["text"].replace("12", "77") for')
    empty.write("app.py", "# The app.\n" + empty.read("app.py"))
    assert empty.cli("run").code == 1
    asked, before = len(log.read_text()), files_of(empty)
    first, *_ = fixes(empty)
    assert len(log.read_text()) - asked <= 3 * 8 * 3 and files_of(empty) == before
    assert outline(first) == ("revert", "verified", ["birch", "cedar"], [])
    assert apply(empty, first) == 0 and "Of course" in empty.read("app.py")


def test_a_stale_index_is_built_anew(empty, monkeypatch, tmp_path_factory):
    log = tmp_path_factory.mktemp("log") / "asked"
    write_app(empty, monkeypatch, log, ["context_freshness"])
    empty.edit("corpus/amber.md", "10 people", "99 people")
    assert empty.cli("run").code == 1
    first, *_ = fixes(empty)
    assert outline(first) == ("rebuild_index", "verified", ["amber"], [])
    assert "10 people" in empty.read("storage/pages.json")
    subprocess.run(["bash", "-c", *first["commands"]], check=True)
    assert empty.spawn("run").wait() == 0


def test_a_wrong_fact_on_a_renamed_page_is_undone_there_and_indexed(
    empty, monkeypatch, tmp_path_factory
):
    write_app(empty, monkeypatch, tmp_path_factory.mktemp("log") / "asked")
    (empty.root / "corpus/amber.md").unlink()
    empty.write("corpus/amber room.md", "The amber room seats 99 people.")
    shutil.rmtree(empty.root / "storage")
    assert empty.spawn("run").wait() == 1
    first, *_ = fixes(empty)
    assert first["evidence"] == "verified" and first["commands"][0].startswith("mv -- storage ")
    subprocess.run(["git", "apply"], input=first["patch"].encode(), check=True)
    assert empty.read("corpus/amber room.md") == "The amber room seats 10 people."
    assert not (empty.root / "corpus/amber.md").exists()


def test_no_paid_call_is_made_unasked_or_twice(empty, monkeypatch, tmp_path_factory):
    log = tmp_path_factory.mktemp("log") / "asked"
    monkeypatch.setattr(f"{__name__}.APP", APP.replace('return {"', 'return {"cost_usd": 0.01, "'))
    write_app(empty, monkeypatch, log)
    empty.edit("app.py", "TOP_K = 1", "TOP_K = 0")
    assert empty.cli("run").code == 1
    asked = log.read_text()
    waiting = empty.cli("explain", "--fix", "--json").json
    assert [outline(fix) for fix in waiting["fixes"]] == [("revert", "traced", [], [])]
    assert log.read_text() == asked and "at most 24 answers and about $0.24" in waiting["notes"][-1]
    assert fixes(empty, "--replay")[0]["evidence"] == "verified"
    asked = log.read_text()
    assert fixes(empty, "--replay")[0]["evidence"] == "verified" and log.read_text() == asked


def test_an_app_that_only_pays_once_it_is_fixed_is_asked_once(empty, monkeypatch, tmp_path_factory):
    log, paying = tmp_path_factory.mktemp("log") / "asked", 'return {"cost_usd": TOP_K or None, "'
    monkeypatch.setattr(f"{__name__}.APP", APP.replace('return {"', paying))
    write_app(empty, monkeypatch, log)
    shutil.rmtree(empty.root / ".evals")
    empty.edit("app.py", "TOP_K = 1", "TOP_K = 0")
    assert empty.cli("run").code == 1
    asked, found = log.read_text(), empty.cli("explain", "--fix", "--json").json
    assert log.read_text() == asked + "x" and "waits for" in found["notes"][-1]


def test_a_prompt_file_is_undone_and_a_stricter_check_never(empty):
    for file in [*(REPOSITORY / "examples/own_index").glob("*.py")]:
        shutil.copy(file, empty.root)
    empty.write("prompt.txt", "{context}\n")
    empty.write(".gitignore", "index.json\n")
    empty.write("rule.py", "def is_short(answer):\n    return len(answer) < 100\n")
    target = {"call": "app.py:answer", "prepare": "python ingest.py corpus", "replay": True}
    check = {"type": "python", "call": "rule.py:is_short", "gate": "always"}
    write_rooms(empty, 2, target, [check, {"type": "contains", "needle": "seats"}])
    empty.commit()
    empty.accept()
    empty.commit()
    empty.write("prompt.txt", "{contexts}\nThanks.\n")
    empty.edit("search.py", "def search(", "def find(")
    empty.edit("app.py", "import search", "import find")
    empty.edit("app.py", "= search(", "= find(")
    assert empty.cli("run").code == 1 and apply(empty, fixes(empty)[0]) == 0
    assert empty.read("prompt.txt") == "{context}\nThanks.\n" and "find(" in empty.read("app.py")
    empty.edit("rule.py", "< 100", "< 5")
    assert empty.cli("run").code == 1 and not fixes(empty)


def test_the_package_that_did_it_is_pinned(empty, packages):
    write_project(empty, packages)
    empty.write("requirements.txt", "shouting>=1\nsigning\n")
    empty.accept()
    for name, source in (("shouting", WHISPERS), ("signing", "def sign(text): return text + '!!'")):
        packages.release(name, "2.0", source)
        packages.install(name, "2.0")
    assert empty.cli("run").code == 1
    [fix] = fixes(empty)
    assert outline(fix) == ("pin", "verified", ["one", "two"], [])
    assert "+shouting==1.0\n" in fix["patch"] and fix["commands"] == ["pip install shouting==1.0"]
