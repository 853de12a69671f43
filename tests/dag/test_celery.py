"""A sharded suite on two Celery workers, with Redis and PostgreSQL."""

import json
import os
import shutil
import signal
import subprocess
import sys
from collections import Counter

import pytest
from cluster import postgres, redis, running, worker
from projects import REPOSITORY, wait_for

pytestmark = [pytest.mark.integration, pytest.mark.own_instance]

APP = """
import os, pathlib, time

def answer(question):
    with open("asked", "a") as log:
        print(os.environ.get("WORKER"), question, file=log)
    if question == "7" and os.path.exists("stall"):
        pathlib.Path("stall").write_text(str(os.getpid()))
        os.rename("stall", "stalled")
        time.sleep(600)
    time.sleep(0.5)
    text = f"Room {question} seats ten."
    said = text + " Parking is free." * (question < "4")
    return {"answer": said, "retrieved": [{"id": question, "text": text}]}
"""
CASES = [
    {"id": str(n), "question": str(n), "expected_sources": [str(n // 2 * 2)]} for n in range(12)
]
SCORES = "SELECT case_id, check_name, status, score FROM scores WHERE run_id = '{}'"


def test_two_workers_give_the_scores_of_one_process_also_when_one_is_killed(empty, models):
    shutil.copytree(REPOSITORY / "examples/celery", empty.root, dirs_exist_ok=True)
    empty.write("app.py", APP)
    keys = {"judge": "anthropic:claude-haiku-4-5", "concurrency": 3}
    empty.suite({"call": "app.py:answer"}, CASES, ["hit", "faithfulness"], **keys)
    expected = empty.sql(SCORES.format(empty.cli("run", "--json").json["run_id"]))
    assert {row["score"] for row in expected} == {0, 0.5, 1} and len(models.taken()) == 12
    shutil.rmtree(empty.root / ".evals")
    empty.write("suite.yaml", json.dumps(json.loads(empty.read("suite.yaml")) | {"shards": 3}))

    def evaluate(environment, kill=None):
        """Gives who was asked what."""
        empty.write("asked", "")
        if kill:
            empty.write("stall", "")
        command = [sys.executable, "-m", "dagster", "job", "execute", "-f", "definitions.py"]
        with running([*command, "-j", "evaluate_s"], env=environment) as launcher:
            if kill:
                wait_for((empty.root / "stalled").exists, 240)
                kill(int(empty.read("stalled")))
                os.remove("stalled")  # noqa: PTH107
            assert launcher.wait(480) == 0
        latest = empty.cli("report", "--format", "json").json["run_id"]
        assert empty.sql(SCORES.format(latest)) == expected
        return [line.split() for line in empty.read("asked").splitlines()]

    with redis() as broker, postgres() as database:
        settings = {"REDIS_URL": broker, "DAGSTER_POSTGRES_URL": database, "LONGEST_STEP": "30"}
        environment = os.environ | settings | {"DAGSTER_HOME": str(empty.root)}
        subprocess.run(
            [sys.executable, "-m", "dagster", "instance", "info"], env=environment, check=True
        )
        with worker("one", empty.root, environment), worker("two", empty.root, environment):
            asked = evaluate(environment)
            assert {name for name, _ in asked} == {"one", "two"} and len(asked) == 12
            assert len(models.taken()) == 12

            again = Counter(map(str, [*range(12), 7]))
            asked = evaluate(environment, lambda pid: os.kill(pid, signal.SIGKILL))
            assert Counter(question for _, question in asked) == again

            # The whole worker, as when its machine is lost: the other takes over its shard.
            asked = evaluate(environment, lambda pid: os.killpg(os.getpgid(pid), signal.SIGKILL))
            assert Counter(question for _, question in asked) == again
            assert {name for name, question in asked if question == "7"} == {"one", "two"}
    assert not models.taken(), "the judge's replies are shared through the store"
    assert not [*(empty.root / ".evals").rglob("*.sqlite"), *(empty.root / ".evals").rglob("*.db")]
    assert len(empty.sql("FROM runs")) == 3
