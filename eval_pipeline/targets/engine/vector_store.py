"""Exact vector search as one matrix product, behind LlamaIndex's vector store interface.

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

from eval_pipeline.targets.engine.nodes import best_nodes
from eval_pipeline.targets.engine.pieces import IndexEntry


class MatrixVectorStore(BasePydanticVectorStore):
    """Read-only: it is put together from cached vectors of length 1, and never updated."""

    stores_text: bool = True
    _entries: list[IndexEntry] = PrivateAttr()
    _matrix: NDArray[np.float32] = PrivateAttr()

    @classmethod
    def of(cls, entries: list[IndexEntry]) -> "MatrixVectorStore":
        store = cls()
        store._entries = entries
        vectors = b"".join(entry.vector or b"" for entry in entries)
        store._matrix = np.frombuffer(vectors, "<f4").reshape(len(entries), -1)
        return store

    @property
    def client(self) -> None:
        return None

    def add(self, nodes: Sequence[BaseNode], **kwargs: Any) -> list[str]:
        raise TypeError("this vector store is read-only")

    def delete(self, ref_doc_id: str, **delete_kwargs: Any) -> None:
        raise TypeError("this vector store is read-only")

    def query(self, query: VectorStoreQuery, **kwargs: Any) -> VectorStoreQueryResult:
        scores = self._matrix @ np.asarray(query.query_embedding, np.float32)
        best = best_nodes(self._entries, scores, query.similarity_top_k)
        return VectorStoreQueryResult(
            nodes=[found.node for found in best],
            similarities=[found.get_score() for found in best],
            ids=[found.node_id for found in best],
        )
