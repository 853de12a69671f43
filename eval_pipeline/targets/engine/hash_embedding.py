"""The `hash` embedding: a bag of words that needs no model."""

import math
import zlib
from collections import Counter

from llama_index.core.embeddings import BaseEmbedding

from eval_pipeline.text.words import terms

DIMENSIONS = 2048


class HashEmbedding(BaseEmbedding):
    """Each term adds 1 + ln(its count) to the dimension it hashes to; the length is then 1.

    A vector depends on its own text alone, so there is no inverse document frequency.
    """

    min_word_length: int = 1

    def _get_text_embedding(self, text: str) -> list[float]:
        vector = [0.0] * DIMENSIONS
        for term, count in Counter(terms(text, self.min_word_length)).items():
            vector[zlib.crc32(term.encode()) % DIMENSIONS] += 1 + math.log(count)
        length = math.hypot(*vector) or 1.0
        return [value / length for value in vector]

    def _get_query_embedding(self, query: str) -> list[float]:
        return self._get_text_embedding(query)

    async def _aget_query_embedding(self, query: str) -> list[float]:
        return self._get_text_embedding(query)
