"""No sentence of ours reaches an Italian page in English."""

import ast
import re

import pytest
from check_examples import EXAMPLES, PAGES
from projects import REPOSITORY
from scoring import score
from sentences import sentences

from eval_pipeline.checks.catalogue import parse_check
from eval_pipeline.phrases import Phrase
from eval_pipeline.reports.html.translation import BREAK, clauses, in_italian, templates, translator


def test_every_phrase_has_its_italian_and_the_same_facts():
    files = (REPOSITORY / "eval_pipeline").rglob("*.py")
    sources = (text for file in files if "Phrase(" in (text := file.read_text("utf-8")))
    calls = (n for text in sources for n in ast.walk(ast.parse(text)) if isinstance(n, ast.Call))
    firsts = (call.args[0] for call in calls if getattr(call.func, "id", "") == "Phrase")
    worded = {
        e.value for e in firsts if isinstance(e, ast.Constant) and re.search("[a-z]", e.value)
    }
    italian = templates("it")
    assert len(worded) > 150 and worded - italian.keys() == set()
    assert all(english.count("{") == text.count("{") for english, text in italian.items())


PARTS = """
    "{} {}", not "{}" | of "{}" | , and says "{}" | {} of {} of evidence | {}, among {} | and {}
    {} {}, and the minimum is {} | {} {}, and the maximum is {} | does not {} with "{}" | {} latency
    JSON, but not an {} | ({}, line {}) | does not negate | the source {} "{}" | the source
    , and {} from the cache | , with {} cost that is not known | {} and | {} start | {} starts
    for one cause | Replaying {} takes about {}{}{}{}{} | {} longer served
    A later call showed that {}, whose cached replies were used, is no
    {} has no {}, so the model sees no {} | ended with code {} while it was being asked
    The answer goes under "answer", and its passages under "retrieved"
    If they are the expected ones, say: columns: {expected_answer: answer}
    , or add those pages to the corpus | (did you mean {}?)
    its request has neither '{{messages}}' nor '{{history}}'
"""
"""Each is a part of a clause that has its Italian as a whole."""
NOT_ON_A_PAGE = """
    from {} up | from {} to {} | is made of checks itself | is no check of the suite | {} at {}
    {}: the document id "{}" is also that of {} | Rename or remove one | Put the text itself there
    {}: {}: a cell that starts with {} is unsupported, and is never run or opened
    The source does not say | Question: {} Answer: {} | The answer is | no case
    no case that is not suspended | {}: the check {} cannot fail, because {} in {}
    {}: checks: must be a list with at least one check, or nothing can fail
    For example: checks: [recall@3, faithfulness] | {}: gate.cluster_by: {} in {} has {}
    ended with code {} | must keep running, but ended | … and {} more | `explain` lists them
    was not ready within its timeout of {} s ({}) | gate: always | {} ms | commit {}{}
    gate {} → {} | tolerance {} → {} | tolerance_ms {} → {} | per | Fails on | `eval-pipeline
    … (cut short) | Export it | Fill it in, or name its column: columns: {{}: COLUMN}
    Put '{{question}}' in the body, the query or the url | target: {{{}}} has no value in {}: {}
    target: every case would send the same request
    target: the environment variable {} is not set, or is empty
    {}: forbidden source {} is not in the corpus.{} If it is right, list it under outside_corpus \
in the check forbidden_sources
    GIT binary patch | {} "$(mktemp -d)" | pdm add | pip install {} | pipenv install | poetry add
    uv add | (cd {} && {}) | Trying a fix ({}) on {} | the whole suite | The search asked for {}
    … and {} more, {}
"""
"""Refusals of input, what a model is asked, what only a terminal shows, and what needs none."""


def bare(clause):
    clause = re.sub(r'"?\{[#q]?\}"?', "{}", clause.strip())
    return re.sub(r"^\{\} ?(?=[A-Z])", "", clause)  # That slot is the sentence before.


def test_every_other_sentence_that_can_reach_a_page_has_its_italian():
    listed = re.split(r" \| |\n", PARTS + NOT_ON_A_PAGE)
    known, phrases = {*map(bare, [*clauses(), *listed])}, templates("it")
    found = [(name, text) for name, text in sentences() if text not in phrases or text[:2] != "{}"]
    own = {(name, bare(each)) for name, text in found for each in BREAK.split(text)}
    lacking = [each for each in sorted(own) if re.search("[a-z]", each[1]) and each[1] not in known]
    assert len(own) > 200
    assert not lacking, "\n".join(["Add to italian_clauses.toml:", *map(": ".join, lacking)])
    assert all(
        en.count("{") == it.count("{") and not BREAK.search(en) for en, it in clauses().items()
    )


def test_no_reason_of_any_checks_example_keeps_an_english_word(empty):
    empty.write("checks.py", "def short(answer):\n    return len(answer) < 5")
    italian = " ".join([*clauses().values(), str(PAGES)])
    for example in (each for each in EXAMPLES if "json" not in str(each[0])):  # A library's words.
        entry, passing, _, failing, _ = example
        blank = {"parts": passing.get("parts", ())}
        known = {*re.findall("[a-z]+", f"{italian} {example} {parse_check(entry)}".lower())}
        for reason in filter(None, (score(entry, **e).reason for e in (passing, failing, blank))):
            ours = re.sub(r'"[^"]*"', "", in_italian(reason))
            assert known.issuperset(re.findall("[a-z]+", ours.lower())), reason


@pytest.mark.parametrize(
    ("english", "italian"),
    [
        (
            "missed a, b and 2 more; retrieved nothing",
            "mancano: a, b e altri 2; non ha recuperato nulla",
        ),
        (
            'not stated: "It is. declined to answer; 2 cases"',
            'non presente nelle fonti: "It is. declined to answer; 2 cases"',
        ),
        ("The tone is rude; there is no greeting.", "The tone is rude; there is no greeting."),
        (Phrase("failed {} of {} samples", 1, 3) + "; " + 'lacks "{}"', '; manca "{}"'),
        (
            "No text in 2 documents: a, b. Run again.",
            "Nessun testo in 2 documenti: a, b. Esegui di nuovo.",
        ),
    ],
)
def test_our_words_are_translated_and_those_of_a_user_or_a_model_are_not(english, italian):
    assert translator("it")(english).endswith(italian)
