"""The examples in the manual run."""

import re
from types import SimpleNamespace

import dagster as dg
import pytest
import yaml
from projects import REPOSITORY

from eval_pipeline.checks import base
from eval_pipeline.gate.statistics import confirmation_plan, fewest_to_tell


def blocks(page, language):
    found = re.findall(rf"```{language}\n(.*?)```", (REPOSITORY / page).read_text("utf-8"), re.S)
    assert found
    return found


def test_the_readme_shows_what_its_commands_print(starter):
    starter.accept()
    starter.edit("corpus/returns.md", "30 days", "14 days")
    printed = starter.cli("run").out.splitlines()
    assert set(blocks("README.md", "text")[0].splitlines()) <= set(printed)


def test_the_python_and_sql_examples(starter):
    starter.write("corpus/unread.md", "Zebras.")
    starter.cli("run")
    names = {}
    exec(python("python", 2), names)
    assert names["trend"]["value"].tolist() == [1.0]  # The example's own run is an experiment.
    trend, unread, _ = blocks("docs/store.md", "sql")[0].split(";")
    assert len(starter.sql(trend)) == 1
    assert starter.column(unread) == ["document:unread"]


def test_the_lineage_recipes(starter):
    starter.accept()
    starter.edit("corpus/returns.md", "30 days", "14 days")
    starter.write("corpus/unread.md", "Zebras.")
    starter.edit("assets/suite.yaml", "threshold: 0.8", "threshold: 0.5")
    starter.cli("run")
    recipes = blocks("docs/lineage.md", "sql")[0].split(";")[:-1]
    causes, _, edits, _, lowered, unread = map(starter.sql, recipes)
    assert list(causes[1].values()) == ["faithfulness", "document:returns", "verified", -0.2, 1]
    assert [("within 14 days" in row["diff"]) for row in edits] == [True]
    assert [row["diff"] for row in lowered] == ["threshold 0.8 → 0.5"]
    assert [row["input"] for row in unread] == ["document:unread"]

    starter.use_model("return 'Gone.' if os.path.exists('down') else extract(prompt)")
    starter.accept()
    starter.write("down", "")
    starter.cli("run")
    assert {"case_id": "delivery-time", "runs": 1} in starter.sql(recipes[3])


def test_the_cost_of_suspects_is_as_documented(starter):
    page = (REPOSITORY / "docs/gate.md").read_text("utf-8")
    rows = [[*map(int, row)] for row in re.findall(r"^\| (\d+) \| (\d+) \| (\d+) \|$", page, re.M)]
    assert len(rows) == 4
    for suspects, most, flaky in rows:
        assert confirmation_plan(3, 0.025 / suspects) == (most, flaky - 1)
    assert (fewest_to_tell(0.025), fewest_to_tell(0.025 / 4)) == (6, 8)
    assert starter.sql(blocks("docs/gate.md", "sql")[0]) == []


def test_links_lead_somewhere():
    for page in (
        *REPOSITORY.glob("*.md"),
        *REPOSITORY.glob("docs/*.md"),
        *REPOSITORY.glob("*/README.md"),
    ):
        for file, anchor in re.findall(r"\]\(([\w/.-]*)(?:#([\w-]+))?\)", page.read_text("utf-8")):
            text = (page.parent / (file or page.name)).read_text("utf-8", "replace")
            headings = re.findall(r"^#+ (.*)", text.lower(), re.M)
            assert anchor in ["", *(re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings)]


def test_the_manual_stays_short():
    pages = {REPOSITORY / "README.md", *REPOSITORY.glob("docs/*.md")}
    pages.remove(REPOSITORY / "docs/catalogue.md")
    assert sum(len(page.read_text("utf-8").split()) for page in pages) <= 30_000


def test_every_python_example_has_a_test():
    """The tutorial's are run by its own test, and the others below."""
    pages = (REPOSITORY / "README.md", *REPOSITORY.glob("docs/*.md"))
    counts = {page.stem: page.read_text("utf-8").count("```python") for page in pages}
    once = "checks", "development", "engine", "judges", "targets"
    twice = "dagster", "frameworks", "tutorial"
    expected = dict.fromkeys(once, 1) | dict.fromkeys(twice, 2) | {"python": 3}
    assert {name: count for name, count in counts.items() if count} == expected


def python(page, at=0):
    return blocks(f"docs/{page}.md", "python")[at]


