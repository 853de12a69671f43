import shutil
import subprocess
import sys

import pytest
from projects import REPOSITORY


@pytest.fixture
def examples(sample):
    shutil.copytree(
        REPOSITORY / "examples", "examples", ignore=shutil.ignore_patterns(".evals", "baselines")
    )
    return sample


def test_the_llamaindex_app(examples):
    suite = ("--suite", "examples/llamaindex_app/suite.yaml")
    first = examples.cli("run", "--json", *suite).json
    assert (first["metrics"]["recall@3"], first["metrics"]["faithfulness"]) == (1, 1)
    assert first["notes"] == []
    examples.cli("promote", *suite)
    examples.edit("examples/llamaindex_app/models.py", "best = max(", "best = min(")
    done = examples.cli("run", "--json", *suite)
    assert done.code == 1
    assert [change["input"] for change in done.json["changes"]] == ["file:models.py"]


def test_the_http_service(examples, monkeypatch):
    monkeypatch.setenv("HANDBOOK_TOKEN", "open-sesame")
    suite = ("--suite", "examples/http_service/suite.yaml")
    command = [sys.executable, "examples/http_service/server.py", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = server.stdout.readline().split()[-1]
            examples.edit(suite[1], "http://127.0.0.1:8765", address)
            assert examples.cli("run", "--json", *suite).json["metrics"]["recall@3"] == 1
            examples.cli("promote", *suite)
            (examples.root / "corpus/keys.md").unlink()
            done = examples.cli("run", *suite)
            assert done.code == 1 and "No recorded input changed" in done.out
        finally:
            server.kill()
