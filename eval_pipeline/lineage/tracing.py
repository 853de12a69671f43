"""Which changes the record points to, for a movement that no replay accounts for."""

import json
from collections.abc import Collection
from functools import cached_property

from eval_pipeline.gate.findings import Movement
from eval_pipeline.lineage.changes import DOCUMENT, SETTING
from eval_pipeline.lineage.pair import Pair
from eval_pipeline.lineage.shapley import differ

ANSWERING = frozenset({"prompt", f"{SETTING}llm", "model"})
"""The engine's inputs that act after retrieval."""
CHUNKING = frozenset({f"{SETTING}chunk_size", f"{SETTING}chunk_overlap"})
_RANKING = frozenset(
    {
        "embedding",
        *(SETTING + key for key in ("top_k", "retriever", "embedding", "min_word_length")),
    }
)
_FOLLOWS_FROM = {"model": f"{SETTING}llm", "embedding": f"{SETTING}embedding"}


def looks_like_noise(pair: Pair, move: Movement) -> bool:
    """The two runs' samples overlap, or a model judged one answer differently."""
    name, id = move.check_name, move.case_id
    sides = (side.scores[name, id] or [pair.unscored(move)] for side in (pair.before, pair.after))
    if not differ(*sides):
        return True
    unchanged = pair.same_answer(id) and pair.same_passages(id) and not pair.near(id)
    return unchanged and pair.judged_by_model(name)


class Suspects:
    """Of the inputs in `among`."""

    def __init__(self, pair: Pair, among: Collection[str]) -> None:
        self._pair = pair
        self._documents = dict.fromkeys(name for name in among if name.startswith(DOCUMENT))
        self._others = [name for name in among if name not in self._documents and self._acts(name)]

    def _acts(self, name: str) -> bool:
        changes = self._pair.changes
        if f"{SETTING}type" in changes:  # All else that differs comes with the other system.
            return name == f"{SETTING}type"
        if name.startswith("dependency:"):  # One that is newly watched may be as it always was.
            return changes[name].change == "edited"
        if (log := changes.get(f"{SETTING}file")) and name in (
            f"file:{json.loads(path)}" for path in (log.before, log.after) if path
        ):  # Another log is one change, not a setting and two files.
            return False
        if name in self._pair.locks:  # It acts through what is installed, which is recorded.
            return False
        return _FOLLOWS_FROM.get(name) not in changes

    @cached_property
    def _of_the_model(self) -> set[str]:
        """The engine runs the user's modules only for its model, unless its embedding is theirs."""
        sides = self._pair.before, self._pair.after
        if any(".py:" in str(side.values.get(f"{SETTING}embedding")) for side in sides):
            return set()
        return {name for name in self._others if name.startswith("file:") and name.endswith(".py")}

    def of(self, move: Movement) -> list[str]:
        pair, id = self._pair, move.case_id
        ruled_out: set[str] = set()
        if pair.before.is_engine and pair.after.is_engine:
            if pair.only_ranks(move.check_name):
                ruled_out |= ANSWERING | self._of_the_model
            if pair.same_ranking(id):
                ruled_out |= _RANKING
        found = [name for name in self._others if name not in ruled_out]
        read = (
            pair.changed_among(pair.cases[id].relevant) if pair.same_passages(id) else pair.near(id)
        )
        near = [name for name in read if name in self._documents]
        # A document acts from afar by shifting a ranking, and unseen if no sources are reported.
        unseen = not pair.reports_sources and not near
        if unseen or not (found or near or pair.same_ranking(id)):
            return [*found, *self._documents]
        return found + near
