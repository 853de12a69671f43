"""The stages of the built-in engine. LlamaIndex is slow to import, so each imports when it runs."""

from eval_pipeline.stages.flight import Flight
from eval_pipeline.store.tables import CHUNKS, DOCUMENTS, INDEX, RETRIEVALS
from eval_pipeline.targets.engine.options import EngineOptions
from eval_pipeline.targets.engine.pieces import Chunk, IndexEntry
from eval_pipeline.targets.rows import Retrieval


def _options(flight: Flight) -> EngineOptions:
    assert isinstance(flight.suite.target, EngineOptions)
    return flight.suite.target


def chunks(flight: Flight) -> tuple[list[Chunk], int]:
    """The chunks, and how many documents were not in the cache."""
    from eval_pipeline.targets.engine.chunking import chunk

    cache = flight.store.cache(fresh=flight.plan.fresh)
    rows, computed = chunk(flight.staging.read(DOCUMENTS), _options(flight), cache)
    return flight.staging.write(CHUNKS, rows), computed


def index(flight: Flight) -> tuple[list[IndexEntry], int]:
    """The index entries, and how many documents were not in the cache."""
    from eval_pipeline.targets.engine.indexing import index

    source = flight.staging.read(CHUNKS) if flight.staging.has(CHUNKS) else chunks(flight)[0]
    rows, computed = index(source, _options(flight), flight.store.cache(fresh=flight.plan.fresh))
    return flight.staging.write(INDEX, rows), computed


def retrievals(flight: Flight) -> list[Retrieval]:
    from eval_pipeline.targets.engine.retrieval import retrieve

    entries = flight.staging.read(INDEX) if flight.staging.has(INDEX) else index(flight)[0]
    rows = retrieve(flight.active_cases(), entries, _options(flight))
    return flight.staging.write(RETRIEVALS, rows)
