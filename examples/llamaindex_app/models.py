"""Small offline models, so that the example needs no key. A real app would name hosted ones."""

import re
import zlib
from typing import Any

from llama_index.core.embeddings import BaseEmbedding
from llama_index.core.llms import CompletionResponse, CompletionResponseGen, CustomLLM, LLMMetadata


def stems(text: str) -> set[str]:
    return {word[:5] for word in re.findall(r"\w{4,}", text.lower())}


class WordCounts(BaseEmbedding):
    def _get_text_embedding(self, text: str) -> list[float]:
        vector = [0.0] * 4096
        # LlamaIndex puts the file's path above the text, and it differs between machines.
        for stem in stems(re.sub(r"(?m)^file_path: .*", "", text)):
            vector[zlib.crc32(stem.encode()) % len(vector)] += 1
        return vector

    def _get_query_embedding(self, query: str) -> list[float]:
        return self._get_text_embedding(query)

    async def _aget_query_embedding(self, query: str) -> list[float]:
        return self._get_text_embedding(query)


class BestLine(CustomLLM):
    """Answers with the sentence of the context that shares most words with the query."""

    @property
    def metadata(self) -> LLMMetadata:
        return LLMMetadata(context_window=32_000)

    def complete(self, prompt: str, formatted: bool = False, **kwargs: Any) -> CompletionResponse:
        context, _, query = prompt.rpartition("Query:")
        text = re.sub(r"(?m)^(file_path: |#|---).*", "", context)
        sentences = re.split(r"(?<=\.)\s+", text)
        best = max(sentences, key=lambda sentence: len(stems(sentence) & stems(query)))
        return CompletionResponse(text=" ".join(best.split()))

    def stream_complete(
        self, prompt: str, formatted: bool = False, **kwargs: Any
    ) -> CompletionResponseGen:
        yield self.complete(prompt)
