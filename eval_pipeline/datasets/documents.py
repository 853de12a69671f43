"""A document of the corpus."""

from typing import NamedTuple

from eval_pipeline.hashing import hash_text, hash_value


class Document(NamedTuple):
    id: str
    text: str
    hash: str
    path: str | None = None
    """Under the corpus folder, with its extension; None for a line of a BEIR file."""

    @classmethod
    def of(cls, id: str, text: str, path: str | None = None) -> "Document":
        return cls(id, text, hash_text(text), path)


def corpus_hash(documents: list[Document]) -> str:
    return hash_value({document.id: document.hash for document in documents})
