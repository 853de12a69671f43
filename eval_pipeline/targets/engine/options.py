"""The settings of `type: llamaindex`."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import ClassVar, Literal, Self

from pydantic import Field, model_validator

from eval_pipeline.files.text import MAX_PROMPT_BYTES, read_text, shown
from eval_pipeline.llm.cost_kinds import Cost
from eval_pipeline.messages.notices import notice
from eval_pipeline.options import InputPath, Integer, problem_at
from eval_pipeline.runtime.garbage import no_collection
from eval_pipeline.targets.base import Ask, Stage, Target, smaller_than
from eval_pipeline.targets.code import Code
from eval_pipeline.targets.engine.choices import Embedding, HostedLlm, Llm, OnnxOptions
from eval_pipeline.targets.engine.recipes import ONNX_PACKAGES, PACKAGES
from eval_pipeline.targets.reply import Asked
from eval_pipeline.targets.reply_rows import answer_row
from eval_pipeline.targets.rows import Answer, Retrieval, by_case
from eval_pipeline.targets.setup import Setup

_ALWAYS = ("settings", "dependencies")

DEFAULT_PROMPT = """\
Answer the question from the sources below, and cite each source you use by its id, in square
brackets. If the sources do not hold the answer, say that the documents do not cover it.

{context_str}

Question: {query_str}
Answer:
"""


class EngineOptions(Target):
    type: Literal["llamaindex"] = "llamaindex"
    prompt: InputPath | None = None
    retriever: Literal["bm25", "vector", "hybrid"] = "bm25"
    embedding: Embedding = "hash"
    min_word_length: Integer = Field(default=1, ge=1)
    chunk_size: Integer = Field(default=256, ge=8)
    chunk_overlap: Integer = Field(default=32, ge=0)
    top_k: Integer = Field(default=3, ge=1)
    llm: Llm = "extractive"

    holds_secrets: ClassVar[bool] = False
    stages: ClassVar[Mapping[str, Stage]] = {
        "chunks": Stage({"chunks": ("corpus", *_ALWAYS)}, ("chunk_size", "chunk_overlap")),
        "index": Stage(
            {"index": ("chunks", *_ALWAYS)},
            ("retriever", "embedding", "min_word_length"),
            ["embedding"],
        ),
        "retrievals": Stage({"retrievals": ("index", "cases", *_ALWAYS)}, ["top_k"]),
        "answers": Stage(
            {"answers": ("retrievals", "cases", "prompt", *_ALWAYS)}, ["llm"], ("prompt", "model")
        ),
    }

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
    def onnx(self) -> OnnxOptions | None:
        used = self.embedding if self.uses_vectors else None
        return used if isinstance(used, OnnxOptions) else None

    @property
    def hosted(self) -> HostedLlm | None:
        return self.llm if isinstance(self.llm, HostedLlm) else None

    @property
    def cost(self) -> Cost:
        return Cost.FREE if self.llm == "extractive" else super().cost

    @property
    def retrieval_cost(self) -> Cost:
        return Cost.UNKNOWN if self.uses_vectors and isinstance(self.embedding, Code) else Cost.FREE

    @property
    def replayable(self) -> bool:
        return True

    @property
    def depth(self) -> int:
        return self.top_k

    @property
    def packages(self) -> tuple[str, ...]:
        sdk = (self.hosted.sdk,) if self.hosted else ()
        return PACKAGES + sdk + (ONNX_PACKAGES if self.onnx else ())

    @property
    def takes_prompt(self) -> bool:
        return True

    def read_prompt(self) -> str:
        if self.prompt is None:
            return DEFAULT_PROMPT
        text = read_text(self.prompt, MAX_PROMPT_BYTES)
        for variable, meaning in (("{context_str}", "passages"), ("{query_str}", "question")):
            if variable not in text:
                notice(f"{shown(self.prompt)} has no {variable}, so the model sees no {meaning}.")
        return text

    def source_files(self, case_files: list[Path]) -> list[Path]:
        own = self.embedding
        return [own.path] if self.uses_vectors and isinstance(own, Code) else []

    def fingerprints(self) -> dict[str, tuple[str, str | None]]:
        if self.onnx is None:
            return {}
        from eval_pipeline.targets.engine.model_files import ModelFiles

        files = ModelFiles.of(self.onnx)
        return {"embedding": (files.hash, None if self.onnx.pooling else files.correction)}

    def most_at_once(self, concurrency: int) -> int:
        """The extractive model waits for nothing, so threads would only inflate its latencies."""
        return 1 if self.llm == "extractive" else concurrency

    def shallower(self) -> dict[int, Self]:
        return {k: self.model_copy(update={"top_k": k}) for k in smaller_than(self.top_k)}

    def with_free_retrieval(self) -> Self:
        if not self.retrieval_cost:
            return self
        notice(
            f"{self.embedding} may cost money, which is not counted, so bm25 stood in for it. "
            "Some calls may turn out to be cached."
        )
        return self.model_copy(update={"retriever": "bm25"})

    @no_collection()
    def tables(self, results: list[Asked], setup: Setup) -> tuple[list[Answer], list[Retrieval]]:
        """The engine retrieves once for all samples of a case."""
        found = by_case(setup.retrievals)
        pairs = [(result, found.get((result.case_id, 0), [])) for result in results]
        return (
            [answer_row(result)._replace(retrieved=len(hits)) for result, hits in pairs],
            [hit._replace(sample=result.sample) for result, hits in pairs for hit in hits],
        )

    def open(self, setup: Setup) -> AbstractContextManager[Ask]:
        if self.llm == "extractive":
            from eval_pipeline.targets.engine.cached_answers import cached_answers

            return cached_answers(setup)
        from eval_pipeline.targets.engine.synthesis import synthesizing

        return synthesizing(self.llm, setup)
