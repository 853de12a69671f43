"""Chunks to index entries: the terms and the vectors that the retriever will read."""

import numpy as np

from eval_pipeline.cache import Cache
from eval_pipeline.targets.engine.embedding import embedding_model
from eval_pipeline.targets.engine.options import EngineOptions
from eval_pipeline.targets.engine.pieces import Chunk, IndexEntry, per_document
from eval_pipeline.text.words import terms


def index(
    chunks: list[Chunk], options: EngineOptions, cache: Cache
) -> tuple[list[IndexEntry], int]:
    """An entry per chunk, and how many documents had to be indexed."""
    texts: dict[str, list[str]] = {}
    for chunk in chunks:
        texts.setdefault(chunk.source_id, []).append(chunk.text)
    computed: set[str] = set()

    all_terms: list[str | None] = [None] * len(chunks)
    if options.uses_terms:
        pieces, ids = per_document("terms", None, texts, _terms, cache)
        all_terms = [line for piece in pieces.values() for line in piece.decode().split("\n")]
        computed |= ids

    vectors: list[bytes | None] = [None] * len(chunks)
    if options.uses_vectors:
        model = embedding_model(options)

        def embed(batch: list[str]) -> bytes:
            return np.asarray(model.get_text_embedding_batch(batch), "<f4").tobytes()

        settings = [options.embedding, options.min_word_length]
        pieces, ids = per_document("vectors", settings, texts, embed, cache)
        vectors = [
            row.tobytes()
            for id, piece in pieces.items()
            for row in np.frombuffer(piece, "<f4").reshape(len(texts[id]), -1)
        ]
        computed |= ids

    rows = zip(chunks, all_terms, vectors, strict=True)
    return [IndexEntry(*chunk, found, vector) for chunk, found, vector in rows], len(computed)


def _terms(texts: list[str]) -> bytes:
    return "\n".join(" ".join(terms(text)) for text in texts).encode()
