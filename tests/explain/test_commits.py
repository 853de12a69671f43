"""The commit and the edit behind each cause."""

import shutil
import subprocess

import histories
import pytest
from projects import REPOSITORY, Project, write_rooms

from eval_pipeline.explain import inquiry

FACT = "The amber room seats 10 people."
OTHERS = [f"Notice {n} is about how people seat guests in a room." for n in range(6)]


@pytest.fixture
def rooms(empty):
    """Its baseline is committed with the files, so the run itself knew no commit."""
    write_rooms(empty, 3, {"top_k": 3}, ["answer_given"])
    empty.edit("cases.jsonl", '["amber"]', '["amber"], "expected_answer": "10 people"')
    page(empty, FACT)
    empty.accept()
    empty.commit("Baseline")
    return empty


def page(project, fact, *more):
    project.write(
        "corpus/amber.md", "\n\n".join(["# Amber", "Book ahead.", fact, "Ring us.", *more])
    )


def blamed(project, *flags):
    [cause] = project.explained("--commits", *flags)["checks"]["answer_given"]["causes"]
    assert sum(each["contribution"] for each in cause["edits"]) == pytest.approx(
        cause["contribution"]
    )
    return cause, [(each["commit"], each["evidence"]) for each in cause["edits"]]


@pytest.mark.integration
def test_the_last_break_is_blamed_and_its_edit_is_quoted_among_others(rooms, server):
    for fact in (FACT.replace("10", "9"), f"{FACT} Really.", f"{FACT} Truly."):
        page(rooms, fact)
        rooms.commit()
    page(rooms, "", *OTHERS)
    rooms.edit("corpus/amber.md", "Book", "How many people book a seat in the room? Book")
    harm = rooms.commit("Tidy <b>up</b>")
    rooms.edit("corpus/amber.md", "Book ahead", "Book early")
    rooms.commit()
    rooms.edit("suite.yaml", '"name"', f'"watch": {{"webhook": "{server.url}"}}, "name"')
    cause, commits = blamed(rooms)
    assert (cause["commits"], commits) == ([harm], [(harm, "verified")])
    assert cause["detail"].startswith(f'the paragraph "{FACT} Truly." was removed')
    assert "  4 other commits moved nothing, tested together\n" in rooms.cli("explain").out
    assert (
        "commits" not in rooms.cli("explain", "--json").json["checks"]["answer_given"]["causes"][0]
    )

    for format in ("md", "html", "json"):
        for flags in ((), ("--redact",)):
            report = rooms.cli("report", "--format", format, "--out", "out", *flags)
            assert report.code == 0
            assert harm[:7] in rooms.read("out")
            assert ("Tidy" in rooms.read("out")) == (not flags)
            assert format == "json" or "<b>up" not in rooms.read("out")
    assert harm[:7] in str(server.seen[0].body)
    manual = (REPOSITORY / "docs/lineage.md").read_text("utf-8")
    recipe = manual.split("-- Harm by commit, in the latest run")[1].split(";")[0]
    assert [(row["commit_hash"], row["total"]) for row in rooms.sql(recipe)] == [(harm, -1)]


@pytest.mark.integration
def test_among_many_versions_a_harm_that_was_mended_is_not_blamed(rooms):
    facts = [FACT, *[FACT.replace("10", "9")] * 6, f"{FACT} Truly.", FACT.replace("10", "8")]
    for count, fact in enumerate(facts):
        page(rooms, fact, *OTHERS[:1], f"Version {count}.")
        last = rooms.commit()
    assert blamed(rooms)[1] == [(last, "verified")]


@pytest.mark.integration
def test_a_reverted_harm_that_hid_another_is_not_blamed(rooms):
    prompt = "{context_str}\n\nBe brief.\n\nQuestion: {query_str}\n"
    rooms.write("prompt.txt", prompt)
    rooms.edit("suite.yaml", '"top_k"', '"prompt": "prompt.txt", "top_k"')
    rooms.accept()
    rooms.commit()
    hashes = []
    for old, new in (("{context_str}", "A"), ("{query_str}", "B"), ("A", "{context_str}")):
        rooms.edit("prompt.txt", old, new)
        hashes.append(rooms.commit())
    assert blamed(rooms)[1] == [(hashes[1], "traced")]


