"""Whether a sensor may start a run that nobody asked for."""

from eval_pipeline.stages.replay_costs import seems_local
from eval_pipeline.store.record import Record
from eval_pipeline.suite.model import Suite
from eval_pipeline.targets.code import Code
from eval_pipeline.targets.engine.options import EngineOptions


def objection(suite: Suite, last: Record | None) -> str | None:
    """The pipeline cannot see into a user's target, and so goes by its last run."""
    target = suite.target
    if suite.watch.sensors is not None:
        return None if suite.watch.sensors else "The suite has watch.sensors: false."
    judged = suite.judge != "offline"  # A case may have a judged check of its own.
    embeds = (
        isinstance(target, EngineOptions)
        and target.uses_vectors
        and isinstance(target.embedding, Code)
    )
    if target.hosted or judged or embeds or (target.opaque and last and not seems_local(last)):
        return "A run may cost money. To allow that, give the suite watch.sensors: true."
    return None
