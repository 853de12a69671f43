"""Retrieval quality on public data. These tests skip where the data is absent."""

import json
import shutil

import pytest
from retrieval import measure


@pytest.mark.parametrize("name", ["xquad_en", "xquad_zh"])
def test_the_default_engine_finds_the_page_and_names_the_cases_that_lose_it(
    empty, shared_data, name
):
    shutil.copytree(shared_data / name / "corpus", "corpus", copy_function=shutil.copyfile)
    (empty.root / "corpus").chmod(0o755)
    cases = shared_data / name / "cases.jsonl"
    suite = {"name": name, "corpus": "corpus", "cases": str(cases), "checks": ["recall@3"]}
    empty.write("suite.yaml", json.dumps(suite | {"target": {"type": "llamaindex"}}))
    empty.accept()
    assert empty.column("SELECT value FROM metrics")[0] >= 0.98
    labelled = map(json.loads, cases.read_text("utf-8").splitlines())
    expecting = {case["id"] for case in labelled if case["expected_sources"] == ["super-bowl-50"]}
    had_it = expecting & set(empty.column("SELECT case_id FROM scores WHERE score = 1"))

    (empty.root / "corpus/super-bowl-50.md").unlink()
    done = empty.cli("run", "--json")
    assert done.code == 1
    assert had_it
    assert {move["case_id"] for move in done.json["moved"] if not move["candidate"]} == had_it


def test_bm25_on_whole_cranfield_documents(empty, shared_data):
    assert measure(shared_data, "cranfield", "bm25", empty.root)["ndcg@10"] >= 0.38
    assert empty.column("SELECT DISTINCT split_part(chunk_id, '#', 2) FROM retrievals") == ["1"]
