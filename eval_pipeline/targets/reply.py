"""One reply of any target, in one shape."""

import json
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from numbers import Integral
from pathlib import PurePath
from typing import Annotated, Any, NamedTuple
from uuid import UUID

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, JsonValue, ValidationError

from eval_pipeline.files.written import as_text
from eval_pipeline.options import Options, explain
from eval_pipeline.runtime.calls import CallError
from eval_pipeline.targets.adapters.passages import (
    MAX_REPLY_BYTES,
    first_of,
    is_passage,
    passage_fields,
    too_large,
)


def _storable(value: object) -> object:
    """Half of a surrogate pair, which a cut-off stream can leave, becomes a question mark."""
    text = str(value) if isinstance(value, PurePath | UUID | Integral) else as_text(value)
    return text.encode(errors="replace").decode() if isinstance(text, str) else text


def _listed(value: object) -> object:
    return [value] if isinstance(value, str | Mapping | Integral) else value


Words = Annotated[str, BeforeValidator(_storable)]
Amount = Annotated[float, Field(ge=0)]
Count = Annotated[int, Field(ge=0, lt=2**62)]


class _Part(Options):
    model_config = ConfigDict(extra="ignore")


class Passage(_Part):
    id: Words | None = None
    text: Words | None = None
    chunk_id: Words | None = None
    score: Annotated[
        float | None,
        Field(allow_inf_nan=True),
        AfterValidator(lambda score: score if score is None or math.isfinite(score) else None),
    ] = None


def _passage(item: Any) -> Any:
    if isinstance(item, Mapping) and item and not is_passage(item):
        raise ValueError(f'needs "id" or "text"; its keys are {", ".join(map(str, item))}.')
    return item if isinstance(item, Passage) else passage_fields(item)


class ToolCall(_Part):
    name: Words
    arguments: JsonValue = None
    result: Words | None = None
    """What the tool returned, as text."""


def _tool_call(call: Any) -> Any:
    """From a name, or a mapping as OpenAI, Anthropic or deepeval write it."""
    if not isinstance(call, Mapping):
        return {"name": call} if isinstance(call, str) else call
    call = call["function"] if isinstance(call.get("function"), Mapping) else call
    arguments = first_of(
        call, ("arguments", "args", "input", "input_parameters", "inputParameters")
    )
    if isinstance(arguments, str):
        with suppress(ValueError, RecursionError):
            arguments = json.loads(arguments)
    result = first_of(call, ("result", "output"))
    if not isinstance(result, str | None):
        result = json.dumps(result, ensure_ascii=False, default=str)
    return {"name": first_of(call, ("name", "tool")), "arguments": arguments, "result": result}


class VerifiedClaim(_Part):
    text: Words | None = None
    supported: bool


def _as_passages(value: object) -> object:
    return [{"text": value}] if isinstance(value, str) else value


def _name_or_none(value: object) -> object:
    """An app's state may hold the model itself under that key."""
    return value if isinstance(value, str) else None


Passages = Annotated[
    list[Annotated[Passage, BeforeValidator(_passage)]] | None, BeforeValidator(_listed)
]


class Reply(_Part):
    model_config = ConfigDict(frozen=False)

    answer: Words | None = None
    retrieved: Passages = None
    reranked: Passages = None
    prompt_context: Annotated[Passages, BeforeValidator(_as_passages)] = None
    other_passages: Passages = None
    """What it lists beside `retrieved`, such as under `sources`. Only a leak counts in these."""
    abstained: bool | None = None
    task_success: bool | None = None
    verified_claims: list[VerifiedClaim] | None = None
    sparse: bool | None = None
    citations: Annotated[list[Words] | None, BeforeValidator(_listed)] = None
    tool_calls: Annotated[
        list[Annotated[ToolCall, BeforeValidator(_tool_call)]] | None, BeforeValidator(_listed)
    ] = None
    input_tokens: Count | None = None
    output_tokens: Count | None = None
    total_tokens: Count | None = None
    cost_usd: Amount | None = None
    latency_ms: Amount | None = None
    latencies: dict[str, Amount] | None = None
    version: Words | None = None
    model: Annotated[Words | None, BeforeValidator(_name_or_none)] = None
    """The model that wrote the answer, as it names itself."""
    unread: list[Words] | None = None
    """The keys that the user's code returned, and that nothing reads."""
    ended: bool | None = None
    """Of a stream: whether it had an event that marks its end."""

    @classmethod
    def of(cls, fields: Mapping[str, Any]) -> "Reply":
        try:
            reply = cls.model_validate(fields)
        except ValidationError as error:
            raise CallError(next(explain(error, cls, fields, "the reply"))) from error
        named = reply.retrieved, reply.reranked, reply.prompt_context, reply.other_passages
        lists = filter(None, named)
        size = len(reply.answer or "") + sum(len(p.text or "") for each in lists for p in each)
        if size > MAX_REPLY_BYTES:
            raise too_large()
        return reply


class Asked(NamedTuple):
    """What came of putting one sample of a case to the target."""

    case_id: str
    sample: int
    reply: Reply | None
    error: str | None = None
    attempts: int = 1
    model: str | None = None
    """The model that answered, as it names itself."""
    hidden: str | None = None
    """If the reply held secrets: their `Hidden`, as JSON."""

    @property
    def key(self) -> tuple[str, int]:
        return self.case_id, self.sample


def without_cut_streams(results: Sequence[Asked]) -> Sequence[Asked]:
    """If the service marks the end of some streams, one without that mark was cut: an error."""
    if not any(result.reply and result.reply.ended for result in results):
        return results
    error = unclosed("others have")
    return [
        each._replace(reply=None, error=error) if each.reply and each.reply.ended is False else each
        for each in results
    ]


def unclosed(which: str) -> str:
    """Word the error of a stream that lacks a closing event, where `which` streams had one."""
    return (
        f"the stream was cut: it lacks the closing event that {which}. If the service does not "
        "always send one, write done: '@' in the target."
    )


def paired(sources: Any, **others: Any) -> Any:
    """Parallel lists (`text`, `score`) as one list of passages, in which `sources` are the ids."""
    columns = {
        key: _listed(values)
        for key, values in {"id": sources, **others}.items()
        if values is not None
    }
    if not columns.keys() - {"id"}:
        return sources
    lists = {
        key: values if isinstance(values, list) else [values] for key, values in columns.items()
    }
    if len({len(values) for values in lists.values()}) > 1:
        counts = " and ".join(f"{len(values)} {key}s" for key, values in lists.items())
        raise CallError(f"the reply has {counts}, so they cannot be paired.")
    rows = (dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True))
    return [
        {**row, "id": None, **row["id"]} if isinstance(row.get("id"), Mapping) else row
        for row in rows
    ]
