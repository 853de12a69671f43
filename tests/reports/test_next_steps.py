"""What a report tells its reader to do, and whether that works where the reader stands."""

import html
import json
import re
import shlex
import shutil
from pathlib import Path

import pytest
from shop import spoil, write_shop

from eval_pipeline.cli.main import COMMANDS
from eval_pipeline.datasets.cases import Case
from eval_pipeline.errors import InputError
from eval_pipeline.explain.stale_labels import outdated_by
from eval_pipeline.reports.commands import Commands
from eval_pipeline.suite.locating import advising_on, find_suite, for_this_folder, with_suite


def commands_of(page):
    blocks = re.findall(r"<pre>(.*?)</pre>", page.partition("<script")[0], re.DOTALL)
    return [html.unescape(block).split("\n") for block in blocks]


@pytest.mark.parametrize(
    "name", ["suite.yaml", "assets/suite.yaml", "evals/suite.yaml", "a b/assets/x.yaml", "e.py:s"]
)
def test_a_command_finds_its_suite_from_any_folder_of_the_repository(empty, monkeypatch, name):
    for file in (".git", name.partition(":")[0], "src/app.py"):
        empty.write(file, "")
    address = empty.root / name
    _, _, *option = shlex.split(Commands(address).command("run"))
    assert bool(option) == (name not in ("suite.yaml", "assets/suite.yaml"))
    for folder in (empty.root, empty.root / "src", address.parent):
        monkeypatch.chdir(folder)
        assert find_suite(Path(option[1]) if option else None) == address


def test_a_folder_that_is_named_is_never_taken_for_the_root(empty, monkeypatch):
    for file in (".git", "suite.yaml", "evals/suite.yaml", "src/evals/notes.md"):
        empty.write(file, "")
    monkeypatch.chdir(empty.root / "src")
    for folder in (Path(), Path("evals"), empty.root / "src"):
        with pytest.raises(InputError, match="there is no suite"):
            find_suite(folder)


@pytest.mark.integration
def test_the_accept_command_of_ci_works_in_another_clone(empty):
    def write(answer):
        cases = [{"id": "it's", "question": "Open?", "answer": answer}]
        empty.suite({"type": "recorded"}, cases, [{"type": "contains", "needle": "yes"}])
        for name in ("suite.yaml", "cases.jsonl"):
            shutil.move(name, empty.write(f"evals/{name}", ""))

    suite = "--suite", "evals/suite.yaml"
    write("yes"), empty.cli("run", *suite), empty.cli("promote", *suite), write("no")
    assert empty.cli("run", *suite, "--output", "out").code == 1
    shutil.rmtree(empty.root / "evals/.evals")
    *_, accept = commands_of(empty.read("out/report.html"))
    assert [empty.cli(*shlex.split(line)[1:]).code for line in accept] == [1, 0]
    assert empty.cli("run", *suite).code == 0


def test_a_command_in_a_sentence_names_the_suite_too(empty):
    empty.suite({"type": "recorded"}, [{"id": "a", "answer": "Yes."}])
    shutil.move("suite.yaml", "other.yaml")
    suite = "--suite", "other.yaml"
    assert "`eval-pipeline run --suite other.yaml`" in empty.cli("promote", *suite).err
    told = [empty.cli("run", *suite), empty.cli("report", "--format", "html", *suite)]
    assert all("eval-pipeline promote --suite other.yaml" in each.out for each in told)
    error = empty.cli("compare", "--against", "x", "--suite=other.yaml", "--json").json["error"]
    assert "`eval-pipeline history --suite other.yaml`" in error["message"]


def test_the_terminal_advises_from_the_folder_that_it_is_in_and_quotes_as_written(empty):
    empty.suite({"type": "recorded"}, [{"id": "a", "answer": "Type `eval-pipeline run`."}])
    for name in ("suite.yaml", "cases.jsonl"):
        shutil.move(name, empty.write(f"other/{name}", ""))
    empty.write("other/.git/HEAD", "")
    suite = "--suite", "other"
    assert "`eval-pipeline promote --suite other/suite.yaml`" in empty.cli("run", *suite).out
    assert "Type `eval-pipeline run`." in empty.cli("show", "latest", "a", *suite).out


