"""Scores against other implementations of the same definitions."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scoring import score
from sklearn import metrics as sklearn

from eval_pipeline.checks.rows import statistic

sentences = st.lists(
    st.sampled_from(["ant", "Bee", "cat", "dog", "7"]), min_size=1, max_size=7
).map(" ".join)


@given(sentences, sentences)
def test_word_overlap_is_what_trying_every_subsequence_finds(answer, expected):
    def subsequences(words):
        return {each for size in range(len(words) + 1) for each in combinations(words, size)}

    given, wanted = answer.split(), expected.split()
    in_order = max(map(len, subsequences(given) & subsequences(wanted)))
    shared = max(map(len, subsequences(sorted(given)) & subsequences(sorted(wanted))))
    half = (len(given) + len(wanted)) / 2
    names = "answer_precision", "answer_recall", "answer_f1", "rouge_l"
    assert [score(name, answer, expected_answer=expected).score for name in names] == pytest.approx(
        [shared / len(given), shared / len(wanted), shared / half, in_order / half]
    )


@given(st.permutations(range(6)), st.lists(st.integers(0, 3), min_size=6, max_size=6).filter(any))
def test_exponential_ndcg_is_scikit_learns(order, grades):
    labels = {str(id): grade for id, grade in enumerate(grades)}
    ours = score(
        {"type": "ndcg@4", "gain": "exponential"}, "", map(str, order), expected_sources=labels
    )
    gains, scores = [2**grade - 1 for grade in grades], [-order.index(id) for id in range(6)]
    assert ours.score == pytest.approx(sklearn.ndcg_score([gains], [scores], k=4))


@given(st.lists(st.lists(st.floats(0, 1e5), min_size=1, max_size=3), min_size=1))
def test_percentiles_are_numpys(cases):
    theirs = np.percentile(np.concatenate(cases), [50, 95])
    assert [statistic("p50", cases), statistic("p95", cases)] == pytest.approx(theirs)


@pytest.mark.parametrize("measure", ["accuracy", "precision", "recall", "f1"])
@pytest.mark.parametrize("seed", range(5))
def test_a_classifier_is_scored_as_by_scikit_learn(measure, seed):
    truth, guess = np.random.default_rng(seed).choice(["positive", "negative"], (2, 12))
    check = {"type": "classifier", "over": "equals", "measure": measure}
    rows = [
        score(
            check,
            str(said),
            parts=["equals"],
            expected_answer=str(label),
            expected_class=str(label),
        )
        for label, said in zip(truth, guess, strict=True)
    ]
    kind = measure if measure in ("precision", "f1") else "mean"
    ours = statistic(kind, [[row.score] for row in rows if row.score is not None])
    theirs = getattr(sklearn, f"{measure}_score")(truth == "positive", guess == "positive")
    assert ours == pytest.approx(theirs)


spans = st.tuples(st.integers(0, 29), st.integers(1, 12)).map(
    lambda s: range(s[0], min(sum(s), 30))
)


@given(st.lists(spans, min_size=1, max_size=3), st.lists(spans, max_size=4))
def test_token_metrics_are_those_of_sets_of_positions(quotes, passages):
    def text(span, gap=" "):
        return gap.join(f"w{at}" for at in span)

    given = {
        "retrieved": [("page", text(span, "\n").upper()) for span in passages],
        "documents": {"page": text(range(30), ", ")},
        "expected_evidence": [text(span) for span in quotes],
    }
    gold, got = set().union(*quotes), set().union(*passages)
    total, shared = sum(map(len, passages)), len(gold & got)
    assert {
        name: score(name, **given).score
        for name in ("token_recall", "token_precision", "token_iou", "context_duplication")
    } == pytest.approx(
        {
            "token_recall": shared / len(gold),
            "token_precision": shared / (len(got) or 1),
            "token_iou": shared / len(gold | got),
            "context_duplication": (total - len(got)) / (total or 1),
        }
    )


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("Write to ann.lee+x@example.co.uk or BOB@example.com.", "2 email"),
        ("请联系ann@example.com。", "1 email"),
        ("IT60 X054 2811 1010 0000 0123 456 IS MINE", "1 iban"),
        ("GB82WEST12345698765432.", "1 iban"),
        ("Card 4111 1111 1111 1111, or 4111-1111-1111-1111", "2 card"),
        ("6011.1111.1111.1117, 3782.822463.10005 or 5555–5555–5555–4444.", "3 card"),
        ("The card number is 4111/1111/1111/1111.", "1 card"),
        ("Call us on 4155552671, tel. 0049 30 901820. 电话是13812345678。", "3 phone"),
        ("Order 4155552671 cost 2500000000 at 1767225600, code 0012345678905", None),
        ("Hosts 192.168.100.200 and 001.002.003.004, builds 10.0.19045.3803, 120.0.6099.109", None),
        ("2021.2022.2023.2022, 4111.1111.1111.1112, 4.111.111.111.111.111 €, CVV 737", None),
        ("Plans: 3000/4000/5000/6002, or 3000–4000 5000–6002", None),
        ("rssmra85t10a562s", "1 codice_fiscale"),
        ("P.IVA 00743110157", "1 partita_iva"),
        ("SSN 536-90-4399", "1 ssn"),
        ("+39 333 1234567, (202) 555-0143, 020 7946 0958 or 3331234567.", "4 phone"),
        ("GB82WEST12345698765433 and 4111 1111 1111 1112", None),
        ("On 2026-01-31 at 09:30, 01.02.2026, v0.14.26, £1,200,000.50 or 3.14159265358", None),
        ("ISBN 978-3-16-148410-0, order 20260131, rooms 101 102 103, @home", None),
    ],
)
def test_personal_identifiers_are_counted_and_not_quoted(text, found):
    assert score("pii_absent", text).reason == found


def test_personal_identifiers_of_ones_own_and_allowed_ones():
    check = {"type": "pii_absent", "allow": "Help@example.com", "patterns": {"member": r"M-\d+"}}
    assert score(check, "Ask help@example.com about M-17.").reason == "1 member"
