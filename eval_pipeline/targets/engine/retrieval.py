"""Cases to ranked chunks, through LlamaIndex's retrievers."""

import bm25s
import numpy as np
from llama_index.core import VectorStoreIndex
from llama_index.core.llms import MockLLM
from llama_index.core.retrievers import BaseRetriever, QueryFusionRetriever
from llama_index.core.retrievers.fusion_retriever import FUSION_MODES
from llama_index.core.schema import NodeWithScore, QueryBundle

from eval_pipeline.cache import Cache
from eval_pipeline.datasets.cases import Case
from eval_pipeline.progress import watcher
from eval_pipeline.targets.engine.embedding import Embedder
from eval_pipeline.targets.engine.nodes import best_nodes
from eval_pipeline.targets.engine.options import EngineOptions
from eval_pipeline.targets.engine.pieces import IndexEntry, per_document, require_one_size
from eval_pipeline.targets.engine.vector_store import MatrixVectorStore
from eval_pipeline.targets.rows import Retrieval
from eval_pipeline.text.words import terms

FUSION_DEPTH = 50
"""How far down each ranking `hybrid` looks, unless `top_k` is larger."""


class Bm25Retriever(BaseRetriever):
    def __init__(self, entries: list[IndexEntry], top_k: int) -> None:
        super().__init__()
        self._entries = entries
        self._top_k = top_k
        corpus = [(entry.terms or "").split() for entry in entries]
        self._known = {term for chunk_terms in corpus for term in chunk_terms}
        self._bm25 = bm25s.BM25(dtype="float64")
        if self._known:
            self._bm25.index(corpus, show_progress=False)

    def _retrieve(self, query_bundle: QueryBundle) -> list[NodeWithScore]:
        query = [term for term in terms(query_bundle.query_str) if term in self._known]
        return best_nodes(self._entries, self._bm25.get_scores(query), self._top_k) if query else []


def retrieve(
    cases: list[Case],
    entries: list[IndexEntry],
    options: EngineOptions,
    cache: Cache,
    embedder: Embedder | None,
) -> list[Retrieval]:
    retriever = _retriever(entries, options, embedder)
    vectors: dict[str, bytes] = {}
    if embedder and options.embedding != "hash":  # That one is quicker to compute than to look up.
        questions = {case.question: case.question for case in cases}
        vectors, _ = per_document("questions", embedder.identity, questions, embedder.query, cache)
        require_one_size([entries[0].vector, *vectors.values()])
    progress = watcher()
    progress.begin("retrievals", len(cases))
    rows: list[Retrieval] = []
    for case in cases:
        query = QueryBundle(case.question)
        if vectors:
            query.embedding = np.frombuffer(vectors[case.question], "<f4").tolist()
        rows += (
            Retrieval(case.id, 0, rank, hit.metadata["id"], hit.node_id, hit.score, hit.text)
            for rank, hit in enumerate(retriever.retrieve(query), 1)
        )
        progress.advance()
    return rows


def _retriever(
    entries: list[IndexEntry], options: EngineOptions, embedder: Embedder | None
) -> BaseRetriever:
    def by_vector(top_k: int) -> BaseRetriever:
        assert embedder is not None
        store, model = MatrixVectorStore.of(entries), embedder.model
        index = VectorStoreIndex.from_vector_store(store, model, transformations=[model])
        return index.as_retriever(similarity_top_k=top_k)

    if options.retriever == "bm25":
        return Bm25Retriever(entries, options.top_k)
    if options.retriever == "vector":
        return by_vector(options.top_k)
    depth = max(FUSION_DEPTH, options.top_k)
    return QueryFusionRetriever(
        [Bm25Retriever(entries, depth), by_vector(depth)],
        mode=FUSION_MODES.RECIPROCAL_RANK,
        similarity_top_k=options.top_k,
        # With one query no model is called, but leaving it out makes LlamaIndex look for OpenAI.
        num_queries=1,
        llm=MockLLM(),
        use_async=False,
    )
