"""The report formats, read back by parsers of their own."""

import csv
import io
import json
import re
from xml.etree import ElementTree as ET

import pytest
from markdown_it import MarkdownIt

from eval_pipeline.reports import markdown

FORMATS = ("html", "md", "json", "csv", "junit")
HOSTILE = "=1+1 <b>x</b> [a](http://e.example) @octocat \x1b[31m\x00\r=2 ]]> | `"


def report(project, format, *flags):
    done = project.cli("report", "--format", format, *flags)
    assert done.code == 0, done.err
    return done.out


def rows(text):
    return list(csv.DictReader(io.StringIO(text, newline="")))


def recorded(project, answers, checks=({"type": "contains", "needle": "yes"},), **keys):
    cases = [{"id": id, "question": f"{id}?", "answer": text} for id, text in answers.items()]
    project.suite({"type": "recorded"}, cases, checks, **keys)


@pytest.mark.integration
def test_every_format_tells_of_a_regression(starter):
    first = starter.accept()
    starter.edit("corpus/returns.md", "30 days", "14 days")
    done = starter.cli("run", "--json", "--output", "out")
    assert done.code == 1
    for format, suffix in zip(FORMATS, ("html", "md", "json", "csv", "xml"), strict=True):
        if format not in ("html", "md"):  # Their commands are for a reader who lacks the run.
            assert report(starter, format) == starter.read(f"out/report.{suffix}")
        assert starter.cli("report", "--out", f"new/r.{suffix}").code == 0
        assert starter.read(f"new/r.{suffix}") == report(starter, format)
    assert json.loads(report(starter, "json")) == done.json
    kept = [path.parent.name for path in starter.root.glob(".evals/reports/*/report.html")]
    assert kept == [done.json["run_id"]]

    table = rows(report(starter, "csv"))
    scores = starter.sql(f"FROM scores WHERE run_id = '{kept[0]}'")
    assert {(r["case_id"], r["check_name"], r["score"]) for r in table} == {
        (r["case_id"], r["check_name"], "" if r["score"] is None else str(r["score"]))
        for r in scores
    }
    worse = [row for row in table if row["state"] == "regressed"]
    assert [row["check_name"] for row in worse] == ["answer_given", "faithfulness"]
    assert all("14 days" in row["answer"] and "30 days" in row["baseline_answer"] for row in worse)

    root = ET.fromstring(report(starter, "junit"))
    assert [t.attrib for t in root.iterfind(".//failure/..")] == [
        {"classname": f"starter.{row['check_name']}", "name": "return-window"} for row in worse
    ]
    assert (root.get("failures"), root.get("errors")) == ("2", "0")

    assert "no baseline" not in report(starter, "md", first, "--against", "latest")
    starter.cli("promote")
    assert "document:returns" in report(starter, "md")
    assert starter.cli("report", "--out", "r.pdf").code == 64
    assert starter.cli("report", "--format", "md", "--out", "out").code == 64


def test_every_format_names_a_page_that_is_no_longer_found(empty):
    def case(at):
        page = "a<b" if at < 3 else "other"
        return {"id": f"c{at}", "expected_sources": [page], "retrieved": [page]}

    empty.suite({"type": "recorded"}, map(case, range(200)), ["recall@3"])
    empty.accept()
    empty.edit("cases.jsonl", '"retrieved": ["a<b"]', '"retrieved": ["other"]')
    done = empty.cli("run")
    assert done.code == 1 and "page a<b · recall@3 · no longer found (1.00 → 0.00)" in done.out
    assert empty.sql("SELECT kind, page FROM regressions") == [{"kind": "page", "page": "a<b"}]
    assert json.loads(report(empty, "json"))["regressions"][0]["page"] == "a<b"
    assert "page a&lt;b" in report(empty, "html") and "no longer found" in report(empty, "md")
    [failure] = ET.fromstring(report(empty, "junit")).iterfind(".//failure")
    assert "page a<b" in failure.get("message")
    assert empty.cli("compare").code == 1


def test_the_baseline_alone_gives_every_format(sample):
    for format in FORMATS:
        assert "recall@3" in report(sample, format, "baseline")


@pytest.mark.parametrize(
    ("keys", "failures", "errors"), [({}, 0, 2), ({"gate": {"max_errors": 1}}, 0, 0)]
)
def test_junit_fails_only_as_the_gate_does(empty, keys, failures, errors):
    empty.write("app.py", "def answer(question): return {'bad': 'no', 'good': 'yes'}[question]")
    target = {"type": "python", "call": "app.py:answer", "retries": 0}
    empty.suite(target, ["good", "bad", "lost"], [{"type": "contains", "needle": "yes"}], **keys)
    assert empty.cli("run").code == (2 if errors else 0)
    root = ET.fromstring(report(empty, "junit"))
    assert [int(root.get(key)) for key in ("tests", "failures", "errors")] == [5, failures, errors]


