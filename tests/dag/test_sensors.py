"""The sensors and schedules, evaluated tick by tick on a real instance."""

import json

import dagster as dg
import pytest
from dagster._core.definitions.data_version import CachingStaleStatusResolver, StaleStatus
from dagster._core.loader import LoadingContextForTest
from wheels import SHOUTS, WHISPERS, write_project

from eval_pipeline import InputError, build_definitions
from eval_pipeline.dag.instance import project_instance
from eval_pipeline.dag.sensors import MENDED
from eval_pipeline.runs import state
from eval_pipeline.runs.request import Flags, request_for
from eval_pipeline.store.store import Store
from eval_pipeline.suite.loading import load_suite

CHANGE = "eval_pipeline/change"
QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


class Daemon:
    """Does with a sensor what Dagster's daemon does."""

    def __init__(self, instance, kind, suite="suite.yaml"):
        self.instance, self.definitions = instance, build_definitions(suite)
        [self.sensor] = [s for s in self.definitions.sensors if s.name.endswith(f"{kind}_sensor")]
        self.job = self.definitions.resolve_job_def("evaluate_" + self.sensor.name.split("_")[0])
        self.cursor = self.skipped = None

    def ticks(self, count=5):
        requests = []
        for _ in range(count):
            context = dg.build_sensor_context(
                self.instance, self.cursor, definitions=self.definitions
            )
            done = self.sensor.evaluate_tick(context)
            self.cursor, self.skipped = done.cursor or self.cursor, done.skip_message
            for event in done.asset_events:
                self.instance.report_runless_asset_event(event)
            requests += done.run_requests or []
        return requests

    def changes(self):
        return [request.tags[CHANGE] for request in self.ticks()]

    def launch(self):
        [request] = self.ticks()
        given = {"tags": request.tags, "asset_selection": request.asset_selection}
        self.job.execute_in_process(QUIET, self.instance, **given, raise_on_error=False)
        return request.tags[CHANGE]


@pytest.fixture
def instance(empty):
    with project_instance(Store(empty.root / ".evals")) as opened:
        yield opened


@pytest.mark.integration
@pytest.mark.own_instance
def test_each_change_of_version_is_one_run(empty, packages, instance):
    write_project(empty, packages)
    packages.release("shouting", "2.0", WHISPERS)
    daemon = Daemon(instance, "dependency")
    assert daemon.changes() == [] and "no run or baseline" in daemon.skipped
    empty.accept()
    assert daemon.changes() == []
    for old, new in (("1.0", "2.0"), ("2.0", "1.0"), ("1.0", "2.0")):
        packages.install("shouting", new)
        assert daemon.launch() == f"shouting {old} → {new}"
        assert daemon.changes() == []
    assert Daemon(instance, "dependency").changes() == []  # As after a restart with no cursor.
    assert Daemon(instance, "input").changes() == []
    runs = empty.sql("SELECT verdict FROM runs WHERE trigger <> 'cli' ORDER BY started_at")
    assert [row["verdict"] for row in runs] == ["regressed", "pass", "regressed"]
    assert empty.column("SELECT DISTINCT input FROM attributions") == ["dependency:shouting"]


@pytest.mark.integration
@pytest.mark.own_instance
def test_an_experiment_does_not_count_as_having_tested(empty, packages, instance):
    write_project(empty, packages)
    packages.release("shouting", "2.0", SHOUTS)
    first = empty.accept()
    packages.install("shouting", "2.0")
    empty.cli("run", "--set", "concurrency=1")
    empty.cli("run", "--no-judge")
    assert Daemon(instance, "dependency").changes() == ["shouting 1.0 → 2.0"]
    empty.cli("run")
    empty.cli("run", "--rescore", first)
    assert Daemon(instance, "dependency").changes() == []
    empty.edit("suite.yaml", '"signing"', '"signing", "absent"')
    assert Daemon(instance, "dependency").changes() == ["absent not installed (newly watched)"]