@pytest.mark.integration
def test_a_commit_that_cannot_be_run_is_named_and_nothing_beside_it_is_verified(rooms):
    suite = rooms.read("suite.yaml")
    rooms.write("suite.yaml", suite.replace('"top_k": 3', '"top_k": "three"'))
    page(rooms, FACT, "A footer.")
    broken = rooms.commit()
    rooms.write("suite.yaml", suite)
    page(rooms, FACT.replace("10", "12"), "A footer.")
    harm = rooms.commit()
    assert blamed(rooms)[1] == [(harm, "traced")]
    assert f"Commit {broken[:7]} could not be run" in " ".join(rooms.cli("explain").out.split())


def test_a_page_is_followed_when_its_whole_folder_is_moved(rooms):
    page(rooms, FACT.replace("10", "12"))
    harm = rooms.commit()
    rooms.git("mv", "corpus", "content")
    rooms.edit("suite.yaml", ': "corpus"', ': "content"')
    rooms.commit()
    cause = rooms.explained("--commits")["checks"]["answer_given"]["causes"][0]
    assert (cause["input"], cause["commits"]) == ("document:amber", [harm])


@pytest.mark.integration
def test_an_uncommitted_edit_is_named_as_such(rooms):
    page(rooms, FACT, "A footer.")
    rooms.commit()
    page(rooms, FACT.replace("10", "12"), "A footer.")
    cause, commits = blamed(rooms)
    assert (cause["commits"], cause["uncommitted"], commits) == ([], True, [(None, "verified")])
    assert f'uncommitted edit: "{FACT}" became' in rooms.cli("explain").out


@pytest.mark.parametrize("other", ["notes.txt", "corpus/amber.md"])
@pytest.mark.integration
def test_a_merge_leads_to_the_commit_on_its_branch(rooms, other):
    rooms.git("checkout", "-b", "side")
    page(rooms, FACT.replace("10", "12"))
    harm = rooms.commit()
    rooms.git("checkout", "main")
    with (rooms.root / other).open("a") as file:
        file.write("\n\nOther work.")
    rooms.commit()
    rooms.git("merge", "side")
    assert blamed(rooms)[1] == [(harm, "verified")]


@pytest.mark.integration
def test_a_passage_is_followed_to_the_commit_that_deleted_it_on_another_page(rooms):
    page(rooms, "")
    rooms.edit("corpus/birch.md", "people.", f"people.\n\n{FACT}")
    rooms.commit("Move it")
    rooms.edit("corpus/birch.md", f"\n\n{FACT}", "")
    harm = rooms.commit("Drop it")
    cause, commits = blamed(rooms)
    assert (cause["input"], commits) == ("document:amber", [(harm, "verified")])
    assert FACT in cause["detail"]


@pytest.mark.integration
def test_a_setting_is_followed_through_its_values(empty):
    write_rooms(empty, 4, {"top_k": 4}, ["recall"])
    empty.edit("cases.jsonl", '["amber"]', '["amber", "birch"]')
    empty.accept()
    empty.commit()
    hashes = []
    for old, new in ((4, 3), (3, 1)):
        empty.edit("suite.yaml", f'"top_k": {old}', f'"top_k": {new}')
        hashes.append(empty.commit())
    empty.edit("suite.yaml", '"name"', '"concurrency": 2, "name"')
    empty.commit()
    [cause] = empty.explained("--commits")["checks"]["recall"]["causes"]
    assert (cause["commits"], cause["edits"][0]["evidence"]) == (hashes[1:], "verified")


@pytest.mark.integration
def test_without_replay_the_record_gives_candidates_and_comments_are_none(empty):
    empty.write("app.py", "import terms, notes\ndef answer(question): return terms.WORD")
    empty.write("terms.py", 'API_KEY = "first-secret"; WORD = "yes"\n')
    empty.write("notes.py", "# Old\n")
    empty.suite({"call": "app.py:answer"}, ["a"], [{"type": "contains", "needle": "yes"}])
    empty.commit()
    empty.accept()
    empty.write("notes.py", "# New\n")
    empty.edit("terms.py", "\n", "  # A remark\n")
    empty.commit()
    empty.edit("terms.py", 'first-secret"; WORD = "yes', 'other-secret"; WORD = "no')
    harm = empty.commit()
    found = empty.explained("--commits")
    [cause] = found["checks"]["contains"]["causes"]
    assert (cause["input"], cause["evidence"], cause["commits"]) == (
        "file:terms.py",
        "traced",
        [harm],
    )
    assert "yes" in cause["detail"]
    assert "-secret" not in str(found)
    assert "replay: true" in found["notes"][0]


