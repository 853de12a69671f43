"""The order of the stages, and what each reads."""

READS = {
    "chunks": ("corpus", "settings", "dependencies"),
    "index": ("chunks", "settings", "dependencies"),
    "retrievals": ("index", "cases", "settings", "dependencies"),
    "answers": ("retrievals", "cases", "prompt", "settings", "dependencies"),
    "scores": ("answers", "retrievals", "cases", "corpus", "settings"),
    "metrics": ("scores",),
    "regressions": ("metrics", "scores", "baseline"),
    "attribution": ("regressions", "baseline"),
    "report": ("attribution", "regressions"),
}
STAGES = tuple(READS)
ASSET_NAMES = ("corpus", "prompt", "settings", "dependencies", "cases", "baseline", *STAGES)

SETTINGS_FIRST_READ_BY = {
    "chunks": ("chunk_size", "chunk_overlap"),
    "index": ("retriever", "embedding", "min_word_length"),
    "retrievals": ("top_k",),
    "answers": ("llm",),
}
"""When a stage is skipped, its settings are those of the run whose table stands in for it."""
