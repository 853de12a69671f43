"""The gate passes on evidence: refusals, lost pages, and that worse is never better."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from records import found
from simulation import gate

from eval_pipeline.reports import wording
from eval_pipeline.reports.summary import headline

MEAN = {"type": "faithfulness", "gate": "mean"}
OVERALL = {"type": "overall", "weights": {"recall": 1, "faithfulness": 1}}


def thrice(state):
    return " ".join([state] * 3)


@pytest.mark.parametrize("check", ["faithfulness", MEAN, "context_grounding"])
@pytest.mark.parametrize("others", [{}, {"b": "right"}])
def test_a_false_claim_where_there_was_none_is_a_regression(check, others):
    before = {"a": "refusal"} | others
    assert gate(before, {"a": "invention"} | others, check).verdict == "regressed"
    assert gate(before, {"a": "right"} | others, check).verdict == "pass"


@pytest.mark.parametrize("before", [thrice("refusal"), "refusal right refusal"])
def test_with_samples_such_a_claim_is_a_suspect(before):
    runs = {"a": before}, {"a": "invention invention refusal"}
    confirmed = gate(*runs, "faithfulness", fresh={"a": "invention"})
    assert found(confirmed) == [("a", "flip")]
    cleared = gate(*runs, "faithfulness", fresh={"a": "refusal"})
    assert (cleared.verdict, cleared.suspects[0].outcome) == ("pass", "flaky")


@pytest.mark.parametrize("samples", [1, 3])
@pytest.mark.parametrize(
    ("id", "before", "after", "verdict", "unjudged"),
    [
        ("no", "invention", "refusal", "pass", False),
        ("a", "right", "refusal", "regressed", False),
        ("a", "invention", "greeting", "unjudged", True),
    ],
)
def test_a_refusal_that_abstention_judges_is_not_unjudged(
    samples, id, before, after, verdict, unjudged
):
    bots = (
        {id: " ".join([s] * samples), "b": " ".join(["right"] * samples)} for s in (before, after)
    )
    result = gate(*bots, "faithfulness", "abstention")
    assert (result.verdict, bool(result.unjudged)) == (verdict, unjudged)


@pytest.mark.parametrize(
    "checks",
    [
        ["faithfulness", {"type": "abstention", "gate": "off"}],
        ["recall", {"type": "faithfulness", "gate": "off"}, OVERALL],
    ],
)
def test_a_refusal_that_nothing_judges_is_unjudged(checks):
    result = gate({"a": "right", "b": "right"}, {"a": "refusal", "b": "right"}, *checks)
    assert result.verdict == "unjudged" and "no longer scores 1 case (a)" in result.unjudged[0]


@pytest.mark.parametrize(
    ("check", "before", "fresh", "verdict"),
    [
        ("faithfulness", thrice("right"), "refusal", "regressed"),
        ("faithfulness", thrice("right"), "refusal right", "pass"),
        ("faithfulness", "right refusal right", "refusal", "pass"),
        ("faithfulness", thrice("invention"), "refusal", "unjudged"),
        (MEAN, thrice("right"), "refusal", "unjudged"),
        (MEAN, thrice("right"), "refusal right", "pass"),
    ],
)
def test_with_samples_a_lost_score_is_a_suspect(check, before, fresh, verdict):
    steady = {f"b{n}": thrice("right") for n in range(6)}
    bots = steady | {"a": before}, steady | {"a": thrice("refusal")}
    assert gate(*bots, check, fresh={"a": fresh}).verdict == verdict


@pytest.mark.parametrize("check", ["faithfulness", MEAN])
def test_refusing_more_often_does_not_hide_behind_the_scores_that_are_left(check):
    before = {f"c{n}": thrice("right") for n in range(12)}
    result = gate(before, dict.fromkeys(before, "right refusal right"), check)
    assert (result.verdict, result.checks[0].delta) == ("unjudged", 0)
    assert "less often scores 12 cases" in result.unjudged[0]


def test_a_case_that_errors_does_not_save_its_page():
    before = {f"keys/{n}": "right" for n in range(200)} | {f"fares/{n}": "right" for n in range(3)}
    lost = {"fares/0": "error", "fares/1": "missed", "fares/2": "missed"}
    assert [row.page for row in gate(before, before | lost, "recall@3").regressions] == ["fares"]


def test_the_verdict_names_a_check_that_scored_nothing():
    result = gate({"a": "refusal"}, {"a": "refusal"}, "recall", "faithfulness")
    assert headline(result) == (
        "Pass: no regression against the baseline. Scored no case: faithfulness."
    )


@pytest.mark.parametrize("samples", [1, 3])
@pytest.mark.parametrize(
    ("asking", "lost", "check", "regressions"),
    [
        (3, 3, "recall@3", [("page", "fares")]),
        (3, 3, "mrr", [("page", "fares")]),
        (2, 2, "recall@3", []),
        (4, 3, "recall@3", []),
        (3, 3, {"type": "recall@3", "tolerance": 0.02}, []),
        (3, 3, {"type": "recall@3", "gate": "off"}, []),
    ],
)
def test_a_page_that_none_finds_now_is_a_regression(samples, asking, lost, check, regressions):
    right, missed = (" ".join([state] * samples) for state in ("right", "missed"))
    before = {f"keys/{n}": right for n in range(200)} | {f"fares/{n}": right for n in range(asking)}
    result = gate(before, before | {f"fares/{n}": missed for n in range(lost)}, check)
    assert [(row.kind, row.page) for row in result.regressions] == regressions
    assert result.verdict == ("regressed" if regressions else "pass")
    for row in result.regressions:
        line = wording.regression_line(row)
        assert line.text == f"page fares · {row.check_name} · no longer found (1.00 → 0.00)"


WORSE = {
    "right": ["missed", "refusal", "greeting", "invention", "error"],
    "missed": ["error"],
    "refusal": ["invention", "error"],
    "greeting": ["invention", "error"],
    "invention": ["error"],
    "error": [],
}
WORSE_WITH_NO_ANSWER = {"refusal": ["invention", "error"], "invention": ["error"], "error": []}


@st.composite
def three_bots(draw):
    """A baseline, a candidate that mostly agrees with it, and that candidate made worse."""
    samples = draw(st.sampled_from([1, 3]))
    ids = draw(st.lists(st.sampled_from(["a", "b", "no"]), min_size=1, max_size=10))
    bots = {}, {}, {}
    for id in (f"{page}/{at}" for at, page in enumerate(ids)):
        order = WORSE_WITH_NO_ANSWER if id.startswith("no") else WORSE
        states = st.sampled_from([state for state in order if state != "error"])
        before = draw(states)
        now = draw(st.just(before) | states)
        # Silence in place of an invention is unjudged, and going back to the baseline must pass.
        worse = draw(st.just(now) | st.sampled_from([s for s in order[now] if s != before]))
        for bot, state in zip(bots, (before, now, worse), strict=True):
            bot[id] = " ".join([state] * samples)
    return bots


@settings(max_examples=150)
@given(three_bots(), st.sets(st.sampled_from(["recall@1", "mrr", "abstention", "required_facts"])))
def test_worse_answers_never_turn_a_failing_verdict_into_a_pass(bots, others):
    before, now, worse = bots
    checks = ["faithfulness", *sorted(others)]
    if gate(before, now, *checks).verdict != "pass":
        assert gate(before, worse, *checks).verdict != "pass"


def test_a_check_that_could_not_look_before_is_not_compared(empty):
    empty.write("app.py", "def answer(question): return {'answer': 'It is free.'}")
    empty.suite(
        {"call": "app.py:answer"}, ["a"], ["faithfulness", {"type": "length", "minimum": 1}]
    )
    empty.accept()
    empty.edit("app.py", "free.'", "all free.', 'retrieved': [{'text': 'It costs 5 pounds.'}]")
    done = empty.cli("run")
    assert done.code == 0 and "fails 1 case that had no score in the baseline" in done.out
