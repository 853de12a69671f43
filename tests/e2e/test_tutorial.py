"""The tutorial, followed from an empty folder, prints what it shows.

A block under a line such as "`app.py`:" is a file to write, and an `sh` block holds commands. Any
other block shows lines that the commands before it print, in that order. A command exits 0 unless
its comment says "exits N".
"""

import re
import shlex
import subprocess

import pytest
from projects import REPOSITORY

BLOCK = re.compile(r"^(?:`([^`\n]+)`:\n\n)?```(\w+)\n(.*?)^```$", re.S | re.M)
RUN_ID_OR_COMMIT = re.compile(r"\b[0-9a-f]{7,8}\b")


def comparable(text):
    return [RUN_ID_OR_COMMIT.sub("ID", line.rstrip()) for line in text.splitlines() if line.strip()]


def execute(project, command, monkeypatch):
    """Run one line of an `sh` block, and give what it printed."""
    program, *arguments = shlex.split(command, comments=True)
    if program == "eval-pipeline":
        done = project.cli(*arguments)
        promised = re.search(r"# exits (\d+)", command)
        assert done.code == (int(promised[1]) if promised else 0), (command, done)
        return done.out
    if program == "git":
        project.git(*arguments)
        return ""
    if program == "cd":
        project.root /= arguments[0]
        monkeypatch.chdir(project.root)
        return ""
    return subprocess.check_output([program, *arguments], encoding="utf-8")


@pytest.mark.integration
@pytest.mark.own_instance
def test_the_tutorial_prints_what_it_shows(empty, monkeypatch):
    page = (REPOSITORY / "docs/tutorial.md").read_text("utf-8")
    blocks = BLOCK.findall(page)
    assert blocks and len(blocks) * 2 == page.count("```")

    printed = ""
    for file, language, body in blocks:
        if file:
            empty.write(file, body)
        elif language == "sh":
            printed = "".join(execute(empty, line, monkeypatch) for line in body.splitlines())
        else:
            remaining = iter(comparable(printed))
            for line in comparable(body):
                assert line in remaining, f"{line!r} is missing or out of order in:\n{printed}"

    assert not subprocess.check_output(["git", "status", "--porcelain"])
