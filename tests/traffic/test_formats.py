"""Each format gives the same turn. The files in `exports/` come from `make_exports.py`."""

import gzip
import json
import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from traffic_logs import PAGES, append, read, record, write_shop

from eval_pipeline.text.answers import declines, parsed
from eval_pipeline.traffic import payloads
from eval_pipeline.traffic.feedback import feedback_steps, rating, share
from eval_pipeline.traffic.logs import Log
from eval_pipeline.traffic.steps import RecordError, seconds

EXPORTS = Path(__file__).with_name("exports")
AT, LATER = "2026-03-02T12:00:00Z", "2026-03-02T12:00:02Z"


@pytest.fixture
def shop(empty):
    return write_shop(empty)


@pytest.mark.integration
@pytest.mark.parametrize("name", sorted(file.name for file in EXPORTS.glob("*.gz")))
def test_a_real_export_gives_the_turns_of_the_apps_own_records(shop, name):
    app, tracer = name.split(".")[:2]
    shutil.copy(EXPORTS / name, shop.root / "traces")
    found, turns = read(shop)
    turns = sorted(turns.values(), key=lambda turn: turn.asked_at)
    calls = [json.loads(turn.tool_calls) for turn in turns]
    assert [
        {
            "question": turn.question,
            "history": [[*said] for said in turn.history],
            "answer": turn.answer,
            "tools": [call["name"] for call in own],
            "sources": [hit.source_id for hit in turn.passages],
            "passages": [hit.text for hit in turn.passages],
        }
        for turn, own in zip(turns, calls, strict=True)
    ] == json.loads((EXPORTS / f"{app}.records.json").read_text())
    assert [turn.refused for turn in turns] == [False, False, True]
    assert not found.intake.damaged
    assert all(0 < turn.latency_ms < 60_000 for turn in turns)
    if app == "llamaindex":
        assert [hit.score for hit in turns[0].passages] == pytest.approx([1 / 2, 1 / 3])
    elif app != "llamaindex_built":
        times = 2 if app == "agent" else 1
        told = {(turn.input_tokens, turn.output_tokens, turn.model) for turn in turns}
        assert told == {(40 * times, 5 * times, "scripted-1")}
    if app == "agent":
        assert calls[1][0]["result"] == PAGES["warranty"]
        assert calls[1][0]["arguments"] in ({"query": "shop rules"}, "shop rules")
    if tracer in ("mlflow", "phoenix") and ".csv" not in name:
        assert [(t.feedback, t.comment) for t in turns[1:]] == [(None, None), (0, "No help.")]


def test_a_real_trace_of_langfuse_is_one_turn_and_its_judges_scores_are_no_feedback(
    shop, shared_data
):
    shutil.copytree(shared_data / "traces", shop.root / "traces", dirs_exist_ok=True)
    found, turns = read(shop)
    turn = turns["845c2c534cee1b98266081dd72ed3c30"]
    assert (found.turns, found.intake.damaged) == (1, 0)
    assert turn.question == "what's your name"
    assert turn.answer.startswith("I’m the Langfuse Support Assistant.")
    assert turn.asked_at.isoformat() == "2025-09-19T12:23:29.231000+00:00"
    assert turn.session == "chat_c32ff304-28ad-4a7d-a831-31641506b480"
    assert (turn.input_tokens, turn.output_tokens, turn.cost_usd) == (1115, 101, 0.00240375)
    assert (turn.latency_ms, turn.model) == (5009, "gpt-5")
    assert (turn.feedback, turn.passages) == (None, None)


def test_spans_that_come_one_file_at_a_time_end_in_the_same_turn(shop):
    lines = gzip.decompress((EXPORTS / "agent.openinference.jsonl.gz").read_bytes()).splitlines()
    for at, part in enumerate((lines[:1], lines[1:5], lines[5:])):
        (shop.root / f"traces/{at}.jsonl").write_bytes(b"\n".join(part))
        _, piecemeal = read(shop)
    shutil.rmtree(shop.root / ".evals")
    assert piecemeal == read(shop)[1]


def test_langfuses_bucket_export_with_its_scores_in_another_file(shop):
    shared = {"trace_id": "t", "start_time": AT, "end_time": LATER, "session_id": "s"}
    rows = [
        {"id": "a", "type": "SPAN", "input": '{"query": "Refund?"}', "output": '"In a week."'},
        {"id": "b", "type": "RETRIEVER", "output": json.dumps([PAGES["returns"]]), "input": None},
    ]
    rows = [shared | row | {"parent_observation_id": "a" * (row["id"] == "b")} for row in rows]
    pq.write_table(pa.Table.from_pylist(rows), shop.root / "traces/observations.parquet")
    shop.write("traces/scores.csv", "trace_id,name,value,source\nt,user-feedback,0,API\n")
    turn = read(shop)[1]["t"]
    assert (turn.question, turn.answer, turn.feedback) == ("Refund?", "In a week.", 0)
    assert (turn.passages[0].source_id, turn.latency_ms, turn.session) == ("returns", 2000, "s")


