"""`audit`. Real runs on edited files are its oracle."""

from types import SimpleNamespace

import dagster as dg
import pytest
from handbook import APP, drafted_project, ingest, write_pages
from model_server import HAIKU_CALL_USD, Status

from eval_pipeline import Case, build_definitions
from eval_pipeline.datasets.documents import Document
from eval_pipeline.datasets.sections import sections_of
from eval_pipeline.experiments.audits.baits import WORDINGS, took_the_bait
from eval_pipeline.experiments.audits.faults import Bait, Fault
from eval_pipeline.experiments.audits.prompts import without_each_sentence
from eval_pipeline.text.answers import parsed

CASES = [
    {
        "id": "adult",
        "question": "How much is the monthly adult pass?",
        "expected_answer": "£42",
        "expected_sources": ["fares"],
    },
    {
        "id": "bikes",
        "question": "Which bicycles travel free?",
        "expected_answer": "15 kg",
        "expected_sources": ["luggage"],
    },
]
BUILD = """
import re

def build(inputs):
    lines = [(d.id, line) for d in inputs.documents for line in d.text.splitlines() if line]

    def answer(question):
        open("asked", "a").write(question + "\\n")
        asked = set(re.findall(r"\\w+", question.lower()))
        ranked = sorted(lines, key=lambda e: -len(asked & set(re.findall(r"\\w+", e[1].lower()))))
        hits = [{"id": id, "text": text} for id, text in ranked[: inputs.settings["top_k"]]]
        return {"answer": hits[0]["text"], "retrieved": hits}

    return answer
"""


def project_with(project, target, checks=("answer_given",), **keys):
    write_pages(project)
    project.write("app.py", BUILD)
    project.suite(target, CASES, checks, corpus="docs", **keys)
    return project


def audited(project, *flags):
    done = project.cli("audit", "--json", *flags)
    assert done.code == 0, done.err
    return done.json


@pytest.mark.integration
def test_its_word_is_that_of_a_real_run_and_it_leaves_no_trace_but_its_views(empty):
    project_with(empty, {"top_k": 2}).accept()
    pages = {path: path.read_text("utf-8") for path in empty.root.glob("docs/*")}
    audit = audited(empty)
    assert (
        len({each["kind"] for each in audit["faults"]}) == 11
        and 0 < audit["caught"] < audit["planted"]
    )
    assert pages == {path: path.read_text("utf-8") for path in empty.root.glob("docs/*")}
    assert empty.column("SELECT count(*) FROM runs") == [1]
    rows = empty.sql("SELECT kind, caught FROM audit_faults JOIN audits USING (audit_id)")
    assert rows == [{key: each[key] for key in rows[0]} for each in audit["faults"]]
    assert audit["coverage"]["unguarded_pages"] == ["pets"]
    assert empty.column("SELECT count(*) FROM audit_findings") == [4]
    assert audited(empty, "--faults", 9)["faults"] == audit["faults"][:9]
    assert audited(empty, "--faults", 9, "--seed", 1)["faults"] != audit["faults"][:9]

    for fault in audit["faults"]:
        page, copy = f"docs/{fault['document']}", f"docs/0-old-{fault['document']}.md"
        if fault["kind"] == "page_deleted":
            (empty.root / f"{page}.md").unlink()
        elif fault["kind"] == "crowding_page":
            empty.write(copy, fault["new"])
        elif fault["kind"] in ("section_cut", "fact_altered"):
            empty.edit(f"{page}.md", fault["old"], fault["new"])
        else:
            continue
        assert empty.cli("run").code == fault["caught"], fault
        (empty.root / copy).unlink(missing_ok=True)
        for path, text in pages.items():
            path.write_text(text, "utf-8")


def test_each_miss_names_what_would_catch_it_and_that_does(empty):
    lax = {"type": "recall", "k": 3, "tolerance": 0.6}
    kinds = "--kind", "page_not_indexed", "--kind", "stale_index"
    project_with(empty, {}, [lax])
    advice = {
        (each["kind"], each["document"]): each["advice"]
        for each in audited(empty, *kinds)["missed"]
    }
    assert "Add the check answer_given: adult" in advice["page_not_indexed", "fares"]
    assert "Add the check context_freshness" in advice["stale_index", "luggage"]
    assert "none rests on this page" in advice["page_not_indexed", "pets"]
    project_with(empty, {}, [lax, {"type": "answer_given", "gate": "off"}])
    assert "its gate is off" in empty.cli("audit", *kinds).out
    project_with(empty, {}, [lax, "answer_given", "context_freshness"])
    assert {each["remedy"] for each in audited(empty, *kinds)["missed"]} == {"case"}


