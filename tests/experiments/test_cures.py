"""The parts of a fix: the fewest steps, and the edits of suites, labels and requirements."""

import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from eval_pipeline.experiments.fixes.cures import Step, as_fix
from eval_pipeline.experiments.fixes.labels import with_edit
from eval_pipeline.experiments.fixes.reverts import fewest
from eval_pipeline.explain.fixes import Fix
from eval_pipeline.files.patches import patches_of
from eval_pipeline.reports.fixes import pasted
from eval_pipeline.suite.editing import with_settings
from eval_pipeline.suite.loading import load_suite
from eval_pipeline.text.edits import Edit

HEAD = "name: s\ncases: c.jsonl\ncorpus: corpus\n"


@given(st.sets(st.integers(0, 39), min_size=1, max_size=3))
def test_just_the_needed_steps_are_found_in_few_tries(needed):
    tries = []

    def works(steps):
        tries.append(steps)
        return needed <= set(steps)

    assert fewest(range(40), works) == sorted(needed)
    assert len(tries) <= 13 * len(needed) + 1


def test_many_needed_steps_take_about_one_try_each():
    tries = []

    def works(steps):
        tries.append(steps)
        return set(range(30)) <= set(steps)

    assert fewest(range(60), works) == [*range(30)] and len(tries) <= 50


def test_steps_that_only_run_together_are_not_kept_for_that():
    def works(steps):
        return "harm" in steps and ("caller" in steps) == ("callee" in steps)

    assert fewest(["caller", "harm", "other", "callee"], works) == ["harm"]


@pytest.mark.parametrize(
    ("written", "values", "wanted"),
    [
        ("target:\n  top_k: 1  # Cheap.\n", {"top_k": 3}, "target:\n  top_k: 3  # Cheap.\n"),
        ("", {"top_k": 5}, 'target: {"top_k": 5}\n'),
        ("target: {}\n", {"top_k": 5}, 'target: {"top_k": 5}\n'),
        (
            "target:\r\n    retriever: bm25 # Words.\r\n\r\n# Next.\r\n",
            {"top_k": 5},
            "target:\r\n    retriever: bm25 # Words.\r\n    top_k: 5\r\n\r\n# Next.\r\n",
        ),
        (
            "target:\n  call: a.py:f\n  env: {K: 1, NEW: x, Z: 2}\n",
            {"env.K": "3", "env.NEW": None},
            "target:\n  call: a.py:f\n  env: {K: 3, Z: 2}\n",
        ),
        (
            "target:\n  rerank:\n    model: a/b\n  top_k: 2\n",
            {"rerank": None},
            "target:\n  top_k: 2\n",
        ),
    ],
)
def test_a_setting_is_written_and_all_else_stays(empty, written, values, wanted):
    (path := empty.root / "suite.yaml").write_bytes((HEAD + written).encode())
    assert with_settings(load_suite(), values) == {path: (HEAD + wanted).encode()}


def test_a_setting_is_written_in_the_file_that_has_it(empty):
    base = empty.write("base.yaml", HEAD + "target: {top_k: 1}\n")
    empty.write("suite.yaml", "extends: base.yaml\nname: t\n")
    assert [*with_settings(load_suite(), {"top_k": 2})] == [base]


@pytest.mark.parametrize(
    ("label", "wanted"),
    [
        ("30", "14"),
        ("You have 30 days, and pay 30 euros.", "You have 14 days, and pay 30 euros."),
        ("Room 30.", "Room 30."),
        ("within 300 days", "within 300 days"),
        ("Pay £5.50", "Pay £6"),
        ("三十个工作日", "十四个工作日"),
    ],
)
def test_a_label_gets_the_changed_words_only_where_it_says_the_same(label, wanted):
    edit = Edit(
        0,
        "Return it within 30 days for £5.50. 三十个工作日",
        "Return it within 14 days for £6. 十四个工作日",
    )
    assert with_edit(label, edit) == wanted


def test_git_applies_the_patch_of_any_file(empty):
    old = {"crlf é.md": b"a\r\nb\r\n", "latin.txt": b"caf\xe9\n", "a.pdf": b"\0a", "gone": b"x"}
    new = {"crlf é.md": b"a\r\nc", "latin.txt": b"th\xe9\n", "a.pdf": b"\0b", "d/new.md": b"n\n"}
    for name, data in old.items():
        (empty.root / name).write_bytes(data)
    files = {empty.root / name: new.get(name) for name in old | new}
    patch = "".join(patches_of(empty.root, files).values())
    subprocess.run(["git", "apply"], input=patch.encode(), check=True)
    files = (path for path in empty.root.rglob("*") if path.is_file())
    assert {str(path.relative_to(empty.root)): path.read_bytes() for path in files} == new


def test_a_pasted_patch_stays_text_and_applies_from_a_subfolder(empty):
    page, text = empty.write("docs/a.md", "a\n"), "PATCH\n$(touch ran) `touch ran`\n"
    empty.git("init")
    fix = Fix("revert", "", patches_of(empty.root, {page: text.encode()})[page], [], [], "verified")
    (elsewhere := empty.root / "evals").mkdir()
    subprocess.run(["bash", "-c", pasted(fix)], cwd=elsewhere, check=True)
    assert page.read_text() == text and not [*empty.root.rglob("ran")]
    assert pasted(fix._replace(patch="+a\rPATCH\rtouch ran\n")) is None


def fix_of(project, step):
    project.write("suite.yaml", HEAD)
    return as_fix(load_suite(), project.root, [step], "verified", [], [])


@pytest.mark.parametrize(
    ("line", "is_given"),
    [
        ('API_KEY = "sk-live-4f9a8b7c6d5e4f3a2b1c"', False),
        ("connect(password='4f9a8b7c')", False),
        ('API_KEY = "sk-live-4f9a8b7c6d5e4f3a2b1c"\n', True),
        ("hits.sort(key=lambda hit: Client(api_key=os.environ['K'], token=settings.token))", True),
    ],
)
def test_a_patch_never_shows_a_secret(empty, line, is_given):
    text = f"{line}\nLIMIT = 1\n"
    edited = {empty.write("app.py", text): text.replace("= 1", "= 3").encode()}
    fix = fix_of(empty, Step("revert", "Undo it.", files=edited))
    assert "4f9a8b7c" not in str(fix) and ("+LIMIT = 3" in fix.patch) == is_given


@pytest.mark.parametrize(
    ("name", "text", "line", "command"),
    [
        (
            "requirements.txt",
            "Rank_BM25[x] >=2, <3 # Why\nrank-bm25-two\n",
            "Rank_BM25[x]==1.0 # Why",
            "pip install",
        ),
        ("requirements.txt", "other\n", "rank-bm25==1.0", "pip install"),
        (
            "pyproject.toml",
            '[project]\ndependencies = ["rank-bm25>=2"]\n',
            'dependencies = ["rank-bm25==1.0"]',
            "pip install",
        ),
        ("uv.lock", "", None, "uv add"),
    ],
)
def test_a_package_is_pinned_as_the_project_does_it(empty, name, text, line, command):
    empty.write(name, text)
    fix = fix_of(empty, Step("pin", "Pin it.", package=("rank-bm25", "1.0")))
    added = [each[1:] for each in fix.patch.split("\n") if each[:1] == "+" and each[:3] != "+++"]
    assert added == [*filter(None, [line])] and fix.commands == [f"{command} rank-bm25==1.0"]
