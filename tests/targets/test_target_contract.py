"""What holds for every kind of target, given the same replies."""

import json

import pytest
from model_server import HAIKU_CALL_USD, INPUT_TOKENS, OUTPUT_TOKENS, Status

from eval_pipeline.targets.catalogue import TARGET_TYPES

REPLIES = {
    "Fare?": {
        "answer": "A ride costs £2.",
        "retrieved": [
            {"id": "hours", "text": "We open at 9."},
            {"id": "prices/fares.md", "text": "A ride costs £2."},
        ],
        "citations": ["prices/fares.md"],
        "tool_calls": [{"name": "search", "arguments": {"q": "fare"}}],
        "latencies": {"retrieval": 12.0},
        "input_tokens": 30,
        "output_tokens": 7,
        "cost_usd": 0.002,
        "version": "index-7",
    }
}
REPLIES["Parking?"] = REPLIES["Fare?"] | {"answer": "Parking is free.", "retrieved": []}
CASES = [
    {"id": id, "question": question, "expected_sources": ["prices/fares"]}
    for id, question in (("fare", "Fare?"), ("parking", "Parking?"), ("broken", "Broken?"))
]
APP = """
import asyncio, json, pathlib

def plain(question):
    return json.loads(pathlib.Path("replies.json").read_text())[question]

async def awaited(question):
    await asyncio.sleep(0)
    return plain(question)

def build(inputs):
    return plain
"""


def http(project, server):
    def reply(request):
        replies = json.loads(project.read("replies.json"))
        return replies.get(json.loads(request.body)["q"], (500, b"down", {}))

    server.reply = reply
    paths = {key: key for key in REPLIES["Fare?"] if key != "retrieved"}
    hits = {"sources": "retrieved[].id", "texts": "retrieved[].text"}
    return {"type": "http", "url": server.url, "body": {"q": "{{question}}"}, **paths, **hits}


TARGETS = {
    "call": lambda *_: {"type": "python", "call": "app.py:plain"},
    "async": lambda *_: {"type": "python", "call": "app.py:awaited"},
    "build": lambda *_: {"type": "python", "build": "app.py:build"},
    "http": http,
    "recorded": lambda *_: {"type": "recorded", "file": "log.jsonl"},
}


def set_replies(project, replies):
    project.write("replies.json", json.dumps(replies))
    project.write_lines("log.jsonl", [{"question": q, **reply} for q, reply in replies.items()])


@pytest.mark.parametrize("kind", TARGETS)
def test_the_contract(empty, server, kind):
    empty.write("app.py", APP)
    set_replies(empty, REPLIES)
    empty.suite(TARGETS[kind](empty, server), CASES, ["mrr", "faithfulness"])

    done = empty.cli("run", "--json")
    assert done.code == 2 and "1 case errored (broken)" in done.json["unjudged"][0]
    assert done.json["metrics"] == {"mrr": 0.25, "faithfulness": 0.5}
    fare, parking, broken = empty.sql("SELECT * EXCLUDE (run_id, suite) FROM answers")
    assert (fare.pop("latency_ms") is None) == (kind == "recorded")
    assert fare == {
        "case_id": "fare",
        "sample": 0,
        "answer": "A ride costs £2.",
        "error": None,
        "cost_usd": 0.002,
        "input_tokens": 30,
        "output_tokens": 7,
        "total_tokens": 37,
        "citations": ["prices/fares"],
        "tool_calls": '[{"name": "search", "arguments": {"q": "fare"}}]',
        "latencies": '{"retrieval": 12.0}',
        "retrieved": 2,
        "attempts": 1,
        **dict.fromkeys(("reranked", "prompt_context", "abstained", "task_success")),
        **dict.fromkeys(("verified_claims", "sparse", "hidden", "candidates", "ended")),
        "other_passages": None,
    }
    assert (parking["retrieved"], broken["answer"], broken["cost_usd"]) == (0, None, None)
    assert empty.sql("SELECT rank, source_id, text FROM retrievals") == [
        {"rank": 1, "source_id": "hours", "text": "We open at 9."},
        {"rank": 2, "source_id": "prices/fares", "text": "A ride costs £2."},
    ]
    assert empty.column("SELECT value FROM inputs WHERE input = 'version'") == ["index-7"]
    assert "index-7" not in done.err and "search" in empty.cli("show", "latest", "fare").out

    # Nothing that the pipeline can see has changed for a live target, and still it is asked anew.
    changed = REPLIES["Fare?"] | {"answer": "Rides are free.", "version": "index-8"}
    set_replies(empty, dict.fromkeys(["Fare?", "Parking?", "Broken?"], changed))
    empty.cli("run")
    second = empty.cli("compare", "--against", done.json["run_id"], "--json")
    assert second.code == 1
    assert [row["case_id"] for row in second.json["regressions"]] == ["fare"]
    version = {"input": "version", "change": "edited", "before": "index-7", "after": "index-8"}
    assert version in second.json["changes"]


HOSTED = {"llamaindex": {"top_k": 1}, "model": {}}


@pytest.mark.parametrize("kind", HOSTED)
def test_the_contract_where_the_pipeline_calls_the_model(empty, models, kind):
    """These report no tools or version of their own, and their calls are cached."""
    said = {question: reply["answer"] for question, reply in REPLIES.items()}
    models.reply = lambda call: next((a for q, a in said.items() if q in call.text), Status(400))
    empty.write("corpus/prices/fares.md", "The fare: a ride costs £2.")
    target = {"type": kind, "llm": "anthropic:claude-haiku-4-5", **HOSTED[kind]}
    empty.suite(target, CASES, ["mrr", {"type": "contains", "needle": "£2"}], corpus="corpus")

    done = empty.cli("run", "--json")
    assert done.code == 2 and "1 case errored (broken)" in done.json["unjudged"][0]
    retrieves = kind == "llamaindex"
    assert done.json["metrics"] == {"mrr": 0.5 if retrieves else None, "contains": 0.5}
    fare, parking, broken = empty.sql("SELECT * EXCLUDE (run_id, suite) FROM answers")
    assert fare.pop("latency_ms") > 0
    assert {key: value for key, value in fare.items() if value is not None} == {
        "case_id": "fare",
        "sample": 0,
        "answer": "A ride costs £2.",
        "cost_usd": pytest.approx(HAIKU_CALL_USD),
        "input_tokens": INPUT_TOKENS,
        "output_tokens": OUTPUT_TOKENS,
        "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
        "attempts": 1,
        **({"retrieved": 1} if retrieves else {}),
    }
    assert parking["retrieved"] == (0 if retrieves else None)
    assert (broken["answer"], broken["cost_usd"]) == (None, None)
    assert empty.column("SELECT source_id FROM retrievals") == ["prices/fares"] * retrieves

    said = dict.fromkeys(["Fare?", "Parking?", "Broken?"], "Rides are free.")
    models.snapshot = "-20260101"
    empty.cli("run", "--fresh")
    second = empty.cli("compare", "--against", done.json["run_id"], "--json")
    assert second.code == 1
    assert [row["case_id"] for row in second.json["regressions"]] == ["fare"]
    assert [change["input"] for change in second.json["changes"]] == ["model"]


def test_every_type_of_target_is_held_to_the_contract(empty, server):
    assert {make(empty, server)["type"] for make in TARGETS.values()} | {*HOSTED} == {*TARGET_TYPES}