def test_feedback_that_names_only_a_span_waits_for_it(shop):
    append(shop, "a.jsonl", {"run_id": "child", "key": "user_score", "score": 0, "comment": "No."})
    assert not read(shop)[1]
    run = {"trace_id": "root", "start_time": AT, "session_id": "project"}
    said = {"inputs": {"question": "Refund?"}, "outputs": {"answer": "Soon."}}
    append(
        shop,
        "b.jsonl",
        run | said | {"id": "root", "run_type": "chain", "extra": {"metadata": {"thread_id": 7}}},
        run | {"id": "child", "run_type": "llm", "parent_run_id": "root"},
    )
    turn = read(shop)[1]["root"]
    assert (turn.feedback, turn.comment, turn.session) == (0, "No.", "7")
    append(shop, "a.jsonl", {"run_id": "root", "key": "thumbs", "score": 1})
    assert read(shop)[1]["root"].feedback == 1


def otlp(*spans):
    listed = [
        {
            "traceId": "ab" * 16,
            "spanId": f"{at:016x}",
            "parentSpanId": f"{1:016x}" * (at > 1),
            "startTimeUnixNano": str((1_772_452_800 + at) * 10**9),
            "endTimeUnixNano": str((1_772_452_801 + at) * 10**9),
            "attributes": [{"key": k, "value": {"stringValue": v}} for k, v in own.items()],
        }
        for at, own in enumerate(spans, 1)
    ]
    return {"resourceSpans": [{"scopeSpans": [{"spans": listed}]}]}


def test_under_an_empty_root_the_question_is_the_searchs_and_the_passages_the_rerankers(shop):
    kind = "openinference.span.kind"
    spans = otlp(
        {"http.route": "/ask"},
        {"input.value": "prompt-name", "output.value": "You are a bot."},
        {kind: "RETRIEVER", "input.value": "Refund?", "output.value": '[{"id": "delivery"}]'},
        {kind: "RERANKER", "reranker.output_documents.0.document.id": "returns"},
        {
            "llm.request.type": "chat",
            "gen_ai.prompt.0.role": "user",
            "gen_ai.prompt.0.content": "Context: pages. Question: Refund?",
            "gen_ai.completion.0.role": "assistant",
            "gen_ai.completion.0.content": "In a week.",
        },
    )
    append(shop, "a.jsonl", spans)
    [turn] = read(shop)[1].values()
    assert (turn.question, turn.answer) == ("Refund?", "In a week.")
    assert turn.passages == [("returns", PAGES["returns"], None)]


def test_a_trace_that_failed_has_an_error_and_no_answer_and_a_damaged_span_is_named(shop):
    spans = otlp({"input.value": "Refund?"}, {"output.value": "A rewritten query"}, {})
    root, _, broken = spans["resourceSpans"][0]["scopeSpans"][0]["spans"]
    root["status"], broken["attributes"] = {"code": 2, "message": "Timeout"}, 7
    append(shop, "a.jsonl", spans)
    found, turns = read(shop)
    assert [(t.answer, t.error, t.refused) for t in turns.values()] == [(None, "Timeout", False)]
    assert found.intake.named == ["traces/a.jsonl, line 1: a part of it has the wrong shape."]


def test_a_flat_log_in_each_container_and_spelling(shop):
    shop.write(
        "traces/a.csv",
        """
        Export of March
        Request ID;Created At;User Query;Response;Sources;Thumbs;Latency (ms)
        csv;2026-03-02 13:00:00+01:00;Refund?;In a week.;returns.md|delivery;down;120
        """,
    )
    same = {"question": "Refund?", "answer": "In a week.", "latency_ms": 120}
    texts = [f"Returns\n\n{PAGES['returns']}", PAGES["delivery"]]
    row = same | {"id": "parquet", "ts": 1_772_452_800_000, "contexts": texts, "rating": -1}
    pq.write_table(pa.Table.from_pylist([row]), shop.root / "traces/b.parquet")
    listed = [{"source": "/srv/corpus/returns.md"}, {"id": "7f3a-1", "text": PAGES["delivery"]}]
    shop.write("traces/c.json", json.dumps([record("json", retrieved=listed, liked=False, **same)]))
    said = [{"role": "user", "content": "Refund?"}, {"role": "assistant", "content": "In a week."}]
    chat = {"id": "gz", "time": AT, "messages": said, "feedback": {"score": 0}}
    chat |= {"metadata": {"duration_ms": 120, "sources": ["returns", "delivery"]}}
    (shop.root / "traces/d.log.gz").write_bytes(gzip.compress(json.dumps(chat).encode()))
    _, turns = read(shop)
    assert turns.keys() == {"csv", "parquet", "json", "gz"}
    for turn in turns.values():
        assert (turn.question, turn.answer, turn.latency_ms) == (*same.values(),)
        assert (turn.asked_at.isoformat(), turn.disliked) == ("2026-03-02T12:00:00+00:00", True)
        assert [hit.source_id for hit in turn.passages] == ["returns", "delivery"]


