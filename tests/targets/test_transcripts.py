"""Tool calls and further passages are read whatever other keys a reply has."""

import pytest
from langchain_core.documents import Document
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage, messages_to_dict

from eval_pipeline.targets.adapters.returned import Observed, as_fields
from eval_pipeline.targets.reply import Reply

CALL = {"id": "1", "name": "delete_user", "args": {"who": 7}}
ASKING = [HumanMessage("Close it."), AIMessage("", tool_calls=[CALL])]
LANGCHAIN = [*ASKING, ToolMessage("Gone.", tool_call_id="1"), AIMessage("Done.")]
FUNCTION = {"name": "delete_user", "arguments": '{"who": 7}'}
USE = {"type": "tool_use", "id": "1", "name": "delete_user", "input": {"who": 7}}
RESULT = {"type": "tool_result", "tool_use_id": "1", "content": [{"type": "text", "text": "Gone."}]}
FORMS = [
    LANGCHAIN,
    messages_to_dict(LANGCHAIN),
    [AIMessage([USE], tool_calls=[CALL]), *LANGCHAIN[2:]],
    [
        {"role": "assistant", "tool_calls": [{"id": "1", "function": FUNCTION}]},
        {"role": "tool", "tool_call_id": "1", "content": "Gone."},
    ],
    [{"role": "assistant", "content": [USE]}, {"role": "user", "content": [RESULT]}],
    [
        {"type": "function_call", "call_id": "1", **FUNCTION},
        {"type": "function_call_output", "call_id": "1", "output": "Gone."},
    ],
]


def read(value):
    return Reply.of(as_fields(value, 0))


def calls(value):
    return [(call.name, call.result) for call in read(value).tool_calls]


@pytest.mark.parametrize("messages", FORMS)
def test_calls_are_read_from_messages(messages):
    [call] = read({"answer": "Done.", "messages": messages}).tool_calls
    assert (call.name, call.arguments, call.result) == ("delete_user", {"who": 7}, "Gone.")


@pytest.mark.parametrize(
    "beside", [{}, {"retrieved": ["a"]}, {"tool_calls": []}, {"tool_calls": ["delete_user"]}]
)
def test_a_call_counts_once_whatever_stands_beside_the_messages(beside):
    assert calls({"messages": LANGCHAIN} | beside) == [("delete_user", "Gone.")]


def test_a_call_that_was_also_observed_counts_once():
    seen = {"tool_calls": [{"name": "search"}, {"name": "delete_user", "result": "Gone."}]}
    found = calls(Observed({"messages": LANGCHAIN}, seen))
    assert found == [("search", None), ("delete_user", "Gone.")]


def test_calls_that_share_an_id_each_count():
    assert len(calls({"messages": LANGCHAIN * 3})) == 3


def test_messages_without_calls_do_not_say_that_none_was_made():
    assert read({"messages": [AIMessage("Done.")]}).tool_calls is None


def test_an_artifact_is_not_hidden_by_another_list_of_passages():
    page = Document("A third off.", metadata={"source": "globex/pricing"})
    messages = [*ASKING, ToolMessage("Found.", tool_call_id="1", artifact=[page]), AIMessage("So.")]
    assert "globex/pricing" in calls({"messages": messages, "retrieved": ["a"]})[0][1]


@pytest.mark.parametrize("key", ["sources", "source_documents", "context"])
@pytest.mark.parametrize("item", ["globex/pricing", {"source": "globex/pricing"}])
def test_passages_beside_the_retrieved_ones_are_kept_apart(key, item):
    reply = read({"answer": "So.", "retrieved": ["a"], key: [item]})
    assert [each.id for each in reply.retrieved] == ["a"] and key not in reply.unread
    assert [each.id for each in reply.other_passages] == ["globex/pricing"]
