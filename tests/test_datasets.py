import os
from itertools import product

import pytest

from eval_pipeline import notices
from eval_pipeline.datasets.case_files import read_cases
from eval_pipeline.datasets.corpus import MAX_DOCUMENT_BYTES, read_corpus
from eval_pipeline.errors import InputError


def test_every_mistake_in_the_cases_is_reported_at_once(starter):
    starter.write(
        "assets/cases.jsonl",
        r"""
        {"id": "a", "question": "One?", "expected_sources": ["return"]}

        {"id": "a", "question": "Two?"}
        {"id": "b", "question": "Three?",}
        {"id": "c", "question": " "}
        {"id": "d", "question": "Five?", "expected_anwser": "x"}
        {"id": "e", "question": "\ud83d"}
        ["id"]
        """,
    )
    done = starter.cli("run")
    assert done.code == 64
    expected = [
        '1: expected source "return" is not in the corpus. Did you mean "returns"?',
        '3: the case id "a" is already used at assets/cases.jsonl, line 1.',
        "4: not valid JSON",
        "5: question: is empty.",
        '6: unknown key "expected_anwser". Did you mean "expected_answer"?',
        "7: a \\u escape is half of a character.",
        "8: each line must be one object",
    ]
    for line, start in zip(done.err.splitlines(), expected, strict=True):
        assert line.startswith(f"assets/cases.jsonl, line {start}")
    assert starter.sql("SELECT * FROM runs") == []


def test_labels_name_a_document_in_any_usual_way_without_changing_the_case(empty):
    labels = ["api/v1.2", "api/v1.2.md", "./api/v1.2.md", "api\\v1.2.md", ["api/v1.2"]]
    lines = [{"id": n, "question": "?", "expected_sources": l} for n, l in enumerate(labels)]  # noqa: E741
    cases = read_cases(empty.write_lines("cases.jsonl", lines), ["api/v1", "api/v1.2"])
    assert [case.relevant for case in cases] == [{"api/v1.2": 1}] * len(labels)
    assert len({case.labels_hash for case in cases}) == 1


def test_numbers_are_read_as_the_text_they_spell(empty):
    line = '{"id": 7, "question": "a\u2028b", "expected_answer": 1.50, "expected_sources": [12]}'
    [case] = read_cases(empty.write("cases.jsonl", line))
    assert (case.id, case.expected_answer, case.relevant) == ("7", "1.50", {"12": 1})


@pytest.mark.parametrize(
    ("encoding", "newline"),
    [
        *product(["utf-8", "utf-8-sig", "utf-16", "cp1252"], ["\n", "\r\n"]),
        *product(["utf-8", "mac-roman"], ["\r"]),
    ],
)
def test_how_a_page_was_saved_does_not_change_it(empty, encoding, newline):
    text = "# Café\n\nThe café’s coffee costs £3 – or €4.\n"
    plain = read_corpus(empty.write("plain/café.md", text).parent)
    empty.write("saved/café.md", "").write_text(text, encoding, newline=newline)
    assert read_corpus(empty.root / "saved") == plain


def test_ids_are_paths_and_nothing_is_left_out_silently(empty):
    for name in ("a.md", "deep/er/b.TXT", ".git/c.md", ".hidden.md", "logo.png"):
        empty.write(f"corpus/{name}", "Text.")
    empty.write("corpus/blank.md", " ")
    (empty.root / "corpus/deep/loop").symlink_to(empty.root / "corpus")
    with notices.collecting() as noticed:
        documents = read_corpus(empty.root / "corpus")
    assert [document.id for document in documents] == ["a", "blank", "deep/er/b"]
    assert "logo.png" in noticed[0] and "blank" in noticed[1]


def test_two_documents_with_one_id_are_refused_by_name(empty):
    empty.write("corpus/fares.md", "One.")
    empty.write("corpus/fares.txt", "Two.")
    with pytest.raises(InputError, match=r"corpus/fares.txt: .* also that of corpus/fares.md"):
        read_corpus(empty.root / "corpus")


def test_an_empty_corpus_is_refused(starter):
    for page in (starter.root / "corpus").iterdir():
        page.unlink()
    done = starter.cli("run")
    assert done.code == 64
    assert done.err.startswith("corpus: the corpus is empty.") and done.err.count("\n") == 1


def test_a_page_past_the_limit_is_refused_unread(empty):
    os.truncate(empty.write("corpus/huge.md", "x"), MAX_DOCUMENT_BYTES + 1)
    with pytest.raises(InputError, match=r"huge.md: .* the limit is 100 MB"):
        read_corpus(empty.root / "corpus")


def test_a_beir_corpus(empty):
    lines = [{"_id": 1, "title": "Wings", "text": "They lift."}, {"_id": "b", "text": "Tails."}]
    documents = read_corpus(empty.write_lines("corpus.jsonl", lines))
    assert [document[:2] for document in documents] == [
        ("1", "Wings\n\nThey lift."),
        ("b", "Tails."),
    ]
