"""Retrieval quality of the built-in engine on public data, through the product's own pipeline.

    python benchmarks/retrieval.py DATA [--embedding MODEL]

DATA holds `xquad_en` and `xquad_zh` (each a `corpus` folder and a `cases.jsonl`) `cranfield`
(BEIR layout), and `mtrag_un` (`corpus.jsonl`, and `cases.jsonl` with each question's history).
"""

import argparse
import json
import tempfile
from pathlib import Path

import eval_pipeline

WHOLE_DOCUMENTS = {"chunk_size": 4096, "chunk_overlap": 0, "top_k": 10}


def write_suite(
    data: Path, name: str, retriever: str, work: Path, embedding: str = "hash", **keys: object
) -> None:
    folder = data.absolute() / name
    target: dict[str, object] = {"type": "llamaindex", "retriever": retriever}
    if retriever != "bm25":
        target["embedding"] = embedding
    if name == "cranfield":
        files = {"corpus": "corpus.jsonl", "cases": "queries.jsonl", "qrels": "qrels/test.tsv"}
        target, checks = target | WHOLE_DOCUMENTS, ["ndcg@10"]
    elif name == "mtrag_un":
        files = {"corpus": "corpus.jsonl", "cases": "cases.jsonl"}
        target, checks = target | WHOLE_DOCUMENTS, ["recall@5"]
    else:
        files, checks = {"corpus": "corpus", "cases": "cases.jsonl"}, ["recall@3"]
    paths = {key: str(folder / file) for key, file in files.items()}
    suite = {"name": name, **paths, "target": target, "checks": checks, **keys}
    (work / "suite.yaml").write_text(json.dumps(suite), "utf-8")


def measure(
    data: Path, name: str, retriever: str, work: Path, embedding: str = "hash", **keys: object
) -> dict[str, float]:
    write_suite(data, name, retriever, work, embedding, **keys)
    metrics = eval_pipeline.run(work).metrics
    return dict(zip(metrics["check_name"], metrics["value"], strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--embedding", default="hash")
    arguments = parser.parse_args()
    trials = [(name, {}) for name in ("xquad_en", "xquad_zh", "cranfield", "mtrag_un")]
    for name, keys in [*trials, ("mtrag_un", {"columns": {"history": None}})]:
        with tempfile.TemporaryDirectory() as work:
            for retriever in ("bm25", "vector", "hybrid"):
                found = measure(
                    arguments.data, name, retriever, Path(work), arguments.embedding, **keys
                )
                for check, value in found.items():
                    print(f"{name:10} {retriever:7} {check:9} {value:.4f}", *keys.values())


if __name__ == "__main__":
    main()