@pytest.mark.integration
@pytest.mark.own_instance
def test_an_upgrade_that_breaks_the_run_is_launched_and_told_once(
    empty, packages, instance, server
):
    write_project(empty, packages, webhook=server.url)
    packages.release("shouting", "2.0", "raise ImportError('no voice')")
    empty.accept()
    daemon, inputs = Daemon(instance, "dependency"), Daemon(instance, "input")
    for _ in range(2):
        packages.install("shouting", "2.0")
        assert daemon.launch() == "shouting 1.0 → 2.0" and daemon.changes() == []
        assert inputs.changes() == []
        packages.install("shouting", "1.0")
        assert daemon.changes() == [] and inputs.changes() == [MENDED]
    assert ["no voice" in json.loads(seen.body)["text"] for seen in server.seen] == [True]


@pytest.mark.integration
@pytest.mark.own_instance
def test_a_locked_version_is_not_tested_until_it_is_installed(empty, packages, instance):
    write_project(empty, packages)
    empty.write("requirements.txt", "shouting==1.0\nonly-on-windows==3\n")
    empty.edit("suite.yaml", '"packages": ["shouting", "signing"]', '"files": "requirements.txt"')
    packages.release("shouting", "2.0", WHISPERS)
    empty.accept()
    daemon = Daemon(instance, "dependency")
    empty.edit("requirements.txt", "==3", "==4")
    assert daemon.launch() == "requirements.txt"

    empty.edit("requirements.txt", "1.0", "2.0")
    assert daemon.changes() == [] and Daemon(instance, "input").changes() == []
    assert "has shouting==2.0, and 1.0 is installed" in daemon.skipped
    done = empty.cli("run")
    assert done.code == 2 and "not what is locked" in done.out and "were not tested" in done.out
    assert empty.column("SELECT DISTINCT value FROM inputs WHERE input LIKE '%shouting'") == ["1.0"]

    packages.install("shouting", "2.0")
    assert daemon.launch() == "shouting 1.0 → 2.0"
    assert empty.column("SELECT DISTINCT input FROM attributions") == ["dependency:shouting"]


@pytest.mark.integration
def test_it_waits_for_an_active_run_but_not_for_a_dead_one(empty, packages, instance, monkeypatch):
    write_project(empty, packages)
    empty.accept()
    empty.edit("corpus/page.md", "A", "The")
    daemon = Daemon(instance, "input")
    suite = load_suite()
    with state.started(suite, request_for(suite, "cli", Flags())):
        assert daemon.changes() == [] and "active run" in daemon.skipped
    [request] = daemon.ticks(1)
    started = dg.DagsterRunStatus.STARTED
    instance.create_run_for_job(
        daemon.job, status=started, tags={"dagster/run_key": request.run_key}
    )
    assert daemon.changes() == [] and "active run" in daemon.skipped
    monkeypatch.setattr("eval_pipeline.dag.sensors.SILENT_SECONDS", -1)
    [again] = daemon.ticks(1)
    assert again.run_key != request.run_key and again.tags[CHANGE] == "document:page"


