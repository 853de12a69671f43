import subprocess
import sys

import dagster as dg
import pytest

from eval_pipeline import InputError, build_definitions
from eval_pipeline.dag.instance import project_instance
from eval_pipeline.store.store import Store

pytestmark = pytest.mark.dagster

SUITE = "assets/suite.yaml"
FROM_SCORES = ["scores", "metrics", "regressions", "attribution", "report"]


def materialize(names=None, definitions=None, **options):
    job = (definitions or build_definitions(SUITE)).resolve_implicit_global_asset_job_def()
    selection = names and [dg.AssetKey(["starter", name]) for name in names]
    quiet = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}
    return job.execute_in_process(quiet, asset_selection=selection, **options)


def made(result):
    events = result.get_asset_materialization_events()
    return {event.asset_key.path[-1]: event.materialization for event in events}


def versions(result):
    return {name: event.tags["dagster/data_version"] for name, event in made(result).items()}


def test_the_graph(starter):
    @dg.asset
    def wiki(): ...

    definitions = dg.Definitions.merge(
        dg.Definitions(assets=[wiki]), build_definitions([SUITE], upstream=[wiki])
    )
    specs = [spec for spec in definitions.resolve_all_asset_specs() if spec.key != wiki.key]
    assert {(spec.key.path[0], spec.group_name) for spec in specs} == {("starter", "starter")}
    assert all(spec.description for spec in specs)
    edges = {
        "/".join(spec.key.path[1:]): sorted(dep.asset_key.path[-1] for dep in spec.deps)
        for spec in specs
    }
    assert edges == {
        **{name: ["wiki"] for name in ("corpus", "prompt", "settings", "dependencies")},
        **{name: ["wiki"] for name in ("cases", "baseline")},
        "chunks": ["corpus", "dependencies", "settings"],
        "index": ["chunks", "dependencies", "settings"],
        "retrievals": ["cases", "dependencies", "index", "settings"],
        "answers": ["cases", "dependencies", "prompt", "retrievals", "settings"],
        "scores": ["answers", "baseline", "cases", "corpus", "retrievals", "settings"],
        "metrics": ["scores"],
        "regressions": ["baseline", "metrics", "scores"],
        "attribution": ["baseline", "regressions"],
        "report": ["attribution", "regressions"],
        "audit": ["cases", "corpus", "prompt", "settings"],
        "sweep": [],
        "experiment": [],
        "experiment/report": [],
    }


@pytest.mark.integration
@pytest.mark.own_instance
def test_a_suite_with_samples_has_confirmations_before_its_verdict(starter):
    starter.edit(SUITE, "samples: 1", "samples: 3")
    specs = build_definitions(SUITE).resolve_all_asset_specs()
    edges = {spec.key.path[-1]: {dep.asset_key.path[-1] for dep in spec.deps} for spec in specs}
    assert "scores" in edges["confirmations"] and "confirmations" in edges["regressions"]
    # What did not vary is not confirmed, so one answer of the baseline is made to differ.
    starter.write("once", "")
    starter.use_model(
        """
        if "Question: How long does the warranty" in prompt and os.path.exists("once"):
            os.remove("once")
            return "It is 9 days."
        return extract(prompt)
        """
    )
    starter.accept()
    starter.edit("corpus/returns.md", "30 days", "14 days")
    assert made(materialize())["confirmations"].metadata["cases"].value == 1
    assert starter.column("SELECT case_id FROM regressions") == ["return-window"] * 2
    # As from a UI that was loaded before, in a process that has today's definitions.
    run_id = materialize([*{*edges} - {"confirmations", "audit", "sweep", "experiment"}]).run_id
    assert starter.sql(f"FROM confirmations WHERE run_id = '{run_id}'")
    assert list((starter.root / ".evals/staging").iterdir()) == []


