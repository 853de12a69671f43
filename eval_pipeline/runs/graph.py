"""The assets of a suite, in order, and what each reads."""

from eval_pipeline.suite.model import Suite
from eval_pipeline.targets.engine.options import EngineOptions

_JUDGING = {
    "scores": ("answers", "retrievals", "cases", "corpus", "settings", "baseline"),
    "metrics": ("scores",),
    "confirmations": (
        *("metrics", "scores", "baseline"),
        *("retrievals", "cases", "corpus", "prompt", "settings"),
    ),
    "regressions": ("metrics", "scores", "confirmations", "baseline"),
    "attribution": ("regressions", "baseline"),
    "report": ("attribution", "regressions"),
}
STAGES = (*EngineOptions.stages, *_JUDGING)
"""Every stage that any suite can have, in order."""


def graph(suite: Suite) -> dict[str, list[str]]:
    target = suite.target
    inputs = [
        *["corpus"] * (suite.corpus is not None),
        *["prompt"] * target.takes_prompt,
        *("settings", "dependencies", "cases", "baseline"),
    ]
    own = (each for name, each in target.stages.items() if name not in target.idle_stages)
    stages = {name: reads for stage in own for name, reads in stage.assets.items()} | _JUDGING
    if suite.samples == 1:
        del stages["confirmations"]
    return {name: [] for name in inputs} | {
        stage: [name for name in reads if name in inputs or name in stages]
        for stage, reads in stages.items()
    }


def steps(suite: Suite) -> list[list[str]]:
    """Return the assets that each step gives. The last of them names the step's stage."""
    together = {name: [*stage.assets] for name, stage in suite.target.stages.items()}
    early = {name for names in together.values() for name in names[:-1]}
    return [together.get(name, [name]) for name in graph(suite) if name not in early]
