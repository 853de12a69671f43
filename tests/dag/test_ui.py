"""Dagster's UI, served for real and driven in headless Chromium."""

import pytest
from browsing import chromium, serving
from playwright.sync_api import expect
from projects import wait_for

pytestmark = pytest.mark.integration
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


def test_the_ui_command_shows_the_runs_of_the_cli(sample, page):
    run_id = sample.cli("run", "--json").json["run_id"]
    with serving(sample, "eval_pipeline", "ui") as address:
        page.goto(f"{address}/runs")
        expect(page.get_by_role("link", name=run_id[:8]).first).to_be_visible()
        page.goto(f"{address}/assets/handbook/metrics")
        page.get_by_role("button", name="Plots").click(timeout=90_000)
        expect(page.get_by_text("mean recall@3").first).to_be_visible()
        page.locator("canvas").first.scroll_into_view_if_needed()