@pytest.mark.integration
@pytest.mark.own_instance
def test_data_versions_follow_content_in_a_long_lived_process(starter):
    definitions = build_definitions(SUITE)
    first = materialize(definitions=definitions)
    assert versions(materialize(definitions=definitions)) == versions(first)
    assert made(first)["metrics"].metadata["mean recall@3"] == dg.MetadataValue.float(1.0)
    assert made(first)["answers"].metadata["dagster/row_count"].value == 6

    starter.edit("corpus/warranty.md", "2 years", "3 years")
    edited = materialize(definitions=definitions)
    changed = {
        name for name, version in versions(edited).items() if version != versions(first)[name]
    }
    assert {"corpus", "chunks", "index", "answers"} <= changed
    assert not changed & {"prompt", "settings", "dependencies", "cases", "baseline"}
    assert made(edited)["index"].metadata["documents_indexed"].value == 1
    fresh = materialize(tags={"eval_pipeline/fresh": "true"})
    assert made(fresh)["index"].metadata["documents_indexed"].value == 3
    assert list((starter.root / ".evals/staging").iterdir()) == []


def test_the_gate_is_a_check_that_does_not_block_the_report(starter):
    starter.accept()
    assert [check.passed for check in materialize().get_asset_check_evaluations()] == [True]
    starter.edit("corpus/returns.md", "30 days", "14 days")
    result = materialize()
    assert [check.passed for check in result.get_asset_check_evaluations()] == [False]
    assert "return-window" in made(result)["report"].metadata["summary"].value


@pytest.mark.integration
def test_from_scores_down_rescores_the_last_answers_with_todays_checks(starter):
    parent = starter.cli("run", "--json").json["run_id"]
    starter.edit("corpus/warranty.md", "2 years", "9 years")
    starter.edit("assets/prompt.txt", "{context_str}", "")
    starter.edit(SUITE, "top_k: 3", "top_k: 1")
    starter.edit(SUITE, "  - abstention", "  - {type: contains, needle: 2 years}")
    child = materialize(FROM_SCORES).run_id

    assert starter.column(f"SELECT parent_run_id FROM runs WHERE run_id = '{child}'") == [parent]
    for view in ("inputs", "answers", "retrievals"):
        select = f"SELECT * EXCLUDE (run_id) FROM {view} WHERE run_id = '{{}}' ORDER BY ALL"
        assert starter.sql(select.format(child)) == starter.sql(select.format(parent))
    passed = starter.column("SELECT case_id FROM scores WHERE check_name = 'contains' AND passed")
    assert passed == ["warranty-length"]
    assert starter.column(
        "SELECT DISTINCT value FROM metrics WHERE check_name = 'faithfulness'"
    ) == [1]


@pytest.mark.integration
def test_from_retrievals_down_searches_the_parents_index(starter):
    starter.edit(SUITE, "chunk_size: 256", "chunk_size: 40")
    starter.cli("run")
    starter.edit(SUITE, "chunk_size: 40", "chunk_size: 256")
    starter.edit("corpus/warranty.md", "2 years", "9 years")
    starter.edit(SUITE, "top_k: 3", "top_k: 1")
    child = materialize(["retrievals", "answers", *FROM_SCORES]).run_id
    values = starter.column(
        f"SELECT value FROM inputs WHERE run_id = '{child}'"
        " AND input IN ('setting:target.chunk_size', 'setting:target.top_k') ORDER BY input"
    )
    assert values == ["40", "1"]
    assert starter.sql("FROM answers WHERE answer LIKE '%9 years%'") == []
    assert starter.column(f"SELECT verdict FROM runs WHERE run_id = '{child}'") == ["unjudged"]


@pytest.mark.integration
@pytest.mark.own_instance
def test_a_run_with_set_is_a_parent_only_when_it_is_named(starter):
    starter.cli("run", "--set", "target.top_k=1")
    with pytest.raises(dg.Failure, match="no runs yet that were made here without --set"):
        materialize(FROM_SCORES)
    parent = starter.cli("run", "--json").json["run_id"]
    experiment = starter.cli("run", "--set", "target.top_k=1", "--json").json["run_id"]
    child = materialize(FROM_SCORES).run_id
    assert starter.column(f"SELECT parent_run_id FROM runs WHERE run_id = '{child}'") == [parent]
    assert starter.cli("run", "--rescore", experiment).code == 0
    assert "--set" in starter.cli("promote").err


@pytest.mark.integration
@pytest.mark.own_instance
def test_answers_that_no_run_holds_are_not_passed_over_for_older_ones(starter, monkeypatch):
    starter.use_model("return os.environ.get('SAYS') or extract(prompt)")
    starter.accept()
    monkeypatch.setenv("SAYS", "Nonsense.")  # No recorded input shows this.
    inputs = ["corpus", "prompt", "settings", "dependencies", "cases", "baseline"]
    assert materialize([*inputs, "chunks", "index", "retrievals", "answers"]).success
    with pytest.raises(dg.Failure, match="latest answers are from a materialization that stopped"):
        materialize(FROM_SCORES)
    assert starter.cli("run").code == 1
    assert not all(check.passed for check in materialize(FROM_SCORES).get_asset_check_evaluations())


