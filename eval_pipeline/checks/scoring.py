"""Answers to scores, and scores to metrics."""

import json
import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Literal, NamedTuple

from eval_pipeline.calling import CallError
from eval_pipeline.checks.base import Attempt, Check, GateMode, Reported, reaches
from eval_pipeline.datasets.cases import Case
from eval_pipeline.errors import InputError, described
from eval_pipeline.judges.claims import Judge
from eval_pipeline.judges.model import ModelJudge
from eval_pipeline.judges.running import Tasks, judge_all
from eval_pipeline.llm.ledger import Purpose
from eval_pipeline.progress import watcher
from eval_pipeline.targets.rows import Answer, Retrieval, by_case

Status = Literal["scored", "skipped", "error"]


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
    status: Status
    score: float | None = None
    passed: bool | None = None
    """None also for a scored metric that has no threshold."""
    reason: str | None = None
    claims: str | None = None
    """The judge's claims, as a JSON list of objects with the fields of `Claim`."""


class Metric(NamedTuple):
    check_name: str
    value: float | None
    """The mean over cases of each one's scored samples; None when there are none."""
    scored: int
    skipped: int
    errors: int


def define(check: Check, judge: str) -> CheckDefinition:
    identity = json.dumps(check.identity(judge), sort_keys=True, ensure_ascii=False)
    return CheckDefinition(
        check.label, identity, check.gate_mode, check.allowed_drop, check.threshold, check.floor
    )


Attempts = Mapping[tuple[str, int], Attempt | str]
"""By case and sample: what there is to score, or the error of the case."""


def attempts_of(
    judge: Judge,
    cases: list[Case],
    answers: list[Answer],
    retrievals: list[Retrieval],
    documents: Mapping[str, str],
) -> Attempts:
    case_by_id = {case.id: case for case in cases}
    retrieved = by_case(retrievals)
    # Once a target reports any retrieval, a case with none has retrieved nothing, and scores 0.
    retrieval = any(answer.retrieved is not None for answer in answers)
    source_ids = not retrievals or any(hit.source_id for hit in retrievals)

    def attempt(row: Answer) -> Attempt:
        hits = retrieved.get((row.case_id, row.sample), [])
        reported = Reported(row.answer is not None, retrieval, source_ids)
        given = case_by_id[row.case_id], row.answer or "", hits, documents
        return Attempt(*given, judge, reported, row.cost_usd, row.latency_ms)

    return {
        (row.case_id, row.sample): attempt(row) if row.error is None else row.error
        for row in answers
    }


def judge_tasks(checks: Sequence[Check], attempts: Attempts) -> Tasks[Score]:
    return {
        Purpose("judge", id, sample, check.label): partial(score_one, check, attempt, sample)
        for (id, sample), attempt in attempts.items()
        for check in checks
        if check.judged and not isinstance(attempt, str)
    }


def score_all(
    checks: Sequence[Check], attempts: Attempts, judge: Judge, concurrency: int, *, batch: bool
) -> list[Score]:
    """A row for every answer and check. Every check of a case that errored is an error."""
    progress = watcher()
    tasks = judge_tasks(checks, attempts) if isinstance(judge, ModelJudge) else {}
    judged: dict[tuple[object, ...], Score] = {}
    progress.begin("judging", len(tasks))
    for (_, id, sample, name), row, error, *_ in judge_all(judge, tasks, concurrency, batch=batch):
        failed = Score(id, sample, name or "", "error", reason=error)
        judged[id, sample, name] = _announced(row or failed)
        progress.advance()
    progress.begin("scores", len(attempts))
    scores: list[Score] = []
    for (id, sample), attempt in attempts.items():
        for check in checks:
            if isinstance(attempt, str):
                scores.append(Score(id, sample, check.label, "error", reason=attempt))
            else:
                row = judged.get((id, sample, check.label))
                scores.append(row or _announced(score_one(check, attempt, sample)))
        progress.advance()
    return scores


def _announced(row: Score) -> Score:
    if row.status == "error":
        watcher().errored(row.case_id, f"{row.check_name}: {row.reason}")
    elif row.passed is False:
        watcher().failed(row.case_id, f"{row.check_name}: {row.reason}")
    return row


def score_one(check: Check, attempt: Attempt, sample: int = 0) -> Score:
    key = attempt.case.id, sample, check.label
    if label := check.lacks(attempt.case):
        return Score(*key, "skipped", reason=f"the case has no {label}")
    if blind := check.blind(attempt.reported):
        return Score(*key, "skipped", reason=blind)
    try:
        score, reason, claims = check.score(attempt)
    except (CallError, InputError):
        raise  # The judge's, whose caller may try again.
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
        values: dict[str, list[float]] = {}
        for row in group:
            if row.score is not None:
                values.setdefault(row.case_id, []).append(row.score)
        value = mean([math.fsum(samples) / len(samples) for samples in values.values()])
        counts = Counter(row.status for row in group)
        metrics.append(Metric(name, value, counts["scored"], counts["skipped"], counts["error"]))
    return metrics
