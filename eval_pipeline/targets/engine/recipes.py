"""The code behind each thing that the engine caches. A test holds the files to what really runs."""

from eval_pipeline.runtime.packages import Recipe

PACKAGES = ("llama-index-core", "bm25s", "pystemmer", "numpy", "regex")
"""The engine computes with these. Their versions are inputs of every run."""
ONNX_PACKAGES = ("onnxruntime", "tokenizers")
CROSS_ENCODER_PACKAGES = ("sentence-transformers", "transformers", "torch")


def _recipe(engine: str, packages: tuple[str, ...], *others: str) -> Recipe:
    return Recipe((*(f"targets/engine/{name}.py" for name in engine.split()), *others), packages)


_WORDS, _SENTENCES = "text/words.py", "text/sentences.py"
_HISTORY = "datasets/history.py"
_VECTORS = _recipe("vectors", ("llama-index-core", "numpy"))
_SEARCH = "indexing vectors retrieval nodes"
_EXTRACTIVE = "llm/extractive.py", "text/text_cache.py", _HISTORY, _SENTENCES, _WORDS
RECIPES = {
    "chunks": _recipe("chunking", ("llama-index-core", "markdown-it-py", "regex"), _SENTENCES),
    "terms": _recipe("indexing", ("pystemmer", "regex"), _WORDS),
    "vectors": _VECTORS,
    "questions": _VECTORS,
    "candidates": _recipe(_SEARCH, PACKAGES, "runs/stages/engine.py", _HISTORY, _WORDS),
    "rerank": _recipe("reranking nodes", ("llama-index-core",)),
    "answers": _recipe("cached_answers synthesis nodes", PACKAGES, *_EXTRACTIVE),
}
HASH = _recipe("hash_embedding", ("pystemmer", "regex"), _WORDS)
ONNX = _recipe("onnx_embedding model_files", ONNX_PACKAGES)
CROSS_ENCODER = _recipe("cross_encoder", CROSS_ENCODER_PACKAGES)
