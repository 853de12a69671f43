"""When a release corrects a check or a reader, only an unchanged project passes."""

import shutil
from contextlib import contextmanager

import pytest

from eval_pipeline.checks.answers import RequiredFacts
from eval_pipeline.checks.citations import CitationCheck
from eval_pipeline.datasets import corpus, formats

APP = """
def answer(question):
    return {"answer": "It takes 130 days.", "citations": ["keys"], "retrieved": ["keys"]}
"""


@pytest.fixture
def earlier_release(monkeypatch):
    @contextmanager
    def installed():
        with monkeypatch.context() as patch:
            for check in (RequiredFacts, CitationCheck):
                patch.setattr(check, "version", 1)
            patch.setattr(RequiredFacts, "is_literal", lambda *_: True)
            patch.setattr(corpus, "read_document", lambda *given: formats.read_document(*given, 1))
            yield

    return installed


@pytest.mark.parametrize("answers", [True, False])
@pytest.mark.parametrize("fresh_clone", [True, False])
def test_a_corrected_check(empty, earlier_release, fresh_clone, answers):
    empty.write("app.py", APP)
    case = {
        "id": "c",
        "question": "?",
        "required_facts": ["30 days", "takes"],
        "expected_sources": ["keys"],
    }
    checks = [{"type": "required_facts", "gate": "mean"}, "citation_recall"]
    empty.suite(
        {"type": "python", "call": "app.py:answer"}, [case], checks, baseline={"answers": answers}
    )
    with earlier_release():
        empty.accept()
    if fresh_clone:
        shutil.rmtree(empty.root / ".evals")
    done = empty.cli("run", "--json")
    assert (done.code, done.json["metrics"]["required_facts"], done.json["moved"]) == (0, 0.5, [])
    assert bool(done.json["caveats"]) == fresh_clone
    for old, new in [('"citations": ["keys"]', '"citations": ["lost"]'), ("takes", "is")]:
        empty.write("app.py", APP.replace(old, new))
        assert empty.cli("run").code == 1


@pytest.mark.parametrize("fresh_clone", [True, False])
def test_a_corrected_reader(empty, earlier_release, fresh_clone):
    empty.write("docs/keys.md", "---\nkeywords: fob fob\n---\nA spare key costs £4.")
    empty.write("docs/doors.md", "Each door opens with a fob, and shuts itself at night.")
    cases = [
        {"id": "fob", "question": "fob", "expected_sources": ["keys"]},
        {"id": "key", "question": "What does a spare key cost?", "required_facts": ["£4"]},
    ]
    empty.suite({"top_k": 1}, cases, ["recall@1", "required_facts"], corpus="docs")
    empty.git("init")
    empty.git("add", "docs")
    empty.git("commit", "-m", "Pages")
    with earlier_release():
        empty.accept()
    assert empty.column("SELECT min(score) FROM scores") == [1]
    if fresh_clone:
        shutil.rmtree(empty.root / ".evals")
    done = empty.cli("run", "--json")
    assert (done.code, done.json["metrics"]["recall@1"]) == (0, 0)
    assert "reads 1 document more exactly" in str(done.json["notes"])

    empty.edit("docs/doors.md", "night", "dusk")
    assert empty.cli("run").code == 0
    empty.edit("docs/keys.md", "£4", "£6")
    assert empty.cli("run").code == 1
    causes = empty.cli("explain", "--json").json["checks"]["required_facts"]["causes"]
    assert [(c["input"], c["evidence"]) for c in causes] == [("document:keys", "verified")]


@pytest.mark.parametrize(
    "flags", [(), pytest.param(("--against-ref", "HEAD"), marks=pytest.mark.integration)]
)
@pytest.mark.parametrize("edit", [("10<sup>6</sup>", "106"), ("6</sup>", "5</sup>")])
def test_a_gain_by_the_new_reading_hides_no_edit(empty, earlier_release, edit, flags):
    empty.write(
        "docs/limit.html",
        "<p>The limit is 10<sup>6</sup> records.</p><p>It is 2<sup>8</sup> MB.</p>",
    )
    empty.write("docs/keys.md", "---\nkeywords: fob fob\n---\nA spare key costs £4.")
    empty.write("docs/doors.md", "Each door opens with a fob, and shuts itself at night.")
    cases = [{"id": "limit", "question": "What is the limit?", "required_facts": ["1,000,000"]}]
    cases += [{"id": "fob", "question": "fob", "expected_sources": ["keys"]}]
    cases += [
        {"id": f"door{n}", "question": "door", "expected_sources": ["doors"]} for n in range(2)
    ]
    empty.suite({"top_k": 1}, cases, ["recall@1", "required_facts"], corpus="docs")
    empty.write(".gitignore", ".evals")
    empty.git("init")
    empty.git("add", ".")
    empty.git("commit", "-m", "Pages")
    with earlier_release():
        empty.accept()
    empty.git("add", ".")
    empty.git("commit", "-m", "Baseline")
    assert "itself scores lower in 1 case: fob" in empty.cli("run").out
    empty.edit("docs/limit.html", *edit)
    done = empty.cli("run", "--json", *flags)
    assert done.code == 1 and [row["case_id"] for row in done.json["moved"]] == ["limit"]
    assert "Gated against the baseline" not in str(done.json["notes"])


def test_a_gain_that_may_be_the_corrections_hides_no_loss(empty, earlier_release):
    def app(*cited):
        empty.write(
            "app.py", f"def answer(q): return {{'answer': 'A.', 'citations': [{cited}[int(q)]]}}"
        )

    cases = [{"id": n, "question": n, "expected_sources": ["keys"]} for n in "01"]
    empty.suite({"type": "python", "call": "app.py:answer"}, cases, ["citation_recall"])
    app("keys", "lost")
    with earlier_release():
        empty.accept()
    shutil.rmtree(empty.root / ".evals")
    app("lost", "keys")
    assert empty.cli("run").code == 1
