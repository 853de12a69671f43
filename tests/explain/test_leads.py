"""What the record alone says of a cause: files that were opened, `.env`, models, earlier runs."""

import shutil
import subprocess
import sys

import pytest
from projects import causes

from eval_pipeline.explain import leads
from eval_pipeline.files.hashes import hash_text
from eval_pipeline.files.openings import watching_files

ON_LINUX = pytest.mark.skipif(sys.platform != "linux", reason="only inotify tells of openings")
APP = """
    import os, pathlib
    from dotenv import dotenv_values

    HERE = pathlib.Path(__file__).parent

    def answer(question):
        text = (HERE / "corpus/lockers.md").read_text()
        is_down = "DOWN" in os.environ or dotenv_values(HERE / ".env").get("TOP_K") == "0"
        said = "No idea." if is_down else text
        return {"answer": said, "retrieved": [{"id": "lockers", "text": text}]}
"""
CASE = {"id": "price", "question": "What does a locker cost?", "required_facts": ["7 crowns"]}
KEY = "sk-" + "a1B2c3D4" * 4


def accept_app(project, app=APP, **keys):
    project.write("app.py", app)
    project.write(".gitignore", ".env\nindex.txt\n__pycache__\n")
    project.write("corpus/lockers.md", "A locker costs 7 crowns.")
    project.suite({"call": "app.py:answer"} | keys, [CASE], ["required_facts"], corpus="corpus")
    project.commit()
    assert project.cli("run").code == project.cli("promote", "--no-repeat").code == 0
    project.commit("Baseline")


def suspects(project):
    """What a failing run blames before any replay, the likeliest first."""
    done = project.cli("run", "--json")
    assert done.code == 1
    return {c["input"]: c["contribution"] for c in done.json["causes"]["required_facts"]}


@ON_LINUX
def test_openings_are_seen_in_any_process_and_behind_bytecode(tmp_path):
    files = [tmp_path / name for name in ("read.txt", "unread.txt", "module.py", "absent")]
    for file in files[:3]:
        file.write_text("")
    subprocess.run([sys.executable, "-m", "compileall", "-q", "."], cwd=tmp_path, check=True)
    with watching_files(files) as opened:
        command = f"cat read.txt && {sys.executable} -c 'import module'"
        subprocess.run(command, shell=True, cwd=tmp_path, check=True)
    assert opened == dict(zip(files, [True, False, True], strict=False))


def test_the_page_that_lost_the_answer_takes_the_blame_from_all_else(empty):
    accept_app(empty, replay=True)
    empty.write("logo.png", "")
    empty.write("app.py", empty.read("app.py") + "UNUSED = 1\n")
    empty.write("corpus/lockers.md", "Lockers are upstairs.")
    assert suspects(empty) == {"document:lockers": -1}


@ON_LINUX
@pytest.mark.integration
def test_a_file_that_nothing_opened_is_no_suspect(empty, monkeypatch):
    empty.write("stop.txt", "the")
    empty.write("conf.py", "theme = 1")
    accept_app(empty, replay=True, prepare="cp -u stop.txt index.txt")
    monkeypatch.setenv("DOWN", "")
    empty.write("conf.py", "theme = 2")
    empty.write("logo.png", "")
    assert suspects(empty) == {"unexplained": -1}
    empty.write("stop.txt", "a")
    assert suspects(empty) == {"file:stop.txt": -1}
    assert suspects(empty) == {"file:stop.txt": -1}  # This time `prepare` skipped it.
    assert "opened" not in empty.read("baselines/s.jsonl")


def test_without_evidence_of_openings_files_are_ranked_and_not_cleared(empty, monkeypatch):
    monkeypatch.setattr("eval_pipeline.files.openings.MOST_WATCHED", 0)
    accept_app(empty, replay=True)
    empty.write("a.png", "")
    empty.edit("app.py", '"DOWN" in', '"DOWN" not in')
    found = suspects(empty)
    assert [*found] == ["file:app.py", "file:a.png"] and found["file:app.py"] < found["file:a.png"]


def test_a_change_with_which_a_stored_run_passed_is_cleared(empty):
    empty.write("tuning.txt", "1")
    accept_app(empty, files=["tuning.txt"])
    empty.write("tuning.txt", "2")
    assert empty.cli("run").code == 0
    empty.edit("app.py", '"DOWN" in', '"DOWN" not in')
    assert suspects(empty) == {"file:app.py": -1}
    shutil.rmtree(".evals")
    assert suspects(empty).keys() == {"file:app.py", "file:tuning.txt"}


