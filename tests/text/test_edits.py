"""Edits between two texts, each of which can be undone alone."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from eval_pipeline.text.edits import edits_between, undone, where_it_stands

PIECES = [
    "# A\n",
    "## B\n",
    "One is 30. ",
    "One is 14. ",
    "Two.",
    "\n",
    "\n\n",
    "```\n",
    "  x = 1\r\n",
]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=10).map("".join)


@given(TEXTS, TEXTS, st.sampled_from(["page", "prompt", "code"]))
def test_undoing_all_gives_the_old_text_and_none_the_new(old, new, kind):
    assert undone(new, edits_between(old, new, kind)) == old
    assert undone(new, []) == new


@pytest.mark.parametrize(
    ("old", "new", "word", "wanted"),
    [
        (
            "It is 30 days. Ask us.\n",
            "It is 14 days. Ask Bob.\n",
            "30",
            "It is 30 days. Ask Bob.\n",
        ),
        ("A is one.\n\nB is two.\n", "A is one.\n", "two", "A is one.\n\nB is two.\n"),
        (
            "Hello.\n\nA is one. B is two.",
            "Hello!\n\nB is two.",
            "one",
            "Hello!\n\nA is one. B is two.",
        ),
        ("# A\n\na\n\n# B\n\nb\n\n# C\n\nc\n", "# C\n\nc\n", "# A", "# A\n\na\n\n# C\n\nc\n"),
        (
            "# A\n\n```\n# a comment\n```\n\n# B\n\nb\n\n# C\n\nc\n",
            "# C\n\nc, edited\n",
            "comment",
            "# A\n\n```\n# a comment\n```\n\n# C\n\nc, edited\n",
        ),
    ],
)
def test_one_edit_is_undone_and_its_neighbours_stay(old, new, word, wanted):
    [edit] = [each for each in edits_between(old, new, "page") if word in each.old]
    assert undone(new, [edit]) == wanted


def test_adjacent_lines_of_code_are_separate_edits():
    new = "LIMIT = 1\nNAME = 'shop'  # Renamed.\nNEW = 2\n"
    first, *_ = edits_between("LIMIT = 3\nNAME = 'shop'\n", new, "code")
    assert undone(new, [first]) == new.replace("LIMIT = 1", "LIMIT = 3")


def test_a_section_that_moved_is_edited_where_it_now_stands():
    kept, lost = "# A\n\nHello.\n", "\n# Locks\n\nUse two.\n"
    old, new = (f"# Backups\n\nThey are kept for {days} days. Ask us.\n" for days in (90, 9))
    pages = {"a": (f"{kept}\n{old}{lost}", kept), "b": ("", new)}
    edits = where_it_stands({id: edits_between(*own, "page") for id, own in pages.items()})
    assert undone(kept, edits["a"]) == kept + lost
    assert undone(new, [each for each in edits["b"] if each.old.strip()]) == old
