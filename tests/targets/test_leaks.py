"""A leak beside the scored passages is seen in the same reply of every kind of target."""

import csv
import json

import pytest
from scoring import score
from servers import running_server

from eval_pipeline.datasets.cases import Case
from eval_pipeline.targets.adapters.returned import as_fields
from eval_pipeline.targets.http.target import HttpTarget
from eval_pipeline.targets.recorded import RecordedTarget
from eval_pipeline.targets.reply import Reply
from eval_pipeline.targets.setup import Setup

CASE = Case(id="a", question="Price?")
SETUP = Setup([CASE], None, [], None, [], None)
SECRET = "Borealis pays a third less for each seat until the end of next spring."
PAGES = {"acme/terms": "A seat costs £40.", "borealis/terms": SECRET}
CLEAN = {"answer": "It costs £40.", "retrieved": [{"id": "acme/terms"}]}


def transcript(result):
    call = {"id": "1", "function": {"name": "search", "arguments": "{}"}}
    return [
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": result},
    ]


LEAKS = [
    {"messages": transcript('[{"source": "borealis/terms"}]')},
    {"messages": transcript(SECRET)},
    {"tool_calls": [{"name": "search", "result": SECRET}]},
    {"sources": ["acme/terms", "borealis/terms"]},
    {"sources": [{"title": "Terms", "url": "borealis/terms"}]},
    {"documents": [{"id": "chunk-7", "metadata": {"source": "borealis/terms"}}]},
    {"context": [SECRET]},
]


@pytest.fixture(scope="module")
def service():
    with running_server() as server:

        def ask(sent, headers=(), **paths):
            server.reply = lambda request: (200, sent, dict(headers))
            paths = {"answer": "answer", "sources": "retrieved[].id"} | paths
            with HttpTarget(url=server.url, body="{{question}}", **paths).open(SETUP) as put:
                return put(CASE)

        yield ask


def recorded(path, data, **columns):
    row = {"id": "a", **data}
    with path.open("w", encoding="utf-8", newline="") as file:
        if path.suffix == ".csv":
            cells = [each if isinstance(each, str) else json.dumps(each) for each in row.values()]
            csv.writer(file).writerows([row, cells])
        else:
            json.dump(row, file)
    with RecordedTarget.model_construct(file=path, columns=columns).open(SETUP) as put:
        return put(CASE)


def leak(reply):
    ids, labels = [each.id for each in reply.retrieved], {"forbidden_sources": ["borealis/*"]}
    found = score("forbidden_sources", "", ids, PAGES, reply.model_dump(), **labels)
    assert found.passed is not None
    return found.reason


@pytest.mark.parametrize("beside", [{}, {"sources": ["acme/terms"], "context": [1, 2]}, *LEAKS])
def test_every_target_shows_the_same_leak(service, tmp_path, beside):
    data = CLEAN | beside
    events = "".join(f"event: {key}\ndata: {json.dumps(data[key])}\n\n" for key in data)
    replies = [
        Reply.of(as_fields(data, 0)),
        service(data),
        service(events.encode(), {"Content-Type": "text/event-stream"}),
        recorded(tmp_path / "log.jsonl", data),
        recorded(tmp_path / "log.csv", data),
    ]
    expected = "retrieved borealis/terms" if beside in LEAKS else None
    assert [*map(leak, replies)] == [expected] * len(replies)


@pytest.mark.parametrize("beside", [LEAKS[0], {"sources": [{"ref": "borealis/terms"}]}])
def test_usual_keys_are_read_beside_fields_of_other_names(service, tmp_path, beside):
    data = {"data": {"reply": "So.", "hits": [{"ref": "acme/terms"}], **beside}}
    assert leak(service(data, answer="data.reply", sources="data.hits[].ref || `[]`"))
    columns = {"answer": "data.reply", "retrieved": "data.hits[*].ref"}
    assert leak(recorded(tmp_path / "log.jsonl", data, **columns))


@pytest.mark.parametrize(
    ("key", "value"), [("messages", transcript(SECRET)), ("other_passages", ["borealis/terms"])]
)
def test_the_suite_may_name_where_they_are(service, tmp_path, key, value):
    data = CLEAN | {"trail": value}
    assert leak(service(data, **{key: "trail"}))
    assert leak(recorded(tmp_path / "log.csv", data, **{key: "trail"}))


def test_what_is_scored_is_not_kept_twice_and_odd_values_do_no_harm(service):
    odd = {"tool_calls": 3, "messages": "none", "docs": {"count": 2}, "citations": [1, None]}
    hits = [{"id": "chunk-7", "ref": "acme/terms", "text": "A seat costs £40."}]
    reply = service({"answer": "So.", "sources": hits, **odd}, sources="sources[].ref")
    assert (reply.other_passages, reply.tool_calls) == (None, None)