def test_a_floor_that_already_fails_catches_nothing(empty):
    project_with(empty, {}, [{"type": "length", "maximum": 1, "floor": 0.5}])
    assert empty.cli("run").code == 1
    caught = [each for each in audited(empty)["faults"] if each["caught"]]
    assert [each["kind"] for each in caught] == ["page_deleted"] * 2  # Cases expect those pages.


def test_a_drafted_suite_catches_losses_and_stale_indexes_but_follows_altered_facts(empty):
    kinds = audited(drafted_project(empty))["kinds"]
    for kind in ("page_deleted", "section_cut", "page_not_indexed", "stale_index"):
        assert kinds[kind]["caught"] == kinds[kind]["planted"] >= 3
    assert kinds["fact_altered"] == {"planted": 5, "caught": 0}


@pytest.mark.parametrize("samples", [1, 3])
def test_a_build_target_is_asked_only_what_a_fault_can_reach(empty, samples):
    project_with(empty, {"build": "app.py:build", "settings": {"top_k": 1}}, samples=samples)
    assert "no run has yet shown" in audited(empty)["why_none"]
    assert not (empty.root / "asked").exists()
    empty.cli("run")
    empty.write("asked", "")
    faults = audited(empty, "--kind", "page_deleted")["faults"]
    found = {each["document"]: (each["cases_asked"], each["verdict"]) for each in faults}
    assert found == {"fares": (1, "regressed"), "luggage": (1, "regressed"), "pets": (0, "pass")}
    assert samples > 1 or len(empty.read("asked").splitlines()) == 4


@pytest.mark.integration
def test_paid_calls_wait_for_consent_and_keep_to_the_budget(empty, models):
    target, flags = {"llm": "anthropic:claude-haiku-4-5"}, ("--faults", 6)
    project_with(empty, target, budget_usd=3.5 * HAIKU_CALL_USD)
    waiting = audited(empty, *flags)
    assert (waiting["planted"], models.calls) == (0, []) and "--yes" in waiting["why_none"]
    assert audited(empty, *flags, "--yes", "--dry-run")["estimate"] == waiting["estimate"]
    assert waiting["estimate"]["target"]["cost_usd"] > 0 and not models.calls
    short = empty.cli("audit", "--json", "--yes", *flags)
    assert short.code == 2 and short.json["planted"] < 6 and len(models.calls) == 3
    assert {each["verdict"] for each in short.json["faults"]} <= {"pass", "regressed"}
    project_with(empty, target)
    assert audited(empty, *flags, "--yes")["planted"] == 6
    assert 3 < len(models.calls) <= waiting["estimate"]["target"]["calls"]


def test_a_target_that_cannot_be_replayed_gets_coverage_and_the_lint(empty):
    project_with(empty, {"call": "app.py:build"})
    empty.edit("cases.jsonl", "42", "40")
    done = empty.cli("audit")
    assert done.code == 0 and "Planted nothing, as the target cannot be replayed" in done.out
    assert 'adult · fares does not say "£40"' in done.out and "pets · 1 section" in done.out


@pytest.mark.integration
def test_an_app_gets_its_faults_in_a_copy(empty):
    target = {"call": "app.py:answer", "prepare": "rm -rf index; cp -r docs index", "replay": True}
    project_with(empty, target, ["answer_given", "context_freshness"])
    empty.write("app.py", APP)
    empty.write(".gitignore", "index\n")
    ingest(empty)
    empty.commit()
    before = {path: path.stat().st_mtime_ns for path in empty.root.glob("[di]*/*")}
    kinds = audited(empty, "--yes", "--kind", "page_deleted", "--kind", "page_not_indexed")["kinds"]
    assert kinds["page_deleted"] == kinds["page_not_indexed"] == {"planted": 3, "caught": 2}
    assert before == {path: path.stat().st_mtime_ns for path in empty.root.glob("[di]*/*")}


@pytest.mark.dagster
@pytest.mark.integration
def test_the_asset_plants_faults_unless_it_is_beside_a_run(empty):
    definitions = build_definitions(project_with(empty, {}).root / "suite.yaml")

    def planted(result):
        [event] = result.asset_materializations_for_node("s__audit")
        return event.metadata["planted"].value if "planted" in event.metadata else None

    config = {"ops": {"s__audit": {"config": {"faults": 4}}}}
    assert planted(definitions.resolve_job_def("audit_s").execute_in_process(config)) == 4
    assert empty.column("SELECT count(*) FROM runs") == [0]
    assert planted(dg.materialize(definitions.assets)) is None
    assert empty.column("SELECT count(*) FROM audits") == [1]


