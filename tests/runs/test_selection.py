"""Partial runs."""

import pytest
from shop import asked, regressed, spoil, write_shop

import eval_pipeline
from eval_pipeline.runs.differences import last_run, with_due_cases
from eval_pipeline.runs.request import Flags, Selection, request_for
from eval_pipeline.store.store import PULLED
from eval_pipeline.suite.loading import load_suite


@pytest.fixture
def shop(empty):
    write_shop(empty)
    empty.accept()
    asked(empty)
    return empty


def test_only_the_chosen_cases_are_asked_and_gated(shop):
    spoil(shop, "bag")
    done = shop.cli("run", "--case", "hat", "--json")
    assert (done.code, done.json["partial"], asked(shop)) == (0, True, ["hat"])
    done = shop.cli("run", "--case", "hat", "--tag", "held", "--json")
    assert (done.code, regressed(done), asked(shop)) == (1, ["bag"], ["bag", "hat", "mug"])
    assert done.json["causes"]["required_facts"][0]["input"] == "document:bag"
    assert shop.sql("FROM changes WHERE scope = 'evaluation'") == []
    result = eval_pipeline.run(cases="mug")
    assert (result.partial, [*result.scores.case_id]) == (True, ["mug"])


def test_a_name_that_matches_nothing_is_refused_with_the_nearest(empty):
    write_shop(empty, own={"mug": {"suspended": "later"}})
    for flags, told in {
        ("--case", "hta"): 'Did you mean "hat"',
        ("--case", "price of the cap"): 'Did you mean "cap"',
        ("--case", "hat,cap"): "once for each",
        ("--case", "hat", "--tag", "wron"): 'Did you mean "worn"',
        ("--case", "mug"): "suspended (later)",
        ("--failed",): "no whole run",
        ("--changed",): "no baseline",
    }.items():
        done = empty.cli("run", *flags)
        assert done.code == 64 and told in done.err
    assert asked(empty) == []


@pytest.mark.integration
def test_failed_and_changed_choose_by_the_record_or_have_nothing_to_do(shop):
    for flag, told in (("--failed", "No case failed"), ("--changed", "No page has changed")):
        done = shop.cli("run", flag)
        assert done.code == 0 and told in done.out
    assert shop.cli("run", "--changed", "--json").json["run_id"] is None
    spoil(shop, "cap")
    assert (shop.cli("run", "--changed").code, asked(shop)) == (1, ["cap"])
    assert (shop.cli("run", "--failed").code, asked(shop)) == (1, ["cap"])
    shop.write("mug.down", "")
    shop.cli("run"), asked(shop)
    assert (shop.cli("run", "--failed").code, asked(shop)) == (1, ["cap", "mug"])
    assert len(shop.sql("FROM runs")) == 5


@pytest.mark.integration
def test_a_change_that_cannot_be_placed_makes_the_run_whole(shop):
    def due(flag, *overrides):
        suite = load_suite(None, overrides)
        request = request_for(suite, "cli", Flags(), selection=Selection(**{flag: True}))
        request = with_due_cases(suite, request)
        return request.selection.due if request.selection.flags else " ".join(request.notices)

    spoil(shop, "cap")
    mug = shop.read("cases.jsonl").splitlines(keepends=True)[-1]
    for name, old, new, found in [
        ("app.py", "import pathlib", "import os, pathlib", "file:app.py"),
        ("suite.yaml", '"required_facts"', '"required_facts", "recall@1"', "checks"),
        ("suite.yaml", '"corpus":', '"samples": 3, "corpus":', "samples"),
        ("suite.yaml", '"corpus":', '"watch": {"packages": ["pytest"]}, "corpus":', "pytest"),
        ("cases.jsonl", mug, "\n", 'the case "mug"'),
    ]:
        before = shop.read(name)
        shop.edit(name, old, new)
        assert found in due("changed") and found in due("failed")
        shop.write(name, before)
    shop.edit("cases.jsonl", "12 euros", "12")
    assert due("changed") == due("failed") == ["bag", "cap"]
    assert "setting:target.prepare" in due("changed", "target.prepare=exit 0")
    shop.write("corpus/sale.md", "Every hat is free.")
    assert "document:sale" in due("changed")
    done = shop.cli("run", "--changed", "--json")
    assert (done.code, done.json["partial"], len(asked(shop))) == (1, False, 4)


def test_failed_has_something_to_run_while_the_last_run_did_not_pass(shop):
    shop.write("cases.jsonl", "".join(shop.read("cases.jsonl").splitlines(keepends=True)[1:]))
    assert shop.cli("run").code == shop.cli("run", "--failed").code == 2


def test_an_experiment_is_never_the_latest_run(shop):
    spoil(shop, "bag")
    own = shop.cli("run", "--json").json["run_id"]
    tried = shop.cli("run", "--set", "concurrency=1", "--json")
    assert f"explain {tried.json['run_id'][:8]}" in tried.err
    assert shop.cli("compare", "--json").json["run_id"] == own == eval_pipeline.compare().run_id
    assert shop.cli("report", "--format", "json").json["run_id"] == own
    assert shop.column("SELECT run_id FROM latest_runs") == [own]
    done = shop.cli("promote")  # The user may take it to accept what they have just tried.
    assert done.code == 64 and f"promote {own[:8]}" in done.err

    for folder in shop.root.glob(".evals/runs/s/*"):
        (folder / PULLED).touch()
    done = shop.cli("compare")
    assert done.code == 64 and "no run of its own" in done.err
    assert shop.sql("FROM latest_runs") == []