@pytest.mark.integration
@pytest.mark.own_instance
def test_selections_that_cannot_make_a_whole_run(starter):
    with pytest.raises(dg.Failure, match="no runs yet"):
        materialize(FROM_SCORES)
    assert materialize(["corpus", "baseline", "chunks", "index"]).success
    assert starter.sql("FROM runs") == []

    starter.accept()
    assert materialize(["report"]).success
    with pytest.raises(dg.Failure, match="skips index, retrievals, answers"):
        materialize(["chunks", *FROM_SCORES])
    starter.edit("assets/cases.jsonl", "gift wrapping", "gift cards")
    with pytest.raises(dg.Failure, match=r"did not ask 1 case .* gift-wrap"):
        materialize(FROM_SCORES)
    assert len(starter.sql("FROM runs")) == 1


@pytest.mark.integration
def test_two_suites_in_one_dagster_run_are_two_runs(starter):
    starter.write("other.yaml", "{extends: assets/suite.yaml, name: class, target: {top_k: 1}}")
    materialize(definitions=build_definitions([SUITE, "other.yaml"]))
    depths = starter.sql("SELECT suite, max(rank) AS k FROM retrievals GROUP BY run_id, suite")
    assert {row["suite"]: row["k"] > 1 for row in depths} == {"starter": True, "class": False}
    assert len(set(starter.column("SELECT run_id FROM runs"))) == 2
    with pytest.raises(InputError, match="Rename one"):
        build_definitions([SUITE, SUITE])


@pytest.mark.own_instance
@pytest.mark.integration
def test_a_cli_run_is_in_the_projects_instance(starter):
    run_id = starter.cli("run", "--json").json["run_id"]
    with project_instance(Store(starter.root / ".evals")) as instance:
        assert instance.get_run_by_id(run_id).is_success
        assert len(instance.get_asset_keys()) == 15
        assert not instance.telemetry_enabled


@pytest.mark.integration
@pytest.mark.own_instance
def test_each_step_can_run_in_a_process_of_its_own(sample, monkeypatch):
    source = "import eval_pipeline\ndefs = eval_pipeline.build_definitions('assets/suite.yaml')"
    sample.write("theirs.py", source)
    monkeypatch.setenv("DAGSTER_HOME", str(sample.root))
    command = [sys.executable, "-m", "dagster", "asset", "materialize", "-f", "theirs.py"]
    for selection in ("*", "handbook/scores*"):
        done = subprocess.run([*command, "--select", selection], capture_output=True, text=True)
        assert done.returncode == 0 and "multiprocess executor" in done.stderr
    rows = sample.sql(
        "SELECT verdict, parent_run_id IS NULL AS whole FROM runs ORDER BY started_at"
    )
    assert rows == [{"verdict": "pass", "whole": True}, {"verdict": "pass", "whole": False}]
    assert list((sample.root / ".evals/staging").iterdir()) == []


@pytest.mark.integration
@pytest.mark.own_instance
def test_inputs_are_read_after_upstream_ran_in_another_process(starter, monkeypatch):
    starter.accept()
    source = """
        import pathlib, time
        import dagster as dg
        import eval_pipeline

        @dg.asset
        def export():
            time.sleep(8)  # Time enough for any step that does not wait.
            page = pathlib.Path("corpus/returns.md")
            page.write_text(page.read_text().replace("30 days", "14 days"))

        defs = dg.Definitions.merge(
            dg.Definitions(assets=[export]),
            eval_pipeline.build_definitions("assets/suite.yaml", upstream=[export]),
        )
    """
    starter.write("theirs.py", source)
    monkeypatch.setenv("DAGSTER_HOME", str(starter.root))
    command = [sys.executable, "-m", "dagster", "asset", "materialize", "-f", "theirs.py"]
    done = subprocess.run([*command, "--select", "*"], capture_output=True, text=True)
    assert done.returncode == 0 and "multiprocess executor" in done.stderr
    assert starter.column("SELECT verdict FROM runs ORDER BY started_at") == ["pass", "regressed"]
