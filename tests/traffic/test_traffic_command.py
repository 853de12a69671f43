import json
import re
from datetime import UTC, datetime, timedelta

import dagster as dg
import pytest
from traffic_logs import NOON, PAGES, append, day_of, read, record, write_shop

from eval_pipeline import build_definitions

PAID = "anthropic:claude-haiku-4-5"


@pytest.fixture
def shop(empty):
    return write_shop(empty)


def test_a_bad_day_exits_1_and_names_the_version_the_model_and_the_commit(shop, monkeypatch):
    for day, subject in ((-9, "Begin"), (2, "Shorten the returns page"), (9, "Later")):
        monkeypatch.setenv("GIT_COMMITTER_DATE", (NOON + timedelta(day, -60)).isoformat())
        shop.write("corpus/returns.md", subject)
        shop.commit(subject)
    for day in (0, 1):
        append(shop, "a.jsonl", *day_of(day, 40, 4, version="1.4", model="small"))
    assert shop.cli("traffic").code == 0
    append(shop, "a.jsonl", *day_of(2, 40, 24, version="1.5", model="tiny"))
    done = shop.cli("traffic", "--json")
    assert (done.code, done.json["turns"]) == (1, 120)
    assert [(d["day"], d["refused"], d["metrics"]) for d in done.json["days"][1:]] == [
        ("2026-03-03", 0.1, {"length": 1}),
        ("2026-03-04", 0.6, {"length": 1}),
    ]
    [alert] = done.json["alerts"]
    assert alert["message"] == "2026-03-04: refused 10.0% → 60.0% in 40 turns"
    version, model, commit = alert["changes"]
    assert version == "version 1.4 → 1.5, in 100% of turns"
    assert model.startswith("model small → tiny")
    assert commit.endswith("Shorten the returns page (returns.md)")
    assert len(done.json["gaps"][0]["turn_ids"]) >= 32
    append(shop, "a.jsonl", *(each for day in range(3, 10) for each in day_of(day, 10, 1)))
    assert shop.cli("traffic").code == 0


@pytest.mark.parametrize("key", ["retrieved", "sources"])
def test_one_leak_alerts_even_on_the_first_day_and_in_a_second_list(empty, key):
    shop = write_shop(empty, [{"type": "forbidden_sources", "sources": ["hr/*"]}])
    turns = [turn | {"retrieved": ["returns"]} for turn in day_of(0, 300, 0)]
    append(shop, "a.jsonl", *turns[1:])
    assert shop.cli("traffic").code == 0
    append(shop, "a.jsonl", turns[0] | {key: [{"id": "hr/pay", "text": "Ask jo@example.com"}]})
    done = shop.cli("traffic", "--json")
    [alert] = done.json["alerts"]
    assert done.code == 1 and alert["message"].endswith("never fail, and failed in 1 of 300 turns")
    assert "jo@" not in str(shop.sql("SELECT passages, other_passages FROM traffic"))


def test_a_tagged_check_scores_its_tenants_turns_and_says_if_there_are_none(empty):
    shop = write_shop(empty, [{"type": "forbidden_sources", "sources": ["hr/*"], "tags": ["acme"]}])
    append(shop, "a.jsonl", record("a", tenant="staff", retrieved=["hr/pay"]))
    done = shop.cli("traffic")
    assert done.code == 0 and "checked no turn" in done.out + done.err
    append(shop, "a.jsonl", record("b", tags=["web"], tenant="ACME", retrieved=["hr/pay"]))
    assert shop.cli("traffic").code == 1
    assert shop.column("SELECT turn_id FROM traffic_scores") == ["b"]


def test_since_shows_recent_days_and_still_compares_them_with_earlier_ones(shop):
    now = datetime.now(UTC)
    append(shop, "a.jsonl", *day_of(-9, 40, 2, start=now), *day_of(0, 40, 30, start=now))
    found = shop.cli("traffic", "--since", "2d", "--json").json
    assert (found["turns"], len(found["alerts"])) == (40, 1)
    assert all(id.startswith("0-") for gap in found["gaps"] for id in gap["turn_ids"])