def test_a_baseline_that_its_suite_left_behind_is_an_error(shop):
    shop.write("second.yaml", "{extends: suite.yaml, name: second}")
    assert shop.cli("run", "--dry-run", "--suite", "second.yaml").code == 0
    shop.edit("suite.yaml", '"name": "s"', '"name": "shop"')
    done = shop.cli("run")
    assert done.code == 64 and 'Name the suite "s" again' in done.err
    shop.edit("suite.yaml", '"name": "shop"', '"name": "s"')
    (shop.root / "assets").mkdir()
    (shop.root / "baselines").rename(shop.root / "assets/baselines")
    assert "Move that file to baselines/s.jsonl" in shop.cli("run").err
    shop.suite({"call": "app.py:answer"}, ["Another question?"], name="other")
    assert shop.cli("run", "--dry-run").code == 0


@pytest.mark.parametrize("flag", ["--changed", "--failed"])
@pytest.mark.integration
def test_an_edit_of_a_file_that_no_run_records_makes_the_run_whole(shop, flag):
    shop.write("ingest.sh", "true"), shop.write(".gitignore", "*.log"), shop.commit()
    shop.accept(), shop.commit()
    assert "Nothing to run" in "".join(shop.cli("run", flag)[1:])
    shop.write("ingest.sh", "false"), shop.commit()
    assert "affected by ingest.sh" in shop.cli("run", flag, "--json").json["notes"][0]


@pytest.mark.integration
def test_it_is_kept_from_all_that_means_a_whole_run(shop):
    spoil(shop, "bag")
    whole = shop.cli("run", "--json").json["run_id"]
    partial = shop.cli("run", "--case", "hat", "--json").json["run_id"]
    assert shop.cli("compare", "--json").json["run_id"] == whole
    assert last_run(load_suite()).run.run_id == whole
    assert partial[:8] not in shop.cli("history", "--check", "required_facts").out
    assert (
        "partial" in shop.cli("history").out and whole[:8] in shop.cli("show", "latest", "bag").out
    )
    assert shop.cli("compare", "--against", partial, "--json").json["partial"]
    assert shop.cli("run", "--rescore", "latest").code == 1
    assert partial[:8] not in shop.cli("report", "--format", "html").out
    for flags in ((), ("--case", "hat")):
        done = shop.cli("promote", partial, *flags)
        assert done.code == 64 and "it is partial" in done.err

    shop.edit("corpus/bag.md", "99", "12")
    assert shop.cli("run", "--case", "bag").code == 0
    done = shop.cli("promote")  # That would accept the regression that has just been mended.
    assert done.code == 64 and "from before the edit of corpus/bag.md" in done.err


def test_what_only_holds_for_the_whole_suite_raises_no_alarm(empty):
    own = {"hat": {"checks": [{"type": "contains", "needle": "hat"}]}}
    checks = [{"type": "required_facts", "floor": 0.7}, "citation_recall"]
    write_shop(empty, checks, own)
    empty.edit(
        "app.py", '"answer": text,', '"answer": text, "citations": [name] * (name > "c") or None,'
    )
    spoil(empty, "bag")
    empty.accept()
    done = empty.cli("run", "--case", "bag", "--set", "shards=2", "--json")
    assert (done.code, done.json["metrics"]["citation_recall"]) == (0, None)
    assert done.json["caveats"][1:] == ["Scored no case: citation_recall."]


@pytest.mark.integration
def test_a_known_failure_is_asked_does_not_gate_and_is_announced(shop):
    write_shop(shop, own={"bag": {"known_failure": "#12"}, "mug": {"known_failure": True}})
    spoil(shop, "bag")
    shop.write("mug.down", "")
    done = shop.cli("run", "--json")
    assert (done.code, len(asked(shop)), done.json["passing_again"]) == (0, 4, [])
    assert done.json["caveats"] == ["Known to fail, and not gated: 2 cases."]
    assert done.json["metrics"]["required_facts"] == pytest.approx(2 / 3)
    assert shop.cli("run", "--case", "bag").code == 0
    assert "Nothing to run" in shop.cli("run", "--failed").out
    assert shop.cli("promote").code == 0
    shop.edit("corpus/bag.md", "99", "12")
    spoil(shop, "hat")
    done = shop.cli("run", "--json")
    assert (regressed(done), done.json["passing_again"]) == (["hat"], ["bag"])


def test_a_suite_of_known_failures_alone_is_no_pass(empty):
    write_shop(empty, own=dict.fromkeys(("hat", "cap", "bag", "mug"), {"known_failure": "all"}))  # noqa: RUF024
    assert empty.cli("run").code == 2


@pytest.mark.integration
def test_against_a_ref_both_runs_ask_only_the_chosen(shop):
    shop.commit()
    spoil(shop, "bag")
    shop.commit()
    spoil(shop, "mug")
    done = shop.cli("run", "--tag", "held", "--against-ref", "HEAD", "--json")
    assert (done.json["against"], regressed(done)) == ("HEAD", ["mug"])
    counts = (
        "SELECT count(*) FROM answers NATURAL JOIN runs GROUP BY started_at ORDER BY started_at"
    )
    assert shop.column(counts) == [4, 2, 1, 2]  # The one is "bag", at the baseline's commit.


@pytest.mark.integration
@pytest.mark.own_instance
def test_dagsters_history_of_the_project_does_not_see_it(shop):
    from eval_pipeline.dag.instance import project_instance
    from eval_pipeline.store.store import Store

    shop.cli("run", "--case", "hat")
    with project_instance(Store(load_suite().store_path)) as instance:
        assert len(instance.get_runs()) == 1


@pytest.mark.integration
def test_it_starts_neither_dagster_nor_pandas(shop, monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    out, err = shop.spawn("run", "--case", "hat").communicate(timeout=120)
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in err.splitlines()}
    assert "Partial" in out and "pyarrow" in imported and not imported & {"dagster", "pandas"}
