"""The assets of a suite, in order, and what each reads."""

from eval_pipeline.suite.model import Suite

STAGES = (
    *("chunks", "index", "retrievals", "answers"),
    *("scores", "metrics", "confirmations", "regressions", "attribution", "report"),
)

_ENGINE = {
    "chunks": ("corpus", "settings", "dependencies"),
    "index": ("chunks", "settings", "dependencies"),
    "retrievals": ("index", "cases", "settings", "dependencies"),
    "answers": ("retrievals", "cases", "prompt", "settings", "dependencies"),
}
# One call gives both tables. The sources that it names are matched to the corpus.
_OWN_RETRIEVAL = {
    "retrievals": ("cases", "corpus", "prompt", "settings", "dependencies"),
    "answers": ("retrievals",),
}
_JUDGING = {
    "scores": ("answers", "retrievals", "cases", "corpus", "settings", "baseline"),
    "metrics": ("scores",),
    "confirmations": (
        "metrics",
        "scores",
        "baseline",
        "retrievals",
        "cases",
        "corpus",
        "prompt",
        "settings",
    ),
    "regressions": ("metrics", "scores", "confirmations", "baseline"),
    "attribution": ("regressions", "baseline"),
    "report": ("attribution", "regressions"),
}

SETTINGS_FIRST_READ_BY = {
    "chunks": ("chunk_size", "chunk_overlap"),
    "index": ("retriever", "embedding", "min_word_length"),
    "retrievals": ("top_k",),
}
"""When an engine stage is skipped, these are the settings of the run that stands in for it."""


def graph(suite: Suite) -> dict[str, list[str]]:
    inputs = [
        *["corpus"] * (suite.corpus is not None),
        *["prompt"] * suite.target.takes_prompt,
        *("settings", "dependencies", "cases", "baseline"),
    ]
    stages = (_OWN_RETRIEVAL if suite.target.retrieves_itself else _ENGINE) | _JUDGING
    if suite.samples == 1:
        del stages["confirmations"]
    return {name: [] for name in inputs} | {
        stage: [name for name in reads if name in inputs or name in stages]
        for stage, reads in stages.items()
    }
