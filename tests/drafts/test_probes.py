import re
import textwrap
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from eval_pipeline.datasets.cases import Case
from eval_pipeline.datasets.documents import Document
from eval_pipeline.datasets.formats import document_of
from eval_pipeline.datasets.library import Coverage, Library
from eval_pipeline.datasets.sections import sections_of
from eval_pipeline.drafts.drafting import probes


def page(name, text):
    return document_of(Path(name), name, text.encode(), None)


def library(**pages):
    return Library([page(f"{id}.md", textwrap.dedent(text)) for id, text in pages.items()])


def probed(limit=None, **pages):
    own = library(**pages)
    return probes(own, [], own.sections, limit)


def filler(count, word):
    return " ".join(f"The {word} line {n} stops at every village." for n in range(count))


@pytest.mark.parametrize(
    ("sentence", "fact"),
    [
        ("You can return an unused item within 30 days of receiving it.", "within 30 days"),
        ("Night buses leave from outside the Corn Exchange on weekdays.", "Corn Exchange"),
        ("Die Rückgabe unbenutzter Ware kostet 4,50 € pro Paket im Inland.", "4,50 €"),
        ("Возврат неиспользованного товара оформляется в городе Казань бесплатно.", "Казань"),
        ("未使用的商品可以在收货后30天内退回，运费由买家承担。", "30天"),
        ("未使用の商品は到着から14日間返品できます。", "14日"),
        ("يمكن إرجاع المنتج غير المستخدم خلال 30 يوما من تاريخ الاستلام.", "30"),
        ("สินค้าที่ยังไม่ได้ใช้สามารถส่งคืนได้ที่ร้านค้าทุกสาขา", None),
        ("बिना इस्तेमाल किया सामान दुकान पर लौटाया जा सकता है।", None),
    ],
)
def test_a_probe_asks_for_a_fact_in_the_words_of_its_sentence(sentence, fact):
    [case] = probed(page=sentence)
    [found] = case.required_facts
    assert (fact or "") in found and found in sentence and found not in case.question
    assert case.question.rstrip("?？").replace("…", found) == sentence.rstrip(".。।")
    assert (case.expected_evidence, case.relevant) == ([sentence], {"page": 1})
    assert (case.expected_answer, case.drafted_by) == (found, "probe")


@pytest.mark.parametrize(
    "text",
    [
        "Read the [billing guide](https://example.com/a_(b)?x=1) before 5 March to keep your plan.",
        "Invoices are **emailed** on the _first_ working day, see <https://example.com/inv>.",
        "![A chart of sales](img/q3.png) Quarterly sales reports reach managers on Monday.",
        '!!! note "Careful"\n    Archived projects are deleted after 12 months of silence.',
        "| Plan | Seats |\n|---|---|\n| Starter plan for small teams | 25 seats |",
        "1. Open the side panel and choose Export Settings from its menu.",
        "<p>Gift cards expire 24 months after the <b>day</b> of purchase.</p>",
        "Pass `retry={'max': 3}` so that failed uploads are attempted again overnight.",
        "Exports take 20 minutes for larger accounts.[^1]\n\n[^1]: https://example.com/x",
        "Title\n=====\n\n.. note:: x\n\nWrapped lines of a long\nsentence stay whole for 7 weeks.",
        "{{ site.name }} keeps deleted drafts for 14 days in the bin. <!-- 99 hidden words -->",
    ],
)
def test_no_probe_has_markup_code_or_an_address(text):
    [case] = probed(page=text)
    assert not re.search(r"[][*_`<>{}|=!#]|http|example|png|note|99", case.question)
    assert case.expected_evidence[0] in page("page.md", text).text


@pytest.mark.parametrize(
    ("text", "fact"),
    [
        (
            "We have countless tips. Set `max_retries` to bound the attempts of a job.",
            "max_retries",
        ),
        ("Pass `follow_redirects=True` to go on to the final address.", "follow_redirects=True"),
        ("Version 12 had a bunch of queues. The queue's size defaults to `huge` here.", "huge"),
        ("A pool that is shared between workers is called a hot pool.", "hot pool"),
        ("Every account has a **billing owner** who receives all invoices.", "billing owner"),
        ("There are countless ways to configure the proxy.", "proxy"),
    ],
)
def test_a_probe_asks_for_what_a_team_would_want_guarded(text, fact):
    [case] = probed(page=text)
    assert case.required_facts == [fact]


