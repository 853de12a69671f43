import csv
import io
import json
import re
import shutil
import subprocess
import sys

import pytest
from markdown_it import MarkdownIt
from projects import REPOSITORY

import eval_pipeline
from eval_pipeline.cli.main import COMMANDS
from eval_pipeline.reports import markdown
from eval_pipeline.suite.locating import with_suite


@pytest.mark.integration
def test_from_init_to_a_caught_regression(starter):
    first = starter.cli("run")
    assert (first.code, first.err) == (0, "")
    assert "no baseline" in first.out
    assert starter.cli("compare").code == starter.cli("run", "--require-baseline").code == 64
    assert starter.cli("promote").code == 0

    starter.edit("corpus/returns.md", "30 days", "14 days")
    line = "return-window · faithfulness · passing → failing (1.00 → 0.00)"
    failed = starter.cli("run", "--output", "out")
    assert failed.code == 1 and line in failed.out and "document:returns (edited)" in failed.out
    assert line in starter.read("out/report.md")
    assert json.loads(starter.read("out/report.json")) == starter.cli("compare", "--json").json
    assert starter.cli("run", "--no-fail").code == 0

    shown = starter.cli("show", "latest", "return-window").out
    assert "within 14 days" in shown and "the label context says" in shown and "returns#1" in shown
    assert [row.split()[3] for row in starter.cli("history").out.splitlines()[2:]] == [
        "regressed",
        "regressed",
        "pass",
    ]
    assert line in starter.cli("promote").out
    assert starter.cli("compare").code == 0


def test_promote_does_not_pass_off_an_old_run_as_the_present(starter):
    old = starter.cli("run", "--json").json["run_id"]
    starter.edit("corpus/returns.md", "30 days", "14 days")
    assert "not in the baseline: corpus/returns.md." in starter.cli("promote").out
    assert "compared with itself" in starter.cli("compare").out

    newer = starter.accept()  # As if a colleague had, and git had brought only the file.
    shutil.rmtree(next(starter.root.glob(f".evals/runs/*/*{newer}")))
    assert "older than the baseline" in starter.cli("promote").err
    assert starter.cli("promote", old).code == 0


def test_init_overwrites_nothing(empty):
    empty.write("corpus/returns.md", "Mine.")
    done = empty.cli("init")
    assert done.code == 64 and "corpus/returns.md" in done.err
    assert [path.name for path in empty.root.rglob("*.*")] == ["returns.md"]


def test_the_repository_has_the_shape_that_init_writes(starter):
    for name in ("dagster.yaml", "workspace.yaml", "dg.toml", "assets/definitions.py"):
        assert starter.read(name) == (REPOSITORY / name).read_text()


def test_promote_refuses_experiments_and_other_suites(starter):
    starter.write("other.yaml", "{extends: assets/suite.yaml, name: other}")
    other = starter.cli("run", "--suite", "other.yaml", "--json").json["run_id"]
    assert "has no runs yet" in starter.cli("promote").err
    done = starter.cli("promote", other)
    assert done.code == 64 and 'from the suite "other"' in done.err
    tried = starter.cli("run", "--set", "target.top_k=1", "--json").json["run_id"]
    done = starter.cli("promote")
    assert done.code == 64 and f"{tried[:8]} is an experiment" in done.err
    done = starter.cli("promote", tried)
    assert done.code == 64 and "--set target.top_k" in done.err
    assert not (starter.root / "assets/baselines").exists()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["frobnicate"], "No such command"),
        (["run", "--bogus"], "--bogus"),
        (["run", "--suite", "absent.yaml"], "absent.yaml: cannot be read"),
        (["run", "--suite", "corpus"], "eval-pipeline init"),
        (["show", "latest"], "CASE"),
        (["show", "baseline", "lost-keys"], 'Did you mean "lost-key"?'),
        (["compare", "abc"], 'no run "abc"'),
        (["sql", "SELEC 1"], "syntax error"),
        (["sql", " "], "empty"),
        (["sql", "FROM run"], "The views are"),
    ],
)
def test_bad_usage_exits_64(sample, arguments, words):
    done = sample.cli(*arguments)
    assert (done.code, done.out) == (64, "")
    assert words in done.err and "Traceback" not in done.err


@pytest.mark.parametrize("keys", [{}, {"store": "kept/runs"}])
def test_sql_reads_the_store_while_a_check_is_half_edited(empty, keys):
    empty.suite({"type": "recorded"}, [{"id": "a", "answer": "Yes."}], **keys)
    empty.write("more/suite.yaml", "extends: ../suite.yaml\nname: more")
    assert empty.cli("run").code == 0
    empty.edit("suite.yaml", '"length"', '"lenth"')
    assert empty.column("SELECT answer FROM answers") == ["Yes."]
    derived = empty.cli("sql", "FROM answers", "--suite", "more")
    assert ("Yes." in derived.out) if keys else ('unknown check "lenth"' in derived.err)


