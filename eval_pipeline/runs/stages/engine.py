"""The stages of the built-in engine: chunks, their index, and each case's passages."""

import json
from contextlib import ExitStack
from itertools import chain

from eval_pipeline.datasets.history import latest
from eval_pipeline.explain.variants import Bench, Variant
from eval_pipeline.files.hashes import hash_value
from eval_pipeline.runs.snapshot import Snapshot
from eval_pipeline.runs.stage_evaluator import setup_of
from eval_pipeline.store.record import Record
from eval_pipeline.store.rows import Computed, Module
from eval_pipeline.store.tables import (
    CANDIDATES,
    CHUNKS,
    COMPUTED,
    DOCUMENTS,
    INDEX,
    INPUTS,
    MODULES,
    RERANKINGS,
    RETRIEVALS,
    Tables,
)
from eval_pipeline.targets.code import Modules
from eval_pipeline.targets.engine.chunking import chunk
from eval_pipeline.targets.engine.options import EngineOptions
from eval_pipeline.targets.engine.pieces import keys_of
from eval_pipeline.targets.rows import Retrieval


def engine_of(snapshot: Snapshot) -> EngineOptions:
    assert isinstance(snapshot.suite.target, EngineOptions)
    return snapshot.suite.target


def chunks(snapshot: Snapshot, tables: Record) -> Tables:
    rows, computed = chunk(tables[DOCUMENTS], engine_of(snapshot), snapshot.cache)
    return {CHUNKS: rows, COMPUTED: [Computed(computed)]}


def index(snapshot: Snapshot, tables: Record) -> Tables:
    from eval_pipeline.targets.engine import embedding, indexing

    source = tables[CHUNKS] or chunks(snapshot, tables)[CHUNKS]
    options, cache, modules = engine_of(snapshot), snapshot.cache, Modules(snapshot.suite.folder)
    with embedding.embedder(options, modules, tables[INPUTS], cache) as embedder:
        rows, computed = indexing.index(source, options, cache, embedder)
    imported = [*map(Module._make, modules.hashes.items())]
    return {INDEX: rows, COMPUTED: [Computed(computed)], MODULES: imported}


def with_index(snapshot: Snapshot, tables: Record) -> Tables:
    """No run keeps its index, so one that starts further down builds it again, from the cache."""
    if tables[INDEX]:
        return {INDEX: tables[INDEX], MODULES: tables[MODULES]}
    return index(snapshot, tables)


def candidates(snapshot: Snapshot, tables: Record) -> Tables:
    """If neither the chunks nor the questions changed, LlamaIndex is not even imported."""
    from eval_pipeline.targets.engine import embedding

    built, modules = with_index(snapshot, tables), Modules(snapshot.suite.folder)
    modules.hashes.update(built[MODULES])
    entries, cases = built[INDEX], snapshot.cases
    options, cache = engine_of(snapshot), snapshot.cache
    with embedding.embedder(options, modules, tables[INPUTS], cache) as embedder:
        asked = [(case.id, case.question, latest(case.history)) for case in cases]
        content = [[hash_value(e.chunk) for e in entries], asked]

        def key() -> str:
            settings = [options.retriever, options.search_depth, embedder and embedder.identity()]
            return keys_of("candidates", settings, {"": content})[""]

        if kept := next(iter(cache.get([key()]).values()), None):
            texts = {entry.chunk_id: entry.text for entry in entries}
            rows = [Retrieval._make([*row, texts[row[4]]]) for row in json.loads(kept)]
        else:
            from eval_pipeline.targets.engine.retrieval import retrieve

            rows = retrieve(cases, entries, options, cache, embedder)
            cache.put({key(): json.dumps([row[:-1] for row in rows]).encode()})
    made: Tables = {CANDIDATES: rows, MODULES: [*map(Module._make, modules.hashes.items())]}
    return made if tables[INDEX] else built | made


def retrievals(snapshot: Snapshot, tables: Record) -> Tables:
    """A case that plants pages retrieves from an index of its own, which is only in memory."""
    made = _of_the_corpus(snapshot, tables)
    if not (cases := [case for case in snapshot.cases if case.planted_pages]):
        return made
    suite, setup = snapshot.suite, setup_of(snapshot, tables.updated(made))
    with ExitStack() as stack:
        bench = Bench(suite, suite.target, setup, tables[INPUTS], snapshot.cache, stack)
        ranked = bench.rankings(Variant(), cases)
    assert ranked is not None
    for table, rows in (
        (RETRIEVALS, chain(*ranked.hits.values())),
        (RERANKINGS, ranked.rerankings),
    ):
        if table in made:
            made[table] = [*(row for row in made[table] if row.case_id not in ranked.hits), *rows]
    return made


def _of_the_corpus(snapshot: Snapshot, tables: Record) -> Tables:
    """No run keeps its candidates, so one that starts here finds them again, from the cache."""
    made = {} if tables[CANDIDATES] else candidates(snapshot, tables)
    options, hits = engine_of(snapshot), tables[CANDIDATES] or made.pop(CANDIDATES)
    if not options.rerank:
        return made | {RETRIEVALS: hits}
    from eval_pipeline.targets.engine.reranking import rerank, reranker

    modules = Modules(snapshot.suite.folder)
    modules.hashes.update(tables.updated(made)[MODULES])
    with reranker(options.rerank, modules, tables[INPUTS], snapshot.cache) as opened:
        hits, rerankings = rerank(snapshot.cases, hits, options.top_k, opened)
    imported = [*map(Module._make, modules.hashes.items())]
    return made | {RETRIEVALS: hits, RERANKINGS: rerankings, MODULES: imported}
