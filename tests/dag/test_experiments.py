"""The flags of `run` and `sweep` in Dagster, and its tables as frames."""

import inspect

import dagster as dg
import pytest

from eval_pipeline import build_definitions
from eval_pipeline.cli.run import command
from eval_pipeline.dag.assets.options import RunOptions
from eval_pipeline.dag.instance import project_instance
from eval_pipeline.store.store import Store

pytestmark = pytest.mark.own_instance
SUITE, VERDICT = "assets/suite.yaml", "eval_pipeline/verdict"
GATE = dg.AssetCheckKey(dg.AssetKey(["starter", "regressions"]), "gate")


@pytest.fixture
def instance(starter):
    with project_instance(Store(starter.root / ".evals")) as opened:
        yield opened


def launch(instance, job="evaluate", tags=None, resource="eval_pipeline", **config):
    given = {
        "loggers": {"console": {"config": {"log_level": "CRITICAL"}}},
        "resources": {resource: {"config": config}},
    }
    found = build_definitions(SUITE).resolve_job_def(f"{job}_starter")
    return found.execute_in_process(given, instance, tags=tags, raise_on_error=False)


def shown(instance, *key):
    event = instance.get_latest_materialization_event(dg.AssetKey(["starter", *key]))
    return event.run_id, {k: v.value for k, v in event.asset_materialization.metadata.items()}


def failure(result):
    [event] = result.get_step_failure_events()[:1]
    return event.step_failure_data.error.message


def test_every_flag_of_run_is_typed_config():
    renamed = {"overrides": "set", "dry": "dry_run"}
    flags = {renamed.get(name, name) for name in inspect.signature(command).parameters}
    # In Dagster, the job `explain` takes `fix`.
    assert flags - {"path", "json", "fix"} == {*RunOptions.model_fields}


@pytest.mark.integration
def test_an_experiment_is_marked_and_leaves_the_projects_assets_alone(starter, instance):
    own = starter.accept()
    starter.write("assets/bare.txt", "Question: {query_str}")
    ids = [
        starter.cli("run", "--set", "target.prompt=bare.txt", "--json").json["run_id"],
        launch(instance, set={"target.prompt": "bare.txt"}).run_id,
        launch(instance, tags={"eval_pipeline/set": "target.prompt=bare.txt"}).run_id,
        launch(instance, "experiment", set={"target.prompt": "bare.txt"}).run_id,
    ]
    for run in map(instance.get_run_by_id, ids):
        assert run.is_success and run.tags[VERDICT] == "regressed"
        assert run.tags["eval_pipeline/experiment"] == "prompt=bare.txt"
    assert starter.column("SELECT run_id FROM experiments ORDER BY started_at") == ids
    assert instance.get_run_by_id(own).tags[VERDICT] == "pass"
    assert {shown(instance, name)[0] for name in ("prompt", "metrics", "report")} == {own}
    assert instance.get_latest_asset_check_evaluation_record(GATE).evaluation.passed
    assert "Regressed" in shown(instance, "experiment")[1]["summary"]
    assert shown(instance, "experiment", "report") == shown(instance, "experiment")
    assert {*instance.get_asset_keys()} <= {*build_definitions(SUITE).resolve_all_asset_keys()}


@pytest.mark.integration
def test_the_other_flags(starter, instance):
    assert "no baseline yet" in failure(launch(instance, require_baseline=True))
    assert "fresh" in failure(launch(instance, tags={"eval_pipeline/frsh": "true"}))
    assert "true or false" in failure(launch(instance, tags={"eval_pipeline/fresh": "maybe"}))
    assert launch(instance, "experiment", dry_run=True).success and not starter.sql("FROM runs")
    assert "no paid call" in shown(instance, "experiment", "report")[1]["summary"]
    launch(instance, "experiment", {"eval_pipeline/cases": "gift-wrap, refund-time"})
    assert starter.column("SELECT case_id FROM cases ORDER BY 1") == ["gift-wrap", "refund-time"]