@pytest.mark.parametrize(
    ("keys", "flags", "told"),
    [
        ({"traffic": None}, [], "has no traffic. Name a file or a folder"),
        ({"traffic": "logs"}, [], "traffic: logs does not exist"),
        ({"traffic": {"path": "traces", "columns": {"questin": "q"}}}, [], 'mean "question"'),
        ({}, ["--since", "ever"], '--since: "ever" is not an age'),
        ({}, ["--out", "cases.jsonl"], "Name a file that ends in .html"),
    ],
)
def test_bad_input_is_named(empty, keys, flags, told):
    done = write_shop(empty, **keys).cli("traffic", *flags)
    assert (done.code, told in done.err) == (64, True), done.err


def test_the_views_hold_turns_passages_and_the_scores_of_the_checks_that_need_no_label(shop):
    labelled = ["recall@3", "answer_f1", "no_worse", {"type": "is_json", "tags": ["api"]}]
    write_shop(shop, ["faithfulness", "latency", *labelled])
    assert shop.sql("FROM traffic_retrievals JOIN traffic_scores USING (turn_id)") == []
    wrong = {
        "answer": "You may return an item within 90 days.",
        "retrieved": ["delivery", "returns"],
    }
    append(shop, "a.jsonl", record("a", latency_ms=5, **wrong), record("b", session="s"))
    read(shop)
    assert shop.sql("SELECT turn_id, session, refused, feedback FROM traffic")[1] == (
        {"turn_id": "b", "session": "s", "refused": False, "feedback": None}
    )
    assert shop.sql("SELECT turn_id, rank, source_id, text FROM traffic_retrievals")[1] == (
        {"turn_id": "a", "rank": 2, "source_id": "returns", "text": PAGES["returns"]}
    )
    rows = shop.sql("SELECT turn_id, check_name, score FROM traffic_scores ORDER BY ALL")
    assert [(*row.values(),) for row in rows] == [
        ("a", "faithfulness", 0),
        ("a", "latency", 5),
        ("b", "faithfulness", None),
        ("b", "latency", None),
    ]


def test_another_check_or_phrase_of_refusal_applies_to_earlier_days_too(shop):
    append(shop, "a.jsonl", record("a", answer="Ask a colleague."))
    [day] = read(shop)[0].days
    assert (day.rates["refused"].value, day.metrics["length"].value) == (0, 1)
    write_shop(shop, [{"type": "length", "minimum": 50}], refusals=["ask a colleague"])
    [day] = read(shop)[0].days
    assert (day.rates["refused"].value, day.metrics["length"].counts) == (1, {0: 1})


def test_traffic_inside_the_corpus_is_no_page_and_no_input_of_a_run(shop):
    write_shop(shop, traffic="corpus/logs")
    shop.write("corpus/logs/a.txt", json.dumps(record("a")))
    assert [*read(shop)[1]] == ["a"]
    assert shop.cli("run").code == 0
    assert shop.column("SELECT input FROM inputs WHERE input LIKE '%logs%'") == []


def judged_shop(shop, **keys):
    traffic = {"path": "traces", "sample": 4}
    write_shop(shop, ["faithfulness", "latency"], judge=PAID, traffic=traffic, **keys)


@pytest.mark.integration
def test_a_paid_judge_gets_a_masked_sample_once_and_within_the_budget(shop, models, server):
    said = {"retrieved": ["returns"], "latency_ms": 9}
    answers = (f"Returns take {n} days, ann@mail.example." for n in range(12))
    append(shop, "a.jsonl", *(record(n, answer=a, **said) for n, a in enumerate(answers)))
    judged_shop(shop, budget_usd=0)
    found = shop.cli("traffic", "--json").json
    assert (found["days"][0]["scored"], server.seen) == ({"latency": 12}, [])
    assert "budget_usd" in found["notes"][0]
    judged_shop(shop)
    for _ in range(2):
        found = shop.cli("traffic", "--json").json
        assert found["days"][0]["scored"] == {"faithfulness": 4, "latency": 12}
        assert len(server.seen) == 4
    assert not any("ann@" in str(request.body) for request in server.seen)


