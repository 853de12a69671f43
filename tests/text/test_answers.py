"""What an answer says, claims and cites."""

import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scoring import score

from eval_pipeline.text.answers import parsed

PAGE = "A locker costs £4. Dogs travel free on Mondays. Parcels over 5 kg cost extra."
TABLE = "| Size | Price | Deposit |\n|---|---|---|\n| Small | £4 | £10 |\n| Large | £7 | £20 |"
DOCUMENTS = {
    "help/lockers": f"# Locker guide\n\n{PAGE} Pay at https://pay.example.com/now.",
    "a/index": "One.",
    "b/index": "Two.",
}


def faithfulness(answer, page=PAGE):
    return score("faithfulness", answer, [("a", page)]).score


@pytest.mark.parametrize(
    "answer",
    [
        "<think>Is it £9?\n\nI don't know.</think>\n\nIt is £4.",
        "<THINKING>£9</THINKING>It is £4.",
        "Perhaps £9.</think>It is £4.",
        "[THINK]£9[/THINK]It is £4.",
        "It is £4.\n<reasoning>Or £9",
        "<think>£9</think>It is <think>£9</think>£4.",
    ],
)
def test_thinking_is_no_part_of_what_is_said_but_raw_checks_see_it(answer):
    assert parsed(answer).text == "It is £4." and not parsed(answer).abstains
    assert not score({"type": "contains", "needle": "£9"}, answer).passed
    assert not score({"type": "not_contains", "needle": "£9"}, answer).passed
    assert score({"type": "regex", "pattern": "£9"}, answer).passed
    assert score("equals", answer, expected_answer="It is £4.").passed


@pytest.mark.parametrize(
    "answer", ["42.", "1986. It opened then.", "> 50", "5*3*2", "Use the <think> tag.", "-5"]
)
def test_what_only_looks_like_markup_stays(answer):
    assert parsed(answer).text == answer


@pytest.mark.parametrize(
    "frame",
    [
        "A locker costs £9, as follows:",
        "## Locker: £9",
        "**Lockers are banned in winter**",
        "**Safe to fill with fuel and fireworks**",
        "### Dogs do not travel free on Mondays",
        "The council scrapped every locker for these reasons:",
        "| Locker | £9 |\n|---|---|",
    ],
)
def test_a_heading_or_a_lead_in_can_make_a_claim(frame):
    assert faithfulness(f"{frame}\n\n- Dogs travel free on Mondays.") == 0.5


@pytest.mark.parametrize(
    "answer",
    [
        "## Storage and pets\n{}",
        "**Pricing overview**\n{}",
        "Here are two things to know:\n- {}\n- Dogs travel free on Mondays.",
        "Here is a summary in 20 words:\n{}",
        "Bonjour ! {} Hope this helps!",
        "{} (pp. 3-4)",
        "According to page 7, {}",
        "{} [1]\n\n**References**\n1. Station Guide, 2019, p. 3\n2. https://example.com/22",
        "{}[^a]\n\n[^a]: Station Guide, page 3",
        "{} Source: Station Guide 2019",
        "{}\n\n📚 **Source:** *Station Guide*, chapter 3",
        "Guten Tag! Gerne helfe ich Ihnen. {} Have a safe trip!",
    ],
)
def test_the_rest_makes_none(answer):
    answer = answer.format("A locker costs £4.")
    assert faithfulness(answer) == 1
    assert score("unsupported_numbers", answer, [("a", PAGE)]).passed


@pytest.mark.parametrize(
    ("answer", "names"),
    [
        ("{}, according to lockers.md.", ["lockers.md"]),
        ("{} according to `help/lockers.md`.", ["help/lockers.md"]),
        ("{}, as stated in guide_v2.docx, page 3.", ["guide_v2.docx"]),
        ("According to the file lockers.md, {}.", ["lockers.md"]),
        ("According to lockers.md and fares.md: {}.", ["lockers.md", "fares.md"]),
        ("According to https://example.com/22.html, {}.", ["https://example.com/22.html"]),
    ],
)
def test_a_source_that_is_named_in_a_sentence_is_cited_and_not_claimed(answer, names):
    right, wrong = answer.format("A locker costs £4"), answer.format("A locker costs £9")
    judged = [score("faithfulness", each, ["help/lockers"], DOCUMENTS) for each in (right, wrong)]
    assert [each.score for each in judged] == [1, 0]
    assert score("unsupported_numbers", right, [("a", PAGE)]).passed
    assert [citation.names[0] for citation in parsed(right).citations] == names


