"""The hosted APIs themselves. Each test runs when its key is set, and costs a few cents at most."""

import os

import pytest

pytestmark = [pytest.mark.integration, pytest.mark.live]


@pytest.mark.parametrize("model", ["anthropic:claude-haiku-4-5", "openai:gpt-4o-mini"])
def test_a_hosted_model_answers_and_judges(empty, model):
    if not os.environ.get(key := f"{model.partition(':')[0].upper()}_API_KEY"):
        pytest.skip(f"{key} is not set")
    empty.write("corpus/hours.md", "The museum opens at 9 and closes at 17.")
    case = {"id": "a", "question": "When does the museum open?", "expected_answer": "At 9."}
    checks = ["faithfulness", "correctness", "answer_relevance"]
    checks += [{"type": "llm_rubric", "rubric": "The answer names a time."}]
    empty.suite({"llm": model}, [case], checks, corpus="corpus", judge=model, budget_usd=0.1)
    done = empty.cli("run", "--json")
    assert done.code == 0, done.out + done.err
    assert min(done.json["metrics"].values()) >= 0.7
    assert all(spend["cost_usd"] > 0 for spend in done.json["spend"].values())
    assert [spend["calls"] for spend in empty.cli("run", "--json").json["spend"].values()] == [0, 0]
