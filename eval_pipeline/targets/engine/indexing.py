"""Chunks to index entries: the terms and the vectors that the retriever will read."""

from eval_pipeline.files.cache import Cache
from eval_pipeline.targets.engine.options import EngineOptions
from eval_pipeline.targets.engine.pieces import (
    Chunk,
    IndexEntry,
    in_batches,
    per_document,
    require_one_size,
)
from eval_pipeline.targets.engine.vectors import Embedder
from eval_pipeline.text.words import terms

TEXTS_PER_BATCH = 20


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
        distinct = {chunk.text: chunk.text for chunk in chunks}
        pieces, new = in_batches(
            "vectors", embedder.identity, distinct, embedder.texts, cache, TEXTS_PER_BATCH
        )
        vectors = [pieces[chunk.text] for chunk in chunks]
        require_one_size(vectors)
        computed |= {chunk.source_id for chunk in chunks if chunk.text in new}

    rows = zip(chunks, all_terms, vectors, strict=True)
    return [IndexEntry(*chunk, found, vector) for chunk, found, vector in rows], len(computed)


def _terms(texts: list[str]) -> bytes:
    return "\n".join(" ".join(terms(text)) for text in texts).encode()
