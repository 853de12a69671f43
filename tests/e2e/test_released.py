"""What a release wrote still opens whole, and a program written against it still works."""

import json
import shutil
import subprocess
import sys

import pytest
from projects import REPOSITORY

from eval_pipeline.store.baseline import read_baseline, whole_lines, write_lines

pytestmark = pytest.mark.dagster

FOLDER = REPOSITORY / "tests/released"
RELEASES = sorted(path.parent.name for path in FOLDER.glob("*/seen.json"))
SUITES = ("assets/suite.yaml", "own.yaml")


@pytest.fixture(params=RELEASES)
def seen(request, empty):
    """What the release itself read from its project, which is copied to the current folder."""
    shutil.copytree(FOLDER / request.param / "project", empty.root, dirs_exist_ok=True)
    return json.loads((FOLDER / request.param / "seen.json").read_text("utf-8"))


def as_much_as(found, released):
    """Without the keys that were added since."""
    if isinstance(released, dict) and isinstance(found, dict):
        return {key: as_much_as(found[key], released[key]) for key in released if key in found}
    if isinstance(released, list) and isinstance(found, list) and len(found) == len(released):
        return [as_much_as(*pair) for pair in zip(found, released, strict=True)]
    return found


def test_every_view_has_its_rows(seen, empty):
    from program import VIEWS, view

    assert as_much_as({name: view(name) for name in VIEWS}, seen["views"]) == seen["views"]
    assert {name for name in VIEWS if not seen["views"][name]["rows"]} == {"layout", "flaky"}


def test_a_baseline_loses_nothing_by_being_read(seen, empty):
    files = sorted(empty.root.rglob("baselines/*.jsonl"))
    assert len(files) == len(SUITES)
    for file in files:
        record, copy = read_baseline(file), empty.root / "copy.jsonl"
        write_lines(copy, whole_lines(record, record.blobs, None, answers=True), {})
        old, new = ([*map(json.loads, p.read_text().splitlines()[:-1])] for p in (file, copy))
        assert as_much_as(new, old) == old


@pytest.mark.parametrize("suite", SUITES)
def test_the_unchanged_project_passes_in_a_fresh_clone(seen, empty, suite):
    shutil.rmtree(empty.root / "store")
    done = empty.cli("run", "--require-baseline", "--json", "--suite", suite)
    assert (done.code, done.json["moved"]) == (0, [])


@pytest.mark.integration
@pytest.mark.own_instance
def test_the_program_reads_what_it_read_then(seen, empty):
    done = subprocess.run([sys.executable, FOLDER / "program.py"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert as_much_as(json.loads(done.stdout), seen) == seen
