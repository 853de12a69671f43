"""Installed outside the checkout, the way users get it."""

import shutil
import subprocess
import sys
import zipfile

import pytest
from projects import REPOSITORY

pytestmark = pytest.mark.integration


def call(*command, cwd):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def clone(tmp_path):
    """A repository of its own that holds the working tree as it is now."""
    listed = call("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=REPOSITORY)
    folder = tmp_path / "clone"
    for name in (name for name in listed.splitlines() if (REPOSITORY / name).exists()):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(REPOSITORY / name, folder / name)
    call("git", "init", cwd=folder)
    call("git", "add", ".", cwd=folder)
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.com")
    call("git", *identity, "commit", "--message", "All", cwd=folder)
    return folder


def init_and_run(tmp_path):
    project = tmp_path / "project"
    project.mkdir()
    command = tmp_path / "venv/bin/eval-pipeline"
    call(command, "init", cwd=project)
    # Small chunks make the node parser split, which is where a hard-linked install can fail.
    small = ("--set", "target.chunk_size=40", "--set", "target.retriever=hybrid")
    assert "recall@3" in call(command, "run", cwd=project)
    assert "recall@3" in call(command, "run", *small, cwd=project)
    shutil.rmtree(tmp_path / "venv")


def test_a_wheel_with_pip(tmp_path, clone):
    call(sys.executable, "-m", "build", "--outdir", "dist", clone, cwd=tmp_path)
    [wheel] = (tmp_path / "dist").glob("*.whl")
    folders = {name.partition("/")[0] for name in zipfile.ZipFile(wheel).namelist()}
    assert {name for name in folders if not name.endswith(".dist-info")} == {"eval_pipeline"}
    call(sys.executable, "-m", "venv", "venv", cwd=tmp_path)
    pins = ("--constraint", clone / "constraints.txt")
    call(tmp_path / "venv/bin/pip", "install", "--no-compile", *pins, wheel, cwd=tmp_path)
    init_and_run(tmp_path)


def test_a_git_url_with_uv(tmp_path, clone):
    uv = (sys.executable, "-m", "uv")
    call(*uv, "venv", "--python", sys.executable, "venv", cwd=tmp_path)
    options = ("--python", "venv", "--link-mode", "hardlink", "-c", clone / "constraints.txt")
    call(*uv, "pip", "install", *options, f"git+{clone.as_uri()}", cwd=tmp_path)
    init_and_run(tmp_path)
