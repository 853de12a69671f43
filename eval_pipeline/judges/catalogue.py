"""The kinds of judge. One that has no keyword here is a hosted model."""

from typing import Annotated

from pydantic import PlainSerializer, PlainValidator

from eval_pipeline.judges.base import JudgeChoice
from eval_pipeline.judges.model import JudgeOptions
from eval_pipeline.judges.offline.choice import OfflineChoice
from eval_pipeline.messages.errors import suggestion

JUDGE_TYPES: dict[str, type[JudgeChoice]] = {kind.keyword: kind for kind in (OfflineChoice,)}


def parse_judge(value: object) -> JudgeChoice:
    if isinstance(value, str) and value in JUDGE_TYPES:
        return JUDGE_TYPES[value]()
    if isinstance(value, str) and (hint := suggestion(value, list(JUDGE_TYPES))):
        raise ValueError(f'"{value}" is not a judge.{hint}')
    return JudgeOptions.parse(value, "".join(f"{keyword}, " for keyword in JUDGE_TYPES))


def judge_type(identity: str) -> type[JudgeChoice]:
    """The kind of judge that a run recorded under this identity."""
    return JUDGE_TYPES.get(identity.partition("/")[0], JudgeOptions)


JudgeOption = Annotated[
    JudgeChoice | JudgeOptions,  # A misspelt key is matched against those of the last one.
    PlainValidator(parse_judge, json_schema_input_type=str | JudgeOptions),
    PlainSerializer(lambda judge, info: judge.dump(info)),
]
