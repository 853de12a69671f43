"""The built-in engine on a large corpus.

    python benchmarks/engine.py search     # against LlamaIndex's default store
    python benchmarks/engine.py reindex    # after one edit, against the cold build
    python benchmarks/engine.py memory     # 100,000 chunks

The pages are random words with a natural spread of frequencies.
"""

import argparse
import json
import random
import sys
import tempfile
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path

import numpy as np
from llama_index.core import MockEmbedding, VectorStoreIndex
from llama_index.core.schema import QueryBundle, TextNode
from timing import OURS, call, compile_bytecode, process, side_by_side

from eval_pipeline.dag.instance import project_instance
from eval_pipeline.datasets.cases import Case
from eval_pipeline.files.cache import Cache
from eval_pipeline.store.store import Store
from eval_pipeline.targets.engine.options import EngineOptions
from eval_pipeline.targets.engine.pieces import IndexEntry
from eval_pipeline.targets.engine.retrieval import retrieve
from eval_pipeline.targets.engine.vectors import Embedder

CHUNKS, QUESTIONS, DIMENSIONS, TOP_K = 10_000, 1_000, 384, 10
MODEL = "Xenova/all-MiniLM-L6-v2"


def search(work: Path) -> None:
    """Both sides have their index and the questions' vectors ready."""
    vectors = np.random.default_rng(0).normal(size=(CHUNKS + QUESTIONS, DIMENSIONS))
    vectors = (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype("<f4")
    pages, asked = vectors[:CHUNKS], vectors[CHUNKS:]

    class Known(MockEmbedding):
        def _get_query_embedding(self, query: str) -> list[float]:
            return asked[int(query)].tolist()

    model = Known(DIMENSIONS)
    nodes = [TextNode(id_=str(n), text="-", embedding=v.tolist()) for n, v in enumerate(pages)]
    default = VectorStoreIndex(nodes, embed_model=model).as_retriever(similarity_top_k=TOP_K)
    entries = [IndexEntry(str(n), str(n), "", None, v.tobytes()) for n, v in enumerate(pages)]
    cases = [Case(id=str(n), question=str(n)) for n in range(QUESTIONS)]
    options = EngineOptions(retriever="vector", top_k=TOP_K, embedding=MODEL)
    cache, embedder = Cache(work / "cache.sqlite"), Embedder(lambda: model, lambda: "known", str)
    found: dict[str, list[tuple[str, float]]] = {}

    def ours() -> None:
        hits = retrieve(cases, entries, options, cache, embedder)
        found["ours"] = [(hit.chunk_id, hit.score) for hit in hits]

    def theirs() -> None:
        bundles = (QueryBundle("", embedding=vector.tolist()) for vector in asked)
        found["theirs"] = [(h.node_id, h.score) for each in bundles for h in default.retrieve(each)]

    ours()
    before = side_by_side({"ours": lambda: call(ours)}, 3)["ours"]
    other = side_by_side({"LlamaIndex's store": lambda: call(theirs)}, 1)["LlamaIndex's store"]
    after = side_by_side({"ours again": lambda: call(ours)}, 3)["ours again"]
    pairs = list(zip(found["ours"], found["theirs"], strict=True))
    assert all(abs(own[1] - default[1]) < 2e-6 for own, default in pairs)
    print(f"  {other.seconds / max(before.seconds, after.seconds):.0f} times faster")
    print(f"  {sum(a[0] != b[0] for a, b in pairs)} of {len(pairs):,} places differ, by ties")


def paragraphs(words: int) -> Iterator[str]:
    rng = random.Random(0)
    syllables = [consonant + vowel for consonant in "bdfgklmnprstv" for vowel in "aeiou"]
    vocabulary = ["".join(rng.choices(syllables, k=rng.randint(1, 3))) for _ in range(30_000)]
    weights = list(accumulate(1 / rank for rank in range(1, len(vocabulary) + 1)))
    while True:
        sentences = (rng.choices(vocabulary, cum_weights=weights, k=10) for _ in range(words // 10))
        yield " ".join(f"{' '.join(each).capitalize()}." for each in sentences)


def write_project(work: Path, pages: int, words: int, target: dict[str, object]) -> None:
    (work / "corpus").mkdir()
    cases = []
    for number, text in zip(range(pages), paragraphs(words), strict=False):
        (work / f"corpus/{number}.md").write_text(text)
        if number < 100:
            cases.append({"question": text[:120], "expected_sources": [str(number)]})
    (work / "cases.json").write_text(json.dumps(cases))
    suite = {"name": "s", "corpus": "corpus", "cases": "cases.json", "checks": ["recall@3"]}
    (work / "suite.yaml").write_text(json.dumps(suite | {"target": target}))


def reindex(work: Path) -> None:
    write_project(work, 10_000, 80, {"retriever": "vector", "embedding": MODEL})
    fetch = "import eval_pipeline.suite.loading as s; s.load_suite().target.fingerprints()"
    process([sys.executable, "-c", fetch], work)

    def run() -> tuple[float, float]:
        """The seconds of the whole process, and of the steps that read, chunk and embed."""
        took = process([*OURS, "run", "--json"], work)
        with project_instance(Store(work / ".evals")) as instance:
            steps = instance.get_run_step_stats(json.loads(took.out)["run_id"])
        indexing = (s for s in steps if s.step_key.endswith(("corpus", "chunks", "index")))
        return took.seconds, sum(step.end_time - step.start_time for step in indexing)

    cold, warm = run(), []
    for edit in range(3):
        (work / "corpus/7.md").write_text(f"Edition {edit} of this page.")
        warm.append(run())
    for at, name in enumerate(("whole run", "corpus, chunks and index steps")):
        again = sorted(each[at] for each in warm)[1]
        print(
            f"  {name}: cold {cold[at]:.1f} s, edited {again:.1f} s, {cold[at] / again:.0f} times"
        )


def memory(work: Path) -> None:
    """The hash embedding has 2,048 dimensions, more than most models."""
    write_project(work, 20_000, 450, {"retriever": "hybrid", "chunk_size": 220, "chunk_overlap": 0})
    for name in ("cold", "edited"):
        took = process([*OURS, "run", "--json"], work)
        with project_instance(Store(work / ".evals")) as instance:
            [key] = (key for key in instance.get_asset_keys() if key.path[-1] == "index")
            made = instance.get_latest_materialization_event(key).asset_materialization
        chunks = made.metadata["dagster/row_count"].value
        print(f"  {name}: {chunks:,} chunks, {took.seconds:.0f} s, {took.megabytes:,.0f} MB")
        process([*OURS, "promote"], work)
        (work / "corpus/7.md").write_text("Another page.")


def main() -> None:
    known = {each.__name__: each for each in (search, reindex, memory)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=known)
    what = parser.parse_args().what
    compile_bytecode()
    with tempfile.TemporaryDirectory() as work:
        known[what](Path(work))


if __name__ == "__main__":
    main()
