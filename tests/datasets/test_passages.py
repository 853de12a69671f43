"""Where a case's passage has gone."""

import pytest

from eval_pipeline.datasets.cases import Case
from eval_pipeline.datasets.passages import destination, passage_of
from eval_pipeline.datasets.text_flow import TextFlow

AMBER = "## Amber room\n\nThe amber room seats 10 people. It has a projector and a sink."
PARKING = "## Parking\n\nVisitors may park in the east lot for two hours without a permit."
GUIDE = f"# Guide\n\n{AMBER}\n\n{PARKING}"
QUESTION = "How many people does the amber room seat?"
LABELS = [
    {"expected_evidence": "seats 10 people"},
    {"required_facts": "10"},
    {"expected_answer": "Up to 10 persons"},
    {},
]


def where(after, before=(), retrieved=(), question=QUESTION, **labels):
    passage = passage_of(
        Case(id="a", question=question, **labels), "guide", GUIDE, lambda: retrieved
    )
    found = destination(passage, TextFlow({"guide": GUIDE, **dict(before)}, after))
    return list(found.pages), found.is_clear


@pytest.mark.parametrize("labels", LABELS)
@pytest.mark.parametrize(
    ("after", "found"),
    [
        ({"rooms": AMBER, "cars": PARKING}, (["rooms"], True)),
        ({"guide": PARKING, "rooms": AMBER}, (["rooms"], True)),
        ({"guide": AMBER, "cars": PARKING}, (["guide"], True)),
        ({"guide": GUIDE + " Edited.", "copy": AMBER}, (["guide"], True)),
        ({"guide": GUIDE.replace("10", "12"), "archive": AMBER}, (["guide"], True)),
        ({"rooms": AMBER.replace("seats 10", "now\nseats **10**")}, (["rooms"], True)),
        ({"rooms": AMBER.replace("10", "12")}, (["rooms"], True)),
        ({"a": AMBER, "b": AMBER}, (["a", "b"], False)),
        ({"cars": PARKING}, ([], True)),
        ({"cars": PARKING, "jade": "## Jade room\n\nThe jade room seats 19 people."}, ([], True)),
    ],
)
def test_a_passage_is_followed_by_any_label(labels, after, found):
    assert where(after, **labels) == found


def test_an_old_copy_on_another_page_hides_no_loss():
    assert where({"archive": f"{AMBER}\n\nNew."}, {"archive": AMBER}) == ([], True)


def test_a_fact_in_other_words_is_a_candidate_and_no_more():
    after = {"news": "Closed: our amber room, whose seats held people, 10 at most, is no more."}
    assert where(after, required_facts="10") == (["news"], False)


def test_a_move_that_drops_the_evidence_is_a_loss_and_without_evidence_is_unclear():
    after = {"rooms": "## Amber room\n\nIt has a projector and a sink."}
    assert where(after, expected_evidence="seats 10 people") == ([], True)
    assert where(after) == (["rooms"], False)


def test_a_question_that_shares_no_word_goes_by_what_it_retrieved():
    split, question = {"rooms": AMBER, "cars": PARKING}, "Où puis-je garer ma voiture ?"
    assert where(split, question=question) == (["rooms", "cars"], False)
    assert where(split, question=question, retrieved=[PARKING]) == (["cars"], True)


def test_a_lone_sentence_that_says_more_is_only_a_candidate():
    after = {"annex": "The annex, not the amber room, seats 10 people.", "cars": PARKING}
    assert where(after, required_facts="10") == (["annex"], False)
