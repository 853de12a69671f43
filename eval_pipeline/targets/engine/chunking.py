"""Documents to chunks, through LlamaIndex's node parser."""

import functools
import io
import json
import re
from contextlib import redirect_stdout
from itertools import pairwise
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

        parts = _sections(text) if options.splitter == "markdown" else [text]
        with redirect_stdout(io.StringIO()):  # It prints a remark for each small chunk size.
            nodes = parser().get_nodes_from_documents([LlamaDocument(text=each) for each in parts])
        return json.dumps([node.get_content() for node in nodes]).encode()

    texts = {document.id: document.text for document in documents if document.text.strip()}
    settings = [options.chunk_size, options.chunk_overlap, options.splitter]
    pieces, computed = per_document("chunks", lambda: settings, texts, split, cache)
    chunks = [
        Chunk(f"{id}#{number}", id, text)
        for id, piece in pieces.items()
        for number, text in enumerate(json.loads(piece), 1)
    ]
    return chunks, len(computed)


def _sections(text: str) -> list[str]:
    """Each begins at a heading. One that is only a heading is joined to the next.

    LlamaIndex's own parser misses underlined headings, and cuts code that is fenced with tildes.
    """
    from markdown_it import MarkdownIt

    tokens, lines = MarkdownIt().parse(text), re.findall(r"[^\r\n]*(?:\r\n?|\n|$)", text)
    blocks = [(token.type, token.map[0]) for token in tokens if token.level == 0 and token.map]
    starts = (
        line for (before, _), (kind, line) in pairwise(blocks) if before != kind == "heading_open"
    )
    return ["".join(lines[start:end]) for start, end in pairwise([0, *starts, len(lines)])]
