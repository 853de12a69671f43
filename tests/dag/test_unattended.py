"""A team that never leaves Dagster's UI, under a real `dagster dev` and in headless Chromium."""

import json

import dagster as dg
import pytest
from browsing import chromium, serving
from playwright.sync_api import expect
from projects import wait_for
from wheels import SHOUTS, write_project

from eval_pipeline.dag.sensors import MENDED

pytestmark = [pytest.mark.integration, pytest.mark.own_instance]
expect.set_options(timeout=90_000)

PAID_APP = """
    import pathlib, shouting, signing

    def answer(question):
        with open("calls.txt", "a") as calls:
            calls.write(".")
        page = pathlib.Path("corpus/page.md").read_text()
        said = signing.sign(shouting.shout(page))
        return {"answer": said, "retrieved": [{"id": "page", "text": page}], "cost_usd": 0.01}
"""
GATE = dg.AssetCheckKey(dg.AssetKey(["s", "regressions"]), "gate")


class Watched:
    """What the server's instance holds."""

    def __init__(self, instance):
        self._instance, self.changes = instance, []

    def runs(self):
        return self._instance.get_runs(dg.RunsFilter(job_name="evaluate_s"))[::-1][1:]

    def next_run(self):
        """Wait for one more run to end, and give our tags of it."""
        wait_for(lambda: any(run.is_finished for run in self.runs()[len(self.changes) :]))
        [run] = self.runs()[len(self.changes) :]
        self.changes.append(run.tags["eval_pipeline/change"])
        assert run.is_success
        return tuple(run.tags[f"eval_pipeline/{tag}"] for tag in ("trigger", "change", "verdict"))

    def is_idle(self):
        """Whether both sensors that start runs have found that there is no more to do."""
        states = [each for each in self._instance.all_instigator_state() if each.instigator_data]
        cursors = [each.instigator_data.cursor or "" for each in states]
        return sum('"verdict":"Nothing changed' in cursor for cursor in cursors) == 2

    def regressions(self):
        found = self._instance.get_latest_asset_check_evaluation_record(GATE).evaluation
        return found and found.metadata["regressions"].value

    def baseline(self):
        event = self._instance.get_latest_materialization_event(dg.AssetKey(["s", "baseline"]))
        return event.asset_materialization.metadata["run_id"].value


def test_each_change_is_one_run_of_no_more_than_it_needs_and_is_accepted_in_the_ui(
    empty, packages, server, tmp_path
):
    write_project(empty, packages, interval=1, webhook=server.url, sensors=True)
    empty.write("app.py", PAID_APP)
    packages.release("shouting", "2.0", SHOUTS)
    empty.accept()
    asked_before = len(empty.read("calls.txt"))

    def posts():
        return [json.loads(each.body)["text"] for each in server.seen]

    with (
        serving(empty, "eval_pipeline", "ui") as address,
        dg.DagsterInstance.from_config(str(empty.root / ".evals/dagster")) as instance,
        chromium() as browser,
    ):
        watched = Watched(instance)
        wait_for(instance.all_instigator_state)  # The definitions are loaded.
        packages.install("shouting", "2.0")
        empty.edit("suite.yaml", '"name": "s"', '"name": "s", "samples": 3')
        assert watched.next_run() == ("dependency_sensor", "shouting 1.0 → 2.0", "pass")
        assert len(calls := empty.read("calls.txt")) == asked_before + 2 * 3

        empty.edit("suite.yaml", '"checks": [', '"checks": [{"type": "length", "minimum": 1}, ')
        assert watched.next_run() == ("input_sensor", "checks", "pass")
        wait_for(watched.is_idle)

        suite = empty.read("suite.yaml")
        empty.write("suite.yaml", "{")
        assert "could not be run" in wait_for(posts)[0]
        empty.write("suite.yaml", suite)
        assert watched.next_run() == ("input_sensor", MENDED, "pass")
        assert posts()[-1].startswith("Pass") and empty.read("calls.txt") == calls

        empty.edit("suite.yaml", ', "samples": 3', "")
        empty.write("corpus/page.md", "1 page.")
        assert watched.next_run() == ("input_sensor", "document:page, samples", "regressed")
        assert "document:page" in posts()[-1] and "shouting" not in posts()[-1]
        broken, before = watched.runs()[-1].run_id, watched.regressions()
        calls = empty.read("calls.txt")

        assert empty.cli("promote", "--case", "one").code == 0
        wait_for(lambda: watched.regressions() < before)
        assert watched.regressions()

        page = browser.new_page(viewport={"width": 1600, "height": 1000})
        page.goto(f"{address}/assets/s/regressions")
        page.get_by_role("link", name="what to do next").click(timeout=90_000)
        expect(page.get_by_text("If the change was a mistake, fix corpus/page.md")).to_be_visible()
        page.screenshot(path=tmp_path / "advice.png")
        page.get_by_role("link", name="Accept").last.click()
        expect(page.locator(".CodeMirror").first).to_contain_text(broken[:8])
        page.screenshot(path=tmp_path / "launchpad.png")
        page.get_by_role("button", name="Launch Run").click(timeout=90_000)
        expect(page.get_by_text("Promoted 1 case of run").first).to_be_visible()
        wait_for(lambda: watched.regressions() == 0)
        page.goto(f"{address}/assets/s/regressions?view=checks")
        expect(page.get_by_text("Pass: no regression against the baseline.").first).to_be_visible()
        page.screenshot(path=tmp_path / "gate.png")
        assert empty.cli("compare", "--json").json["baseline_run_id"] == watched.baseline()
        assert empty.read("calls.txt") == calls and len(watched.runs()) == 4

        page.goto(f"{address}/runs/{broken}")
        page.get_by_role("button", name="Re-execute all").click(timeout=90_000)
        assert watched.next_run() == ("dagster", f"run {broken[:8]} again", "pass")
        wait_for(watched.is_idle)
        assert len(watched.runs()) == 5