@pytest.mark.parametrize(
    "text",
    [
        "```python\n# The client waits for 30 seconds before it gives up.\nx = 1\n```",
        "# Only a heading with many words in it",
        "https://example.com/a/b/c https://example.com/d www.example.com",
        "12 34 56 78 90.1 23.4",
        "How long do refunds usually take to arrive?",
    ],
)
def test_what_is_no_prose_gets_no_probe(text):
    assert probed(page=text) == []


@pytest.mark.parametrize(
    ("text", "fact"),
    [
        ("The excess on every claim is [£75](fees.md), taken from the payout.", "£75"),
        ("Cargo racks suit loads <25 kg on paved roads.", "25 kg"),
        ("Mon–Fri: 9:00–17:30", "9:00"),
        ("| Express | £9.95 |", "£9.95"),
    ],
)
def test_a_value_is_asked_for_wherever_it_stands_and_the_quote_is_whole(text, fact):
    [case] = probed(page=f"# Our terms of service\n\n{text}")
    assert fact in case.expected_answer and case.expected_evidence == [text.lstrip("| ")]


def test_a_sentence_that_stands_on_several_pages_is_passed_over():
    footer = "Copyright 2026 Example Transport Limited, registered in Wales."
    cases = probed(a=f"{footer} Trams run along the old harbour wall.", b=footer)
    assert [case.expected_evidence for case in cases] == [["Trams run along the old harbour wall."]]


def test_like_sentences_are_told_apart_by_their_headings():
    cases = probed(page="# Adults\n\nThe ticket costs £5.\n\n# Children\n\nThe ticket costs £3.")
    assert [case.question for case in cases] == [
        "Adults: The ticket costs …?",
        "Children: The ticket costs …?",
    ]


def test_a_limit_is_spread_over_the_pages():
    pages = {
        w: f"# A\n\n{filler(1, w)}\n\n# B\n\n{filler(1, w * 2)}" for w in ("red", "tan", "sky")
    }
    assert sorted(page for case in probed(3, **pages) for page in case.pages) == sorted(pages)


def test_long_text_is_divided_at_paragraphs_and_else_at_sentences():
    short = f"# A\n\n{filler(3, 'red')}\n\n{filler(3, 'tan')}"
    long = f"# B\n\n{filler(9, 'red')}\n\nSo:\n\n{filler(9, 'tan')}"
    sizes = [len(library(page=text).sections) for text in (short, long, filler(60, "sky"))]
    assert sizes == [1, 2, 5]


PIECES = ["# A b\n", "\n", "\n\n", "```\n", "One two three four. ", "- ", "<!--", "-->", "===\n"]


@settings(max_examples=60)
@given(st.lists(st.sampled_from([*PIECES, filler(14, "red")]), max_size=14).map("".join))
def test_sections_lie_in_order_where_they_say(text):
    end = 0
    for section in sections_of(Document.of("page", text)):
        assert section.start >= end and text.startswith(section.text, section.start)
        end = section.start + len(section.text)


@pytest.mark.parametrize(
    ("labels", "headings"),
    [
        ({"expected_sources": ["page"], "expected_answer": "£3"}, ["Children"]),
        ({"expected_sources": ["page"], "expected_answer": "each ticket"}, ["Children"]),
        ({"expected_answer": "It is £3, for young riders"}, ["Children"]),
        ({"expected_evidence": ["ticket costs £5"]}, ["Adults"]),
        ({"expected_sources": ["page"]}, []),
        ({"expected_sources": ["page"], "expected_answer": "Zebras graze"}, []),
        ({"expected_sources": []}, []),
    ],
)
def test_the_section_that_a_case_guards(labels, headings):
    own = library(
        page="# Adults\n\nEach ticket costs £5.\n\n# Children\n\nEach ticket costs young riders £3."
    )
    case = Case(id="c", question="What do children pay?", **labels)
    assert [each.heading for each in Coverage(own, [case]).of_section] == headings


def test_a_probe_keeps_the_words_that_set_its_section_apart():
    same = "The client sends requests through the shared proxy"
    pages = {f"p{n}": f"{same} when route{n} says so." for n in range(6)}
    [case] = [c for c in probed(own=f"{same} overnight.", **pages) if c.pages == ["own"]]
    assert "overnight" in case.question


def test_probes_of_one_page_whose_hashes_begin_alike_get_ids_of_their_own(monkeypatch):
    monkeypatch.setattr("eval_pipeline.drafts.probes.hash_value", lambda parts: f"{len(parts):06}")
    text = "# Ferry\n\nA ferry ticket costs 12 pounds.\n\n# Dogs\n\nA dog needs a lead of 2 metres."
    assert [case.id for case in probed(a=text)] == ["drafted-a-000002", "drafted-a-000003"]