def hostile_traffic(shop):
    question = "<img src=x onerror=alert(1)> Marmalade \x1b[31m</script>?"
    append(shop, "a.jsonl", *day_of(0, 40, 2, version="a"))
    append(shop, "a.jsonl", *day_of(1, 40, 30, question=question, version="<b>b</b>"))
    return shop.cli("traffic", "--out", "traffic.html")


def test_text_from_traffic_stays_text_in_the_terminal_and_the_page(shop):
    done, page = hostile_traffic(shop), shop.read("traffic.html")
    assert (done.code, "\x1b" in done.out) == (1, False)
    assert "&lt;img src=x" in page and "&lt;b&gt;b" in page
    assert "<img" not in page and "<script" not in page
    turns = page.partition("<figcaption>turns")[2].partition("</figure>")[0]
    assert re.findall(r'<text y="[\d.]+">(.*?)<', turns) == ["40", "0"] and ": 40</title>" in turns
    assert shop.cli("traffic", "--out", "traffic.html").code == 1


def definitions(shop):
    return build_definitions(shop.root / "suite.yaml").get_repository_def()


@pytest.mark.integration
def test_in_dagster_new_files_become_partitions_and_a_bad_day_is_checked_and_posted(shop, server):
    write_shop(shop, watch={"webhook": server.url})
    server.reply = lambda request: (200, "ok", {})
    repository, instance, cursor = definitions(shop), dg.DagsterInstance.ephemeral(), [None]
    sensor, job = repository.get_sensor_def("s_traffic_sensor"), repository.get_job("s_traffic")

    def tick():
        context = dg.build_sensor_context(instance, cursor[0], repository_def=repository)
        result = sensor.evaluate_tick(context)
        cursor[0] = result.cursor
        return {
            (key := each.partition_key): job.execute_in_process(
                instance=instance, partition_key=key
            )
            for each in result.run_requests
        }

    assert tick() == {}
    now = datetime.now(UTC)
    good, bad, today = (str(now.date() + timedelta(n)) for n in (-2, -1, 0))
    append(shop, "a.jsonl", *day_of(-2, 40, 2, start=now), *day_of(-1, 40, 30, start=now))
    assert [*tick()] == [today]
    runs = tick()
    checks = {day: run.get_asset_check_evaluations()[0].passed for day, run in runs.items()}
    assert checks == {good: True, bad: False}
    [made] = runs[bad].asset_materializations_for_node("s__traffic")
    assert (made.partition, made.metadata["refused"].value) == (bad, 0.75)
    [made] = runs[bad].asset_materializations_for_node("s__traffic_gaps")
    assert made.metadata["gaps"].value == 1
    [posted] = server.seen
    assert f"{bad}: refused 5.0% → 75.0%" in json.loads(posted.body)["text"]
    assert tick() == {}
    corpus = dg.AssetKey(["s", "corpus"])
    whole = repository.get_implicit_job_def_for_assets([corpus])
    assert whole.execute_in_process(instance=instance, asset_selection=[corpus]).success


@pytest.mark.integration
def test_the_sensor_is_off_if_the_judge_costs_money_and_absent_with_no_traffic(shop):
    judged_shop(shop)
    sensor = definitions(shop).get_sensor_def("s_traffic_sensor")
    assert sensor.default_status == dg.DefaultSensorStatus.STOPPED
    write_shop(shop, traffic=None)
    assert not definitions(shop).has_sensor_def("s_traffic_sensor")
