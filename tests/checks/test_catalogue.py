"""The catalogue: each check, its reference, and the schema of the suite file."""

import json

import jsonschema
import pytest
import yaml
from check_examples import EXAMPLES, JUDGED
from projects import REPOSITORY
from scoring import score

from eval_pipeline.checks.catalogue import check_types, expand, parse_check


def type_of(entry):
    return expand(entry)[1]["type"]


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: type_of(example[0]))
def test_it_passes_and_fails(empty, example):
    entry, passing, high, failing, low = example
    empty.write("checks.py", "def short(answer):\n    return len(answer) < 5")
    if (check := parse_check(entry)).threshold is None:
        options = entry if isinstance(entry, dict) else {"type": entry}
        entry = options | {"threshold": 0.1 if check.scale.lower_is_better else 0.7}
    good, bad = score(entry, **passing), score(entry, **failing)
    assert (good.passed, good.score) == (True, pytest.approx(high, abs=1e-6)), good.reason
    assert (bad.passed, bad.score) == (False, pytest.approx(low, abs=1e-6)), bad.reason


@pytest.mark.integration
def test_the_checks_of_a_model_judge_pass_and_fail(empty, models):
    def graded(call):
        good = json.loads(call.text)["answer"] == "Good."
        grade = {"score": float(good)} if "score" in call.schema["properties"] else {}
        return {"reason": "So.", **(grade or {"verdict": "yes" if good else "no"})}

    models.reply = graded
    cases = [
        {"id": a, "question": "?", "expected_answer": "A.", "answer": a} for a in ("Good.", "Bad.")
    ]
    empty.suite({"type": "recorded"}, cases, JUDGED, judge="anthropic:claude-haiku-4-5")
    assert empty.cli("run").code == 0
    assert empty.column("SELECT passed FROM scores") == [True] * 3 + [False] * 3


def test_no_check_is_without_its_examples():
    """`no_worse` needs a baseline, and has its own in tests/judges/test_no_worse.py."""
    entries = [*(each[0] for each in EXAMPLES), *JUDGED, "no_worse"]
    assert {*map(type_of, entries)} == set(check_types())


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ({"type": "affix", "affix": ""}, "cannot fail"),
        ({"type": "json_schema", "schema": {"title": "Any"}}, "any JSON meets it"),
        ({"type": "json_schema", "schema": {"type": "text"}}, "not a JSON Schema"),
        ({"type": "pii_absent", "kinds": []}, "cannot fail"),
        ({"type": "tools_called", "expected": [], "match": "subset"}, "cannot fail"),
        ({"type": "tools_not_called", "names": []}, "cannot fail"),
        ({"type": "forbidden_sources", "sources": ["*", "!acme/*"]}, "cannot be negated"),
        ({"type": "unsupported_numbers", "threshold": 1}, "cannot fail"),
        ({"type": "context_duplication", "floor": 1}, "cannot fail"),
        ({"type": "rerank_gain", "floor": -1}, "cannot fail"),
        ({"type": "recall", "floor": 70}, "scores run from 0 to 1"),
        ({"type": "citations_exist", "pattern": "See"}, "needs one group"),
        ({"type": "python", "call": "a.py:f", "settings": {"api_key": "abc"}}, "environment"),
        ("latency@p99", "p95"),
    ],
)
def test_what_is_refused(entry, words):
    with pytest.raises(ValueError, match=words):
        parse_check(entry)


def test_a_schema_fetches_nothing(server):
    row = score({"type": "json_schema", "schema": {"$ref": f"{server.url}/a.json"}}, "{}")
    assert row.status == "error" and not server.seen


def test_the_reference_and_the_schema_are_current(empty):
    for format, file in (("md", "catalogue.md"), ("schema", "suite.schema.json")):
        kept = (REPOSITORY / "docs" / file).read_text("utf-8")
        assert empty.cli("checks", "--format", format).out == kept, "Run `make reference`."


def test_checks_lists_each_with_its_direction_and_gate(empty):
    lines = [" ".join(line.split()) for line in empty.cli("checks").out.splitlines()]
    assert {line.partition(" ")[0] for line in lines} >= set(check_types())
    assert any(line.startswith("latency lower mean, tolerance 10% and 5 ms") for line in lines)
    assert any(line.startswith("levenshtein higher case, threshold 0.9") for line in lines)
    assert "exponential" in empty.cli("checks", "ndcg@3").out
    unknown = empty.cli("checks", "rogue_l")
    assert unknown.code == 64 and '"rouge_l"?' in unknown.err


@pytest.fixture(scope="module")
def editor():
    schema = json.loads((REPOSITORY / "docs/suite.schema.json").read_text("utf-8"))
    jsonschema.Draft7Validator.check_schema(schema)
    return jsonschema.Draft7Validator(schema)


def test_the_schema_takes_every_suite_and_example(editor):
    files = [*REPOSITORY.glob("assets/*.yaml"), *REPOSITORY.glob("e*/**/suite.yaml")]
    assert len(files) >= 5
    for file in files:
        editor.validate(yaml.safe_load(file.read_text("utf-8")))
    editor.validate({"name": "s", "checks": [*(example[0] for example in EXAMPLES), *JUDGED]})
    editor.validate({"name": "s", "checks": [{"type": "cost", "tolerance": "5%", "gate": False}]})


@pytest.mark.parametrize(
    "wrong",
    [
        {"sample": 3},
        {"concurrency": 0},
        {"checks": ["recal@3"]},
        {"checks": ["contains"]},
        {"checks": ["regex@3"]},
        {"checks": [{"type": "contains", "neddle": "a"}]},
        {"checks": [{"type": "recall@3", "gate": "never"}]},
        {"target": {"type": "http", "top_k": 3}},
        {"target": {"type": "llamaindex", "retriever": "magic"}},
    ],
)
def test_the_schema_finds_mistakes(editor, wrong):
    assert not editor.is_valid({"name": "s", **wrong})