@pytest.mark.parametrize(
    ("keys", "words"), [({"stor": "kept"}, 'Did you mean "store"?'), ({"store": [1]}, "a path")]
)
def test_sql_names_the_mistake_that_hides_the_store(empty, keys, words):
    empty.suite({"type": "recorded"}, ["a"], **keys)
    done = empty.cli("sql", "FROM runs")
    assert done.code == 64 and words in done.err


def test_our_own_bug_exits_70(sample, monkeypatch):
    monkeypatch.setattr("eval_pipeline.cli.compare.as_json", None)
    done = sample.cli("compare", "baseline", "--json")
    assert done.code == 70 and "Traceback" in done.err


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("x = 1\nimport absent_module", "'absent_module' (model.py, line 2)"),
        ("def made(): pass", 'defines no "make". Did you mean "made"?'),
        ("def make(): return 'gpt'", "must return a LlamaIndex LLM"),
    ],
)
def test_a_model_that_cannot_be_loaded_is_one_message(starter, source, words):
    starter.write("assets/model.py", source)
    done = starter.cli("run", "--set", "target.llm=model.py:make")
    assert done.code == 64 and words in done.err and done.err.count("\n") == 1
    assert starter.sql("FROM runs") == []


def test_what_a_model_prints_stays_out_of_the_results(starter):
    starter.use_model("print('thinking')\nos.system('echo aloud')\nreturn extract(prompt)")
    done = starter.cli("run", "--json")
    assert done.json["verdict"] == "pass" and "thinking" in done.err and "aloud" in done.err


def test_users_text_stays_text(starter):
    answer = "=1+1 [bold]x[/bold] :smile: \x1b[2J <b>y</b>"
    starter.use_model(f"return {answer!r}")
    starter.cli("run")
    shown = starter.cli("show", "latest", "gift-wrap").out
    assert answer.replace("\x1b", "\\x1b") in shown and "\x1b" not in shown
    table = starter.cli("sql", "SELECT answer, -1 AS n FROM answers LIMIT 1", "--format", "csv")
    assert list(csv.reader(io.StringIO(table.out))) == [["answer", "n"], [f"'{answer}", "-1"]]


@pytest.mark.parametrize("text", ["<img src=x>", "![a](b) *c* _d_ `e`", "a | b\n# c &amp; ~~d~~"])
def test_markdown_shows_text_as_it_is(text):
    tokens = MarkdownIt("js-default", {"html": True}).parse(markdown.table(["h"], [[text]]))
    [cell] = [token for token in tokens if token.type == "inline"][1].children
    assert (cell.type, cell.content) == ("text", " ".join(text.split()))


def test_sql_json_is_plain_json(sample):
    query = "SELECT sum(1) AS a, 'nan'::DOUBLE AS b, [1.5] AS c, DATE '2026-01-02' AS a"
    assert sample.sql(query) == [{"a": 1, "b": None, "c": [1.5], "a_1": "2026-01-02"}]


@pytest.mark.integration
def test_reading_the_record_loads_neither_dagster_nor_the_system_under_test(starter):
    starter.accept()
    script = (
        "import sys; from eval_pipeline.cli.main import main\n"
        "for line in (['compare'], ['history'], ['sql', 'FROM runs']): assert not main(line)\n"
        "sys.exit(str({'dagster', 'llama_index', 'anthropic'} & set(sys.modules)))"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stderr == "set()\n"


def test_the_python_api(sample):
    result = eval_pipeline.run(overrides={"target.top_k": 1})
    assert (result.verdict, result.exit_code) == ("regressed", 1)
    assert len(result.answers) == 41 and result.retrievals["rank"].max() == 1
    means = result.scores.groupby("check_name")["score"].mean().to_dict()
    assert result.metrics.set_index("check_name")["value"].to_dict() == pytest.approx(means)
    assert "recall@3" in set(result.regressions["check_name"])
    runs = eval_pipeline.query("SELECT trigger FROM runs WHERE run_id = ?", [result.run_id])
    assert runs["trigger"].tolist() == ["api"]
    with pytest.raises(eval_pipeline.InputError, match="top_k"):
        eval_pipeline.run(sample.root, overrides={"target.top_k": 0})


def test_help_groups_the_commands_by_what_a_user_is_doing(empty):
    panels = empty.cli("--help").out.split("╭─ ")[2:]
    groups = {p.partition(" ─")[0]: re.findall(r"^│ ([a-z-]+) ", p, re.M) for p in panels}
    assert groups["Run, gate and accept"] == ["run", "compare", "promote", "report"]
    assert [name for names in groups.values() for name in names] == [*COMMANDS]


def test_help_shows_no_value_after_a_flag(empty):
    assert re.search(r"--no-judge +[A-Z]", empty.cli("run", "--help").out)


def test_advice_names_the_suite_in_every_command_that_takes_one():
    told = {name: with_suite(f"Try `eval-pipeline {name}`.", "evals") for name in COMMANDS}
    without = {name for name, advice in told.items() if "--suite evals" not in advice}
    assert without == {"init", "import", "checks"}
