"""Answering and scoring in shards, in one process and in several."""

import json
import os
import signal
from collections import Counter

import dagster as dg
import pytest
from model_server import HAIKU_CALL_USD
from projects import alive_in_session, wait_for, write_rooms

from eval_pipeline import build_definitions
from eval_pipeline.dag.assets.graph import job_name
from eval_pipeline.dag.instance import project_instance
from eval_pipeline.store.store import Store
from eval_pipeline.store.tables import Table
from eval_pipeline.suite.loading import load_suite

pytestmark = pytest.mark.dagster

CLAUDE = "anthropic:claude-haiku-4-5"
APP = """
import os, pathlib, signal

def answer(question):
    with open("asked", "a") as log:
        print(question, file=log)
    if question == "e" and os.path.exists("crash"):
        os.remove("crash")
        os.kill(os.getpid(), signal.SIGKILL)
    return {"answer": question * 2, "retrieved": [question]} if question < "d" else question
"""
CASES = [{"id": id, "question": id, "expected_sources": [id]} for id in "abcdefg"]


def in_process(project, **tags):
    """As Dagster's UI would launch it."""
    job = build_definitions("suite.yaml").resolve_job_def(job_name(load_suite(project.root)))
    quiet = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}
    return job.execute_in_process(run_config=quiet, tags=tags, raise_on_error=False)


def tables(project):
    """Of each run, without what differs between any two."""
    runs = project.column("SELECT run_id FROM runs ORDER BY started_at")
    views = {"answers": ", latency_ms", "retrievals": "", "scores": "", "metrics": "", "inputs": ""}
    return [
        {
            view: project.sql(f"SELECT * EXCLUDE (run_id{more}) FROM {view} WHERE run_id = '{run}'")
            for view, more in views.items()
        }
        for run in runs
    ]


def lettered(project, **keys):
    project.write("app.py", APP)
    project.suite(
        {"call": "app.py:answer"}, CASES, ["hit", {"type": "length", "minimum": 2}], **keys
    )


@pytest.mark.integration
@pytest.mark.own_instance
def test_shards_give_the_tables_of_a_plain_run(empty):
    lettered(empty, samples=3)
    assert empty.cli("run").code == 0
    lettered(empty, samples=3, shards=5)
    result = in_process(empty)
    plain, sharded = tables(empty)
    assert result.success and sharded == plain
    steps = {event.step_key for event in result.get_step_success_events()}
    assert {f"s__{name}.shard[4]" for name in ("retrievals_and_answers", "scores")} <= steps
    assert not [
        *(empty.root / ".evals").glob("staging/*"),
        *(empty.root / ".evals").glob("journals/s/*"),
    ]


def test_the_assets_are_those_of_a_plain_suite(sample):
    def graph():
        specs = build_definitions("assets/suite.yaml").resolve_all_asset_specs()
        return {
            s.key: ({dep.asset_key for dep in s.deps}, s.group_name, s.description, s.kinds)
            for s in specs
        }

    plain = graph()
    sample.edit("assets/suite.yaml", "judge: offline", "shards: 2")
    assert graph() == plain


@pytest.mark.parametrize("fresh", ["false", "true"])
@pytest.mark.integration
@pytest.mark.own_instance
def test_a_failed_shard_is_retried_alone_and_pays_nothing_twice(empty, models, monkeypatch, fresh):
    write_rooms(empty, 6, {"llm": CLAUDE}, ["answer_relevance"], judge=CLAUDE, shards=3)
    write, failed = Table.write, []

    def fail_once(table, folder, *arguments, **constants):
        if folder.name in ("target-1", "judge-1") and folder.name not in failed:
            failed.append(folder.name)
            # The retry is on another machine, whose own cache is empty.
            monkeypatch.setenv("EVAL_PIPELINE_CACHE", f"after-{folder.name}")
            raise OSError("Stale file handle")
        write(table, folder, *arguments, **constants)

    monkeypatch.setenv("EVAL_PIPELINE_CACHE", "first")
    monkeypatch.setattr(Table, "write", fail_once)
    result = in_process(empty, **{"eval_pipeline/fresh": fresh})
    retried = [
        e.step_key for e in result.all_events if e.event_type == dg.DagsterEventType.STEP_RESTARTED
    ]
    assert result.success and retried == ["s__answers.shard[1]", "s__scores.shard[1]"]
    assert len(models.taken()) == 12
    assert empty.sql("SELECT cached, count(*) AS n FROM calls GROUP BY ALL") == [
        {"cached": False, "n": 12}
    ]
    assert not list((empty.root / ".evals").rglob("*.sqlite"))
    monkeypatch.setenv("EVAL_PIPELINE_CACHE", "a third machine")
    assert in_process(empty).success and not models.taken()


