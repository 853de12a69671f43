"""The stages of the built-in engine. Each imports what it needs, so other targets import none."""

import gc
import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from eval_pipeline.datasets.inputs import DEPENDENCY, FILE
from eval_pipeline.files.hashes import hash_value
from eval_pipeline.runs.state import RunState
from eval_pipeline.store.record import Record
from eval_pipeline.store.rows import Input
from eval_pipeline.store.tables import CHUNKS, DOCUMENTS, INDEX, INPUTS, RETRIEVALS
from eval_pipeline.targets.catalogue import recorded_type
from eval_pipeline.targets.code import Modules
from eval_pipeline.targets.engine.options import EngineOptions
from eval_pipeline.targets.engine.pieces import Chunk, IndexEntry, keys_of
from eval_pipeline.targets.rows import Piece, Retrieval

if TYPE_CHECKING:
    from eval_pipeline.targets.engine.embedding import Embedder


def _options(flight: RunState) -> EngineOptions:
    assert isinstance(flight.suite.target, EngineOptions)
    return flight.suite.target


def declared_inputs(inputs: list[Input]) -> list[Input]:
    """What an embedding of the user's own may depend on."""
    return [row for row in inputs if row.input.startswith((FILE, DEPENDENCY))]


@contextmanager
def _embedder(flight: RunState) -> Iterator["Embedder | None"]:
    from eval_pipeline.targets.engine.embedding import embedder

    if not _options(flight).uses_vectors:
        yield None
        return
    declared, modules = declared_inputs(flight.staging.read(INPUTS)), Modules(flight.suite.folder)
    modules.hashes |= flight.plan.modules
    with embedder(_options(flight), modules, declared, flight.cache) as opened:
        yield opened
    flight.amend(modules=flight.plan.modules | modules.hashes)


def chunks(flight: RunState) -> tuple[list[Chunk], int]:
    """The chunks, and how many documents were not in the cache."""
    from eval_pipeline.targets.engine.chunking import chunk

    rows, computed = chunk(flight.staging.read(DOCUMENTS), _options(flight), flight.cache)
    return flight.staging.write(CHUNKS, rows), computed


def index(flight: RunState) -> tuple[list[IndexEntry], int]:
    """The index entries, and how many documents were not in the cache."""
    from eval_pipeline.targets.engine.indexing import index

    source = flight.staging.read(CHUNKS) if flight.staging.has(CHUNKS) else chunks(flight)[0]
    with _embedder(flight) as embedder:
        rows, computed = index(source, _options(flight), flight.cache, embedder)
    return flight.staging.write(INDEX, rows), computed


def retrievals(flight: RunState) -> list[Retrieval]:
    """If neither the chunks nor the questions changed, LlamaIndex is not even imported."""
    entries = flight.staging.read(INDEX) if flight.staging.has(INDEX) else index(flight)[0]
    cases, options, cache = flight.active_cases(), _options(flight), flight.cache
    with _embedder(flight) as embedder:
        content = [[hash_value(e[:3]) for e in entries], [(c.id, c.question) for c in cases]]

        def key() -> str:
            settings = [options.retriever, options.top_k, embedder and embedder.identity()]
            return keys_of("retrievals", settings, {"": content})[""]

        if kept := next(iter(cache.get([key()]).values()), None):
            texts = {entry.chunk_id: entry.text for entry in entries}
            rows = [Retrieval._make([*row, texts[row[4]]]) for row in json.loads(kept)]
        else:
            from eval_pipeline.targets.engine.retrieval import retrieve

            rows = retrieve(cases, entries, options, cache, embedder)
            cache.put({key(): json.dumps([row[:-1] for row in rows]).encode()})
    return flight.staging.write(RETRIEVALS, rows)


def release_index(flight: RunState) -> None:
    """Replays build indexes of their own, which should not lie in memory beside the run's."""
    if "index" in flight.suite.target.stages:
        flight.staging.release(CHUNKS)
        flight.staging.release(INDEX)
        gc.collect()  # LlamaIndex's retrievers hold on to it, in cycles.


def pieces(flight: RunState) -> list[Piece] | None:
    """The run's chunks, for the checks that read them. None if the engine did not answer."""
    kinds = flight.suite.target, recorded_type(Record(flight.staging.read).values())
    if not all("index" in kind.stages for kind in kinds):
        return None
    entries = flight.staging.read(INDEX) if flight.staging.has(INDEX) else index(flight)[0]
    return [
        Piece(each.source_id, each.chunk_id, each.text, bool(each.terms or any(each.vector or b"")))
        for each in entries
    ]
