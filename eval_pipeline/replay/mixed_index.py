"""The engine's retrieval under a mix of inputs, from pieces that are computed once."""

from collections import defaultdict
from collections.abc import Collection
from contextlib import ExitStack
from functools import cached_property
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
from eval_pipeline.targets.engine.pieces import IndexEntry
from eval_pipeline.targets.rows import Retrieval

if TYPE_CHECKING:
    from eval_pipeline.targets.engine.postings import Postings
    from eval_pipeline.targets.engine.vectors import Embedder

Rankings = dict[str, list[Retrieval]]
"""The chunks that each case retrieves, by the case's id."""


class MixedIndex:
    """The embeddings that it opens are closed with `stack`."""

    def __init__(self, pair: Pair, mixes: Mixes, cache: Cache, stack: ExitStack) -> None:
        self._pair, self._mixes, self._cache, self._stack = pair, mixes, cache, stack
        self._recipe = mixes.mix(pair.inputs_from("chunks", "index"))
        self._embedders: dict[Mix, Embedder | None] = {}
        self._pieces: dict[Mix, dict[tuple[str, str], list[IndexEntry]]] = defaultdict(dict)
        self._rankings: dict[Mix, Rankings] = defaultdict(dict)

    def under(self, mixes: Mixes, *, same_settings: bool) -> "MixedIndex":
        """That of other mixes. With the same settings, it shares the pieces of this one."""
        other = MixedIndex(self._pair, mixes, self._cache, self._stack)
        if same_settings:
            other._pieces, other._embedders = self._pieces, self._embedders
            other._postings = self._postings
        return other

    @cached_property
    def _postings(self) -> "Postings":
        from eval_pipeline.targets.engine.postings import Postings

        return Postings()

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
        for entry in self._entries(mix):
            chunks[entry.source_id].append(entry.text)
        return Look(chunks, self._retrieve(mix, cases, deeper))

    def _options(self, mix: Mix) -> EngineOptions:
        options = self._mixes.target(mix)
        if not isinstance(options, EngineOptions):
            raise InputError("some of the old and new settings are not valid together")
        return options

    def _retrieve(self, mix: Mix, cases: list[Case], options: EngineOptions) -> Rankings:
        from eval_pipeline.targets.engine.retrieval import retrieve

        rankings: Rankings = {case.id: [] for case in cases}
        if entries := self._entries(mix):
            embedder, weigh = self._embedder(mix), self._postings.scorer
            for hit in retrieve(cases, entries, options, self._cache, embedder, weigh):
                rankings[hit.case_id].append(hit)
        return rankings

    def _entries(self, mix: Mix) -> list[IndexEntry]:
        from eval_pipeline.targets.engine.chunking import chunk
        from eval_pipeline.targets.engine.indexing import index

        documents, pieces = self._mixes.documents(mix), self._pieces[mix & self._recipe]
        if missing := [each for each in documents if (each.id, each.hash) not in pieces]:
            options, made = self._options(mix), defaultdict(list)
            chunks = chunk(missing, options, self._cache)[0]
            for entry in index(chunks, options, self._cache, self._embedder(mix))[0]:
                made[entry.source_id].append(entry)
            pieces |= {(each.id, each.hash): made[each.id] for each in missing}
        return [entry for each in documents for entry in pieces[each.id, each.hash]]

    def _embedder(self, mix: Mix) -> "Embedder | None":
        from eval_pipeline.targets.engine.embedding import embedder

        key, options = mix & self._recipe, self._options(mix)
        if key not in self._embedders:
            inputs = self._pair.after.record[INPUTS]
            opening = embedder(options, Modules(self._pair.suite.folder), inputs, self._cache)
            self._embedders[key] = self._stack.enter_context(opening)
        return self._embedders[key]
