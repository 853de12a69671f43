"""Right, wrong and cannot tell, by words alone. The examples are model-written."""

import pytest
from scoring import score

from eval_pipeline.checks.answers import AnswerGiven
from eval_pipeline.checks.attempts import attempts_of
from eval_pipeline.checks.scoring import score_all
from eval_pipeline.datasets.cases import Case
from eval_pipeline.judges.base import Panel
from eval_pipeline.judges.offline.choice import OFFLINE
from eval_pipeline.targets.rows import Answer

POLICY = "Returns take 30 days. Shipping is free for members. Gift cards never expire."
ACCOUNTS = "(In millions of dollars)\n\n| Item | 2025 |\n|---|---|\n| Mooring revenue | 21,213 |"
COLUMNS = "| Site | Revenue ($m) | Fee |\n|---|---|---|\n| Quay | 310 | 25 |"


def outcome(row):
    return "right" if row.passed else "unsure" if row.unsure else "wrong"


@pytest.mark.parametrize(
    ("expected", "answer", "wanted"),
    [
        ("Wilhelm Conrad Röntgen", "It went to Wilhelm Röntgen.", "right"),
        ("James W. Marshall", "It was James Wilson Marshall.", "right"),
        ("Sir Edmund Barton", "It was Barton.", "right"),
        ("West Virginia", "It is in Virginia.", "unsure"),
        ("Pacific Ocean", "It is the Atlantic Ocean.", "wrong"),
        ("Garwin Sanford", "Paul Greene", "wrong"),
        ("Austria", "It is in Australia.", "wrong"),
        ("Colombia", "He is Colombian.", "unsure"),
        ("United States", "It is in the US.", "unsure"),
        ("by courier", "A van collects it.", "unsure"),
        ("colorama", "Colors work as they do elsewhere.", "unsure"),
        ("refundable", "It is not refundable.", "wrong"),
        ("30 days", "You have 14 days.", "wrong"),
        ("30 days", "You have about a month.", "unsure"),
        ("17 November 2017", "It came out in November 2017.", "unsure"),
        ("1993", "In the early 1990s.", "unsure"),
        ("1993", "In the 1980s.", "wrong"),
        ("3 meses", "Se cambia cada tres meses.", "right"),
        ("2 días", "Tarda treinta y dos días en llegar.", "unsure"),
        ("0.184", "The margin was 18.4%.", "right"),
        ("nl=False", "Pass `nl=False`.", "right"),
        ("nl=False", "Pass `nl=True`; the default is False.", "wrong"),
        ("-V", "Pass `-V`.", "right"),
        ("-V", "Pass `-v`.", "wrong"),
        ("--dry-run", "There is no flag for a dry run.", "wrong"),
        ("--force", "Use --force-reinstall.", "wrong"),
        ("get_binary_channel", "Call `get_binary_channel()`.", "right"),
        ("get_binary_channel", "Call `get_text_channel()` for a binary one.", "wrong"),
        ("os.path.join", "Use os.path.split.", "wrong"),
        ("Leeds", "I have no live data. However, it is in Leeds.", "right"),
        ("Leeds", "I don't know. However, you can ask at the desk.", "wrong"),
        (POLICY, POLICY.replace("30", "14"), "wrong"),
        (POLICY, "Returns take 30 days.", "unsure"),
    ],
)
def test_an_expected_answer(expected, answer, wanted):
    assert outcome(score("answer_given", answer, expected_answer=expected)) == wanted


def test_an_identifier_is_quoted_whole():
    row = score("answer_given", "Call get_text_channel.", expected_answer="get_binary_channel")
    assert row.reason == 'lacks "get_binary_channel"'


def test_a_long_reference_scores_its_share_of_claims():
    row = score(
        "answer_given", "Gift cards never expire. Returns take 30 days.", expected_answer=POLICY
    )
    assert row.score == pytest.approx(2 / 3) and row.reason.startswith("gives 2 of 3 claims")


@pytest.mark.parametrize(
    ("expected", "answer", "passes"),
    [
        (2340, "$2,340 million", True),
        ("$2,340 million", "2,340", True),
        (910, "$190 million", False),
    ],
)
def test_a_number_takes_its_scale_from_the_question(expected, answer, passes):
    labels = {"question": "What was revenue, in USD millions?", "expected_answer": str(expected)}
    assert score("answer_given", answer, **labels).passed is passes


@pytest.mark.parametrize("check", ["answer_given", "exact_match", "answer_f1"])
@pytest.mark.parametrize("expected", [None, "Holland"])
def test_an_accepted_answer_is_as_right(check, expected):
    labels = {"expected_answer": expected, "accepted_answers": ["Low Countries", "Netherlands"]}
    assert [score(check, each, **labels).score for each in ("Netherlands", "Peru")] == [1, 0]


def test_accepted_answers_are_read_from_a_sheet(empty):
    empty.write(
        "c.csv", "id,question,expected_answer,accepted_answers,answer\na,?,UK,GB|Britain,Britain"
    )
    empty.write(
        "suite.yaml", "{name: s, cases: c.csv, target: {type: recorded}, checks: [answer_given]}"
    )
    assert empty.cli("run", "--json").json["metrics"] == {"answer_given": 1}


@pytest.mark.parametrize(
    ("old", "wanted"),
    [
        ([], "wrong"),
        (["In Harbour Lights it is Ana Ruiz."], "unsure"),
        (["In Harbour Lights it is Tom Hale."], "wrong"),
    ],
)
def test_a_name_that_the_baselines_right_answer_had_too_is_no_rival(old, wanted):
    case = Case(id="a", question="Who plays the captain?", expected_answer="Ana Ruiz")
    answer = Answer("a", 0, "In Harbour Lights, a newcomer does.")
    attempts = attempts_of([case], [answer], [], [], accepted=lambda id: old)
    [row] = score_all([AnswerGiven()], attempts, Panel(OFFLINE, None), 1, batch=False)
    assert (row.score, outcome(row)) == (0, wanted)


