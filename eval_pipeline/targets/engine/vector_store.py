"""Exact vector search as matrix products, behind LlamaIndex's vector store interface.

LlamaIndex's own in-memory store scores in a Python loop, which is too slow for a real corpus.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from llama_index.core.schema import BaseNode
from llama_index.core.vector_stores.types import (
    BasePydanticVectorStore,
    VectorStoreQuery,
    VectorStoreQueryResult,
)
from numpy.typing import NDArray
from pydantic import PrivateAttr

from eval_pipeline.targets.engine.nodes import DECIMALS, node
from eval_pipeline.targets.engine.pieces import IndexEntry

CHUNKS_PER_BLOCK, QUERIES_PER_BATCH = 2048, 1024
_PLACES = 2**32
_NO_MATCH = np.iinfo(np.int64).min


def _best(entries: list[IndexEntry], queries: Sequence[bytes], top_k: int) -> NDArray[np.int64]:
    """For each query its best keys, highest first. A key holds a rounded score and then a place.

    The vectors are read a block at a time, so that they are never in memory twice. In double
    precision, a score is rounded alike whatever it was batched with.
    """
    asked = _matrix(queries)
    best = np.empty((len(queries), 0), np.int64)
    for start in range(0, len(entries), CHUNKS_PER_BLOCK):
        block = _matrix(
            [entry.vector or b"" for entry in entries[start : start + CHUNKS_PER_BLOCK]]
        )
        scores = np.rint(asked @ block.T * 10**DECIMALS).astype(np.int64)
        keys = scores * _PLACES + (_PLACES - 1 - np.arange(start, start + len(block)))
        keys[scores == 0] = _NO_MATCH
        best = np.hstack([best, keys])
        best = np.partition(best, -min(top_k, best.shape[1]))[:, -top_k:]
    return np.sort(best)[:, ::-1]


def _matrix(vectors: Sequence[bytes]) -> NDArray[np.float64]:
    return np.frombuffer(b"".join(vectors), "<f4").reshape(len(vectors), -1).astype(np.float64)


class MatrixVectorStore(BasePydanticVectorStore):
    """Read-only: it is put together from cached vectors of length 1, and never updated."""

    stores_text: bool = True
    _entries: list[IndexEntry] = PrivateAttr()
    _found: dict[tuple[bytes, int], NDArray[np.int64]] = PrivateAttr(default_factory=dict)

    @classmethod
    def of(cls, entries: list[IndexEntry]) -> "MatrixVectorStore":
        store = cls()
        store._entries = entries
        return store

    def expect(self, queries: Sequence[bytes], top_k: int) -> None:
        """Search for these at once, which is many times quicker than for each when it comes."""
        best = _best(self._entries, queries, top_k)
        self._found = {(query, top_k): keys for query, keys in zip(queries, best, strict=True)}

    @property
    def client(self) -> None:
        return None

    def add(self, nodes: Sequence[BaseNode], **kwargs: Any) -> list[str]:
        raise TypeError("this vector store is read-only")

    def delete(self, ref_doc_id: str, **delete_kwargs: Any) -> None:
        raise TypeError("this vector store is read-only")

    def query(self, query: VectorStoreQuery, **kwargs: Any) -> VectorStoreQueryResult:
        asked = np.asarray(query.query_embedding, "<f4").tobytes(), query.similarity_top_k
        if asked not in self._found:
            self.expect([asked[0]], asked[1])
        best = [divmod(key, _PLACES) for key in self._found[asked].tolist() if key != _NO_MATCH]
        nodes = [node(*self._entries[_PLACES - 1 - place][:3]) for _, place in best]
        return VectorStoreQueryResult(
            nodes, [score / 10**DECIMALS for score, _ in best], [each.node_id for each in nodes]
        )
