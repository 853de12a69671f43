"""Chunks and index entries, and the cache that keeps them per document.

A piece is keyed on the document's content, never on its id or on the rest of the corpus. So an
edit costs one document, a rename costs nothing, and any mix of versions can be put together.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple, TypeVar

from eval_pipeline.files.cache import Cache
from eval_pipeline.files.hashes import hash_value
from eval_pipeline.messages.errors import InputError
from eval_pipeline.messages.progress import watcher
from eval_pipeline.targets.engine.recipes import RECIPES
from eval_pipeline.targets.rows import LayoutRow

Content = TypeVar("Content")

DOCUMENTS_PER_WRITE = 200


class Chunk(NamedTuple):
    chunk_id: str
    source_id: str
    text: str


class IndexEntry(NamedTuple):
    chunk_id: str
    source_id: str
    text: str
    terms: str | None = None
    """Joined by spaces; None when the retriever reads no terms."""
    vector: bytes | None = None
    """Little-endian float32; None when the retriever reads no vectors."""

    def layout_row(self) -> LayoutRow:
        is_indexed = bool(self.terms or any(self.vector or b""))
        return LayoutRow(self.source_id, self.chunk_id, self.text, is_indexed)


def keys_of(stage: str, settings: object, contents: Mapping[str, object]) -> dict[str, str]:
    """Each key also holds the code that computes this stage, and the versions under it."""
    recipe = hash_value([stage, settings, RECIPES[stage].fingerprint()])
    return {id: f"{recipe}/{hash_value(content)}" for id, content in contents.items()}


def per_document(
    stage: str,
    settings: Callable[[], object],
    contents: Mapping[str, Content],
    compute: Callable[[Content], bytes],
    cache: Cache,
) -> tuple[dict[str, bytes], set[str]]:
    """The piece of each document, by id, and the ids of those that had to be computed.

    `settings` is asked again for what is kept, since computing may show what else it depends on.
    """
    keys = keys_of(stage, settings(), contents)
    known = cache.get(set(keys.values()))
    pieces = {id: known[key] for id, key in keys.items() if key in known}
    missing = [id for id in keys if id not in pieces]
    progress = watcher()
    progress.begin(stage, len(missing))
    for start in range(0, len(missing), DOCUMENTS_PER_WRITE):
        computed: dict[str, Content] = {}
        try:
            for id in missing[start : start + DOCUMENTS_PER_WRITE]:
                pieces[id], computed[id] = compute(contents[id]), contents[id]
                progress.advance()
        finally:  # They may have been paid for.
            cache.put({key: pieces[id] for id, key in keys_of(stage, settings(), computed).items()})
    return {id: pieces[id] for id in keys}, set(missing)


def require_one_size(vectors: Iterable[bytes | None]) -> None:
    if len({len(vector or b"") for vector in vectors}) > 1:
        raise InputError(
            "target.embedding gives vectors of another size than those in the cache, so the model "
            "behind it changed. Run with --fresh."
        )
