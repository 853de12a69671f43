"""Dagster's UI, served for real and driven in headless Chromium."""

import os
import re
import signal
import subprocess
from contextlib import suppress
from functools import partial

import pytest
from browsing import chromium, free_port, listening, serving
from playwright.sync_api import expect
from projects import alive_in_session, wait_for

pytestmark = [pytest.mark.integration, pytest.mark.own_instance]
expect.set_options(timeout=90_000)


@pytest.fixture
def page(tmp_path):
    with chromium() as browser:
        page = browser.new_page(viewport={"width": 1800, "height": 1000})
        yield page
        page.screenshot(path=tmp_path / "last.png")


def test_materialize_all_under_dagster_dev(sample, page):
    sample.edit("corpus/keys.md", "A replacement key costs £5", "A replacement key costs £9")
    sample.edit("assets/suite.yaml", "watch:", "watch:\n  sensors: false")
    with serving(sample, "dagster", "dev") as address:
        page.goto(f"{address}/asset-groups")
        page.get_by_role("button", name="Materialize all").click(timeout=90_000)
        wait_for(lambda: list(sample.root.glob(".evals/reports/*/report.md")))
        assert sample.sql("SELECT trigger, verdict FROM runs") == [
            {"trigger": "dagster", "verdict": "regressed"}
        ]
        page.goto(f"{address}/assets/handbook/regressions?view=checks")
        expect(page.get_by_text("Regressed: 1 regression in faithfulness.").first).to_be_visible()
    assert "`eval-pipeline ui` opens a UI that remembers" in sample.read("server.log")


def launch(page, address, job, config):
    """Type the config into the Launchpad, and open the Markdown that the run gives."""
    page.goto(f"{address}/locations/eval_pipeline.dag.location/jobs/{job}/playground")
    editor = page.locator(".CodeMirror").first
    expect(editor).to_contain_text("resources")
    editor.evaluate("(each, text) => each.CodeMirror.setValue(text)", config)
    page.wait_for_timeout(2000)  # It checks the config a moment after the last key.
    page.get_by_role("button", name="Launch Run").click(timeout=90_000)
    page.wait_for_url("**/runs/**", timeout=90_000)
    expect(page.get_by_text("Success", exact=True).first).to_be_visible()
    page.get_by_text("Show Markdown").last.click()


def test_experiments_from_the_launchpad_leave_the_gate_of_the_clis_run_alone(
    sample, page, tmp_path
):
    sample.edit("assets/suite.yaml", "watch:", "watch:\n  sensors: false")
    run_id = sample.cli("run", "--json").json["run_id"]
    with serving(sample, "eval_pipeline", "ui") as address:
        second = sample.spawn("ui", "--port", address.rpartition(":")[2])
        assert "cannot be served" in second.communicate()[1] and second.returncode == 64

        config = "resources: {eval_pipeline: {config: {set: {target.top_k: 1}}}}"
        launch(page, address, "experiment_handbook", config)
        expect(page.get_by_role("heading", name="Regressed")).to_be_visible()
        page.screenshot(path=tmp_path / "experiment.png")

        config = "resources: {eval_pipeline_sweep: {config: {vary: {target.top_k: [1, 5]}}}}"
        launch(page, address, "sweep_handbook", config)
        expect(page.get_by_role("heading", name="No winner")).to_be_visible()
        expect(page.get_by_role("cell", name="#2", exact=True)).to_be_visible()
        page.screenshot(path=tmp_path / "sweep.png")

        page.goto(re.search(r"asset graph at (\S+)", sample.read("server.log"))[1])
        expect(page.get_by_role("button", name="Materialize all")).to_be_visible()
        for name in ("experiment", "report"):
            expect(page.locator("foreignObject").get_by_text(name, exact=True)).to_have_count(1)
        page.goto(f"{address}/assets/handbook/experiment/report")
        expect(page.get_by_text("The last experiment's report.")).to_be_visible()
        page.goto(f"{address}/runs")
        expect(page.get_by_text("regressed").first).to_be_visible()
        expect(page.get_by_role("link", name=run_id[:8]).first).to_be_visible()
        page.screenshot(path=tmp_path / "runs.png")
        page.goto(f"{address}/assets/handbook/sweep")
        expect(page.get_by_text("The last sweep's table.")).to_be_visible()
        expect(page.get_by_text("No winner").first).to_be_visible()
        page.goto(f"{address}/assets/handbook/metrics")
        page.get_by_role("button", name="Plots").click(timeout=90_000)
        expect(page.get_by_text("mean recall@3").first).to_be_visible()
        page.goto(f"{address}/assets/handbook/regressions?view=checks")
        expect(page.get_by_text("Pass: no regression against the baseline.").first).to_be_visible()
        expect(page.get_by_text("Regressed")).to_have_count(0)


def test_the_ui_ends_when_it_is_told_to_in_the_background_and_one_store_has_one(sample):
    ports = [free_port(), free_port()]
    ignoring = partial(signal.signal, signal.SIGINT, signal.SIG_IGN)
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "start_new_session": True}
    first = sample.spawn("ui", "--port", str(ports[0]), preexec_fn=ignoring, **quiet)
    try:
        wait_for(lambda: listening(ports[0]))
        assert "open already" in sample.spawn("ui", "--port", str(ports[1])).communicate()[1]
        first.terminate()
        wait_for(lambda: first.poll() is not None and not alive_in_session(first.pid))
    finally:
        with suppress(ProcessLookupError):
            os.killpg(first.pid, signal.SIGKILL)