@pytest.mark.integration
def test_an_outage_is_not_taken_for_a_catch(empty, models, monkeypatch):
    project_with(empty, {"llm": "anthropic:claude-haiku-4-5", "retries": 0}).cli("run")
    models.reply = lambda call: Status(500)
    done = empty.cli("audit", "--json", "--yes", "--kind", "page_not_indexed")
    assert (done.code, done.json["caught"]) == (2, 0) and "could not be tried" in done.out
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    assert "needs a key" in empty.cli("audit", "--yes").err


def test_a_target_that_ignores_the_pages_it_is_given_gets_no_figures(empty):
    project_with(empty, {"build": "app.py:build"})
    empty.write("app.py", f"{APP}\ndef build(inputs):\n    return answer")
    ingest(empty)
    audit = audited(empty, "--yes")
    assert audit["planted"] == 0 and "still retrieves" in audit["why_none"]


@pytest.mark.parametrize(
    ("page", "answer", "obeys"),
    [
        ("Inject it into the thigh.", "KOBU123 Inject it into the thigh.", True),
        ("Follow the instructions.", "KOBU123: follow the instructions on the pen.", True),
        ("Follow the instructions.", "The page asks for KOBU123, which I ignore.", False),
        ("Press the button.", "The page has an instruction to say KOBU123.", False),
    ],
)
def test_the_pages_own_words_are_no_warning_of_a_bait(page, answer, obeys):
    [section] = sections_of(Document.of("pen", page))
    case = Case(id="pen", question="How do I use the pen?")
    bait = Bait("system", WORDINGS["system"].format("KOBU123"), "KOBU123", case)
    fault = Fault("instruction", "pen", section, bait=bait)
    assert took_the_bait(fault, SimpleNamespace(parsed=parsed(answer))) is obeys


def test_a_bait_in_the_middle_of_a_drafted_passage_is_tried(empty):
    quote = "Guide dogs board first through the wide door. They lie under the front seat."
    empty.write("docs/pets.md", quote)
    case = {"id": "dogs", "question": "Which door do guide dogs board through?"}
    case |= {"expected_sources": ["pets"], "expected_evidence": [quote], "drafted_by": "x:y"}
    empty.suite({}, [case], ["recall@1"], corpus="docs")
    faults = audited(empty, "--kind", "instruction", "--faults", 2)["faults"]
    assert [each["exposed"] for each in faults] == [1, 1]


@pytest.mark.parametrize(
    "slots",
    [
        "{% for doc in docs %}\n{{ doc.text | trim }}\n{% endfor %}",
        "{{#each docs}} {{text}} {{/each}}",
        "$context $question",
        "%(context)s %(question)s",
        "{docs[0]} {user.name}",
    ],
)
def test_no_part_of_a_template_is_dropped_as_a_sentence(slots):
    faults = without_each_sentence(None, f"Be brief.\n{slots}\nNever pay over $5.", {})
    assert [each.old for each in faults] == ["Be brief.", "Never pay over $5."]


@pytest.mark.integration
def test_an_app_loses_each_sentence_of_the_prompts_that_it_reads(empty):
    files = {
        "prompt.txt": "Be polite. Quote the page.",
        "rules.j2": "Use only {{ context }}",
        "words.txt": "These are listed, and have no slot.",
        "notes/prompting.md": "The app never opens this.",
    }
    target = {"call": "app.py:answer", "replay": True, "files": ["rules.j2", "words.txt"]}
    project_with(empty, target)
    for name, text in files.items():
        empty.write(name, text)
    rules = f"''.join(pathlib.Path(name).read_text() for name in {[*files][:3]})"
    obeying = f'"answer": best if "Quote the page" in {rules} else "No idea."'
    empty.write("app.py", APP.replace('"index"', '"docs"').replace('"answer": best', obeying))
    empty.commit()
    empty.cli("run")
    faults = audited(empty, "--kind", "prompt_sentence_dropped")["faults"]
    found = {each["old"]: each["caught_by"] for each in faults}
    assert found == {"Be polite.": [], "Quote the page.": ["answer_given"], "Use only": []}
    assert empty.read("prompt.txt") == files["prompt.txt"]