def test_the_suites_in_python(empty):
    empty.write("app.py", python("targets"))
    empty.write("evals.py", python("python"))
    metrics = empty.cli("run", "--json", "--suite", "evals.py:suite").json["metrics"]
    assert metrics == {"required_facts": 1, "faithfulness": 1, "is_short": 1}
    exec(python("python", 1), names := {})
    assert names["result"].json()["metrics"] == {"answer_given": 1}
    assert (empty.root / "baselines/trial.jsonl").exists()


def test_a_target_a_check_and_a_judge_of_ones_own(empty):
    empty.write("app.py", python("targets"))
    empty.write("checks.py", python("checks"))
    model = "class my_model:\n    def predict(self, text, claim):\n        return '£5' in text\n"
    empty.write("judge.py", model + python("judges"))
    checks = ["faithfulness", *yaml.safe_load(blocks("docs/checks.md", "yaml")[1])["checks"]]
    cases = [{"id": "a", "question": "Cost?", "expected_answer": "£5"}]
    empty.suite({"call": "app.py:answer"}, cases, checks, judge="judge.py:supported")
    assert empty.cli("run", "--json").json["metrics"] == {"faithfulness": 1, "short_enough": 0}


def test_the_check_that_a_developer_adds(monkeypatch):
    monkeypatch.setattr(base, "CHECK_TYPES", {})
    exec(python("development"), names := dict(vars(base)))
    check = base.CHECK_TYPES["ends_in_full_stop"]()
    assert isinstance(check, names["EndsInFullStop"])
    assert [check.score(SimpleNamespace(answer=text)).score for text in ("A.", "A")] == [1, 0]


CHAIN = """
from operator import itemgetter
from langchain_core.documents import Document
from langchain_core.language_models import FakeListChatModel
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import RunnableLambda, RunnablePassthrough

retriever = RunnableLambda(lambda question: [Document("A pass costs £5.")])
prompt = ChatPromptTemplate.from_template("{context} {input}")
llm = FakeListChatModel(responses=["It costs £5."])
"""
ENGINE = """
from llama_index.core.chat_engine import SimpleChatEngine
from llama_index.core.llms import ChatMessage, MockLLM

engine = SimpleChatEngine.from_defaults(llm=MockLLM())  # It repeats its prompt.
"""


@pytest.mark.integration
@pytest.mark.parametrize(("at", "parts", "name"), [(0, CHAIN, "chain"), (1, ENGINE, "answer")])
def test_the_objects_of_frameworks(empty, at, parts, name):
    empty.write("app.py", parts + python("frameworks", at))
    history = [{"role": "user", "content": "Is it £5?"}, {"role": "assistant", "content": "Yes."}]
    case = {"id": "a", "question": "Cost?", "required_facts": ["£5"], "history": history}
    empty.suite({"call": f"app.py:{name}"}, [case], ["required_facts"])
    assert empty.cli("run", "--json").json["metrics"] == {"required_facts": 1}
    made = f"Suite(name='a', target={name}, cases=[{case}], checks=['required_facts'])"
    exec(f"from eval_pipeline import *\n{empty.read('app.py')}\nresult = run({made})", names := {})
    assert names["result"].json()["metrics"] == {"required_facts": 1}


@pytest.mark.integration
def test_the_reranker_of_ones_own(starter):
    starter.write("assets/cut.py", python("engine"))
    for flags in ([], ["--set", "target.rerank=cut.py:cutoff"]):
        assert starter.cli("run", *flags).code == 0
    counts = "SELECT sum(retrieved) FROM answers JOIN runs USING (run_id) GROUP BY started_at"
    whole, cut = starter.column(f"{counts} ORDER BY started_at")
    assert cut < whole


@pytest.mark.integration
@pytest.mark.dagster
def test_the_definitions_in_a_deployment(sample):
    (sample.root / "assets").rename("evals")
    wiki = dg.asset(name="export_wiki")(lambda: None)
    exec(python("dagster", 1), names := {"dg": dg, "export_wiki": wiki})
    names["your_defs"] = dg.Definitions(assets=[wiki, names["failing_cases"]])
    exec(python("dagster"), names)
    done = names["defs"].resolve_implicit_global_asset_job_def().execute_in_process()
    assert done.success
    assert len(done.output_for_node("failing_cases")) >= 6
