"""What a report tells its reader to do, and whether that works where the reader stands."""

import html
import re
import shlex
import shutil
from pathlib import Path

import pytest

from eval_pipeline.errors import InputError
from eval_pipeline.reports.commands import Commands
from eval_pipeline.suite.locating import find_suite


def commands_of(page):
    blocks = re.findall(r"<pre>(.*?)</pre>", page.partition("<script")[0], re.DOTALL)
    return [html.unescape(block).split("\n") for block in blocks]


@pytest.mark.parametrize(
    "name", ["suite.yaml", "assets/suite.yaml", "evals/suite.yaml", "a b/assets/x.yaml", "e.py:s"]
)
def test_a_command_finds_its_suite_from_any_folder_of_the_repository(empty, monkeypatch, name):
    for file in (".git", name.partition(":")[0], "src/app.py"):
        empty.write(file, "")
    address = empty.root / name
    _, _, *option = shlex.split(Commands(address).command("run"))
    assert bool(option) == (name not in ("suite.yaml", "assets/suite.yaml"))
    for folder in (empty.root, empty.root / "src", address.parent):
        monkeypatch.chdir(folder)
        assert find_suite(Path(option[1]) if option else None) == address


def test_a_folder_that_is_named_is_never_taken_for_the_root(empty, monkeypatch):
    for file in (".git", "suite.yaml", "evals/suite.yaml", "src/evals/notes.md"):
        empty.write(file, "")
    monkeypatch.chdir(empty.root / "src")
    for folder in (Path(), Path("evals"), empty.root / "src"):
        with pytest.raises(InputError, match="there is no suite"):
            find_suite(folder)


def test_the_accept_command_of_ci_works_in_another_clone(empty):
    def write(answer):
        cases = [{"id": "it's", "question": "Open?", "answer": answer}]
        empty.suite({"type": "recorded"}, cases, [{"type": "contains", "needle": "yes"}])
        for name in ("suite.yaml", "cases.jsonl"):
            shutil.move(name, empty.write(f"evals/{name}", ""))

    suite = "--suite", "evals/suite.yaml"
    write("yes"), empty.cli("run", *suite), empty.cli("promote", *suite), write("no")
    assert empty.cli("run", *suite, "--output", "out").code == 1
    shutil.rmtree(empty.root / "evals/.evals")
    *_, accept = commands_of(empty.read("out/report.html"))
    assert [empty.cli(*shlex.split(line)[1:]).code for line in accept] == [1, 0]
    assert empty.cli("run", *suite).code == 0
