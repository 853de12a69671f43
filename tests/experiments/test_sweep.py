"""`sweep`, and `compare` of several runs."""

import json

import pytest
from browsing import chromium
from playwright.sync_api import expect
from projects import wait_for, write_rooms
from records import record

from eval_pipeline.gate.standings import Candidate, standings
from eval_pipeline.store import tables
from eval_pipeline.store.record import Record

APP = """
import os, pathlib, time

def build(inputs):
    settings = inputs.settings
    if settings["level"] == 13:
        raise ValueError("unlucky")
    def answer(question):
        print(settings["level"], question, file=open("asked.log", "a"))
        n = int(question)
        if settings["level"] == 7 and n == 3 and os.path.exists("slow"):
            pathlib.Path("waiting").touch()
            time.sleep(60)
        if settings["level"] == 99 and n:
            return {"answer": 1 / 0}
        right = "yes" if n < settings["level"] else "no"
        right = settings.get("lead", "") + right + "!" * (settings["level"] > 15 and n == 0)
        return {"answer": right, "cost_usd": None if settings["level"] == 25 else 0.01}
    return answer
"""
CHECKS = [{"type": "contains", "needle": "yes"}, {"type": "not_contains", "needle": "!"}]
LEVEL = "target.settings.level"


@pytest.fixture
def app(empty):
    empty.write("app.py", APP)
    empty.write("corpus/a.md", "Text.")
    target = {"build": "app.py:build", "settings": {"level": 5, "api_key": "a"}, "retries": 0}
    empty.suite(target, [*map(str, range(20))], CHECKS, corpus="corpus", concurrency=1)
    return empty


def swept(project, values, *flags):
    return project.cli("sweep", "--vary", f"{LEVEL}={values}", "--json", *flags)


def asked(project):
    return project.read("asked.log").splitlines()


@pytest.mark.integration
def test_a_winner_is_named_with_what_it_makes_worse_and_its_lines(app):
    found = swept(app, "0,5,17,18,13").json
    assert [each["settings"][LEVEL] for each in found["candidates"]] == [0, 5, 17, 18, 13]
    means = [each["metrics"].get("contains") for each in found["candidates"]]
    assert means == [0, 0.25, 0.85, 0.9, None] and "unlucky" in found["candidates"][4]["reason"]
    assert found["present"]["run_id"] == found["candidates"][1]["run_id"]
    winner = found["winner"]
    assert (winner["settings"], winner["cost_usd"]) == ({LEVEL: 18}, 0.01)
    assert winner["paste"] == "target:\n  settings:\n    level: 18\n"
    assert [line.partition(":")[0] for line in winner["worse"]] == ["not_contains"]
    assert found["alike"] == [found["candidates"][2]["run_id"]]

    again = app.cli("compare", found["experiment"][:8], "--json").json
    assert again["candidates"] == [found["candidates"][at] for at in (1, 0, 2, 3)]
    ids = [each["run_id"][:8] for each in again["candidates"]]
    assert app.cli("compare", *ids, "--json").json["winner"]["run_id"] == winner["run_id"]
    values = "SELECT value::INT FROM experiments WHERE experiment IS NOT NULL ORDER BY 1"
    assert app.column(values) == [0, 5, 17, 18]
    assert "settings.level=18" in app.cli("history").out
    app.cli("prune", "--keep", "2")
    assert "present suite is gone" in app.cli("compare", found["experiment"]).err
    rest = app.cli("compare", found["experiment"], "--against", winner["run_id"], "--json").json
    assert "Some runs of that sweep are gone" in rest["notes"][0]


@pytest.mark.integration
def test_of_two_equals_the_one_that_breaks_nothing_wins(app):
    app.edit("app.py", '(settings["level"] > 15 and n == 0)', '(settings["level"] == 20)')
    found = swept(app, "20,21", "--set", "target.settings.tone=dry").json
    assert found["winner"]["paste"] == "target:\n  settings:\n    tone: dry\n    level: 21\n"
    assert "But" not in found["headline"]
    assert swept(app, "20").json["headline"].endswith("it has 20 regressions, in not_contains.")


def test_a_gain_that_came_from_an_edit_has_no_lines_to_paste(app):
    before = app.cli("run", "--json").json["run_id"]
    app.edit("app.py", 'n < settings["level"]', "True")
    after = app.cli("run", "--json", "--set", f"{LEVEL}=6").json["run_id"]
    found = app.cli("compare", before, after, "--json").json
    assert "file:app.py" in found["headline"] and found["winner"]["paste"] is None


def test_the_suites_first_check_decides_though_a_baseline_sorts_them_by_name():
    merged = tables.CHECKS, tables.SCORES, tables.METRICS

    def with_checks(*names):
        own = [record({"a": 1}, name) for name in names]
        joined = {table: [row for each in own for row in each[table]] for table in merged}
        return Record(lambda table: joined.get(table) or own[0][table])

    baseline, run = with_checks("abstention", "recall"), with_checks("recall", "abstention")
    found = standings(Candidate({}, baseline), [Candidate({}, run)], None)
    assert found.by.check_name == "recall"


