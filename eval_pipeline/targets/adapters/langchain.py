"""LangChain's Runnables: chains, retrievers, chat models, and LangGraph's graphs and agents.

LangChain is no dependency of ours. This file is imported only for an object that comes from it.
"""

import json
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any
from uuid import UUID, uuid4

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.documents import Document
from langchain_core.messages import BaseMessage, convert_to_messages
from langchain_core.outputs import LLMResult
from langchain_core.runnables import Runnable, RunnableConfig

from ...errors import InputError, some
from ...runtime.calls import CallError
from .caller import HISTORY_KEYS, Caller, Query, own_vars, question_keys
from .langchain_inputs import context_of, context_schema, input_schema
from .langchain_memory import remembering
from .objects import as_json, is_a
from .returned import Observed

Input = Callable[[Query], Any]

_CONVERSATION_KEYS = ("session_id", "thread_id", "conversation_id")
_USAGE = ("input_tokens", "output_tokens")


class _Observer(BaseCallbackHandler):
    """What a chain retrieves and uses, which most chains do not return."""

    run_inline = True

    def __init__(self) -> None:
        self.found: dict[str, Any] = {}
        self._within_a_retriever: set[UUID | None] = set()
        self._calls: dict[UUID | None, dict[str, Any]] = {}
        self._retrieving: set[UUID | None] = set()

    def on_retriever_start(self, *_: Any, run_id: UUID, **others: Any) -> None:
        self._within_a_retriever.add(run_id)
        self._retrieving.add(others.get("parent_run_id"))

    def on_chain_start(
        self, *_: Any, run_id: UUID, parent_run_id: UUID | None = None, **others: Any
    ) -> None:
        if parent_run_id in self._within_a_retriever:
            self._within_a_retriever.add(run_id)

    def on_retriever_end(
        self, documents: Sequence[Document], *, parent_run_id: UUID | None = None, **others: Any
    ) -> None:
        """A retriever inside another, as under a reranker, gives only candidates."""
        if parent_run_id not in self._within_a_retriever:
            kept = self.found.setdefault("retrieved", [])
            kept += [each for each in documents if each not in kept]

    def on_tool_start(
        self, serialized: dict[str, Any], input_str: str, *, inputs: Any = None, **others: Any
    ) -> None:
        arguments = json.loads(as_json(input_str if inputs is None else inputs))
        call = {"name": serialized["name"], "arguments": arguments}
        self.found.setdefault("tool_calls", []).append(call)
        self._calls[others.get("run_id")] = call

    def on_tool_end(self, output: Any, *, run_id: UUID, **others: Any) -> None:
        """A tool that retrieves has told its passages, which are not kept twice."""
        result = getattr(output, "content", output)
        if run_id not in self._retrieving and not getattr(output, "artifact", None):
            self._calls[run_id]["result"] = result if isinstance(result, str) else as_json(result)

    def on_llm_end(self, response: LLMResult, **others: Any) -> None:
        for first, *_ in filter(None, response.generations):
            usage = getattr(getattr(first, "message", None), "usage_metadata", None)
            for key in _USAGE if usage else ():
                self.found[key] = self.found.get(key, 0) + (usage or {})[key]


def runnable(chain: Runnable[Any, Any], subject: str, variables: Collection[str]) -> Caller:
    remembers = remembering(chain, []) is not chain
    given, no_history = _input(chain, subject, variables, remembers=remembers)
    schema, is_async = context_schema(chain), False
    has_tools = bool(getattr(chain, "tools", None)) or "tools" in getattr(chain, "nodes", ())

    def observing() -> _Observer:
        """An agent that calls no tool reports that, which is not the same as reporting nothing."""
        observer = _Observer()
        if has_tools:
            observer.found["tool_calls"] = []
        return observer

    @contextmanager
    def in_context(case: Query) -> Iterator[dict[str, Any]]:
        context, lacking = context_of(schema, case)
        try:
            yield context
        except (AttributeError, KeyError) as error:
            if lacking and any(f"'{name}'" in str(error) for name in ("NoneType", *lacking)):
                raise CallError(
                    f"the graph's context needs {some(lacking)}. Give that under the case's vars."
                ) from error
            raise

    async def awaited(own: Runnable[Any, Any], case: Query) -> Observed:
        observer = observing()
        with in_context(case) as context:
            value = await own.ainvoke(given(case), _config(observer), **context)
        return Observed(value, observer.found)

    def call(case: Query) -> Any:
        nonlocal is_async
        own, observer = remembering(chain, _earlier(case)) if remembers else chain, observing()
        if not is_async:
            try:
                with in_context(case) as context:
                    value = own.invoke(given(case), _config(observer), **context)
                return Observed(value, observer.found)
            except (TypeError, NotImplementedError) as error:
                if "sync" not in str(error).lower():  # It has a part that can only be awaited.
                    raise
                is_async = True
        return awaited(own, case)

    return Caller(call, None if remembers else no_history)


def _config(observer: _Observer) -> RunnableConfig:
    """Each call is a conversation of its own, so a checkpointer has nothing of another."""
    keys = dict.fromkeys(_CONVERSATION_KEYS, str(uuid4()))
    return {"callbacks": [observer], "configurable": keys}


def _earlier(case: Query) -> list[BaseMessage]:
    return convert_to_messages(case.messages[:-1])


def _input(
    chain: Any, subject: str, variables: Collection[str], *, remembers: bool
) -> tuple[Input, str | None]:
    """How a case becomes its input, going by its schema; and why that has no history, if so."""
    schema = input_schema(chain)
    fields: Mapping[str, Any] = schema.get("properties", {})
    if remembers and not fields:
        return lambda case: case.question, None
    if not fields and schema.get("type") != "object":
        if any(each.get("type") == "array" for each in (schema, *schema.get("anyOf", ()))):
            return lambda case: convert_to_messages(case.messages), None
        return lambda case: case.question, "its input is the question alone"

    histories = [
        name
        for name, field in fields.items()
        if name in (*HISTORY_KEYS, "messages")
        or ("history" in name and not remembers)
        # A MessagesPlaceholder may have any name.
        or "HumanMessage" in str(field.get("items"))
    ]
    unfilled = [name for name in fields if name not in (*histories, *variables, "context")]
    asked = question_keys(fields, () if "messages" in fields else unfilled)
    if fields and not asked and "messages" not in fields:
        raise InputError(
            f"{subject} takes {some([*fields], 10)}, and it is unclear which is the question. "
            "Give the others under each case's vars, or name a function that calls it."
        )
    # A function of a dict may read any key.
    asked = asked if fields else ["question", "input", "query"]
    histories = histories if fields else ["history", "chat_history"]

    def given(case: Query) -> dict[str, Any]:
        values = own_vars(case, fields)
        transcript = "\n".join(f"{each['role']}: {each['content']}" for each in case.history)
        for name in histories:
            is_text = fields.get(name, {}).get("type") == "string"
            values[name] = transcript if is_text else _earlier(case)
        # In a graph's state the messages are the input, and another key may only be filled later.
        if not asked or ("messages" in fields and is_a(chain, "langgraph", "Pregel")):
            said = case.messages[-1:] if remembers else case.messages
            values["messages"] = convert_to_messages(said)
        return values | dict.fromkeys(asked, case.question)

    return given, None if histories else "it has no input such as chat_history or messages"
