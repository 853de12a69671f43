"""Retrieval quality of the built-in engine on public data, through the product's own pipeline.

    python benchmarks/retrieval.py DATA

DATA holds `xquad_en` and `xquad_zh` (each a `corpus` folder and a `cases.jsonl`) and `cranfield`
(BEIR layout).
"""

import argparse
import csv
import json
import tempfile
from collections import defaultdict
from pathlib import Path

import eval_pipeline

WHOLE_DOCUMENTS = {"chunk_size": 4096, "chunk_overlap": 0, "top_k": 10}


def beir_cases(folder: Path, destination: Path) -> Path:
    grades: dict[str, dict[str, int]] = defaultdict(dict)
    with (folder / "qrels" / "test.tsv").open(encoding="utf-8") as file:
        for row in csv.DictReader(file, delimiter="\t"):
            grades[row["query-id"]][row["corpus-id"]] = int(row["score"])
    queries = map(json.loads, (folder / "queries.jsonl").read_text("utf-8").splitlines())
    cases = (
        {"id": query["_id"], "question": query["text"], "expected_sources": grades[query["_id"]]}
        for query in queries
    )
    destination.write_text("".join(json.dumps(case) + "\n" for case in cases), "utf-8")
    return destination


def measure(data: Path, name: str, retriever: str, work: Path) -> dict[str, float]:
    folder = data.absolute() / name
    target: dict[str, object] = {"type": "llamaindex", "retriever": retriever}
    if name == "cranfield":
        corpus, cases = folder / "corpus.jsonl", beir_cases(folder, work / "cases.jsonl")
        target, checks = target | WHOLE_DOCUMENTS, ["ndcg@10"]
    else:
        corpus, cases, checks = folder / "corpus", folder / "cases.jsonl", ["recall@3"]
    suite = {"name": name, "corpus": str(corpus), "cases": str(cases), "target": target}
    (work / "suite.yaml").write_text(json.dumps(suite | {"checks": checks}), "utf-8")
    metrics = eval_pipeline.run(work).metrics
    return dict(zip(metrics["check_name"], metrics["value"], strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    for name in ("xquad_en", "xquad_zh", "cranfield"):
        for retriever in ("bm25", "vector", "hybrid"):
            with tempfile.TemporaryDirectory() as work:
                for check, value in measure(data, name, retriever, Path(work)).items():
                    print(f"{name:10} {retriever:7} {check:9} {value:.4f}")


if __name__ == "__main__":
    main()
