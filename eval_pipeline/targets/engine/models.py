"""The engine's model, as a LlamaIndex LLM."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from llama_index.core import PromptTemplate
from llama_index.core.llms import (
    LLM,
    CompletionResponse,
    CompletionResponseGen,
    CustomLLM,
    LLMMetadata,
)

from eval_pipeline.errors import InputError, described
from eval_pipeline.llm import extractive
from eval_pipeline.targets.code import Code, Modules
from eval_pipeline.targets.reply import TargetError

UNLIMITED_TOKENS = 10_000_000


class EngineModel(CustomLLM):
    """Every model is called through this one.

    The synthesizer turns an empty reply, and a ValueError or TypeError from its model, into the
    answer "Empty Response". Here an empty reply stays blank, and a failure stays a failure.
    """

    reply: Callable[[str], str]
    limits: LLMMetadata

    @property
    def metadata(self) -> LLMMetadata:
        return self.limits

    def complete(self, prompt: str, formatted: bool = False, **kwargs: Any) -> CompletionResponse:
        try:
            return CompletionResponse(text=self.reply(prompt) or " ")
        except Exception as error:
            raise TargetError(described(error), retry=True) from error

    def stream_complete(
        self, prompt: str, formatted: bool = False, **kwargs: Any
    ) -> CompletionResponseGen:
        yield self.complete(prompt)


@contextmanager
def engine_model(llm: str | Code, modules: Modules) -> Iterator[EngineModel]:
    if not isinstance(llm, Code):
        limits = LLMMetadata(model_name=llm, context_window=UNLIMITED_TOKENS)
        yield EngineModel(reply=extractive.complete, limits=limits)
        return
    with modules.loaded(llm) as factory:
        with modules.blamed():
            model = factory()
        if not isinstance(model, LLM):
            raise InputError(f"{llm}: must return a LlamaIndex LLM; found {type(model).__name__}.")
        verbatim = PromptTemplate("{text}")
        yield EngineModel(
            reply=lambda prompt: model.predict(verbatim, text=prompt),
            limits=model.metadata.model_copy(update={"is_chat_model": False}),
        )
