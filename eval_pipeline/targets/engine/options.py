"""The settings of `type: llamaindex`."""

from typing import Annotated, Literal, Self

from pydantic import (
    Field,
    PlainSerializer,
    PlainValidator,
    SerializationInfo,
    ValidationInfo,
    model_validator,
)

from eval_pipeline.errors import suggestion
from eval_pipeline.options import InputPath, Integer, Options, problem_at
from eval_pipeline.targets.code import Code

PACKAGES = ("llama-index-core", "bm25s", "pystemmer", "numpy", "regex")
"""What the engine computes with. Their versions are inputs of every run."""

DEFAULT_PROMPT = """\
Answer the question from the sources below, and cite each source you use by its id, in square
brackets. If the sources do not hold the answer, say that the documents do not cover it.

{context_str}

Question: {query_str}
Answer:
"""


def _parse_model(value: object, info: ValidationInfo) -> Literal["extractive"] | Code:
    if value == "extractive":
        return "extractive"
    if code := Code.parse(value, info):
        return code
    raise ValueError(
        f'"{value}" is not a model.'
        + (suggestion(str(value), ["extractive"]) or " Use extractive, or file.py:function.")
    )


def _dump_model(model: str | Code, info: SerializationInfo) -> str:
    return model.dump(info) if isinstance(model, Code) else model


Model = Annotated[
    Literal["extractive"] | Code, PlainValidator(_parse_model), PlainSerializer(_dump_model)
]


class EngineOptions(Options):
    type: Literal["llamaindex"] = "llamaindex"
    prompt: InputPath | None = None
    retriever: Literal["bm25", "vector", "hybrid"] = "bm25"
    embedding: Literal["hash"] = "hash"
    min_word_length: Integer = Field(default=1, ge=1)
    chunk_size: Integer = Field(default=256, ge=8)
    chunk_overlap: Integer = Field(default=32, ge=0)
    top_k: Integer = Field(default=3, ge=1)
    llm: Model = "extractive"

    @model_validator(mode="after")
    def _overlap_fits(self) -> Self:
        if self.chunk_overlap >= self.chunk_size:
            raise problem_at(
                "chunk_overlap",
                f"{self.chunk_overlap} must be less than chunk_size, which is {self.chunk_size}.",
            )
        return self

    @property
    def uses_terms(self) -> bool:
        return self.retriever != "vector"

    @property
    def uses_vectors(self) -> bool:
        return self.retriever != "bm25"
