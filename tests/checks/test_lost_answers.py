"""A miss is no rewording if the words that the case expects never reached the model."""

import pytest
from scoring import score

PAGE = "Lost property is kept for six weeks."


@pytest.mark.parametrize(
    ("passage", "expected", "is_unsure"),
    [
        ("Lost property is kept for", "six weeks", False),
        (PAGE, "six weeks", True),
        (None, "six weeks", True),
        ("Lost property is kept for", "about a month and a half", True),
    ],
)
def test_a_miss_is_sure_where_the_passages_lack_what_the_page_says(passage, expected, is_unsure):
    labels = {"expected_answer": expected, "expected_sources": ["lost"]}
    found = score(
        "answer_given", "We hold on to it.", [("lost", passage)], {"lost": PAGE}, **labels
    )
    assert found.score == 0 and bool(found.unsure) == is_unsure
