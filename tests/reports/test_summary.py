"""Every format gives one verdict, and the same counts."""

import re
from xml.etree import ElementTree as ET

import pytest
from markdown_it import MarkdownIt
from records import SKIPPED, gate, record
from selectolax.lexbor import LexborHTMLParser
from shop import spoil, write_shop

from eval_pipeline.reports.result import Result
from eval_pipeline.reports.summary import Summary, metrics_table

NOISY = """
import collections
calls = collections.Counter()

def answer(question):
    calls[question] += 1
    is_wrong = calls[question] > 1 if question == "dead" else calls[question] <= 3
    is_wrong &= not question.startswith("fine")
    return "no" if is_wrong else "yes"
"""
WORDS = {"case": "cases", "regression": "regressions", "known": "known_failures"}


def recall(project, missed, **keys):
    def case(at):
        hit = "other" if at < missed else "page"
        return {"id": f"c{at}", "expected_sources": ["page"], "retrieved": [hit]}

    project.suite({"type": "recorded"}, map(case, range(60)), [{"type": "recall", "k": 3, **keys}])


def a_pass(project):
    recall(project, 0), project.accept()
    return [], "pass", {"cases": 60}, "no regression against the baseline."


def a_tolerated_drop(project):
    recall(project, 0), project.accept(), recall(project, 1)
    return [], "pass", {"cases": 60, "fell": 1}, "within the tolerance: 1 case"


def a_first_run_under_a_floor(project):
    recall(project, 30, floor=0.9)
    return [], "regressed", {"cases": 60, "regressions": 1}, "There was no baseline"


def a_first_run_with_errors(project):
    write_shop(project), project.write("hat.down", "")
    return [], "unjudged", {"cases": 4, "errored": 1}, "no baseline, so nothing was compared. Err"


def tolerated_errors(project):
    write_shop(project, gate={"max_errors": 2}), project.accept()
    project.write("hat.down", ""), project.write("cap.down", "")
    return [], "pass", {"cases": 4, "errored": 2}, "2 cases, which gate.max_errors tolerates"


def a_partial_run(project):
    write_shop(project), project.accept(), spoil(project, "hat", "bag")
    return ["--tag", "worn"], "regressed", {"cases": 2, "regressions": 1}, "Partial"


def a_known_failure(project):
    write_shop(project), project.accept()
    write_shop(project, own={"hat": {"known_failure": "later"}}), spoil(project, "hat")
    return [], "pass", {"cases": 4, "known_failures": 1}, "Known to fail"


def a_promoted_regression(project):
    write_shop(project), project.accept(), spoil(project, "hat")
    (project.root / ".evals").rename(project.root / "elsewhere")
    return [], "regressed", {"cases": 4, "regressions": 1}, "Regressed"


def a_noisy_run(project):
    names = [*(f"flaky{n}" for n in range(4)), "dead", *(f"fine{n}" for n in range(20))]
    check = {"type": "contains", "needle": "yes", "tolerance": 0.5}
    project.write("app.py", "def answer(question):\n    return 'yes'")
    project.suite({"type": "python", "call": "app.py:answer"}, names, [check], samples=3)
    project.accept(), project.write("app.py", NOISY)
    return [], "regressed", {"cases": 25, "regressions": 1, "flaky": 4}, "not counted: 4 cases"


def counts_in(tally):
    found = re.findall(r"(\d+) (\w+)", tally)
    return {WORDS.get(word, word): int(number) for number, word in found if number != "0"}


@pytest.mark.parametrize(
    "prepare",
    [
        *(a_pass, a_tolerated_drop, a_first_run_under_a_floor, a_first_run_with_errors),
        *(tolerated_errors, a_partial_run, a_known_failure, a_promoted_regression, a_noisy_run),
    ],
)
def test_all_formats_agree(empty, prepare):
    flags, verdict, counts, told = prepare(empty)
    done = empty.cli("run", *flags)
    *_, tally, headline = done.out.splitlines()
    assert done.code == ["pass", "regressed", "unjudged"].index(verdict)
    assert counts_in(tally) == counts and told in headline
    if prepare is a_promoted_regression:
        assert empty.cli("promote").code == 0
        headline += " This run is now the baseline."
    reports = {f: empty.cli("report", "--format", f) for f in ("html", "md", "json", "junit")}

    data = reports["json"].json
    assert (data["verdict"], data["headline"], data["partial"]) == (verdict, headline, bool(flags))
    assert {key: count for key, count in data["counts"].items() if count} == counts
    assert len(data["regressions"]) == counts.get("regressions", 0)

    page = LexborHTMLParser(reports["html"].out)
    said = " ".join(each.text().strip() for each in page.css("h1, #caveats"))
    assert (page.css_first("header").attributes["class"], said) == (verdict, headline)
    assert page.css_first("#tally").text() == tally
    listed = (line.strip() for line in done.out.splitlines() if line.startswith("      "))
    assert all(line in page.css_first("main").text() for line in listed)

    text = LexborHTMLParser(MarkdownIt().render(reports["md"].out))
    assert text.css_first("h2").text() == headline and tally in [p.text() for p in text.css("p")]

    root = ET.fromstring(reports["junit"].out)
    facts = {each.get("name"): each.get("value") for each in root.iter("property")}
    assert (facts["verdict"], facts["headline"]) == (verdict, headline)
    assert {key: int(facts[key]) for key in data["counts"]} == data["counts"]
    assert int(root.get("failures")) == len(data["regressions"])
    assert (root.get("errors") != "0") == (verdict == "unjudged")
    assert (",true\n" in empty.cli("report", "--format", "csv").out[-7:]) == bool(flags)


def test_a_range_stays_within_what_the_check_can_score(empty):
    write_shop(empty), empty.accept(), spoil(empty, "hat", "cap")
    done = empty.cli("run")
    assert "-0.500 (-1.00 to 0)" in done.out and "In brackets:" in done.out


def test_a_decomposed_question_is_not_given_away_by_its_id(empty):
    empty.suite({"type": "recorded"}, [{"question": "Perche\u0301 segreto?", "answer": "Sì."}])
    empty.cli("run")
    for format in ("html", "md", "json", "csv", "junit"):
        assert "segreto" not in empty.cli("report", "--format", format, "--redact").out


def test_with_several_samples_the_table_counts_cases_and_has_the_limit_that_one_case_crosses():
    before = {f"c{n}": [1, n % 2, 1] for n in range(28)} | {"broke": [1, 1, 1], "no": [SKIPPED] * 3}
    after, fresh = before | {"broke": [0, 0, 0]}, {"broke": [0] * 20}
    for mode, limit in (("case", "any case, drop > 0."), ("mean", "drop > 0.02 by broken cases")):
        found = gate(before, after, fresh, gate=mode, tolerance=0.02)
        row = dict(zip(*metrics_table(found), strict=True))
        assert found.regressions and limit in row["Fails on"]
        assert (row["Passing"], row["Skipped"]) == ("14/29", "1")


def test_the_cases_that_fell_are_counted_as_they_are_listed():
    found = gate({"lost": 1, "fell": 1}, {"lost": 0, "fell": 0.9}, tolerance=0.2)
    found.moved += [move._replace(check_name="other") for move in found.moved]
    summary = Summary.of(Result(record({}).run, found, [], {}, None))
    assert "1 fell" in summary.tally
    assert [line.case_id for line in summary.sections["fallen"].lines] == ["fell"]