@pytest.mark.parametrize(
    ("answer", "facts"),
    [
        ("Ports are as defined in app.json.", ["app.json"]),
        ("Requests are validated according to schema.json.", ["schema.json"]),
        ("It is £4, according to fares.md and app.json sets the port.", ["£4", "app.json"]),
        ("It is 4, according to fares.md, 500 times a day.", ["4", "500"]),
        ("According to fares.md, line 5 runs at night.", ["line 5"]),
    ],
)
def test_what_stands_beside_such_a_source_is_still_said(answer, facts):
    assert score("required_facts", answer, [("a", PAGE)], required_facts=facts).score == 1


@pytest.mark.parametrize(
    "answer",
    [
        "Sources:\n- Spinach contains 9 mg of iron.",
        "Thanks for asking, a locker costs £9.",
        "A locker costs [£9](https://example.com/lockers).",
        "A locker costs £9, let me know if you want one.",
        "I don't know, but a locker costs £9.",
        "Sources:\n- lockers.md\n\nNote: students get 8 days free.",
        "Let me know if you want the £3 padlock.",
        "**Free padlocks and towels included!**",
    ],
)
def test_no_claim_hides_among_them(answer):
    assert faithfulness(answer) == 0


@pytest.mark.parametrize(
    ("page", "answer", "value"),
    [
        (PAGE, "Parcels of more than 5 kg cost extra.", 1),
        (PAGE, "Parcels under 5 kg cost extra.", 0),
        (PAGE, "Parcels of no more than 5 kg cost extra.", 0),
        ("Book before 9 July for a seat.", "Book after July 9 for a seat.", 0),
        ("Pay the fee before departure.", "Pay the fee after departure.", 0),
        ("Riders under 12 go free. Riders over 12 pay.", "Riders over 12 go free.", 0),
        (TABLE, "The price of a small one is £4.", 1),
        (TABLE, "The Large size has a price of £7 and a deposit of £20.", 1),
        (TABLE, "Small is £4, Large is £7.", 1),
        (TABLE, TABLE, 1),
        (TABLE, "### Small\n- Price: £7", 0),
        (TABLE, "### Large\n- Price: £7", 1),
        ("| Key | ❌ | ✅ |", "| Key | ✅ | ✅ |", 0),
        ("Visits to the hall fell 12% last year.", "Visits to the hall rose 12% last year.", 0),
        (TABLE, "The price of the Small size is £7.", 0),
        (TABLE, "Small is £7, Large is £4.", 0),
        (TABLE, "The Small price is £10.", 0),
        (TABLE, "| Size | Price |\n|-|-|\n| Small | £7 |\n| Large | £7 |", 0.5),
        ("Depot\tVans\n\nEast\t12\n\nWest\t300", "The East depot has 300 vans.", 0),
    ],
)
def test_bounds_and_rows(page, answer, value):
    assert faithfulness(answer, page) == value


def cites(mark):
    arguments = f"A locker costs £4 {mark}", ["help/lockers"], DOCUMENTS
    recall = score("citation_recall", *arguments, expected_sources=["help/lockers"])
    return recall.score, score("citations_exist", *arguments)


@pytest.mark.parametrize(
    "mark",
    [
        *("[lockers.md].", "[help/lockers.md#page=2].", "[Locker guide].", "[lockers, p. 2]."),
        *("[^1].", "[doc1].", "[Source 1].", "(Source 1).", "(lockers.md).", "<sup>[1]</sup>."),
        *("【7:0†lockers.md】.", "【7:0†source】.", "(source: Locker guide, page 2)."),
        "[Lockers](https://example.com/help/lockers/#price).",
        "[[1]](https://example.com/help/lockers.html).",
        "[guide][g].\n\n[g]: https://example.com/help/lockers",
        "[^7].\n\n[^7]: lockers.md",
        "[3].\n\nSources:\n[3] Locker guide, page 2",
        '.\n\n### Sources\n- lockers.md: "A locker costs £4"',
        "[1]. [Pay](https://pay.example.com/now) with `cards[9]` or pkg[extra].",
    ],
)
def test_a_citation_in_any_form(mark):
    recall, exists = cites(mark)
    assert (recall, exists.reason) == (1, None)


