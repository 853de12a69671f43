import pytest
from hypothesis import given
from hypothesis import strategies as st

from eval_pipeline.text.sentences import sentences, split_sentences
from eval_pipeline.text.words import terms, words


@given(st.text(alphabet="aB1 .!?。\n#-|)"))
def test_splitting_loses_nothing(text):
    assert "".join(split_sentences(text)) == text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "Ask Dr. J. Doe, e.g. by mail. Pay £1.80.",
            ["Ask Dr. J. Doe, e.g. by mail.", "Pay £1.80."],
        ),
        ("A wrapped\nline ends. Next?", ["A wrapped line ends.", "Next?"]),
        ("# Title\nText\n1. one\n2. two\n- three", ["# Title", "Text", "one", "two", "three"]),
        ("今天下雨。明天呢？晴天！", ["今天下雨。", "明天呢？", "晴天！"]),
    ],
)
def test_sentences(text, expected):
    assert sentences(text) == expected


def test_terms_are_stems_or_character_pairs():
    assert terms("The Riders were riding") == ["rider", "ride"]
    assert terms("黑豹队ABC的") == ["黑豹", "豹队", "abc", "的"]
    assert terms("key fob replacement 黑豹", shortest=4) == ["replac", "黑豹"]


def test_words_keep_their_combining_marks():
    assert words("हिन्दी भाषा") == ["हिन्दी", "भाषा"]
