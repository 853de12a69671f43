"""Driving a project in a folder as a user does."""

import json
import subprocess
import sys
import textwrap
import time
from pathlib import Path
from typing import NamedTuple

from eval_pipeline.cli.main import main

REPOSITORY = Path(__file__).parents[2]

MODEL = """
import os, pathlib, time
from llama_index.core.llms import CompletionResponse, CustomLLM, LLMMetadata
from eval_pipeline.llm.extractive import complete as extract

def reply(prompt):
{body}

class Model(CustomLLM):
    @property
    def metadata(self):
        return LLMMetadata(context_window=100_000)

    def complete(self, prompt, formatted=False, **kwargs):
        return CompletionResponse(text=reply(prompt))

    def stream_complete(self, prompt, formatted=False, **kwargs):
        yield self.complete(prompt)

def make():
    return Model()
"""


class Done(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


class Project:
    def __init__(self, root, capture):
        self.root = root
        self._capture = capture

    def cli(self, *arguments):
        self._capture.readouterr()
        code = main([str(argument) for argument in arguments])
        return Done(code, *self._capture.readouterr())

    def spawn(self, *arguments, **options):
        command = [sys.executable, "-m", "eval_pipeline", *arguments]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(command, cwd=self.root, text=True, **pipes | options)

    def sql(self, query):
        done = self.cli("sql", query, "--format", "json")
        assert done.code == 0, done.err
        return done.json

    def column(self, query):
        return [next(iter(row.values())) for row in self.sql(query)]

    def write(self, name, text):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"), "utf-8")
        return path

    def write_lines(self, name, objects):
        return self.write(name, "".join(json.dumps(each) + "\n" for each in objects))

    def read(self, name):
        return (self.root / name).read_text("utf-8")

    def edit(self, name, old, new):
        assert old in self.read(name)
        (self.root / name).write_text(self.read(name).replace(old, new), "utf-8")

    def model(self, body, name="model"):
        """Write a LlamaIndex LLM whose reply to `prompt` is `body`, and give its reference."""
        body = textwrap.indent(textwrap.dedent(body).strip(), "    ")
        self.write(f"assets/{name}.py", MODEL.format(body=body))
        return f"{name}.py:make"

    def use_model(self, body):
        self.edit("assets/suite.yaml", "llm: extractive", f"llm: {self.model(body)}")

    def suite(self, target, cases, checks=({"type": "length", "minimum": 1},), **keys):
        """Write `suite.yaml` and its cases. A case may be given as its question alone."""
        rows = [{"id": case, "question": case} if isinstance(case, str) else case for case in cases]
        self.write_lines("cases.jsonl", rows)
        suite = {"name": "s", "cases": "cases.jsonl", "target": target, "checks": list(checks)}
        self.write("suite.yaml", json.dumps(suite | keys))

    def git(self, *arguments):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        subprocess.run(
            ["git", *identity, *arguments], cwd=self.root, check=True, capture_output=True
        )

    def commit(self, subject="Work"):
        """Commit every file, in a repository that is made if need be, and give the hash."""
        if not (self.root / ".git").exists():
            self.git("init", "--initial-branch", "main")
        self.git("add", "--all")
        self.git("commit", "--allow-empty", "--message", subject)
        head = ["git", "rev-parse", "HEAD"]
        return subprocess.check_output(head, cwd=self.root, text=True).strip()

    def explained(self, *flags):
        """Run, and give what `explain --json` then says. Its causes must add up."""
        assert self.cli("run").code in (0, 1, 2)
        done = self.cli("explain", "--json", *flags)
        assert done.code == 0, done.err
        for check in done.json["checks"].values():
            total = sum(cause["contribution"] for cause in check["causes"])
            assert abs(total - check["delta"]) < 1e-9
        return done.json

    def accept(self):
        """Run and promote, and give the run's id."""
        run_id = self.cli("run", "--json").json["run_id"]
        assert self.cli("promote").code == 0
        return run_id


def wait_for(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.1)
    return found


def alive_in_session(leader):
    listed = subprocess.run(
        ["ps", "-o", "stat=", "-s", str(leader)], capture_output=True, text=True
    )
    return any(not state.startswith("Z") for state in listed.stdout.split())


def causes(explanation, check):
    """As `{(input, evidence): contribution}`."""
    found = explanation["checks"][check]["causes"]
    return {(c["input"], c["evidence"]): round(c["contribution"], 9) for c in found}


ROOMS = ["amber", "birch", "cedar", "delta", "ember", "fjord", "grove", "heath", "inlet", "jade"]


def write_rooms(project, count, target, checks, **keys):
    """A suite in which each case has its own page, and so its own prompt."""
    for at, name in enumerate(ROOMS[:count]):
        project.write(f"corpus/{name}.md", f"The {name} room seats {at + 10} people.")
    cases = [
        {
            "id": name,
            "question": f"How many people does the {name} room seat?",
            "expected_sources": [name],
        }
        for name in ROOMS[:count]
    ]
    project.suite(target, cases, checks, corpus="corpus", **keys)
