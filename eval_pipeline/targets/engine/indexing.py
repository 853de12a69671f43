"""Chunks to index entries: the terms and the vectors that the retriever will read."""

import numpy as np

from eval_pipeline.files.cache import Cache
from eval_pipeline.targets.engine.options import EngineOptions
from eval_pipeline.targets.engine.pieces import Chunk, IndexEntry, per_document, require_one_size
from eval_pipeline.targets.engine.vectors import Embedder
from eval_pipeline.text.words import terms


def index(
    chunks: list[Chunk], options: EngineOptions, cache: Cache, embedder: Embedder | None
) -> tuple[list[IndexEntry], int]:
    """An entry per chunk, and how many documents had to be indexed."""
    texts: dict[str, list[str]] = {}
    for chunk in chunks:
        texts.setdefault(chunk.source_id, []).append(chunk.text)
    computed: set[str] = set()

    all_terms: list[str | None] = [None] * len(chunks)
    if options.uses_terms:
        pieces, ids = per_document("terms", lambda: None, texts, _terms, cache)
        all_terms = [line for piece in pieces.values() for line in piece.decode().split("\n")]
        computed |= ids

    vectors: list[bytes | None] = [None] * len(chunks)
    if embedder:
        pieces, ids = per_document("vectors", embedder.identity, texts, embedder.texts, cache)
        vectors = [  # Each piece is let go as it is cut up, so that no vector is held twice.
            row.tobytes()
            for id in texts
            for row in np.frombuffer(pieces.pop(id), "<f4").reshape(len(texts[id]), -1)
        ]
        require_one_size(vectors)
        computed |= ids

    rows = zip(chunks, all_terms, vectors, strict=True)
    return [IndexEntry(*chunk, found, vector) for chunk, found, vector in rows], len(computed)


def _terms(texts: list[str]) -> bytes:
    return "\n".join(" ".join(terms(text)) for text in texts).encode()
