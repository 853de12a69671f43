"""The sensors under a real `dagster dev`."""

import json
import time

import dagster as dg
import pytest
from browsing import serving
from projects import wait_for
from wheels import WHISPERS, write_project

pytestmark = [pytest.mark.integration, pytest.mark.own_instance]

QUIET_SECONDS = 20
"""Time for four ticks, in which no further run may start."""


def test_an_upgrade_and_an_edit_each_start_one_run(empty, packages, server):
    write_project(empty, packages, interval=1, webhook=server.url)
    packages.release("shouting", "2.0", WHISPERS)
    empty.accept()

    def launched():
        with dg.DagsterInstance.from_config(str(empty.root / ".evals/dagster")) as instance:
            runs = [run for run in instance.get_runs() if "dagster/sensor_name" in run.tags]
            ticked = len(instance.all_instigator_state()) >= 2
        return ticked, [(run.tags["eval_pipeline/change"], run.is_success) for run in runs[::-1]]

    upgraded, edited = ("shouting 1.0 → 2.0", True), ("document:page", True)
    with serving(empty, "eval_pipeline", "ui"):
        wait_for(lambda: launched()[0])
        packages.install("shouting", "2.0")
        wait_for(lambda: upgraded in launched()[1])
        time.sleep(QUIET_SECONDS)
        assert launched()[1] == [upgraded]
    found = empty.cli("explain", "--json").json
    assert [cause["input"] for cause in found["checks"]["loud"]["causes"]] == [
        "dependency:shouting"
    ]

    empty.edit("corpus/page.md", "A page", "Another page")
    with serving(empty, "eval_pipeline", "ui"):
        wait_for(lambda: edited in launched()[1])
        time.sleep(QUIET_SECONDS)
        assert launched()[1] == [upgraded, edited]
    assert empty.sql("SELECT trigger, verdict FROM runs ORDER BY started_at")[1:] == [
        {"trigger": "dependency_sensor", "verdict": "regressed"},
        {"trigger": "input_sensor", "verdict": "regressed"},
    ]
    [told] = server.seen
    assert "dependency:shouting (1.0 → 2.0)" in json.loads(told.body)["text"]