@pytest.mark.parametrize(
    ("then", "is_cleared"), [("abcdefghij", True), ("abcdefgh", True), ("abcde", False)]
)
def test_a_run_clears_a_change_though_its_score_varied_and_many_runs_followed(
    empty, monkeypatch, then, is_cleared
):
    monkeypatch.setattr(leads, "MOST_RUNS_CONSULTED", 1)
    monkeypatch.setenv("SAID", " ".join("abcdefghi"))
    empty.write("tuning.txt", "1")
    empty.write("app.py", "import os\ndef answer(question): return os.environ['SAID']")
    case = CASE | {"required_facts": [*"abcdefghij"]}
    check = {"type": "required_facts", "threshold": 0.3, "tolerance": 0.5}
    empty.suite({"call": "app.py:answer", "files": ["tuning.txt"]}, [case], [check])
    assert empty.cli("run").code == empty.cli("promote", "--no-repeat").code == 0
    empty.write("tuning.txt", "2")
    monkeypatch.setenv("SAID", " ".join(then))
    assert empty.cli("run").code == 0
    empty.edit("app.py", "os.environ['SAID']", "'No.'")
    assert suspects(empty) == (found := suspects(empty))
    assert found.keys() == {"file:app.py", *["file:tuning.txt"] * (not is_cleared)}


@pytest.mark.parametrize("before", [None, "TOP_K=3\nREGION=eu\n"])
def test_a_changed_dotenv_names_its_variables_and_keeps_no_value(empty, before):
    if before:
        empty.write(".env", before)
    accept_app(empty)
    baseline = empty.read("baselines/s.jsonl")
    shutil.rmtree(".git")
    empty.write(".env", f"TOP_K=0\nREGION=eu\nMY_API_KEY={KEY}\n")
    found = suspects(empty)
    assert found["dotenv:TOP_K"] < found["dotenv:MY_API_KEY"]
    assert ("dotenv:REGION" in found) == (not before)
    assert empty.column("SELECT DISTINCT value FROM inputs WHERE input LIKE 'dotenv:%'") == [None]
    [kept] = empty.column("SELECT hash FROM inputs WHERE input = 'dotenv:MY_API_KEY'")
    assert kept not in map(hash_text, [KEY, f"MY_API_KEY\0{KEY}"])
    assert "dotenv" not in baseline.replace("python-dotenv", "")


@pytest.mark.integration
@pytest.mark.parametrize("own", [None, f"MY_API_KEY={KEY[::-1]}\n"])
def test_a_clone_with_another_dotenv_or_none_has_no_change(empty, own):
    empty.write(".env", f"MY_API_KEY={KEY}\n")
    accept_app(empty)
    shutil.rmtree(".evals")
    empty.write(".env", own) if own else (empty.root / ".env").unlink()
    done = empty.cli("run", "--json")
    assert (done.code, done.json["changes"]) == (0, [])


@pytest.mark.integration
@pytest.mark.parametrize("was_run", [True, False])
def test_the_edit_that_began_to_read_a_variable_is_not_verified_for_its_value(empty, was_run):
    empty.write(".env", "TOP_K=3\n")
    accept_app(empty, APP.replace("TOP_K", "UNSET"), replay=True)
    empty.edit("app.py", "UNSET", "TOP_K")
    empty.commit()
    assert not was_run or empty.cli("run").code == 0
    empty.write(".env", "TOP_K=0\n")
    found = causes(empty.explained("--commits"), "required_facts")
    assert found.keys() == {
        ("dotenv:TOP_K", "traced"),
        *[("file:app.py", "traced")] * (not was_run),
    }


CHAIN = """
    import os
    from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
    from langchain_core.messages import AIMessage

    def answer(question):
        name = os.environ["MODEL"]
        said = "7 crowns." if name == "big-1" else "Little."
        reply = AIMessage(said, response_metadata={"model_name": name})
        return GenericFakeChatModel(messages=iter([reply])).invoke(question).content
"""
MAPPING = """
    import os

    def answer(question):
        name = os.environ["MODEL"]
        return {"answer": "7 crowns." if name == "big-1" else "Little.", "model": name}
"""


@pytest.mark.parametrize(
    "app",
    [MAPPING, pytest.param(CHAIN, marks=pytest.mark.integration)],
    ids=["mapping", "langchain"],
)
def test_the_model_that_replies_name_is_a_change_and_the_first_suspect(empty, monkeypatch, app):
    monkeypatch.setenv("MODEL", "big-1")
    accept_app(empty, app)
    monkeypatch.setenv("MODEL", "small-1")
    empty.write("app.py", empty.read("app.py") + "UNUSED = 1\n")
    assert suspects(empty) == pytest.approx({"model": -0.8, "file:app.py": -0.2})
    assert "model (big-1 → small-1)" in empty.cli("explain").out