@pytest.mark.integration
@pytest.mark.own_instance
def test_concurrency_and_budget_are_divided(empty, models):
    keys = {"shards": 9, "concurrency": 2, "budget_usd": 5 * HAIKU_CALL_USD}
    write_rooms(empty, 10, {"llm": {"model": CLAUDE, "max_tokens": 100}}, ["hit"], **keys)
    models.delay = 0.05
    assert in_process(empty).success
    assert (len(models.taken()), models.peak) == (4, 1)
    done = json.loads(empty.cli("report", "--format", "json").out)
    assert done["verdict"] == "unjudged" and "allows no more shards" in str(done["notes"])
    empty.edit("suite.yaml", str(keys["budget_usd"]), "1")
    assert in_process(
        empty, **{"eval_pipeline/resume": "true", "eval_pipeline/fresh": "true"}
    ).success
    assert len(models.taken()) == 6


def test_another_machine_must_have_a_cache_of_its_own(empty, monkeypatch):
    lettered(empty, shards=2)
    names = iter(["first", "first"])
    monkeypatch.setattr("socket.gethostname", lambda: next(names, "second"))
    [failure, *_] = [e for e in in_process(empty).all_events if e.is_step_failure]
    assert "EVAL_PIPELINE_CACHE" in failure.step_failure_data.error.message


@pytest.mark.integration
@pytest.mark.own_instance
def test_the_command_spreads_shards_over_processes_and_survives_the_death_of_one(empty):
    lettered(empty, concurrency=2)
    empty.accept()
    empty.write("crash", "")
    empty.write("asked", "")
    done = empty.cli("run", "--set", "shards=2", "--json")
    [told] = done.err.splitlines()
    assert done.code == 0 and told.startswith(f"Run {done.json['run_id'][:8]} is an experiment")
    plain, sharded = tables(empty)
    assert sharded == plain and Counter(empty.read("asked").split()) == Counter("abcdefge")
    rescored = empty.cli("run", "--set", "shards=2", "--rescore", "latest", "--json")
    assert rescored.json["metrics"] == done.json["metrics"]
    with project_instance(Store(empty.root / ".evals")) as instance:
        made = {*instance.get_asset_keys()}
    defined = {*build_definitions("suite.yaml").resolve_all_asset_keys()}
    assert dg.AssetKey(["s", "experiment"]) in made and made <= defined
    assert empty.cli("prune", "--keep", "1").code == 0
    assert len(list((empty.root / ".evals/dagster/history/runs").glob("*-*.db"))) == 2

    empty.edit("app.py", "import os", "import absent, os")
    refused = empty.cli("run", "--set", "shards=2")
    assert refused.code == 64 and "No module named 'absent'" in refused.err


@pytest.mark.integration
@pytest.mark.own_instance
@pytest.mark.parametrize(
    ("send", "sent", "code"),
    [(os.killpg, signal.SIGINT, 130), (os.kill, signal.SIGINT, 130), (os.kill, signal.SIGKILL, -9)],
)
def test_an_interrupted_sharded_run_stops_its_shards_and_is_resumed(empty, send, sent, code):
    lettered(empty, concurrency=2, shards=2)
    empty.edit("app.py", "os.kill(os.getpid(), signal.SIGKILL)", "__import__('time').sleep(600)")
    empty.write("crash", "")
    process = empty.spawn(
        "run",
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    wait_for(lambda: (empty.root / "asked").exists() and len(empty.read("asked").split()) == 6)
    send(process.pid, sent)
    _, err = process.communicate(timeout=90)
    assert process.returncode == code and "Traceback" not in err and not empty.sql("FROM runs")
    assert code < 0 or "run --resume" in err
    wait_for(lambda: not alive_in_session(process.pid), 30)
    assert empty.cli("run", "--resume").code == 0
    assert Counter(empty.read("asked").split()) <= Counter("abcdefgef")


@pytest.mark.integration
@pytest.mark.own_instance
def test_a_shard_that_keeps_dying_leaves_the_run_unjudged(empty):
    lettered(empty, concurrency=2, shards=2)
    empty.edit("app.py", 'os.remove("crash")', "pass")
    empty.write("crash", "")
    done = empty.cli("run")
    assert done.code == 2 and "kept dying" in done.err and empty.read("asked").count("e") == 3


@pytest.mark.integration
@pytest.mark.own_instance
def test_shards_are_spawned_where_there_is_no_forkserver(empty, monkeypatch):
    as_on_windows = (
        "import multiprocessing\nmultiprocessing.get_all_start_methods = lambda: ['spawn']"
    )
    monkeypatch.setenv(
        "PYTHONPATH",
        str(empty.write("site/sitecustomize.py", as_on_windows).parent),
        prepend=os.pathsep,
    )
    empty.write(
        "app.py", "import multiprocessing\ndef answer(q): return multiprocessing.get_start_method()"
    )
    empty.suite(
        {"call": "app.py:answer"},
        ["a", "b"],
        [{"type": "contains", "needle": "spawn"}],
        shards=2,
        concurrency=2,
    )
    done = empty.cli("run", "--json")
    assert (done.code, done.err, done.json["metrics"]) == (0, "", {"contains": 1})
