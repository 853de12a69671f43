"""Answers to scores, and scores to metrics."""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

from eval_pipeline.checks.base import Attempt, Check, GateMode, Reported, reaches
from eval_pipeline.datasets.cases import Case
from eval_pipeline.errors import described
from eval_pipeline.judges.claims import Judge
from eval_pipeline.progress import watcher
from eval_pipeline.targets.rows import Answer, Retrieval, by_case


class CheckDefinition(NamedTuple):
    """All that the gate knows of a check, so that a stored run is gated without its suite."""

    check_name: str
    identity: str
    """Its scoring options and judge, as JSON."""
    gate: GateMode
    tolerance: float
    threshold: float | None = None
    floor: float | None = None


class Score(NamedTuple):
    case_id: str
    sample: int
    check_name: str
    status: Literal["scored", "skipped", "error"]
    score: float | None = None
    passed: bool | None = None
    """None also for a scored metric that has no threshold."""
    reason: str | None = None
    claims: str | None = None
    """The judge's claims, as a JSON list of objects with `text`, `verdict` and `quote`."""


class Metric(NamedTuple):
    check_name: str
    value: float | None
    """The mean of the scored rows; None when there are none."""
    scored: int
    skipped: int
    errors: int


def define(check: Check, judge: Judge) -> CheckDefinition:
    identity = json.dumps(check.identity(judge), sort_keys=True, ensure_ascii=False)
    return CheckDefinition(
        check.label, identity, check.gate_mode, check.allowed_drop, check.threshold, check.floor
    )


def score_all(
    checks: Sequence[Check],
    judge: Judge,
    cases: list[Case],
    answers: list[Answer],
    retrievals: list[Retrieval],
    documents: Mapping[str, str],
) -> list[Score]:
    """A row for every answer and check. Every check of a case that errored is an error."""
    case_by_id = {case.id: case for case in cases}
    retrieved = by_case(retrievals)
    # Once a target reports any retrieval, a case with none has retrieved nothing, and scores 0.
    retrieval = any(answer.retrieved is not None for answer in answers)
    source_ids = not retrievals or any(hit.source_id for hit in retrievals)
    progress = watcher()
    progress.begin("scores", len(answers))
    scores: list[Score] = []
    for answer in answers:
        key = answer.case_id, answer.sample
        if answer.error is not None:
            scores += (Score(*key, check.label, "error", reason=answer.error) for check in checks)
        else:
            case, hits = case_by_id[answer.case_id], retrieved.get(key, [])
            reported = Reported(answer.answer is not None, retrieval, source_ids)
            attempt = Attempt(case, answer.answer or "", hits, documents, judge, reported)
            for check in checks:
                scores.append(row := score_one(check, attempt, answer.sample))
                if row.status == "error":
                    progress.errored(case.id, f"{row.check_name}: {row.reason}")
                elif row.passed is False:
                    progress.failed(case.id, f"{row.check_name}: {row.reason}")
        progress.advance()
    return scores


def score_one(check: Check, attempt: Attempt, sample: int = 0) -> Score:
    key = attempt.case.id, sample, check.label
    if label := check.lacks(attempt.case):
        return Score(*key, "skipped", reason=f"the case has no {label}")
    if blind := check.blind(attempt.reported):
        return Score(*key, "skipped", reason=blind)
    try:
        score, reason, claims = check.score(attempt)
    except Exception as error:
        return Score(*key, "error", reason=described(error))
    if score is None:
        return Score(*key, "skipped", reason=reason)
    passed = None if check.threshold is None else reaches(score, check.threshold)
    listed = json.dumps([c._asdict() for c in claims], ensure_ascii=False) if claims else None
    return Score(*key, "scored", score, passed, reason, listed)


def mean(values: Sequence[float]) -> float | None:
    return math.fsum(values) / len(values) if values else None


def summarise(check_names: Iterable[str], scores: list[Score]) -> list[Metric]:
    rows: dict[str, list[Score]] = {name: [] for name in check_names}
    for score in scores:
        rows[score.check_name].append(score)
    metrics = []
    for name, group in rows.items():
        values = [row.score for row in group if row.score is not None]
        errors = sum(row.status == "error" for row in group)
        skipped = len(group) - len(values) - errors
        metrics.append(Metric(name, mean(values), len(values), skipped, errors))
    return metrics