@pytest.mark.parametrize("typed", ["../suite.yaml", "../it's a/x.yaml", "../../far/x.yaml", None])
@pytest.mark.parametrize("has_git", [True, False])
def test_a_printed_command_finds_the_suite_that_was_named(empty, monkeypatch, typed, has_git):
    for file in ("suite.yaml", "sub/suite.yaml", "it's a/x.yaml", "../far/x.yaml"):
        empty.write(f"repo/{file}", "")
    empty.write("repo/.git" if has_git else "repo/notes", "")
    monkeypatch.chdir(empty.root / "repo/sub")
    path = typed and Path(typed)
    with advising_on(path):
        lines = ["See: eval-pipeline run", with_suite("  $ eval-pipeline run", "it's old")]
        for line in (*lines, "Then `run --resume`"):
            words = shlex.split(for_this_folder(line).strip("`").partition("run")[2])
            named = [Path(word) for word in words if not word.startswith("--")]
            assert find_suite(*named) == find_suite(path)
    assert for_this_folder(lines[0]) == lines[0]


def test_only_the_commands_that_take_a_suite_are_given_one():
    spelled = {name for name in COMMANDS if "--suite" in with_suite(f"`eval-pipeline {name}`", "s")}
    assert COMMANDS.keys() - spelled == {"init", "import", "checks"}
    prose = "app: eval-pipeline is absent. `promote --case` accepts one. Try `run --rm`."
    assert with_suite(prose, "s") == prose


PAGE = "Return an unused item within 30 days, at any post office. A label costs £5."


@pytest.mark.parametrize(
    ("old", "new", "label", "is_stale"),
    [
        ("30 days", "14 days", "Return an unused item within 30 days", True),
        ("30 days", "14 days", "You have 30 days.", True),
        ("30 days", "14 days", "You have 14 days.", False),
        ("30 days", "14 days", "Hand it in at a post office.", False),
        ("post office", "parcel locker", "Hand it in at a post office.", True),
        ("£5", "€5", "£5", True),
        ("£5.", "£5. Thanks.", "You have 30 days.", False),
    ],
)
def test_a_label_is_stale_if_it_says_what_the_edit_took(old, new, label, is_stale):
    case = Case(id="a", expected_answer=label, context=[label], required_facts=[label])
    fields = [field for field, _ in outdated_by(case, PAGE, [PAGE.replace(old, new)])]
    assert fields == ["expected_answer", "required_facts", "context"] * is_stale


def test_without_the_old_page_only_a_quotation_is_stale():
    case = Case(id="a", expected_answer="Two weeks.", context=["within 14 days", "post office"])
    assert [*outdated_by(case, None, [PAGE])] == [("context", "within 14 days")]


def data_of(page):
    return json.loads(re.search('id="data">(.*?)</script>', page)[1])


@pytest.mark.integration
def test_each_stale_label_is_named_and_its_page_alone_is_blamed_in_a_fresh_clone(starter):
    starter.accept(), starter.commit(), shutil.rmtree(starter.root / ".evals")
    starter.edit("corpus/returns.md", "30 days", "14 days")
    for name in ("delivery", "warranty"):
        starter.write(f"corpus/{name}.md", starter.read(f"corpus/{name}.md") + "\nThanks.\n")
    assert starter.cli("run", "--output", "out").code == 1
    told = "expected_answer of return-window; context of return-window"
    assert told in starter.read("out/report.html")

    shutil.rmtree(starter.root / ".evals")
    starter.edit("assets/cases.jsonl", 'within 30 days."', 'within 14 days."')
    done = starter.cli("run", "--json", "--output", "out")
    assert [(e["case_id"], e["field"]) for e in done.json["stale_labels"]] == [
        ("return-window", "context")
    ]
    assert {e["input"] for own in done.json["causes"].values() for e in own} == {"document:returns"}
    assert "return-window · label context" in starter.read("out/report.md")
    [(*_, quote, is_label)] = data_of(starter.read("out/report.html"))["cases"][0]["now"][0][
        "claims"
    ]
    assert "30 days" in quote and is_label
    assert "the label context says: " in starter.cli("show", "latest", "return-window").out
    starter.edit("assets/cases.jsonl", "within 30 days of", "within 14 days of")
    assert starter.cli("run").code == 0