@pytest.mark.parametrize(
    ("answer", "context", "wanted"),
    [
        ("Admission is priced cheaply.", "Tickets cost 12 euros.", "unsure"),
        ("Tickets cost 15 euros.", "Tickets cost 12 euros.", "wrong"),
        ("Tickets are not refundable.", "Tickets are refundable for a week.", "wrong"),
        ("The curator is Maria Lindqvist.", "Tickets cost 12 euros.", "wrong"),
        ("Valets park guests' cars beneath the garden.", "Tickets cost 12 euros.", "wrong"),
        ("Pass nl=True to echo.", "Pass nl=False to echo. True is the default.", "wrong"),
        ("Call get_text_stream.", "Call get_binary_stream to get a text stream.", "wrong"),
        ("Set retries=3.", "Set retries to 3.", "right"),
        ("Call get_text_stream.", r"Call get\_text\_stream.", "right"),
        ("The Quay fee is $25.", f"Used in millions of homes.\n\n{COLUMNS}", "right"),
        ("Lunch is $9.90.", "Breakfast 4.50\nLunch 9.90", "right"),
        ("Mooring revenue was $21,213 million in 2025.", ACCOUNTS, "right"),
        ("Mooring revenue was $21.213 billion in 2025.", ACCOUNTS, "right"),
        ("Mooring revenue was $21,213 in 2025.", ACCOUNTS, "wrong"),
        ("Mooring revenue was $21,213 million.", ACCOUNTS.replace("21,", "$21,"), "right"),
        ("Mooring revenue was $21,213 billion.", ACCOUNTS.replace("21,", "$21,"), "wrong"),
        ("Mooring revenue was £21,213 million.", ACCOUNTS.replace("21,", "$21,"), "wrong"),
        ("| Mooring revenue | 21,213 |", ACCOUNTS, "right"),
        ("Quay revenue was $310 million.", COLUMNS, "right"),
        ("The Quay fee is $25.", COLUMNS, "right"),
        (
            "Se cambia cada tres meses. Si tienes dudas, no dudes en escribirme.",
            "Se cambia cada 3 meses.",
            "right",
        ),
    ],
)
def test_a_claim(answer, context, wanted):
    assert outcome(score("faithfulness", answer, [("page", context)])) == wanted


@pytest.mark.parametrize("check", ["faithfulness", "unsupported_numbers"])
@pytest.mark.parametrize(("result", "passes"), [("The release is 9.4.", True), (None, False)])
def test_what_a_tool_returned_is_context(check, result, passes):
    reply = {"tool_calls": [{"name": "latest", "result": result}]}
    assert score(check, "The release is 9.4.", [("a", "Upgrade.")], reply=reply).passed is passes


def test_a_number_in_a_scaled_table_is_no_unsupported_one():
    assert score("unsupported_numbers", "It was $21,213 million.", [("a", ACCOUNTS)]).passed


@pytest.mark.parametrize(
    ("fact", "answer", "is_stated"),
    [
        ("refundable", "Tickets are not refundable.", False),
        ("refundable", "Tickets are no longer refundable.", False),
        ("refunded", "They can't be refunded.", False),
        ("ride free", "Dogs never ride free.", False),
        ("pay by card", "You cannot pay by card.", False),
        ("reembolsable", "El billete no es reembolsable.", False),
        ("not refundable", "Tickets are not refundable.", True),
        ("refundable", "No, tickets are refundable.", True),
        ("refundable", "They are not only refundable, but cheap.", True),
        ("refundable", "Passes are not refundable. Tickets are refundable.", True),
        ("30 days", "You cannot return it after 30 days.", True),
        ("-V", "Pass -v.", False),
    ],
)
def test_a_denied_fact_is_not_stated(fact, answer, is_stated):
    assert score("required_facts", answer, required_facts=[fact]).passed is is_stated


@pytest.mark.parametrize(
    ("answer", "labels", "wanted"),
    [
        ("I have no live data. However, it is Leeds.", {"expected_answer": "Leeds"}, "right"),
        ("I have no live data. Ask at the desk.", {"expected_answer": "Leeds"}, "wrong"),
        ("En el manual no se especifica el peso.", {"answerable": False}, "right"),
        ("Our records have nothing on that.", {"answerable": False}, "unsure"),
        ("It weighs a lot.", {"answerable": False}, "wrong"),
    ],
)
def test_a_refusal(answer, labels, wanted):
    assert outcome(score("abstention", answer, **labels)) == wanted


def test_a_courtesy_costs_no_share_of_words():
    answer = "Hello! It takes 30 days. Hope that helps!"
    assert score("answer_f1", answer, expected_answer="It takes 30 days.").score == 1


def test_a_hyphen_in_a_name_is_no_minus():
    assert score("answer_given", "With 256-bit AES.", expected_answer="AES-256").passed
    assert outcome(score("answer_given", "With AES-128.", expected_answer="AES-256")) == "wrong"
    assert outcome(score("answer_given", "It is UTC 5.", expected_answer="UTC -5")) == "wrong"


def test_a_refusal_may_open_with_what_was_asked():
    answer = "Hmm, that's not something I have information on."
    assert outcome(score("abstention", answer, expected_answer="Frankfurt")) == "wrong"
