"""The suite's key `traffic`: where real traffic is, and how it is read."""

import re
from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainSerializer,
    PlainValidator,
    SerializationInfo,
    ValidationInfo,
)

from eval_pipeline.errors import choices
from eval_pipeline.options import Integer, Options, Text, dump_path, resolve_path
from eval_pipeline.runtime.redaction import without_credentials

_NAMES = {
    "id": "turn_id id request_id message_id interaction_id trace_id run_id question_id query_id",
    "asked_at": "asked_at timestamp time ts created_at datetime start_time started_at created date"
    " day logged_at at",
    "question": "question query user_input user_query user_message user_question input request"
    " inputs prompt message q",
    "messages": "messages",
    "history": "history chat_history conversation_history",
    "answer": "answer response output actual_output reply bot_response assistant_message outputs"
    " completion a",
    "retrieved": "retrieved retrieved_context_ids retrieved_ids source_ids doc_ids sources passages"
    " documents docs retrieved_docs retrieved_documents source_documents retrieved_context chunks",
    "retrieved_texts": "retrieved_texts retrieved_contexts retrieval_context contexts context",
    "tool_calls": "tool_calls tools_called",
    "citations": "citations",
    "error": "error",
    "abstained": "abstained refused",
    "feedback": "feedback user_feedback thumbs thumb thumbs_up rating user_rating stars vote liked"
    " helpful csat feedback_score",
    "comment": "comment feedback_comment feedback_text user_comment",
    "session": "session session_id conversation_id thread_id chat_id",
    "tags": "tags tag tenant tenant_id",
    "user": "user user_id customer_id username",
    "input_tokens": "input_tokens prompt_tokens",
    "output_tokens": "output_tokens completion_tokens",
    "cost_usd": "cost_usd cost total_cost",
    "latency_ms": "latency_ms duration_ms response_time_ms elapsed_ms",
    "model": "model model_name",
    "version": "version app_version release git_sha commit",
}
LOG_COLUMNS = {field: names.split() for field, names in _NAMES.items()}
"""The fields of a flat log, each with the names that its column may have, the likeliest first."""


def has_no_password(address: str) -> str:
    if without_credentials(address) != address:
        raise ValueError("it holds a secret. Put that in a variable, and write ${ITS_NAME} there.")
    return address


def _place(value: object, info: ValidationInfo) -> Path | str:
    """A path need not exist, since a suite also runs where there is no traffic."""
    if isinstance(value, str) and re.match(r"[\w+.-]+(://|::)|.*\$\{", value):
        return has_no_password(str(value))
    return resolve_path(value, info)


def _dump_place(place: Path | str, info: SerializationInfo) -> str:
    return dump_path(place, info) if isinstance(place, Path) else place


def _known_fields(columns: dict[str, str | None]) -> dict[str, str | None]:
    for field in columns.keys() - LOG_COLUMNS.keys():
        raise ValueError(f'"{field}" is not a field of a log.{choices(field, [*LOG_COLUMNS])}')
    return columns


class Traffic(Options):
    path: Annotated[
        Path | str, PlainValidator(_place, json_schema_input_type=str), PlainSerializer(_dump_place)
    ]
    """A file or a folder, or else an address of fsspec."""
    columns: Annotated[dict[str, Text | None], AfterValidator(_known_fields)] = Field(
        default_factory=dict
    )
    mask: bool = True
    sample: Integer = Field(default=100, ge=0)
    """So many turns of a day go to a judge that is slow or paid."""


def _long_form(value: Any) -> Any:
    return {"path": value} if isinstance(value, str | Path) else value


TrafficOption = Annotated[
    Traffic | None, BeforeValidator(_long_form, json_schema_input_type=str | Traffic | None)
]
