"""Dagster's UI, served for real and driven in headless Chromium."""

import os
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress

import pytest
from playwright.sync_api import expect, sync_playwright
from projects import wait_for

pytestmark = pytest.mark.integration
expect.set_options(timeout=90_000)

LOOPBACK_ONLY = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"


@pytest.fixture
def page(tmp_path):
    chromium = os.environ.get("CHROMIUM") or shutil.which("chromium")
    assert chromium, "install Chromium, or name it in $CHROMIUM"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=[LOOPBACK_ONLY])
        page = browser.new_page(viewport={"width": 1800, "height": 1000})
        yield page
        page.screenshot(path=tmp_path / "last.png")
        browser.close()


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def serving(project, *command):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    environment = {key: value for key, value in os.environ.items() if key != "DAGSTER_HOME"}
    with (project.root / "server.log").open("w") as log:
        server = subprocess.Popen(
            [sys.executable, "-m", *command, "--port", str(port)],
            stdout=log,
            stderr=log,
            env=environment,
            start_new_session=True,
        )
    try:
        wait_for(lambda: listening(port))
        yield f"http://127.0.0.1:{port}"
    finally:
        server.terminate()
        with suppress(subprocess.TimeoutExpired):
            server.wait(timeout=30)
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)


def test_materialize_all_under_dagster_dev(sample, page):
    sample.edit("corpus/keys.md", "A replacement key costs £5", "A replacement key costs £9")
    with serving(sample, "dagster", "dev") as address:
        page.goto(f"{address}/asset-groups")
        page.get_by_role("button", name="Materialize all").click(timeout=90_000)
        wait_for(lambda: list(sample.root.glob(".evals/reports/*/report.md")))
        assert sample.sql("SELECT trigger, verdict FROM runs") == [
            {"trigger": "dagster", "verdict": "regressed"}
        ]
        page.goto(f"{address}/assets/handbook/regressions?view=checks")
        expect(page.get_by_text("Regressed: 1 regression in faithfulness.").first).to_be_visible()


def test_the_ui_command_shows_the_runs_of_the_cli(sample, page):
    run_id = sample.cli("run", "--json").json["run_id"]
    with serving(sample, "eval_pipeline", "ui") as address:
        page.goto(f"{address}/runs")
        expect(page.get_by_role("link", name=run_id[:8]).first).to_be_visible()
        page.goto(f"{address}/assets/handbook/metrics")
        page.get_by_role("button", name="Plots").click(timeout=90_000)
        expect(page.get_by_text("mean recall@3").first).to_be_visible()
        page.locator("canvas").first.scroll_into_view_if_needed()
