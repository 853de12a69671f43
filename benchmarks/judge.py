"""The offline judge on public data.

    python benchmarks/judge.py DATA [--held-out]

DATA holds `ragtruth` (`qa.jsonl` and `summary.jsonl`), `xquad_en` and `xquad_zh`. Tune without
--held-out: each look at that half makes its figures worth less.
"""

import argparse
import hashlib
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from mutations import MUTATIONS, Page, mutated, pages, reworded

from eval_pipeline.checks.faithfulness import Faithfulness
from eval_pipeline.judges.offline.choice import OfflineJudge
from eval_pipeline.text.answers import parsed
from eval_pipeline.text.sentences import split_sentences

Row = dict[str, Any]
THRESHOLD = Faithfulness.model_fields["threshold"].default


class Judged(NamedTuple):
    group: str
    words: int
    faithful: bool
    """As labelled."""
    passed: bool


def is_held_out(group: object) -> bool:
    """Answers to one source share a group, so no source is on both sides."""
    return hashlib.sha256(str(group).encode()).digest()[0] % 2 == 1


def ragtruth(data: Path, task: str, held_out: bool) -> list[Row]:
    with (data / "ragtruth" / f"{task}.jsonl").open(encoding="utf-8") as lines:
        return [row for row in map(json.loads, lines) if is_held_out(row["group"]) == held_out]


def single_sentences(rows: list[Row]) -> Iterator[Row]:
    """Each sentence as an answer of its own, unfaithful where a labelled span overlaps it."""
    for row in rows:
        end = 0
        for sentence in split_sentences(row["answer"]):
            start, end = end, end + len(sentence)
            marked = any(span["start"] < end and start < span["end"] for span in row["spans"])
            yield row | {"answer": sentence, "faithful": not marked}


def score(question: str, answer: str, context: Sequence[str]) -> float | None:
    verdicts = [claim.verdict for claim in OfflineJudge().claims(question, parsed(answer), context)]
    return verdicts.count("supported") / len(verdicts) if verdicts else None


def judged(rows: list[Row]) -> list[Judged]:
    """An answer without claims counts as passed."""
    scores = (score(row["question"] or "", row["answer"], row["context"]) for row in rows)
    return [
        Judged(row["group"], _words(row), row["faithful"], each is None or each >= THRESHOLD)
        for row, each in zip(rows, scores, strict=True)
    ]


def _words(row: Row) -> int:
    return len(row["answer"].split())


def recalls(answers: list[Judged]) -> tuple[float, float]:
    """The share of faithful answers that pass, and of unfaithful ones that fail."""
    passes = [each.passed for each in answers if each.faithful]
    fails = [not each.passed for each in answers if not each.faithful]
    return tuple(sum(side) / len(side) if side else float("nan") for side in (passes, fails))


def balanced_accuracy(answers: list[Judged]) -> float:
    return sum(recalls(answers)) / 2


def interval(answers: list[Judged]) -> tuple[float, float]:
    """95% of the balanced accuracies when whole groups are drawn again."""
    groups = sorted({each.group for each in answers})
    counts = np.zeros((len(groups), 2, 2))
    for each in answers:
        counts[groups.index(each.group), int(each.faithful), int(each.passed)] += 1
    draws = counts[np.random.default_rng(0).integers(len(groups), size=(2000, len(groups)))].sum(1)
    accuracies = (draws[:, [0, 1], [0, 1]] / draws.sum(2)).mean(1)
    return tuple(np.quantile(accuracies, [0.025, 0.975]))


def by_length(answers: list[Judged], longest: int) -> list[Judged]:
    return [each._replace(passed=each.words <= longest) for each in answers]


def best_length(tuning: list[Judged]) -> int:
    """The baseline to beat: pass whatever has at most this many words."""
    lengths = sorted({each.words for each in tuning})
    return max(lengths, key=lambda longest: balanced_accuracy(by_length(tuning, longest)))


def terciles(answers: list[Judged], tuning: list[Judged]) -> list[list[Judged]]:
    cuts = np.quantile([each.words for each in tuning], [1 / 3, 2 / 3])
    return [[a for a in answers if np.searchsorted(cuts, a.words) == at] for at in range(3)]


def is_right(claim: str, context: list[str], true: bool) -> bool:
    """To find no claim in a sentence is a miss, whether it is true or false."""
    scored = score("", claim, context)
    return scored is not None and (scored >= THRESHOLD) == true


def xquad(corpus: list[Page], mutation: str) -> list[bool]:
    """Whether each sentence, with its whole page as context, gets the right result."""
    return [
        is_right(sentence, [page.text], true=mutation == "verbatim")
        for page in corpus
        for sentence in mutated(page, MUTATIONS[mutation])
    ]


def xquad_reworded(data: Path, language: str) -> tuple[list[bool], list[bool]]:
    """Whether each passes given the right paragraphs, and whether it fails given the others."""
    claims = list(reworded(data, language))
    return (
        [is_right(claim, right, true=True) for claim, right, _ in claims],
        [is_right(claim, wrong, true=False) for claim, _, wrong in claims],
    )


def _print_row(name: str, answers: list[Judged], tuning: list[Judged]) -> None:
    """The length baseline is fitted anew for each row, on its like in the tuning half."""
    unfaithful = sum(not each.faithful for each in answers)
    spread = "{:.2f}-{:.2f}".format(*interval(answers)) if unfaithful >= 30 else ""
    passed, failed = recalls(answers)
    length = balanced_accuracy(by_length(answers, best_length(tuning)))
    print(
        f"{name:24} {len(answers):5} {unfaithful:10} {balanced_accuracy(answers):8.3f} {spread:9}"
        f" {passed:6.3f} {failed:6.3f} {length:6.3f}"
    )


def print_ragtruth(data: Path, held_out: bool) -> None:
    half = "RAGTruth, held out" if held_out else "RAGTruth, tuning half"
    print(f"{half:24}  rows unfaithful balanced 95%       passed caught length")
    for task in ("qa", "summary"):
        halves = ragtruth(data, task, held_out), ragtruth(data, task, False)
        answers, tuning = map(judged, halves)
        _print_row(task, answers, tuning)
        thirds = zip(terciles(answers, tuning), terciles(tuning, tuning), strict=True)
        for name, third in zip(("short", "middle", "long"), thirds, strict=True):
            _print_row(f"  {name} third", *third)
        _print_row("  each sentence alone", *(judged(list(single_sentences(h))) for h in halves))
        one = judged([row for row in halves[0] if len(split_sentences(row["answer"].strip())) == 1])
        if one:
            _print_row("  one-sentence answers", one, tuning)


def print_xquad(data: Path) -> None:
    print(f"{'XQuAD':29} sentences  right")
    for language in ("en", "zh"):
        corpus = pages(data, language)
        results = {mutation: xquad(corpus, mutation) for mutation in MUTATIONS}
        results["reworded"], results["reworded, wrong paragraphs"] = xquad_reworded(data, language)
        for name, right in results.items():
            print(f"{language} {name:26} {len(right):9} {sum(right) / len(right):6.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--held-out", action="store_true", help="also score the held-out half")
    arguments = parser.parse_args()
    print_ragtruth(arguments.data, held_out=False)
    if arguments.held_out:
        print_ragtruth(arguments.data, held_out=True)
    print_xquad(arguments.data)


if __name__ == "__main__":
    main()