def clone_of(project, monkeypatch, folder, *flags):
    """Return a clone of the current branch alone, with no store, as CI has."""
    project.git("clone", "--single-branch", *flags, project.root.as_uri(), folder)
    monkeypatch.chdir(folder)
    return Project(folder, project._capture)


@pytest.mark.parametrize("depth", [1, 2, 3])
@pytest.mark.integration
def test_a_shallow_clone_names_a_commit_only_if_it_has_the_one_before(
    rooms, monkeypatch, tmp_path_factory, depth
):
    page(rooms, FACT.replace("10", "12"))
    harm = rooms.commit()
    page(rooms, FACT.replace("10", "12"), "A footer.")
    rooms.commit()
    clone = clone_of(rooms, monkeypatch, tmp_path_factory.mktemp("ci"), f"--depth={depth}")
    shutil.copytree(rooms.root / ".evals", ".evals", dirs_exist_ok=True)
    found = clone.explained("--commits")
    [cause] = found["checks"]["answer_given"]["causes"]
    named = [(each["commit"], each["evidence"]) for each in cause["edits"]]
    assert named == [(harm, "verified")] * (depth == 3)
    assert ("history is cut" in str(found["notes"])) == (depth < 3)
    assert "moved nothing, tested" not in clone.cli("explain").out


@pytest.mark.integration
def test_harm_on_main_is_not_blamed_on_the_squash_that_brought_the_baseline(
    rooms, monkeypatch, tmp_path_factory
):
    rooms.git("checkout", "-b", "side")
    rooms.write("corpus/hours.md", "We open at nine.")
    rooms.commit()
    rooms.accept()
    rooms.commit()
    rooms.git("checkout", "main")
    page(rooms, FACT.replace("10", "12"))
    harm = rooms.commit()
    rooms.git("merge", "--squash", "side")
    rooms.commit()
    clone = clone_of(rooms, monkeypatch, tmp_path_factory.mktemp("ci"))
    assert blamed(clone)[1] == [(harm, "verified")]


@pytest.fixture
def built(empty):
    empty.write("docs/fares.md", "# Fares\n\nA day pass costs 5 pounds. It is valid for 5 zones.")
    empty.write("docs/zoo.md", "The zoo opens at nine.")  # The app needs a page in every mix.
    empty.write("prompt.txt", "Answer: {context}")
    answer = 'inputs.prompt.replace("{context}", inputs.documents[0].text)'
    empty.write("app.py", f"def build(inputs): return lambda question: {answer}")
    case = {"id": "a", "question": "What does a day pass cost?", "required_facts": ["5 pounds"]}
    target = {"build": "app.py:build", "prompt": "prompt.txt"}
    empty.suite(target, [case], ["required_facts"], corpus="docs")
    empty.commit()
    empty.accept()
    empty.commit("Baseline")
    return empty


def commits_of(project, check="required_facts"):
    causes = project.explained("--commits", "--replay")["checks"][check]["causes"]
    return {each["commit"]: each["evidence"] for cause in causes for each in cause["edits"]}


@pytest.mark.integration
def test_a_rename_is_not_blamed_for_a_later_edit(built):
    built.git("mv", "docs/fares.md", "docs/prices.md")
    built.commit()
    built.edit("docs/prices.md", "5", "50")
    harm = built.commit()
    assert commits_of(built) == {harm: "verified"}


@pytest.mark.integration
def test_the_commit_that_chose_a_file_is_blamed_and_not_the_one_that_added_it(built):
    built.write("draft.txt", "Ask the staff.")
    built.commit()
    built.edit("suite.yaml", "prompt.txt", "draft.txt")
    harm = built.commit()
    assert commits_of(built) == {harm: "verified"}