@pytest.mark.integration
@pytest.mark.own_instance
def test_what_counts_as_an_edit(empty, packages, instance):
    write_project(empty, packages)
    empty.write("helper.py", "")
    empty.edit("app.py", "import shouting", "import helper, shouting")
    empty.accept()
    daemon = Daemon(instance, "input")
    for asks, file, old, new, change in [
        (True, "corpus/page.md", "A page", "Two pages", "document:page"),
        (True, "helper.py", "", "x = 1", "file:helper.py"),
        (True, "cases.jsonl", '"question": "one"', '"question": "won"', "cases"),
        (False, "cases.jsonl", '"id": "one"', '"id": "one", "expected_answer": "1"', "cases"),
        (False, "suite.yaml", '"needle": "!"', '"needle": "?"', "checks"),
        (True, "suite.yaml", '"name": "s"', '"name": "s", "samples": 3', "samples"),
        (False, "suite.yaml", '"name": "s"', '"name": "s", "gate": {"max_errors": 1}', "gate"),
        (False, "cases.jsonl", '"question": "one"', '"question": ', "inputs that cannot be read"),
    ]:
        text = empty.read(file)
        empty.edit(file, old, new)
        [request] = daemon.ticks()
        assert request.tags[CHANGE] == change
        assert (request.asset_selection is None) == asks, change
        empty.write(file, text)
        assert daemon.changes() == []
    empty.write("suite.yaml", "# A remark.\n" + empty.read("suite.yaml"))
    assert daemon.changes() == []
    for number in range(4):  # Someone is still typing.
        empty.write("corpus/page.md", "A" * (number + 1))
        assert daemon.ticks(1) == []
    assert daemon.changes() == ["document:page"]
    empty.edit("suite.yaml", '"name": "s"', '"name": "t"')
    with pytest.raises(dg.Failure, match="Reload definitions"):
        daemon.ticks()
    empty.write("suite.yaml", "{")
    with pytest.raises(dg.Failure, match=r"suite\.yaml"):
        daemon.ticks()


@pytest.mark.integration
@pytest.mark.own_instance
def test_what_could_not_be_run_is_posted_once_and_cleared_once_it_is_mended(
    empty, instance, server, monkeypatch
):
    monkeypatch.setenv("HOOK", server.url)
    checks = [{"type": "contains", "needle": "yes"}]
    cases = [{"id": "a", "question": "a", "answer": "yes"}]
    empty.suite({"type": "recorded"}, cases, checks, watch={"webhook": "${HOOK}"})
    empty.accept()
    daemon, suite, rows = Daemon(instance, "input"), *map(empty.read, ("suite.yaml", "cases.jsonl"))

    assert daemon.changes() == []
    empty.edit("suite.yaml", '"checks"', '"cheks"')
    for _ in range(2):
        with pytest.raises(dg.Failure, match="cheks"):
            daemon.ticks()
    empty.write("suite.yaml", suite)
    assert daemon.launch() == MENDED and daemon.changes() == []
    empty.write("cases.jsonl", "{")
    assert daemon.launch() == "inputs that cannot be read"
    empty.write("cases.jsonl", rows)
    assert daemon.launch() == MENDED and daemon.changes() == []
    # A run from the UI meets a broken suite between two ticks, and cannot load its definitions.
    empty.write("suite.yaml", "{")
    job = daemon.definitions.resolve_implicit_global_asset_job_def()
    every = job.asset_layer.executable_asset_keys
    instance.create_run_for_job(job, status=dg.DagsterRunStatus.FAILURE, asset_selection=every)
    empty.write("suite.yaml", suite)
    run, audit = daemon.ticks()
    assert (run.tags[CHANGE], run.asset_selection) == (MENDED, None)
    audits = daemon.definitions.resolve_job_def(audit.job_name)
    assert audits.execute_in_process(QUIET | audit.run_config, instance).success
    posts = [json.loads(each.body)["text"].split()[0] for each in server.seen]
    assert posts == ["s", "Pass:"] * 2 and instance.get_runs(limit=1)[0].is_success


@pytest.mark.integration
@pytest.mark.own_instance
def test_an_edit_makes_the_assets_below_it_stale(starter, instance):
    starter.cli("run")
    daemon = Daemon(instance, "input", "assets/suite.yaml")

    def stale():
        graph = daemon.definitions.resolve_asset_graph()
        resolver = CachingStaleStatusResolver(instance, graph, LoadingContextForTest(instance))
        keys = graph.get_all_asset_keys()
        return {key.path[1] for key in keys if resolver.get_status(key) == StaleStatus.STALE}

    starter.write("assets/prompt.txt", starter.read("assets/prompt.txt"))
    assert daemon.changes() == [] and stale() == set()
    starter.edit("assets/prompt.txt", "Question:", "Query:")
    assert daemon.changes() == ["prompt"]
    assert "answers" in stale() and not stale() & {"chunks", "index", "retrievals", "prompt"}
    starter.cli("run")
    assert stale() == set()
    starter.cli("promote")
    following = Daemon(instance, "baseline", "assets/suite.yaml")
    assert following.ticks(1) == [] and "today's baseline: pass" in following.skipped
    assert stale() == set()


