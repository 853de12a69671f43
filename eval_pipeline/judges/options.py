"""How a suite names its judge."""

import json
from typing import Annotated, Any, Literal

from pydantic import Field, PlainSerializer, PlainValidator, SerializationInfo

from eval_pipeline.errors import suggestion
from eval_pipeline.judges import prompts
from eval_pipeline.llm.options import ModelOptions
from eval_pipeline.options import Integer, Number, short_form

OFFLINE_IDENTITY = "offline/1"
"""Raise the number with any change, in `offline` or `text`, that can alter a verdict."""


class JudgeOptions(ModelOptions):
    timeout: Number = Field(default=120, gt=0, le=86_400)
    retries: Integer = Field(default=2, ge=0, le=20)


def parse_judge(value: object) -> Literal["offline"] | JudgeOptions:
    if value == "offline":
        return "offline"
    if isinstance(value, str) and (hint := suggestion(value, ["offline"])):
        raise ValueError(f'"{value}" is not a judge.{hint}')
    return JudgeOptions.parse(value, "offline, ")


def _dump(judge: str | JudgeOptions, info: SerializationInfo) -> str | dict[str, Any]:
    return judge if isinstance(judge, str) else short_form(judge, info)


JudgeChoice = Annotated[
    Literal["offline"] | JudgeOptions,
    PlainValidator(parse_judge, json_schema_input_type=str | JudgeOptions),
    PlainSerializer(_dump),
]


def judge_identity(judge: JudgeChoice) -> str:
    """The endpoint is left out, so that a laptop and CI may reach one model by different routes."""
    if judge == "offline":
        return OFFLINE_IDENTITY
    sampling = f" {json.dumps(judge.sampling, sort_keys=True)}" if judge.sampling else ""
    return f"{judge.model}{sampling} prompts/{prompts.VERSION}"