@pytest.mark.integration
def test_a_commit_is_not_verified_with_code_that_it_did_not_have(built):
    built.edit("docs/fares.md", "# Fares", "# Fares\n\nWelcome!")
    harmless_then = built.commit()
    built.edit("app.py", "documents[0].text", "documents[0].text[:36]")
    harm = built.commit()
    assert commits_of(built) == {harmless_then: "traced", harm: "traced"}


@pytest.mark.integration
def test_a_commit_that_only_hurt_once_another_came_is_told_from_harmless_ones(built):
    cut = '[0].text[: 9 if "Cut" in inputs.prompt and "Shut" in inputs.documents[1].text else None]'
    built.edit("app.py", "[0].text", cut)
    built.accept()
    built.commit()
    built.edit("prompt.txt", "Answer", "Please answer")
    built.commit()
    built.edit("prompt.txt", "Please", "Cut it short. Please")
    dormant = built.commit()
    built.edit("prompt.txt", "answer", "reply")
    built.commit()
    built.edit("docs/zoo.md", "nine.", "nine. Shut the gate.")
    waking = built.commit()
    assert commits_of(built) == {dormant: "traced", waking: "verified"}


@pytest.mark.integration
def test_a_commit_that_partly_mended_a_score_is_not_said_to_have_moved_nothing(built):
    built.edit("cases.jsonl", '"5 pounds"', '"5 pounds", "5 zones"')
    built.accept()
    built.commit()
    built.edit("docs/fares.md", "5", "50")
    harm = built.commit()
    built.edit("docs/fares.md", "50 zones", "5 zones")
    built.commit()
    assert commits_of(built) == {harm: "verified"}
    assert "commit moved nothing" not in built.cli("explain").out


@pytest.mark.integration
def test_a_commit_is_not_verified_with_a_dotenv_that_it_did_not_have(empty):
    empty.write(".gitignore", ".env\n")
    empty.write(".env", "TOP_K=3\n")
    empty.write("app.py", "K = 3\ndef answer(question): return 'yes' * (K > 1) or 'no'")
    target = {"call": "app.py:answer", "replay": True}
    empty.suite(target, ["a"], [{"type": "contains", "needle": "yes"}])
    empty.commit()
    empty.accept()
    empty.commit()
    empty.edit("app.py", "K = 3", "K = int(open('.env').read().removeprefix('TOP_K='))")
    sound = empty.commit()
    empty.write(".env", "TOP_K=1\n")
    assert commits_of(empty, "contains") == {sound: "traced"}


@pytest.mark.integration
def test_made_up_histories_lead_to_their_harmful_commit(tmp_path):
    trials = [histories.trial(tmp_path, number, seed=1) for number in (2, 3, 4, 6, 9, 27, 37)]
    assert not any(each.wrong for each in trials)
    assert all(each.found or (each.is_shallow and each.says_cut) for each in trials)


def test_the_verdict_is_told_before_the_replays(rooms, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    page(rooms, "")
    monkeypatch.setattr(inquiry.Search, "play", interrupt)
    assert "Regressed: 1 regression in answer_given." in rooms.cli("run").err


@pytest.mark.integration
def test_a_real_site_through_a_split_and_a_deleted_section(empty, shared_data):
    data = shared_data / "httpx_docs"
    empty.git("clone", data / "docs.bundle", ".")
    last = subprocess.check_output(["git", "rev-parse", "HEAD"], text=True).strip()
    empty.git("checkout", "ac6070c")
    shutil.copyfile(data / "questions.csv", "questions.csv")
    empty.write("suite.yaml", "{name: s, corpus: docs, cases: questions.csv, checks: [recall@3]}")
    empty.accept()
    empty.git("checkout", "88a1d13")
    [check] = empty.cli("run", "--json").json["checks"]
    assert (check["compared"], abs(check["delta"]) < 0.1) == (27, True)
    empty.git("checkout", last)
    causes = empty.explained("--commits")["checks"]["recall@3"]["causes"]
    [cause] = (each for each in causes if "q16" in each["cases"])
    assert [commit[:7] for commit in cause["commits"]] == ["58f1406"]
    assert cause["detail"].startswith('the section "`SSLKEYLOGFILE`: Valid values')
