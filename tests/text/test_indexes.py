"""Each index gives what a comparison with every text would give."""

import random

import pytest

from eval_pipeline.text import substrings
from eval_pipeline.text.text_cache import TextCache
from eval_pipeline.text.text_index import KeyIndex, TextIndex, in_order
from eval_pipeline.text.words import holds, words


def texts(seed, number=60):
    rng = random.Random(seed)
    vocabulary = [*"abcdef", "票", "价"]
    return [" ".join(rng.choices(vocabulary, k=rng.randint(0, 7))) for _ in range(number)]


@pytest.mark.parametrize("quote", texts(1, 12))
def test_an_index_of_texts_misses_none(quote):
    every, own = texts(0), words(quote)
    index, likeness = TextIndex(every), [in_order(own, words(each)) for each in every]
    assert [*index.holding(quote)] == [at for at, each in enumerate(every) if holds(each, quote)]
    assert [*index.held_by(quote)] == [at for at, each in enumerate(every) if holds(quote, each)]
    for least in (0, 0.5, 0.6, 0.8, 1):
        assert {at for at, each in enumerate(likeness) if each >= least} <= {
            *index.alike(own, least)
        }
    best = {at for at, each in enumerate(likeness) if each == max(likeness)}
    assert best <= {*index.most_alike(own, 0)}


def test_items_that_share_most_keys_come_first_and_then_those_of_the_first_key():
    index = KeyIndex(["c", "b", "abc", "x", "bc", "a", "ac"])
    assert [*index.sharing_most("abc")] == [2, 6, 4, 5, 1, 0]
    assert KeyIndex([]).by_share("abc") == []


def test_a_long_text_is_read_through_only_so_often(monkeypatch):
    lines, readings, read = texts(2, 9000), [], substrings._read_through
    text = "\n".join(lines) + "ha " * 20
    monkeypatch.setattr(substrings, "_read_through", lambda *a: readings.append(a) or read(*a))
    parts = [text[at : at + 19 + at % 7] for at in range(0, 400 * 97, 97)]
    for part in [*parts, text[:19], text[-19:], "ha " * 7, "none of it is in the text"]:
        assert [*substrings.places(text, part)] == [*read(text, part)]
        assert substrings.count(text, part, 99) == text.count(part)
        assert substrings.contains(text, part) == (part in text)
    assert len(readings) == substrings.READINGS


def test_a_cache_of_texts_keeps_the_latest_that_fit_and_always_the_last():
    made = []
    cached = TextCache(lambda text: made.append(text) or text.upper(), len, 6)
    asked = ["aa", "bb", "cc", "aa", "dd", "aa", "bb", "too long", "too long"]
    assert [*map(cached, asked)] == [*map(str.upper, asked)]
    assert made == ["aa", "bb", "cc", "dd", "bb", "too long"]