def test_empty_and_odd_cells_of_a_table(shop):
    rows = "a,Refund?,,,false,1.2 s,\nb,,Soon.,,,,down\nc,Refund?,,,Timeout,,"
    shop.write("traces/a.csv", f"id,question,answer,sources,error,latency_ms,thumbs\n{rows}")
    found = shop.cli("traffic", "--json").json
    assert found["damaged"]["records"][0].startswith("traces/a.csv, row 3: it has no question")
    assert "latency_ms that is no plain number" in found["notes"][0]
    assert [(t.answer, t.refused, t.error, t.passages) for t in read(shop)[1].values()] == [
        ("", True, None, []),
        (None, False, "Timeout", []),
    ]


def test_a_logs_messages_give_the_tool_calls_of_its_last_question():
    def exchange(tool):
        result = {"type": "tool_result", "tool_use_id": tool, "content": "Five years."}
        return [
            {"role": "user", "content": "Warranty?"},
            {"role": "assistant", "content": [{"type": "tool_use", "id": tool, "name": tool}]},
            {"role": "user", "content": [result]},
            {"role": "assistant", "content": "Five years."},
        ]

    [step] = Log({}).steps({"messages": [*exchange("earlier"), *exchange("search")]}, 1)
    assert [(call.name, call.result) for call in step.calls] == [("search", "Five years.")]


def test_compressed_and_framed_files(shop):
    def packed(value):
        return pa.compress(json.dumps(value).encode(), "zstd", asbytes=True)

    message = packed(otlp({"input.value": "Refund?", "output.value": "Soon."}))
    (shop.root / "traces/a.json").write_bytes(len(message).to_bytes(4, "big") + message + b"\0\0")
    (shop.root / "traces/b.jsonl.zst").write_bytes(packed(record("b")))
    found, turns = read(shop)
    assert turns.keys() == {"ab" * 16, "b"}
    assert found.intake.named == ["traces/a.json, message 2: it is cut short."]


def test_a_log_with_no_known_column_says_how_to_name_it_and_is_then_read(shop):
    append(shop, "a.jsonl", {"req": {"frage": "Refund?"}, "answer": "Soon."})
    done = shop.cli("traffic")
    assert done.code == 64
    assert "traces/a.jsonl, line 1: it has no question among its keys (req, answer)" in done.err
    write_shop(shop, traffic={"path": "traces", "columns": {"question": "req.frage"}})
    assert [turn.question for turn in read(shop)[1].values()] == ["Refund?"]


@pytest.mark.parametrize(
    ("value", "highest", "expected"),
    [
        ("thumbs_down", 1, 0),
        ("👍", 1, 1),
        (True, 5, 1),
        (-1, 1, 0),
        (1, 1, 1),
        (1, 4, 0),
        ("3", 5, 0.5),
        (8, 10, 0.8),
        ("too slow", 1, None),
    ],
)
def test_a_rating_is_read_on_the_scale_of_its_name(value, highest, expected):
    assert share(rating("rating", value), {"rating": highest}) == expected


@pytest.mark.parametrize(("name", "source"), [("toxicity", "API"), ("helpfulness", "EVAL")])
def test_a_programs_score_is_no_feedback(name, source):
    assert feedback_steps("t", None, name, 0, source=source) == []


@pytest.mark.parametrize(
    "answer",
    [
        "Within 30 days. I don't know more.",
        "Sorry! I don't know.",
        "Thanks for asking. The documents do not say.",
        "Dr. Lee is not mentioned in the documents.",
        "It seems easy.</think>I don't know.",
        "According to fares.md: [1].\nI don't know.",
        "抱歉。我不知道。",
        "",
    ],
)
def test_the_quick_test_of_a_refusal_agrees_with_the_full_reading(answer):
    assert declines(answer) == parsed(answer).abstains


@pytest.mark.parametrize("time", ["01/02/2026", "soon", 12, "9999-01-01", True])
def test_a_time_is_not_guessed(time):
    with pytest.raises(RecordError):
        seconds(time)


@pytest.mark.parametrize(
    "output",
    [
        {"content": [{"type": "thinking", "text": "Hm."}, {"type": "text", "text": "Yes."}]}
        | {"role": "assistant"},
        {"choices": [{"message": {"role": "assistant", "content": "Yes."}}]},
        json.dumps(json.dumps({"result": "Yes.", "query": "Is it?"})),
        "{'answer': 'Yes.'}",
    ],
)
def test_the_answer_is_found_in_each_wrapping(output):
    assert payloads.answered(output) == "Yes."
