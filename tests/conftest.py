import gc
import os
import shutil

import dagster as dg
import pytest
from hypothesis import settings
from model_server import KEY, Models
from projects import REPOSITORY, Project
from servers import running_server
from stage_calls import in_order
from wheels import Packages

from eval_pipeline.llm import prices
from eval_pipeline.runtime import calls, secrets

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
# A worker holds every library at once, and each full collection walks them all.
gc.set_threshold(100_000, 20, 100)


def pytest_sessionfinish():
    gc.freeze()


@pytest.fixture
def empty(tmp_path, monkeypatch, capfd):
    """An empty folder, which is also the current one."""
    monkeypatch.chdir(tmp_path)
    return Project(tmp_path, capfd)


@pytest.fixture
def sample(empty):
    """The sample project with its committed baseline, as in a fresh clone."""
    for folder in ("assets", "corpus"):
        shutil.copytree(REPOSITORY / folder, empty.root / folder)
    for file in ("dagster.yaml", "workspace.yaml"):
        shutil.copy(REPOSITORY / file, empty.root)
    return empty


@pytest.fixture
def starter(empty):
    """What `init` writes: three pages, six cases and no baseline."""
    assert empty.cli("init").code == 0
    return empty


@pytest.fixture
def packages(tmp_path_factory, monkeypatch):
    return Packages(tmp_path_factory.mktemp("packages"), monkeypatch)


@pytest.fixture
def shared_data():
    folder = REPOSITORY.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data sets are not in ../shared/data")
    return folder


@pytest.fixture
def peers(empty):
    """The other tools' sample files, copied to `peers` in the project."""
    folder = REPOSITORY.parent / "shared" / "peers"
    if not folder.is_dir():
        pytest.skip("the other tools' samples are not in ../shared/peers")
    for file in folder.glob("*/*.*"):
        empty.write(f"peers/{file.relative_to(folder)}", file.read_text("utf-8"))
    return empty


@pytest.fixture
def server():
    with running_server() as running:
        yield running


@pytest.fixture(autouse=True)
def quick_runs(request, monkeypatch):
    """Dagster takes most of a small run's time, so only the tests that are marked for it use it."""
    marked = {marker.name for marker in request.node.iter_markers()}
    if not marked & {"dagster", "own_instance"}:
        monkeypatch.setattr("eval_pipeline.dag.launch._materialize", in_order)
        # Freeing an index before the replays would walk all that earlier tests imported.
        monkeypatch.setattr("eval_pipeline.runs.stages.attribution.collect", lambda: 0)
    if "own_instance" not in marked:
        opened = "eval_pipeline.dag.instance.project_instance"
        monkeypatch.setattr(opened, lambda store, **_: dg.DagsterInstance.ephemeral())


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(calls, "FIRST_WAIT_SECONDS", 0.01)
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)


@pytest.fixture(autouse=True)
def no_earlier_projects(monkeypatch):
    monkeypatch.setattr(secrets, "_known", secrets.Known())


@pytest.fixture(autouse=True)
def no_active_environment(monkeypatch):
    for name in ("VIRTUAL_ENV", "CONDA_PREFIX", "UV_PROJECT_ENVIRONMENT", "CI"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(autouse=True)
def no_real_keys(monkeypatch, request):
    if not request.node.get_closest_marker("live"):
        for name in [name for name in os.environ if name.startswith(("ANTHROPIC_", "OPENAI_"))]:
            monkeypatch.delenv(name)


@pytest.fixture
def models(server, monkeypatch):
    """Both providers' APIs, reached through their SDKs' usual variables."""
    running, is_private = Models(server), prices._is_private
    # This one address stands for the hosted APIs, and so has their prices.
    monkeypatch.setattr(
        prices, "_is_private", lambda url: server.url not in url and is_private(url)
    )
    for provider, path in (("ANTHROPIC", ""), ("OPENAI", "/v1")):
        monkeypatch.setenv(f"{provider}_BASE_URL", server.url + path)
        monkeypatch.setenv(f"{provider}_API_KEY", KEY)
    yield running
    assert not running.faults
