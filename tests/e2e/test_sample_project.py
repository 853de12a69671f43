"""The failures that the product exists to catch, on the sample project and its baseline."""

import pytest

STRING_CHECKS = {"cites_or_declines", "no_prompt_echo", "length"}


def moved_checks(result):
    return {move["check"] for move in result["moved"]}


def test_nothing_changed_passes_and_is_not_perfect(sample):
    done = sample.cli("run", "--json", "--require-baseline")
    assert (done.code, done.json["verdict"], done.err) == (0, "pass", "")
    assert done.json["moved"] == done.json["regressions"] == done.json["notes"] == []
    assert [c for c in done.json["changes"] if not c["input"].startswith("dependency:")] == []
    for check in ("recall@3", "abstention", "faithfulness"):
        assert 0.7 < done.json["metrics"][check] < 1


def test_retrieval_drifts_to_the_wrong_page_while_string_checks_stay_green(sample):
    sample.write(
        "corpus/archive/key-notice.md",
        "If you lose your key, you should do nothing: a key that you lose blocks itself.",
    )
    done = sample.cli("run")
    assert done.code == 1
    assert "lost-key · faithfulness · passing → failing (1.00 → 0.00)" in done.out
    assert "document:archive/key-notice (added)" in done.out
    top = sample.column("SELECT source_id FROM retrievals WHERE case_id = 'lost-key' AND rank = 1")
    assert top == ["archive/key-notice"]
    metrics = sample.cli("compare", "--json").json["metrics"]
    assert {metrics[check] for check in STRING_CHECKS} == {1.0}


@pytest.mark.integration
def test_a_coarser_embedding_loses_pages_while_string_checks_stay_green(sample):
    sample.edit("assets/suite.yaml", "retriever: hybrid", "retriever: vector")
    sample.accept()
    done = sample.cli("run", "--json", "--set", "target.min_word_length=7")
    assert done.code == 1
    assert ("recall@3", None) in {(r["check"], r["case_id"]) for r in done.json["regressions"]}
    assert not moved_checks(done.json) & STRING_CHECKS


def test_one_invented_sentence_moves_only_faithfulness(sample):
    sample.use_model('return extract(prompt) + " Every rider also gets a free cinema ticket."')
    done = sample.cli("run", "--json")
    assert done.code == 1
    assert moved_checks(done.json) == {"faithfulness"}
    [lost_key] = (row for row in done.json["regressions"] if row["case_id"] == "lost-key")
    assert (lost_key["baseline"], lost_key["candidate"]) == (1.0, 0.5)
    assert "cinema ticket" in lost_key["reason"]


def test_a_model_that_echoes_its_prompt_fails(sample):
    sample.use_model("return prompt")
    done = sample.cli("run", "--json")
    assert done.code == 1
    assert sum(row["check"] == "no_prompt_echo" for row in done.json["regressions"]) == 41
    assert "recall@3" not in moved_checks(done.json)
    shown = sample.cli("compare").out
    assert shown.count("passing → failing") == 10
    assert f"and {len(done.json['regressions']) - 10} more" in shown


def test_answers_collapse_without_the_context(sample):
    sample.edit("assets/prompt.txt", "{context_str}", "")
    done = sample.cli("run")
    assert done.code == 1
    assert "has no {context_str}" in done.out
    assert sample.column("SELECT DISTINCT answer FROM answers") == [
        "The documents do not cover that."
    ]


def test_a_deleted_page_is_scored_as_a_miss_and_its_cases_are_named(sample):
    (sample.root / "corpus/keys.md").unlink()
    done = sample.cli("run", "--json")
    assert done.code == 1
    lost = {m["case_id"] for m in done.json["moved"] if m["check"] == "recall@3"}
    assert lost == {"lost-key", "replacement-key"}
    assert any('"keys" is gone' in note and "lost-key" in note for note in done.json["notes"])
    compared = sample.cli("compare").out
    assert "recall@3 -0.056, mrr@3 -0.056" in compared
    assert all(f"{id} · label expected_sources" in compared for id in lost)
    assert "update the labels that name keys" in sample.cli("promote").out


def test_a_deleted_case_is_named_and_unjudged(sample):
    lines = sample.read("assets/cases.jsonl").splitlines(keepends=True)
    sample.write("assets/cases.jsonl", "".join(line for line in lines if '"helmet"' not in line))
    done = sample.cli("run")
    assert done.code == 2
    assert "1 case of the baseline gone: helmet" in done.out


def test_a_candidate_that_refuses_everything_does_not_pass(starter):
    checks = ("--set", "checks=[faithfulness]")
    starter.edit("assets/suite.yaml", "  - answer_given\n  - answer_f1\n  - abstention\n", "")
    starter.accept()
    starter.use_model('return "The handbook does not cover that."')
    done = starter.cli("run")
    assert done.code == 2
    assert "faithfulness no longer scores 5 cases" in done.out
    (starter.root / "assets/baselines/starter.jsonl").unlink()
    assert starter.cli("run", *checks).code == 2


@pytest.mark.parametrize(
    "failure", ["raise ValueError('no quota')", "raise SystemExit('no quota')"]
)
def test_a_model_that_raises_gives_an_error_row_and_no_number(starter, failure):
    starter.use_model(f"if 'warranty last?' in prompt: {failure}\nreturn extract(prompt)")
    done = starter.cli("run")
    assert done.code == 2
    assert "error · warranty-length" in done.err
    assert "1 case errored (warranty-length)" in done.out and "no quota" in done.out
    rows = starter.sql(
        "SELECT DISTINCT status, score FROM scores WHERE case_id = 'warranty-length'"
    )
    assert rows == [{"status": "error", "score": None}]
    assert starter.column("SELECT DISTINCT errors FROM metrics") == [1]
    refused = starter.cli("promote")
    assert refused.code == 64 and "it has errors" in refused.err
