"""A baseline is scored again when labels, a check or the judge change."""

import shutil

import pytest
from projects import causes, write_rooms

SUITE, CASES = "assets/suite.yaml", "assets/cases.jsonl"


def as_fresh_clone(project):
    for arguments in (["init"], ["add", "."], ["commit", "-m", "Baseline"]):
        project.git(*arguments)
    shutil.rmtree(project.root / ".evals")


def baselines(result):
    return {check["name"]: check["baseline"] for check in result["checks"]}


@pytest.mark.parametrize("clone", [False, True])
@pytest.mark.integration
def test_the_baseline_gets_the_scores_that_its_system_would_get_today(starter, clone):
    starter.edit(
        SUITE, "chunk_size: 256\n  chunk_overlap: 32", "chunk_size: 24\n  chunk_overlap: 0"
    )
    starter.accept()
    if clone:
        as_fresh_clone(starter)
    starter.edit(SUITE, "against: declared", "against: retrieved")
    starter.edit(CASES, '["warranty"]', '["delivery"]')
    unchanged = starter.cli("run", "--json")
    assert (unchanged.code, unchanged.json["moved"]) == (0, [])
    assert baselines(unchanged.json)["recall@3"] == 0.8
    redefined, relabelled = unchanged.json["notes"]
    assert "faithfulness was redefined (against: declared → default)" in redefined
    assert "other labels" in relabelled and "warranty-length" in relabelled

    if clone:
        shutil.rmtree(starter.root / ".evals")
    starter.edit("corpus/returns.md", "30 days", "14 days")
    starter.edit(SUITE, "chunk_size: 24", "chunk_size: 256")
    edited = starter.cli("run", "--json").json
    assert not edited["unjudged"]
    assert baselines(edited) == pytest.approx(unchanged.json["metrics"])


def test_a_fall_is_not_hidden_behind_a_redefinition(starter):
    starter.accept()
    starter.edit(CASES, "The warranty lasts 2 years.", "2 years")
    (starter.root / "corpus/warranty.md").unlink()
    done = starter.cli("run", "--json")
    assert done.code == 1
    assert ("abstention", "warranty-length") in {
        (r["check"], r["case_id"]) for r in done.json["regressions"]
    }
    assert starter.cli("compare", "--json").json["regressions"] == done.json["regressions"]
    explained = starter.cli("explain", "--json").json
    assert [*causes(explained, "answer_f1")] == [("document:warranty", "verified")]


def test_a_new_judge_scores_both_sides_and_the_estimate_knows(empty, models):
    write_rooms(empty, 3, {"top_k": 1}, [{"type": "faithfulness", "against": "declared"}])
    empty.accept()
    empty.edit("corpus/amber.md", "people", "guests")
    flags = ("--set", "judge=anthropic:claude-haiku-4-5", "--json")
    assert empty.cli("run", "--dry-run", *flags).json["calls"] == 4
    done = empty.cli("run", *flags)
    assert (done.code, len(models.taken()), done.json["spend"]["judge"]["calls"]) == (0, 4, 4)
    assert "judge: offline/1 → anthropic:claude-haiku-4-5" in done.json["notes"][0]
    assert (empty.cli("compare").code, models.taken()) == (0, [])


def test_without_the_baselines_answers_the_run_is_unjudged(empty):
    check = {"type": "length", "minimum": 1}
    write_rooms(empty, 2, {"top_k": 1}, [check], baseline={"answers": False})
    empty.accept()
    empty.edit("suite.yaml", '"minimum": 1', '"minimum": 2')
    empty.edit("corpus/amber.md", "people", "guests")
    assert empty.cli("run").code == 0
    shutil.rmtree(empty.root / ".evals")
    done = empty.cli("run")
    assert done.code == 2
    assert "by length for 1 case (amber): the baseline file holds no answer text" in done.out


def test_what_the_file_lacks_matters_only_to_the_checks_that_read_it(empty):
    empty.write("text", "It is open.")
    empty.write(
        "app.py",
        "def answer(question):\n"
        "    hit = {'id': 'p', 'text': open('text').read()}\n"
        "    return {'answer': 'It is open.', 'retrieved': [hit]}",
    )
    checks = ["faithfulness", "recall", {"type": "latency_budget", "max_ms": 60_000}]
    case = {"id": "a", "question": "Open?", "expected_sources": ["p"]}
    empty.suite({"call": "app.py:answer"}, [case], checks)
    empty.accept()
    shutil.rmtree(empty.root / ".evals")
    empty.write("text", "It is open. Come in.")
    empty.edit("cases.jsonl", '["p"]', '["p", "q"]')
    assert empty.cli("run").code == 0

    empty.edit("suite.yaml", "60000", "50000")
    done = empty.cli("run")
    assert done.code == 2 and "holds no cost or latency" in done.out