def test_a_sweep_in_which_no_candidate_starts_is_unjudged(app):
    assert swept(app, "13").code == 2


def test_a_mean_of_fewer_cases_says_so_and_refusals_are_no_gain(empty):
    empty.write(
        "app.py",
        """
        def build(inputs):
            said = {"now": "It is 9.", "shy": "I don't know."}
            return lambda question: {
                "answer": said[inputs.settings["mode"]],
                "retrieved": [{"id": "a", "text": "It is 8."}],
            }
        """,
    )
    empty.suite(
        {"build": "app.py:build", "settings": {"mode": "now"}}, ["a?", "b?"], ["faithfulness"]
    )
    flags = "sweep", "--vary", "target.settings.mode=shy"
    assert "– [0 of 2 scored]" in empty.cli(*flags).out
    assert empty.cli(*flags, "--json").json["candidates"][0]["deltas"] == {}


@pytest.mark.integration
def test_a_small_lead_is_no_winner_and_nor_is_a_candidate_that_errors(app):
    done = swept(app, "8,4,99")
    found = done.json
    assert (done.code, found["winner"], found["candidates"][2]["reason"]) == (
        2,
        None,
        "19 cases errored.",
    )
    assert found["alike"] == [each["run_id"] for each in found["candidates"][:2]]
    assert 30 < found["cases_to_tell"] < 100 and "level=8" in found["headline"]
    tolerated = swept(app, "99", "--set", "gate.max_errors=19").json
    assert tolerated["candidates"][0]["metrics"]["contains"] == 1
    assert tolerated["winner"] is None and "none that could be judged" in tolerated["headline"]


@pytest.mark.integration
def test_it_stays_out_of_the_projects_runs(app):
    own = app.accept()
    swept(app, "0")
    assert app.cli("compare", "--json").json["run_id"] == own
    assert app.cli("report", "--format", "json").json["run_id"] == own
    assert app.cli("history", "--check", "contains").out.count("0.250") == 1
    control = app.column("SELECT run_id FROM experiments WHERE key IS NULL")[0]
    assert "belongs to a sweep" in app.cli("promote", control).err
    worse = app.column("SELECT run_id FROM experiments WHERE value = '0'")[0]
    [cause] = app.cli("explain", worse, "--json", "--replay").json["checks"]["contains"]["causes"]
    assert cause["input"] == f"setting:{LEVEL}"


@pytest.mark.integration
def test_one_budget_covers_it_and_a_larger_one_goes_on(app):
    app.cli("run"), app.write("asked.log", "")
    estimate = swept(app, "6,7", "--dry-run").json
    assert (estimate["calls"], estimate["cost_usd"], asked(app)) == (60, pytest.approx(0.6), [])
    done = swept(app, "6,7", "--set", "budget_usd=0.3")
    assert done.code == 2 and len(asked(app)) == 30
    assert [each["reason"] for each in done.json["candidates"]] == ["The budget ran out."] * 2
    done = swept(app, "6,7", "--set", "budget_usd=0.6")
    assert done.code == 0 and len(asked(app)) == len({*asked(app)}) == 60
    assert swept(app, "6,7").json["experiment"] != done.json["experiment"]


@pytest.mark.integration
@pytest.mark.own_instance
@pytest.mark.parametrize("is_edited", [False, True])
def test_a_killed_sweep_goes_on_unless_the_project_changed(app, is_edited):
    app.write("slow", "")
    process = app.spawn("sweep", "--vary", f"{LEVEL}=6,7")
    wait_for((app.root / "waiting").exists)
    process.kill(), process.communicate(), (app.root / "slow").unlink()
    app.write("asked.log", "")
    if is_edited:
        app.write("corpus/a.md", "Other text.")
    found = swept(app, "6,7").json
    assert [each["metrics"]["contains"] for each in found["candidates"]] == [0.3, 0.35]
    assert len(asked(app)) == 60 if is_edited else 17 <= len(asked(app)) <= 18


def test_a_page_that_is_edited_meanwhile_takes_the_candidate_out(app):
    edit = '    pathlib.Path("corpus/a.md").write_text("Edited.")\n    def answer'
    app.edit("app.py", "    def answer", edit)
    found = swept(app, "20").json
    assert found["winner"] is None
    assert found["candidates"][0]["reason"] == "document:a changed during the sweep."


@pytest.mark.integration
def test_no_secret_is_stored_or_shown(app):
    secret, key = "first-secret-value", "target.settings.api_key"
    refused = app.cli("sweep", "--vary", f"{key}={secret},another")
    done = swept(app, "6", "--set", f"{key}={secret}", "--out", "p.html")
    app.cli("run", "--set", f"watch.webhook=http://127.0.0.1:9/{secret}")
    told = "".join([*refused[1:], *done[1:], app.read("p.html"), app.cli("history").out])
    told += json.dumps(app.sql("FROM runs") + app.sql("FROM experiments"))
    assert (refused.code, done.code) == (64, 0) and secret not in told


