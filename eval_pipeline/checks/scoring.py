"""Answers to scores."""

import json
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from eval_pipeline.calling import CallError
from eval_pipeline.checks.attempts import Attempt, Attempts, UnreadableError
from eval_pipeline.checks.base import Check, ScoringError
from eval_pipeline.checks.python import prepared
from eval_pipeline.checks.rows import CheckDefinition, Score, reaches
from eval_pipeline.errors import InputError, described
from eval_pipeline.judges.claims import Judge
from eval_pipeline.judges.model import ModelJudge
from eval_pipeline.judges.running import Tasks, judge_all
from eval_pipeline.llm.ledger import Purpose
from eval_pipeline.progress import watcher


def define(check: Check, judge: str, folder: Path | None = None) -> CheckDefinition:
    identity = json.dumps(check.identity(judge, folder), sort_keys=True, ensure_ascii=False)
    gating = check.gate_mode, check.allowed_drop, check.threshold, check.floor
    return CheckDefinition(check.label, identity, *gating, *check.scale[:3], check.slack)


def _with_parts(checks: Sequence[Check]) -> dict[str, Check]:
    """By name, in an order in which each can be scored."""
    parts = {part.label: part for check in checks for part in check.parts}
    return parts | {check.label: check for check in checks}


def judge_tasks(checks: Sequence[Check], attempts: Attempts) -> Tasks[Score]:
    judged = {name: c for name, c in _with_parts(checks).items() if c.judged and not c.parts}
    return {
        Purpose("judge", id, sample, name): partial(score_one, check, attempt)
        for (id, sample), attempt in attempts.items()
        for name, check in judged.items()
        if attempt.reply.error is None and check.covers(attempt.case)
    }


def score_all(
    checks: Sequence[Check], attempts: Attempts, judge: Judge, concurrency: int, *, batch: bool
) -> list[Score]:
    """A row for every answer and each check that covers it. They are errors if the answer is."""
    with prepared(checks) as ready:
        return _score_all(ready, attempts, judge, concurrency, batch)


def _score_all(
    checks: Sequence[Check], attempts: Attempts, judge: Judge, concurrency: int, batch: bool
) -> list[Score]:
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
    needed, names = _with_parts(checks), [check.label for check in checks]
    for (id, sample), attempt in attempts.items():
        covering = [name for name, check in needed.items() if check.covers(attempt.case)]
        rows: dict[str, Score] = {}
        if (error := attempt.reply.error) is not None:
            for name in covering or names[:1]:  # No error is to go unseen.
                rows[name] = Score(id, sample, name, "error", reason=error)
        else:
            for name in covering:
                row = judged.get((id, sample, name))
                rows[name] = row or _announced(score_one(needed[name], attempt, rows))
        scores += (rows[name] for name in names if name in rows)
        progress.advance()
    return scores


def _announced(row: Score) -> Score:
    if row.status == "error":
        watcher().errored(row.case_id, f"{row.check_name}: {row.reason}")
    elif row.passed is False:
        watcher().failed(row.case_id, f"{row.check_name}: {row.reason}")
    return row


def score_one(check: Check, attempt: Attempt, earlier: Mapping[str, Score] = {}) -> Score:
    """`earlier` holds the rows of its parts, by name."""
    key = attempt.case.id, attempt.reply.sample, check.label
    if label := check.lacks(attempt.case):
        return Score(*key, "skipped", reason=f"the case has no {label}")
    if blind := check.blind(attempt.reported):
        return Score(*key, "skipped", reason=blind)
    parts = [earlier[part.label] for part in check.parts if part.label in earlier]
    if failed := [part for part in parts if part.status == "error"]:
        return Score(*key, "error", reason=f"{failed[0].check_name}: {failed[0].reason}")
    try:
        if check.parts:
            scored = {part.check_name: part for part in parts if part.score is not None}
            score, reason, claims = check.combine(attempt.case, scored)
        else:
            score, reason, claims = check.score(attempt)
    except UnreadableError as lack:
        return Score(*key, "skipped", reason=str(lack))
    except (CallError, InputError):
        raise  # The judge's, whose caller may try again.
    except Exception as error:
        told = str(error) if isinstance(error, ScoringError) else described(error)
        return Score(*key, "error", reason=told)
    if score is None:
        return Score(*key, "skipped", reason=reason)
    bar = check.threshold
    passed = None if bar is None else reaches(score, bar, check.scale.lower_is_better)
    listed = json.dumps([c._asdict() for c in claims], ensure_ascii=False) if claims else None
    return Score(*key, "scored", score, passed, reason, listed)