@pytest.mark.parametrize(
    ("keys", "on"),
    [
        ({}, True),
        ({"watch": {"sensors": False}}, False),
        ({"judge": "anthropic:claude-haiku-4-5"}, False),
        ({"target": {"llm": "openai:gpt-5"}}, False),
        ({"target": {"llm": "openai:gpt-5"}, "watch": {"sensors": True}}, True),
    ],
)
def test_sensors_are_on_only_where_a_run_is_free(starter, keys, on):
    starter.write("other.yaml", json.dumps({"extends": "assets/suite.yaml", "name": "o"} | keys))
    states = [each.default_status.name for each in build_definitions("other.yaml").sensors]
    assert states == ["RUNNING" if on else "STOPPED"] * 2 + ["RUNNING"]  # The last starts no run.


@pytest.mark.integration
def test_a_target_that_reports_a_cost_has_to_opt_in(empty, instance):
    empty.write("app.py", "def answer(question): return {'answer': 'Yes.', 'cost_usd': 0.01}")
    empty.suite({"type": "python", "call": "app.py:answer"}, ["one"])
    empty.accept()
    daemon = Daemon(instance, "input")
    empty.edit("suite.yaml", '"minimum": 1', '"minimum": 2')
    assert daemon.launch() == "checks"  # That costs nothing, and does not make the target free.
    assert Daemon(instance, "input").changes() == []
    empty.edit("app.py", "Yes", "No")
    assert daemon.changes() == [] and "watch.sensors: true" in daemon.skipped
    empty.edit("suite.yaml", '"name": "s"', '"name": "s", "watch": {"sensors": true}')
    assert daemon.changes() == ["file:app.py"]


def test_the_edit_that_makes_a_suite_cost_money_starts_no_run(starter, instance):
    starter.accept()
    daemon = Daemon(instance, "input", "assets/suite.yaml")
    starter.edit("assets/suite.yaml", "judge: offline", "judge: anthropic:claude-haiku-4-5")
    assert daemon.changes() == [] and "may cost money" in daemon.skipped


@pytest.mark.integration
@pytest.mark.own_instance
def test_schedules(starter, instance):
    def schedules():
        found = build_definitions("assets/suite.yaml").schedules
        return {each.name: (each.cron_schedule, each.default_status.name) for each in found}

    weekly = ("0 6 * * 1", "STOPPED")
    assert schedules() == {"starter_drift": weekly, "starter_releases": weekly}
    starter.edit("assets/suite.yaml", "watch:", "watch:\n  schedule: 5 4 * * *\n  upgrades: off")
    assert schedules() == {"starter_drift": ("5 4 * * *", "RUNNING"), "starter_releases": weekly}

    starter.cli("run")
    definitions = build_definitions("assets/suite.yaml")
    context = dg.build_schedule_context(instance, repository_def=definitions.get_repository_def())
    [request] = (
        definitions.resolve_schedule_def("starter_drift").evaluate_tick(context).run_requests
    )
    done = definitions.resolve_job_def("evaluate_starter").execute_in_process(
        QUIET, tags=request.tags
    )
    [index] = done.asset_materializations_for_node("starter__index")
    assert index.metadata["documents_indexed"].value == 3
    assert starter.column("SELECT trigger FROM runs ORDER BY started_at") == ["cli", "schedule"]

    starter.edit("assets/suite.yaml", "5 4 *", "5 44 *")
    with pytest.raises(InputError, match=r'watch\.schedule: "5 44'):
        schedules()
    starter.edit("assets/suite.yaml", "5 44 * * *", "fortnightly")
    assert '"fortnightly" is not a schedule' in starter.cli("run").err