@pytest.mark.parametrize(
    ("flags", "told"),
    [
        ([], "Say what to vary"),
        (["--vary", "top_k=1,2"], 'Did you mean "target.top_k"'),
        (["--vary", "target.topk=1,2"], "top_k"),
        (["--vary", "target.top_k="], "give values"),
        (["--vary", "judge=offline"], "measures all candidates alike"),
        (["--vary", "target.top_k=1", "--by", "recal"], 'no check "recal"'),
        (["--vary", f"target.top_k={','.join(map(str, range(1, 102)))}"], "101 combinations"),
    ],
)
def test_a_mistake_is_refused_before_any_run(empty, flags, told):
    write_rooms(empty, 2, {}, ["recall"])
    done = empty.cli("sweep", *flags)
    assert done.code == 64 and told in done.err and not empty.sql("FROM runs")


@pytest.mark.integration
def test_each_distinct_chunk_is_embedded_once_and_probes_are_warned_of(empty):
    empty.write(
        "own.py",
        """
        from llama_index.core.embeddings import MockEmbedding

        class Logged(MockEmbedding):
            def _get_text_embedding(self, text):
                print(repr(text), file=open("embedded.log", "a"))
                return [1.0, 0.0]

        def make():
            return Logged(embed_dim=2)
        """,
    )
    empty.write("docs/a.md", "# A\n\nA locker costs 9 euros.\n\n# B\n\n" + "It opens at 7. " * 30)
    empty.cli("init", "--corpus", "docs")
    shared = "embedding=../own.py:make", "splitter=markdown", "chunk_overlap=0"
    varied = "chunk_size=32,64", "retriever=vector,hybrid"
    flags = [*(f"--set=target.{e}" for e in shared), *(f"--vary=target.{e}" for e in varied)]
    assert "Do not choose a retriever" in empty.cli("sweep", *flags).out
    embedded = empty.read("embedded.log").splitlines()
    assert len(embedded) == len({*embedded}) > 2


@pytest.mark.integration
def test_an_unknown_cost_is_said_to_be_unknown_and_wins_no_tie(app):
    found = swept(app, "25,20", "--out", "page.html").json
    assert found["winner"]["settings"] == {LEVEL: 20}
    page = app.read("page.html")
    assert "<td>unknown</td>" in page and "level=25): 1.000, unknown" in page


@pytest.mark.integration
def test_runs_that_vary_a_key_within_a_setting_show_its_values_and_its_lines(app):
    app.accept()
    ids = [app.cli("run", "--set", f"{LEVEL}={n}", "--json").json["run_id"] for n in (7, 18)]
    app.edit("suite.yaml", '"level": 5', '"level": 19')
    for last, level in ((ids[1], 18), ("latest", 19)):
        app.cli("run")
        found = app.cli("compare", ids[0], last, "--json").json
        assert found["present"]["settings"] == {LEVEL: 5}
        assert found["winner"]["paste"] == f"target:\n  settings:\n    level: {level}\n"


@pytest.mark.integration
def test_the_page_plots_them_and_lists_the_cases_on_which_two_differ(app):
    app.edit("cases.jsonl", '"id": "6"', '"id": "<img src=x>"')
    app.edit("suite.yaml", '"level": 5', f'"level": 5, "lead": "{"It is long. " * 100}"')
    assert swept(app, "7,18", "--out", "page.html").code == 0
    with chromium() as browser:
        page, problems = browser.new_page(viewport={"width": 360, "height": 700}), []
        page.on("pageerror", problems.append), page.on("console", problems.append)
        page.goto((app.root / "page.html").as_uri())
        assert page.locator("h1").inner_text() == "Winner"
        expect(page.get_by_role("status")).to_have_text("14 cases differ")
        page.get_by_label("Check").select_option(label="not_contains")
        expect(page.get_by_role("status")).to_have_text("1 case differs")
        page.get_by_label("Check").select_option("")
        page.get_by_label("The other").select_option(index=1)
        assert page.locator(".case summary .quiet").all_inner_texts() == ["5", "<img src=x>"]
        page.locator(".case summary").first.click()
        assert page.locator(".case[open] .text mark").all_inner_texts() == ["no", "yes"]
        assert page.locator(".case[open] .reason").inner_text() == 'contains: "yes" is missing'
        assert min(each.bounding_box()["height"] for each in page.locator("svg text").all()) >= 12
        page.locator("#plot .winner").focus()
        expect(page.locator(".reading")).to_contain_text("level=18): 0.900, $0.01")
        assert page.evaluate("document.documentElement.scrollWidth") == 360 and not problems