@pytest.mark.parametrize(
    ("other", "then"), [("b", ["eval-pipeline promote"]), ("c", [])], ids=["alone", "with another"]
)
def test_a_deleted_page_is_to_be_restored_or_only_its_cases_accepted(empty, other, then):
    def write(*found):
        pages = [("a", found[0])] * 7 + [("b", found[1])]
        cases = [
            {"id": f"c{at}", "question": f"{at}?", "expected_sources": [page], "retrieved": [hit]}
            for at, (page, hit) in enumerate(pages)
        ]
        empty.suite({"type": "recorded"}, cases, ["recall@1"], corpus="corpus")

    for name in "abc":
        empty.write(f"corpus/{name}.md", f"Page {name}.")
    write("a", "b"), empty.accept(), write("b", other), (empty.root / "corpus/a.md").unlink()
    assert "c0 · label expected_sources" in empty.cli("run", "--output", "out").out
    page = empty.read("out/report.html")
    assert "restore corpus/a.md" in page and "expected_sources of c0, c1, c2 and 4 more." in page
    assert commands_of(page)[2] == ["eval-pipeline run", *then]
    assert sum("stale" in each.get("found_by", ()) for each in data_of(page)["cases"]) == 7
    assert '<option value="stale">' in page


@pytest.mark.integration
def test_a_run_keeps_its_verdict_and_causes_once_some_cases_are_accepted(empty):
    write_shop(empty), empty.accept(), empty.commit(), spoil(empty, "hat", "cap")
    for name, left in (("hat", "1 regression"), ("cap", "0 regressions")):
        before = empty.cli("run", "--json").json
        empty.cli("promote", "--case", name)
        after = empty.cli("report", "--json").json
        assert (after["verdict"], after["causes"]) == ("regressed", before["causes"])
        assert after["headline"].endswith(f"Accepted since: {name}, which leaves {left}.")
        page = empty.cli("report", "--format", "html").out
        assert f"--case {name}" not in page and ("--case cap" in page) == (name == "hat")
        empty.commit()
        [case] = (
            each
            for each in data_of(empty.cli("report", "--format", "html").out)["cases"]
            if each["id"] == name
        )
        assert case["accepted"] and "99" not in case["before"][0]["answer"]


def last_step(project):
    page = project.cli("report", "--format", "html").out
    return re.search(r"</summary>\s*<ul><li>[^<]*UTC[^<]* · [0-9a-f]{8} · ([^<]*)</li>", page)[1]


@pytest.mark.integration
def test_a_step_after_some_cases_were_accepted_has_its_own_causes(empty):
    write_shop(empty), empty.accept(), empty.commit(), spoil(empty, "hat", "mug"), empty.cli("run")
    empty.cli("promote", "--case", "hat")
    empty.write("corpus/mug.md", "The mug costs 98 euros."), spoil(empty, "bag"), empty.cli("run")
    fall = "document:bag (edited) required_facts -0.250"
    assert last_step(empty) == f"{fall}; document:mug (edited)"

    empty.cli("promote", "--case", "bag")
    empty.write("corpus/cap.md", "The cap costs 11 euros. Thanks.")
    empty.write("corpus/mug.md", "The mug costs 13 euros."), empty.cli("run")
    assert last_step(empty) == "document:mug (edited) required_facts +0.250; document:cap (edited)"
    told = empty.cli("history", "--check", "required_facts").out
    assert "document:mug (edited), document:cap" in told

    shutil.rmtree(empty.root / ".evals"), spoil(empty, "cap"), empty.cli("run")
    assert last_step(empty).startswith("document:cap (edited) required_facts -0.250")


@pytest.mark.integration
def test_history_marks_a_run_with_uncommitted_edits(empty):
    write_shop(empty), empty.commit(), empty.write("notes.txt", "Not an input."), empty.cli("run")
    empty.write("corpus/new.md", "An input."), empty.cli("run")
    runs = empty.cli("history", "--json").json["runs"]
    assert [run["uncommitted"] for run in runs] == [True, False]
    assert empty.cli("history").out.count(f"{runs[0]['git_commit'][:7]}+") == 1