def test_the_state_of_each_case(empty):
    def write(answers):
        rows = [
            {"id": id, "question": id, "context": "It is red.", "answer": a}
            for id, a in answers.items()
        ]
        empty.suite({"type": "recorded"}, rows, [{"type": "faithfulness", "against": "declared"}])

    right, wrong, refusal = "It is red.", "It costs 9 euros.", "I don't know."
    history = {
        "regressed": (right, wrong),
        "unscored": (right, refusal),
        "failing": (wrong, wrong),
        "better": (wrong, right),
        "fine": (right, right),
        "skipped": (refusal, refusal),
    }
    write({id: answers[0] for id, answers in history.items()})
    empty.accept()
    write({id: answers[1] for id, answers in reversed(history.items())})
    empty.cli("run")
    table = rows(report(empty, "csv"))
    assert [(row["case_id"], row["state"]) for row in table] == [(id, id) for id in history]


def test_users_text_stays_text(empty):
    checks = [{"type": "contains", "needle": "yes"}, {"type": "not_contains", "needle": HOSTILE}]
    id = HOSTILE.partition(" \x1b")[0]
    recorded(empty, {id: "yes"}, checks)
    empty.accept()
    recorded(empty, {id: HOSTILE}, checks)
    assert "\x1b" not in empty.cli("run").out

    page = MarkdownIt("gfm-like", {"linkify": False}).render(report(empty, "md"))
    page = re.sub(r"(?s)<pre>.*?</pre>", "", page)  # A command has the id as it is, and inert.
    assert "&lt;b&gt;x&lt;/b&gt;" in page
    assert not any(each in page for each in ("<b>", "<a ", "<code", "@octocat", "\x1b"))
    for row in rows(report(empty, "csv")):
        assert (row["case_id"], row["answer"]) == (f"'{id}", f"'{HOSTILE}")
    failed = ET.fromstring(report(empty, "junit")).iterfind(".//failure/..")
    assert [test.get("name") for test in failed] == [id] * 2


@pytest.mark.integration
def test_markdown_fits_a_comment(empty):
    checks = [{"type": "contains", "name": f"{at}{'*' * 50}", "needle": "yes"} for at in range(60)]
    recorded(empty, {f"{at}{'中' * 190}": "no" for at in range(12)}, checks)
    empty.cli("run")
    assert "and 10 more checks" in report(empty, "md")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(markdown, "MOST_BYTES", 2000)
        text = report(empty, "md")
    assert 1500 < len(text.encode()) < 2020 and text.endswith("|\n\n… cut short.\n")


@pytest.mark.integration
def test_redact_leaves_no_text_in_any_format(empty):
    def write(word):
        empty.write("corpus/page.md", f"The zebra {word} grazes.")
        empty.write("prompt.txt", f"zebra {word}")
        case = {"question": "zebra?", "expected_answer": "zebra", "expected_sources": ["page"]}
        cases = [case | {"id": "one"}, case | {"id": "zebra?"}, case | {"question": "A zebra?"}]
        cases += [{"question": f"The zebra, {word}?", "vars": {"n": 1}}]
        cases += [
            {"id": "three", "question": "zebra!"},
            case | {"id": "four", "suspended": "zebra"},
        ]
        target = {"type": "python", "build": "app.py:build", "prompt": "prompt.txt", "retries": 0}
        checks = ["faithfulness", {"type": "contains", "needle": "zebra calmly"}, "recall@1"]
        settings = {"style": f"zebra {word}", "depth": len(word)}
        empty.suite(target | {"settings": settings}, cases, checks, corpus="corpus")

    empty.write(
        "app.py",
        """
        def build(inputs):
            text = inputs.documents[0].text
            def answer(question):
                if "calmly" not in text and "!" in question:
                    raise ValueError("zebra")
                said = text if "calmly" in text else "The zebra flies to 9 moons."
                return {"answer": said, "retrieved": [{"id": "page", "text": text}]}
            return answer
        """,
    )
    write("calmly")
    empty.accept()
    write("never")
    empty.explained()
    for format in FORMATS:
        assert "zebra" in report(empty, format)
        redacted = report(empty, format, "--redact")
        assert "zebra" not in redacted.lower() and "one" in redacted and "faithfulness" in redacted
    changes = json.loads(report(empty, "json", "--redact"))["changes"]
    assert [(c["before"], c["after"]) for c in changes if c["before"]] == [("6", "5")]


def test_a_comment_has_both_answers_where_they_differ_but_nothing_that_is_banned(empty):
    checks = [{"type": "contains", "needle": "yes"}, "pii_absent"]
    long = "It is a long story. " * 40
    recorded(empty, dict.fromkeys("abcde", f"{long}yes"), checks), empty.accept()
    recorded(empty, dict.fromkeys("bcde", f"{long}no") | {"a": "Ask bo@corp.example."}, checks)
    empty.cli("run", "--output", "out")
    text = MarkdownIt().render(empty.read("out/report.md"))
    counts = [text.count(each) for each in ("Question:", "story. yes", "story. no", "bo@")]
    assert counts == [3, 3, 3, 0]
    junit = empty.read("out/report.xml")
    assert junit.count("story. yes") == 4 and "bo@" not in junit
