import pytest
import pytrec_eval
from hypothesis import given, settings
from hypothesis import strategies as st
from scoring import score


@pytest.mark.parametrize(
    ("relevant", "returned", "check", "expected"),
    [
        ("AB", "AAX", "recall@3", 0.5),
        ("AB", "AAX", "precision@3", 1 / 3),
        ("AB", "AAX", "mrr@3", 1),
        ("AB", "AAX", "ndcg@3", 0.6131),
        ("AB", "AAB", "ndcg@3", 0.9197),
        ("ABC", "A", "ndcg@3", 0.4693),
        ("A", "XA", "ndcg@3", 0.6309),
        ("A", "A", "precision@4", 0.25),
        ("A", "XXXA", "hit@3", 0),
        ("A", "XXXA", "hit", 1),
        ("A", "XXXA", "precision", 0.25),
    ],
)
def test_known_values(relevant, returned, check, expected):
    row = score(check, retrieved=returned, expected_sources=list(relevant))
    assert row.score == pytest.approx(expected, abs=5e-5)


@pytest.mark.parametrize("metric", ["precision", "recall", "hit", "mrr", "ndcg", "map"])
def test_nothing_returned_scores_zero_and_no_label_is_skipped(metric):
    for check in (metric, f"{metric}@3"):
        row = score(check, expected_sources=["A"])
        assert (row.status, row.score, row.passed) == ("scored", 0, None)
    for labels in (None, [], {"A": 0}):
        assert score(metric, retrieved="A", expected_sources=labels).status == "skipped"


DOCUMENTS = st.sampled_from("ABCDEFGHIJ")


@settings(max_examples=400)
@given(
    grades=st.dictionaries(DOCUMENTS, st.integers(0, 4)).filter(lambda g: any(g.values())),
    returned=st.lists(DOCUMENTS, min_size=1, max_size=14),
    k=st.integers(1, 16),
)
def test_agrees_with_trec_eval(grades, returned, k):
    # trec_eval takes each document once, so a repeat becomes an unjudged document in its slot.
    slots = [id if id not in returned[:at] else f"repeat{at}" for at, id in enumerate(returned)]

    def oracle(measure, depth):
        run = {id: float(-at) for at, id in enumerate(slots[:depth])}
        evaluator = pytrec_eval.RelevanceEvaluator({"q": grades}, {measure})
        [value] = evaluator.evaluate({"q": run})["q"].values()
        return value

    expected = {
        f"precision@{k}": oracle(f"P.{k}", None),
        f"recall@{k}": oracle(f"recall.{k}", None),
        f"hit@{k}": oracle(f"success.{k}", None),
        f"ndcg@{k}": oracle(f"ndcg_cut.{k}", None),
        f"map@{k}": oracle(f"map_cut.{k}", None),
        f"mrr@{k}": oracle("recip_rank", k),
        "precision": oracle("set_P", None),
        "recall": oracle("set_recall", None),
        "ndcg": oracle("ndcg", None),
        "map": oracle("map", None),
        "mrr": oracle("recip_rank", None),
    }
    ours = {c: score(c, retrieved=returned, expected_sources=grades).score for c in expected}
    assert ours == pytest.approx(expected, abs=1e-9, rel=0)


def test_a_label_with_an_extension_is_hit_by_a_later_chunk_at_any_chunk_size(empty):
    filler = " ".join(f"Paragraph {n} is about the weather in town." for n in range(12))
    empty.write("corpus/fares.md", f"{filler} Night buses cost double.")
    empty.write("corpus/other.md", "Nothing of interest.")
    case = {"id": "a", "question": "What do night buses cost?", "expected_sources": ["fares.md"]}
    empty.write_lines("cases.jsonl", [case])
    empty.write("suite.yaml", "{name: s, corpus: corpus, cases: cases.jsonl, checks: [hit@1]}")
    for size in (40, 500):
        settings = ["--set", f"target.chunk_size={size}", "--set", "target.chunk_overlap=0"]
        assert empty.cli("run", "--json", *settings).json["metrics"] == {"hit@1": 1.0}
    assert empty.column("SELECT chunk_id FROM retrievals ORDER BY 1") == ["fares#1", "fares#4"]