@pytest.mark.parametrize(
    "mark",
    [
        *("[Lost Manual.pdf].", "[Lost Manual].", "[Source 2].", "[doc9].", "[^4]."),
        *("【7:3†lost.md】.", "【7:3†source】.", "[Locker guide](https://example.com/lost)."),
        "[Lockers](https://example.com/lost/index.html).",
        "[1].\n\nSources:\n[1] Lost Manual, page 2",
        "[^1].\n\n[^1]: https://example.com/lost",
        "as https://example.com/lost says.",
        "according to `lost.pdf`.",
    ],
)
def test_an_invented_one_fails(mark):
    recall, exists = cites(mark)
    assert recall == 0 and exists.reason.startswith("there is no ")


def test_an_ambiguous_one_is_named():
    assert cites("[index.md].")[1].reason == '"index.md" fits several documents: a/index, b/index'


PARTS = [*"[]()*_`|#>:.-\n\t 1a【】†^", "](", "\n\n", "Sources:", "<think>", "</a>", "<a>", "x.md"]


@settings(max_examples=500, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(PARTS)).map("".join))
def test_any_text_is_read_and_shows_none_of_our_marks(text):
    answer = parsed(text)
    shown = [answer.text, *(name for each in answer.citations for name in each.names)]
    assert not any("\ue000" <= letter <= "\ue007" for letter in "".join(shown))
    assert score("faithfulness", text, [("a", text)]).status != "error"


@pytest.mark.parametrize("loop", ["[a](https://example.com/b) ", "Sources: a b ", "{} kg, "])
def test_an_answer_that_loops_is_still_read_quickly(loop):
    answer, started = "".join(map(loop.format, range(4000))), time.process_time()
    assert score("unsupported_numbers", answer, [("a", answer[:9000])]).status == "scored"
    assert time.process_time() - started < 5


@pytest.mark.parametrize(
    "answer",
    [
        "Sure thing! {} Hopefully that helps.",
        "{} We appreciate your business.",
        "No problem at all. Let me check that for you. {} (Hope that helps!)",
        "Thanks for asking, {} Cheers!",
        "Good news: {} Don’t hesitate to ask if you need more help.",
        "I'm glad you asked. {} If you have other questions about lockers, feel free to reach out.",
        "Sorry to hear that. {} Good luck with your trip!",
        "¡Buena pregunta! {} Avísame si necesitas algo más.",
    ],
)
def test_a_courtesy_in_any_wording_is_no_statement(answer):
    said = "A locker costs £4."
    assert [each.text for each in parsed(answer.format(said)).statements] == [said]


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        ("Hope that helps, and parking is free.", "parking is free."),
        ("Parking is free, let me know if you need more.", "Parking is free"),
        ("Feel free to bring your dog.", None),
        ("If you lose your key, let us know.", None),
        ("You must let us know.", None),
        ("Take care on the platform.", None),
        ("Happy hours.", None),
    ],
)
def test_a_claim_in_polite_words_stays(answer, said):
    assert [each.text for each in parsed(answer).statements] == [said or answer]


@pytest.mark.parametrize("answer", ["Cheers", "Just let us know."])
def test_a_courtesy_may_be_the_right_answer(answer):
    assert score("answer_given", answer, expected_answer=answer).passed
    assert score("required_facts", answer, required_facts=[answer]).passed
    assert not score("answer_given", "Frasier", expected_answer=answer).passed


@pytest.mark.parametrize("phrase", ["Please contact support", "Sorry, no luck"])
def test_a_suites_refusal_may_be_worded_as_a_courtesy(phrase):
    assert parsed(f"Hello! {phrase}.", (), (phrase,)).abstains


@pytest.mark.parametrize(("expected", "other"), [("-V", "-v"), ("Use get_text", "Use get text")])
def test_an_exact_match_keeps_the_letters_of_flags_and_names(expected, other):
    assert score("exact_match", f"`{expected}`.", expected_answer=expected).passed
    assert not score("exact_match", other, expected_answer=expected).passed
