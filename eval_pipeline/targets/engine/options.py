"""The settings of `type: llamaindex`."""

from contextlib import AbstractContextManager
from typing import Annotated, ClassVar, Literal, Self

from pydantic import (
    Field,
    PlainSerializer,
    PlainValidator,
    SerializationInfo,
    ValidationInfo,
    model_validator,
)

from eval_pipeline.errors import suggestion
from eval_pipeline.files.text import MAX_PROMPT_BYTES, read_text, shown
from eval_pipeline.notices import notice
from eval_pipeline.options import InputPath, Integer, problem_at
from eval_pipeline.targets.base import Ask, Setup, Target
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
    if ".py" in str(value):
        return Code.parse(value, info)
    raise ValueError(
        f'"{value}" is not a model.'
        + (suggestion(str(value), ["extractive"]) or " Use extractive, or file.py:function.")
    )


def _dump_model(model: str | Code, info: SerializationInfo) -> str:
    return model.dump(info) if isinstance(model, Code) else model


Model = Annotated[
    Literal["extractive"] | Code, PlainValidator(_parse_model), PlainSerializer(_dump_model)
]


class EngineOptions(Target):
    type: Literal["llamaindex"] = "llamaindex"
    prompt: InputPath | None = None
    retriever: Literal["bm25", "vector", "hybrid"] = "bm25"
    embedding: Literal["hash"] = "hash"
    min_word_length: Integer = Field(default=1, ge=1)
    chunk_size: Integer = Field(default=256, ge=8)
    chunk_overlap: Integer = Field(default=32, ge=0)
    top_k: Integer = Field(default=3, ge=1)
    llm: Model = "extractive"

    retrieves_itself: ClassVar[bool] = False
    packages: ClassVar[tuple[str, ...]] = PACKAGES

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

    @property
    def takes_prompt(self) -> bool:
        return True

    @property
    def needs_corpus(self) -> bool:
        return True

    def read_prompt(self) -> str:
        if self.prompt is None:
            return DEFAULT_PROMPT
        text = read_text(self.prompt, MAX_PROMPT_BYTES)
        for variable, meaning in (("{context_str}", "passages"), ("{query_str}", "question")):
            if variable not in text:
                notice(f"{shown(self.prompt)} has no {variable}, so the model sees no {meaning}.")
        return text

    def most_at_once(self, concurrency: int) -> int:
        """The extractive model waits for nothing, so threads would only inflate its latencies."""
        return concurrency if isinstance(self.llm, Code) else 1

    def open(self, setup: Setup) -> AbstractContextManager[Ask]:
        from eval_pipeline.targets.engine.synthesis import synthesizing

        return synthesizing(self.llm, setup)