@pytest.mark.integration
def test_a_failed_gate_tells_why_and_the_previews_show_what_failed(starter, instance):
    starter.accept()
    starter.edit("corpus/returns.md", "30 days", "14 days")
    result = launch(instance, no_fail=False, output="out")
    assert "Regressed" in failure(result) and (starter.root / "assets/out/report.html").exists()
    [gate] = result.get_asset_check_evaluations()
    assert all(each in gate.description for each in ("Regressed", "within 30 days", "/report)"))
    assert "False" in shown(instance, "scores")[1]["preview"].split("\n")[2]
    assert "14 days" in shown(instance, "attribution")[1]["changes"]
    told = shown(instance, "report")[1]
    assert next(iter(told)) == "next step 1" and "returns" in told["next step 1"]
    assert "document:returns" in told["top causes"]
    assert "(/guess/promote_starter/playground/setup?config=" in str(told)

    job = build_definitions(SUITE).resolve_job_def("explain_starter")
    job.execute_in_process({"ops": {"starter__explain": {"config": {"fix": True}}}}, instance)
    best = "".join(
        text for label, text in shown(instance, "report")[1].items() if "step 1" in label
    )
    assert "It fixes return-window" in best and "```\ngit " in best


@pytest.mark.integration
def test_an_audit_outlasts_a_run_of_all_assets_and_its_long_lists_are_whole(starter, instance):
    for number in range(12):
        starter.write(f"corpus/spare-{number}.md", f"Spare part {number} costs 3 crowns.")
    job = build_definitions(SUITE).resolve_implicit_global_asset_job_def()
    few = {"ops": {"starter__audit": {"config": {"faults": 2}}}}
    own = job.execute_in_process(few, instance, asset_selection=[dg.AssetKey(["starter", "audit"])])
    assert job.execute_in_process(instance=instance).success
    run_id, told = shown(instance, "audit")
    assert (run_id, told["planted"]) == (own.run_id, 2)
    assert '2 more, under "full lists"' in told["summary"] and "--json" not in told["summary"]
    assert all(f"- spare-{number} " in told["full lists"] for number in range(12))


@pytest.mark.integration
def test_a_sweep_has_a_step_for_each_candidate_and_shows_its_table(starter, instance):
    options = {"resource": "eval_pipeline_sweep", "vary": {"target.top_k": [1, 2, 0]}}
    assert launch(instance, "sweep", dry_run=True, **options).success
    assert "3 runs" in shown(instance, "sweep")[1]["summary"]
    result = launch(instance, "sweep", **options)
    steps = [event.step_key for event in result.get_step_success_events()]
    assert sum("candidate" in step for step in steps) == len(starter.sql("FROM runs")) == 3
    told = shown(instance, "sweep")[1]
    assert "No winner" in told["finding"] and "| top_k | recall@" in told["summary"]
    assert "Where two differ" in starter.read(told["page"])
    assert "Say what to vary" in failure(launch(instance, "sweep", **options | {"vary": {}}))


@pytest.mark.integration
@pytest.mark.parametrize("shards", [1, 2])
def test_an_asset_of_ones_own_takes_that_runs_tables(starter, instance, shards):
    starter.edit(SUITE, "samples: 1", f"samples: 1\nshards: {shards}")
    seen, names = [], ("scores", "metrics", "attribution")

    @dg.asset(ins={name: dg.AssetIn(["starter", name]) for name in names})
    def dashboard(scores, metrics, attribution) -> None:
        ids = {*scores["run_id"], *metrics["run_id"], *attribution["run_id"]}
        seen.append((ids, int(scores["passed"].eq(False).sum()), {*attribution["input"]}))

    definitions = dg.Definitions.merge(build_definitions(SUITE), dg.Definitions(assets=[dashboard]))
    job = definitions.resolve_implicit_global_asset_job_def()
    job.execute_in_process(instance=instance), starter.cli("promote")
    starter.edit("corpus/returns.md", "30 days", "14 days")
    run_id = job.execute_in_process(instance=instance).run_id
    starter.cli("run", "--set", "target.top_k=1")
    for each in (instance, dg.DagsterInstance.ephemeral()):
        job.execute_in_process(instance=each, asset_selection=[dashboard.key])
    assert seen[1:] == [({run_id}, 2, {"document:returns"})] * 3


@pytest.mark.integration
def test_a_first_use_of_shards_asks_for_the_definitions_to_be_reloaded(starter, instance):
    loaded = build_definitions(SUITE).resolve_job_def("evaluate_starter")
    starter.edit(SUITE, "samples: 1", "shards: 2")
    result = loaded.execute_in_process(instance=instance, raise_on_error=False)
    assert "Reload definitions" in failure(result)
