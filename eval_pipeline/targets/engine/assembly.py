"""The engine's index for many corpora that differ in a few pages, from pieces computed once."""

from collections import defaultdict
from collections.abc import Sequence

from eval_pipeline.datasets.cases import Case
from eval_pipeline.datasets.documents import Document
from eval_pipeline.files.cache import Cache
from eval_pipeline.targets.engine.chunking import chunk
from eval_pipeline.targets.engine.indexing import index
from eval_pipeline.targets.engine.options import EngineOptions
from eval_pipeline.targets.engine.pieces import IndexEntry
from eval_pipeline.targets.engine.postings import Postings
from eval_pipeline.targets.engine.retrieval import retrieve
from eval_pipeline.targets.engine.vectors import Embedder
from eval_pipeline.targets.rows import Retrieval


class Assembly:
    """`options` say how pages are split and indexed."""

    def __init__(self, options: EngineOptions, cache: Cache, embedder: Embedder | None) -> None:
        self._options, self._cache, self._embedder = options, cache, embedder
        self._pieces: dict[tuple[str, str], list[IndexEntry]] = {}
        self._postings = Postings()

    def entries(self, documents: Sequence[Document]) -> list[IndexEntry]:
        if missing := [each for each in documents if (each.id, each.hash) not in self._pieces]:
            chunks, made = chunk(missing, self._options, self._cache)[0], defaultdict(list)
            for entry in index(chunks, self._options, self._cache, self._embedder)[0]:
                made[entry.source_id].append(entry)
            self._pieces |= {(each.id, each.hash): made[each.id] for each in missing}
        return [entry for each in documents for entry in self._pieces[each.id, each.hash]]

    def rankings(
        self, cases: list[Case], documents: Sequence[Document], options: EngineOptions
    ) -> dict[str, list[Retrieval]]:
        """The chunks that each case retrieves, by its id. `options` say how many."""
        rankings: dict[str, list[Retrieval]] = {case.id: [] for case in cases}
        if cases and (entries := self.entries(documents)):
            weigh = self._postings.scorer
            for hit in retrieve(cases, entries, options, self._cache, self._embedder, weigh):
                rankings[hit.case_id].append(hit)
        return rankings
