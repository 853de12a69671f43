"""`answer_given`: whether the answer gives the expected one."""

import pytest
from scoring import score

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
    ("£5", "It costs five pounds."),
    ("at most 3 bags", "You may bring no more than 3 bags."),
    ("1 September 2026", "It is due on 2026-09-01."),
    ("2 hours", "It takes 120 minutes."),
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
    ("30 days", "You have 130 days.", 'lacks "30 days"'),
    ("30 days", "You have 30 weeks, not counting days off.", 'says "30 weeks", not "30 days"'),
    ("30 days", "You have 14 days, for orders over $30.", 'not "30 days"'),
    ("$60", "It is free over €60.", 'says "over €60", not "$60"'),
    ("8 am", "It opens at 8 pm.", 'lacks "8 am"'),
    ("5%", "The fee is £5.", 'says "£5", not "5%"'),
    ("-5 degrees", "Keep it at 5 degrees.", 'not "-5 degrees"'),
    ("5 degrees", "Keep it at -5 degrees.", 'says "-5 degrees"'),
    ("It is free over $60.", "It is free under $60.", 'says "under $60"'),
    ("at most 3 bags", "Bring more than 3 bags.", 'says "more than 3"'),
    ("£5", "<think>£5?</think>It costs £9.", 'lacks "£5"'),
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
    (LONG, LONG.replace("14", "28"), 'says "within 28 days", not "within 14 days"'),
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
