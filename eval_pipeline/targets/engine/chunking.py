"""Documents to chunks, through LlamaIndex's node parser."""

import functools
import io
import json
from contextlib import redirect_stdout
from typing import TYPE_CHECKING

from eval_pipeline.datasets.documents import Document
from eval_pipeline.files.cache import Cache
from eval_pipeline.targets.engine.options import EngineOptions
from eval_pipeline.targets.engine.pieces import Chunk, per_document
from eval_pipeline.text.sentences import split_sentences

if TYPE_CHECKING:
    from llama_index.core.node_parser import SentenceSplitter


def chunk(
    documents: list[Document], options: EngineOptions, cache: Cache
) -> tuple[list[Chunk], int]:
    """The chunks, named `fares#1`, `fares#2`…, and how many documents had to be split."""

    @functools.cache
    def parser() -> "SentenceSplitter":
        from llama_index.core.node_parser import SentenceSplitter

        # The default sentence tokenizer is nltk's, which refuses a uv install's hard-linked data.
        return SentenceSplitter(
            chunk_size=options.chunk_size,
            chunk_overlap=options.chunk_overlap,
            chunking_tokenizer_fn=split_sentences,
            include_prev_next_rel=False,
        )

    def split(text: str) -> bytes:
        from llama_index.core import Document as LlamaDocument

        with redirect_stdout(io.StringIO()):  # It prints a remark for each small chunk size.
            nodes = parser().get_nodes_from_documents([LlamaDocument(text=text)])
        return json.dumps([node.get_content() for node in nodes]).encode()

    texts = {document.id: document.text for document in documents if document.text.strip()}
    settings = [options.chunk_size, options.chunk_overlap]
    pieces, computed = per_document("chunks", lambda: settings, texts, split, cache)
    chunks = [
        Chunk(f"{id}#{number}", id, text)
        for id, piece in pieces.items()
        for number, text in enumerate(json.loads(piece), 1)
    ]
    return chunks, len(computed)
