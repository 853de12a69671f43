"""The engine's retrieval under a mix of inputs, from pieces that are computed once."""

from collections import defaultdict
from collections.abc import Collection
from contextlib import ExitStack
from typing import TYPE_CHECKING

from eval_pipeline.datasets.cases import Case
from eval_pipeline.files.cache import Cache
from eval_pipeline.lineage.diagnosis import DEPTH, Look
from eval_pipeline.lineage.mixes import Mixes
from eval_pipeline.lineage.pair import Pair
from eval_pipeline.lineage.shapley import Mix
from eval_pipeline.messages.errors import InputError
from eval_pipeline.store.tables import INPUTS
from eval_pipeline.targets.code import Modules
from eval_pipeline.targets.engine.options import EngineOptions
from eval_pipeline.targets.rows import Retrieval

if TYPE_CHECKING:
    from eval_pipeline.targets.engine.assembly import Assembly

Rankings = dict[str, list[Retrieval]]
"""The chunks that each case retrieves, by the case's id."""


class MixedIndex:
    """The embeddings that it opens are closed with `stack`."""

    def __init__(self, pair: Pair, mixes: Mixes, cache: Cache, stack: ExitStack) -> None:
        self._pair, self._mixes, self._cache, self._stack = pair, mixes, cache, stack
        self._recipe = mixes.mix(pair.inputs_from("chunks", "index"))
        self._assemblies: dict[Mix, Assembly] = {}
        self._rankings: dict[Mix, Rankings] = defaultdict(dict)

    def under(self, mixes: Mixes, *, same_settings: bool) -> "MixedIndex":
        """That of other mixes. With the same settings, it shares the pieces of this one."""
        other = MixedIndex(self._pair, mixes, self._cache, self._stack)
        if same_settings:
            other._assemblies = self._assemblies
        return other

    def has(self, mix: Mix, case_id: str) -> bool:
        return case_id in self._rankings.get(mix, ())

    def hits(self, mix: Mix, case_ids: Collection[str]) -> Rankings:
        known = self._rankings[mix]
        if missing := [self._pair.cases[id] for id in case_ids if id not in known]:
            known |= self._retrieve(mix, missing, self._options(mix))
        return known

    def look(self, cases: list[Case]) -> Look:
        mix = self._mixes.everything
        options = self._options(mix)
        deeper = options.model_copy(update={"top_k": max(DEPTH, options.top_k)})
        chunks = defaultdict(list)
        for entry in self._assembly(mix).entries(self._mixes.documents(mix)):
            chunks[entry.source_id].append(entry.text)
        return Look(chunks, self._retrieve(mix, cases, deeper))

    def _options(self, mix: Mix) -> EngineOptions:
        options = self._mixes.target(mix)
        if not isinstance(options, EngineOptions):
            raise InputError("some of the old and new settings are not valid together")
        return options

    def _retrieve(self, mix: Mix, cases: list[Case], options: EngineOptions) -> Rankings:
        return self._assembly(mix).rankings(cases, self._mixes.documents(mix), options)

    def _assembly(self, mix: Mix) -> "Assembly":
        from eval_pipeline.targets.engine.assembly import Assembly
        from eval_pipeline.targets.engine.embedding import embedder

        key, options = mix & self._recipe, self._options(mix)
        if key not in self._assemblies:
            inputs = self._pair.after.record[INPUTS]
            opening = embedder(options, Modules(self._pair.suite.folder), inputs, self._cache)
            self._assemblies[key] = Assembly(
                options, self._cache, self._stack.enter_context(opening)
            )
        return self._assemblies[key]
