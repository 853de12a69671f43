"""`answer_given`: whether the answer gives the expected one."""

import pytest
from scoring import score

from eval_pipeline.judges.offline.qualifiers import requalified

LONG = "Returns go by courier to our depot in Leeds, and are refunded within 14 days of arrival."

RIGHT = [
    ("308", "The defense gave up just 308 points, ranking sixth."),
    ("1,200", "About 1200 of them."),
    ("twelve", "There are 12."),
    ("30 days", "You have thirty days [returns]."),
    ("$60", "It is free over 60 dollars."),
    ("the Denver Broncos", "**Denver Broncos** won it."),
    ("computational problems", "It is called a computational problem."),
    ("8 am", "It opens at 8 a.m., and closes at 8 pm."),
    ("5%", "It is 5 percent."),
    ("12", "See pages 10-12, or 10 -12."),
    ("-5 degrees", "Keep it at minus 5 degrees."),
    ("Yes", "Yes, you can."),
    ("No.", "**No**, that is not allowed."),
    ("No, dogs are not allowed.", "Dogs are not allowed."),
    ("before", "It comes before the other."),
    ("[A]", "[A]"),
    ("北京大学", "他毕业于北京大学。"),
    ("Zwölf Monate", "Die Garantie gilt zwölf Monate."),
    (LONG, LONG.upper()),
    (LONG, f"Thanks for asking. {LONG} Gifts are refunded within 30 days."),
    (LONG, "A courier takes your return to Leeds. The refund comes 14 days after it arrives."),
    ("I don't know.", "The documents do not cover that."),
]
WRONG = [
    ("308", "The defense gave up 3080 points.", 'lacks "308"'),
    ("30 days", "You have 130 days.", 'lacks "30"'),
    ("30 days", "You have 30 weeks, not counting days off.", 'lacks "30"'),
    ("30 days", "You have 14 days, for orders over $30.", 'lacks "30"'),
    ("$60", "It is free over €60.", 'lacks "$ 60"'),
    ("8 am", "It opens at 8 pm.", 'says "8 pm", not "8 am"'),
    ("5%", "The fee is £5.", 'says "£5", not "5%"'),
    ("-5 degrees", "Keep it at 5 degrees.", 'not "-5"'),
    ("5 degrees", "Keep it at -5 degrees.", 'says "-5"'),
    ("It is free over $60.", "It is free under $60.", 'says "under $60"'),
    ("Austria", "It is in Australia.", 'lacks "Austria"'),
    ("Denver Broncos", "The Denver Nuggets.", 'lacks "Broncos"'),
    ("refundable", "It is not refundable.", "negates"),
    ("Yes", "No, you cannot.", 'says "No", not "Yes"'),
    ("No", "No problem at all, come in.", 'lacks "No"'),
    ("Yes, on weekdays.", "No, not on weekdays.", 'says "No"'),
    ("before", "It comes after the other.", 'lacks "before"'),
    ("北京大学", "他毕业于南京大学。", 'lacks "北"'),
    ("fares", "See the page. [fares]", 'lacks "fares"'),
    ("308", "I don't know whether it was 308.", "declined"),
    ("308", "", "declined"),
    (LONG, LONG.replace("14", "28"), 'says "28", not "14"'),
    (LONG, LONG.replace("Leeds", "York"), 'says "York", not "Leeds"'),
    (LONG, LONG.replace("are refunded", "are not refunded"), "negates"),
    (LONG, "Our shop opens at nine.", "lacks"),
]
IN_PART = [
    (LONG, LONG.replace("courier", "post"), 'says "post", not "courier"'),
    (LONG, "Returns go by courier to our depot in Leeds, and are refunded.", "14"),
    (LONG, "Leeds, in 14 days.", "courier"),
]


@pytest.mark.parametrize(("expected", "answer"), RIGHT)
def test_a_right_answer_passes_however_it_is_put(expected, answer):
    row = score("answer_given", answer, expected_answer=expected)
    assert (row.score, row.passed, row.reason) == (1, True, None)


@pytest.mark.parametrize(
    ("expected", "answer", "reason", "value"),
    [(*row, 0) for row in WRONG] + [(*row, 0.5) for row in IN_PART],
)
def test_another_fails_and_says_why(expected, answer, reason, value):
    row = score("answer_given", answer, expected_answer=expected)
    assert (row.score, row.passed) == (value, False) and reason in row.reason


@pytest.mark.parametrize(
    ("question", "expected", "answer", "value"),
    [
        ("How long does the warranty last?", "The warranty lasts 2 years.", "Two years.", 1),
        ("How long does the warranty last?", "The warranty lasts 2 years.", "It lasts.", 0),
        ("Is it red or blue?", "red", "It is red.", 1),
        ("Is it red or blue?", "red", "It is blue.", 0),
        ("How many days?", "30 days", "30", 1),
        ("What are these frogs not?", "poisonous", "They are not poisonous.", 1),
    ],
)
def test_repeating_the_question_earns_nothing(question, expected, answer, value):
    assert score("answer_given", answer, question=question, expected_answer=expected).score == value


def test_a_denied_bound_is_not_the_opposite_one():
    assert requalified("at most 3 bags", "no more than 3 bags") is None
    assert requalified("at most 3 bags", "more than 3 bags")


def test_an_unanswerable_case_is_left_to_abstention():
    row = score("answer_given", "No idea.", expected_answer="Ask the desk.", answerable=False)
    assert row.status == "skipped"
