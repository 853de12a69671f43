import pytest

LABELLED = [{"id": id, "question": f"{id}?", "expected_sources": ["b"]} for id in "12"]


def test_answers_in_the_cases_file_with_ids_and_texts_apart(empty):
    empty.write(
        "log.csv",
        """
        user_input,response,retrieved_contexts,retrieved_context_ids,reference_context_ids
        Fare?,A ride costs 2.,"['We open, at 9.', 'A ride costs 2.']","['a', 'b']",['b']
        """,
    )
    empty.write("suite.yaml", "{name: s, cases: log.csv, target: {type: recorded}, checks: [mrr]}")
    done = empty.cli("run", "--json", "--set", "checks=[mrr, faithfulness]")
    assert done.json["metrics"] == {"mrr": 0.5, "faithfulness": 1}


def test_a_trec_run_goes_by_score_then_id_and_a_missing_topic_scores_zero(empty):
    empty.write("run", "1 Q0 a 1 2.0 x\n1 Q0 c 2 10 x\n1 Q0 b 3 2e0 x\n9 Q0 a 1 1 x\n")
    empty.write("qrels", "1 0 b 1\n1 0 c 0\n2 0 b 1\n")
    empty.write("suite.yaml", "{name: s, qrels: qrels, target: {file: run}, checks: [mrr]}")
    done = empty.cli("run", "--json")
    assert (done.code, done.json["metrics"]) == (0, {"mrr": 0.25})
    assert empty.column("SELECT source_id FROM retrievals ORDER BY rank") == ["c", "b", "a"]
    assert done.json["notes"] == ["run has 1 record for no case: 9."]
    assert empty.cli("promote").code == 0
    asking = empty.cli("run", "--set", "target={url: 'http://127.0.0.1/{{question}}'}")
    assert asking.code == 64 and "no column is named question" in asking.err


def test_what_a_log_lacks_is_an_error_never_a_score(empty):
    empty.write(
        "log.csv",
        """
        id,question,Output,error
        1,1?,Fine.,
        2,Something else?,Fine.,
        3,3?,,upstream timed out
        4,4?,,
        """,
    )
    target = {"file": "log.csv", "columns": {"answer": "Output"}}
    empty.suite(target, [{"id": id, "question": f"{id}?"} for id in "12345"])
    assert empty.cli("run").code == 2
    assert empty.column("SELECT error FROM answers") == [
        None,
        "its record is for another question. Record it again.",
        "upstream timed out",
        "its record has no answer.",
        "log.csv has no record of it.",
    ]


@pytest.mark.parametrize(
    ("log", "words"),
    [
        ("id,reply\n1,x", "needs a column named answer or retrieved"),
        ("id,answer\n7,x", "none of its records (7) is for a case (1, 2)"),
        ("id,answer\n1,x\n1,y", 'row 3: the case "1" is already recorded at log.csv, row 2'),
        ("id,retrieved,cost_usd\n1,a,free", "row 2: cost_usd: must be a number"),
        ('id,retrieved,contexts\n1,a|b,"[""t""]"', "row 2: the reply has 2 ids and 1 texts"),
    ],
)
def test_a_malformed_log_is_refused(empty, log, words):
    empty.write("log.csv", log)
    empty.suite({"file": "log.csv"}, LABELLED, ["hit"])
    done = empty.cli("run")
    assert done.code == 64 and words in done.err
