"""Answers to scores."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from functools import partial

from eval_pipeline.checks.attempts import Attempt, Attempts, UnreadableError
from eval_pipeline.checks.base import Check, Outcome, ScoringError
from eval_pipeline.checks.python import prepared
from eval_pipeline.checks.rows import CheckDefinition, Score, reaches
from eval_pipeline.datasets.cases import Case
from eval_pipeline.errors import InputError, described
from eval_pipeline.files.json import each_text
from eval_pipeline.judges.base import Judge, Panel, Tasks
from eval_pipeline.llm.ledger import Purpose
from eval_pipeline.progress import watcher
from eval_pipeline.runtime.calls import CallError
from eval_pipeline.runtime.garbage import no_collection
from eval_pipeline.runtime.redaction import Redactor, hash_secret, shown_text, without_parts_of
from eval_pipeline.targets.setup import USUAL, Conventions

_Scorer = Callable[[Attempt, Mapping[str, Score]], Score]
"""Its second argument holds the rows of the check's parts, by name."""


def define(check: Check, judge: str, conventions: Conventions = USUAL) -> CheckDefinition:
    where, refusals = conventions.where, conventions.refusals
    fields = check.identity(judge, where.project)
    if refusals and check.heeds_refusals:
        fields["refusals"] = sorted(refusals)
    if where.base_url and check.names_sources:
        fields["base_url"] = where.base_url
    identity = json.dumps(each_text(fields, _hashed_if_secret), sort_keys=True, ensure_ascii=False)
    gating = check.gate_mode, check.allowed_drop, check.threshold, check.floor
    scale = check.scale.lower_is_better, check.scale.unit, check.scale.statistic
    rules = check.slack, check.guards_pages or None, check.forbids or None
    relative = "baseline" in check.reads and not check.parts
    return CheckDefinition(
        check.label, identity, *gating, *scale, *rules, relative=relative or None
    )


def _hashed_if_secret(option: str) -> str:
    """A check may be given a key to look for, and another key makes another check."""
    shown = shown_text(option)
    return option if shown == option else f"{shown} {hash_secret('check', option)}"


def _with_parts(checks: Sequence[Check]) -> dict[str, Check]:
    """By name, in an order in which each can be scored."""
    parts = {part.label: part for check in checks for part in check.parts}
    return parts | {check.label: check for check in checks}


def judge_work(
    checks: Sequence[Check], attempts: Attempts, panel: Panel, *, paid: bool = False
) -> dict[Judge, Tasks[Score]]:
    """What each judge that may cost money has to score and, unless `paid`, each that is slow."""
    by_judge: dict[Judge, list[tuple[Check, _Scorer]]] = defaultdict(list)
    for check in _with_parts(checks).values():
        if check.judged and not check.parts:
            choice, judge = panel.seat(*check.judges)
            if choice.cost or (choice.is_slow and not paid):
                by_judge[judge].append((check, _scorer(check, panel)))
    # A case's checks are judged together, so a budget that runs out leaves whole cases.
    return {
        judge: {
            Purpose("judge", id, sample, check.label): partial(scorer, attempt, {})
            for (id, sample), attempt in attempts.items()
            for check, scorer in scorers
            if attempt.reply.error is None and check.covers(attempt.case)
        }
        for judge, scorers in by_judge.items()
    }


def score_all(
    checks: Sequence[Check], attempts: Attempts, panel: Panel, concurrency: int, *, batch: bool
) -> list[Score]:
    """A row for every answer and each check that covers it. They are errors if the answer is."""
    ours = not any(check.code or check.judged for check in checks)
    with prepared(checks) as ready, no_collection() if ours else nullcontext():
        scores = _score_all(ready, attempts, panel, concurrency, batch)
        for check in ready:
            for leaf in check.parts or [check]:
                judged = panel.seat(*leaf.judges)[1].loaded() if leaf.judged else {}
                panel.loaded.setdefault(check.label, {}).update(leaf.loaded() | judged)
        return scores


def _judged(
    judge: Judge, tasks: Tasks[Score], attempts: Attempts, concurrency: int, batch: bool
) -> Iterator[Score]:
    redactor = judge.model.redactor if judge.model else Redactor()
    redactor.include(secret for attempt in attempts.values() for secret in attempt.secrets)
    for called in judge.perform(tasks, concurrency, batch=batch):
        _, id, sample, name = called.item
        row = called.value or Score(id, sample, name or "", "error", reason=called.error)
        yield _reworded(row, lambda text: redactor.hide(text)[0])


def _score_all(
    checks: Sequence[Check], attempts: Attempts, panel: Panel, concurrency: int, batch: bool
) -> list[Score]:
    progress, work = watcher(), judge_work(checks, attempts, panel)
    judged: dict[tuple[str, int, str], Score] = {}
    progress.begin("judging", sum(map(len, work.values())))
    for judge, tasks in work.items():
        for score in _judged(judge, tasks, attempts, concurrency, batch):
            judged[score.key] = _announced(score)
            progress.advance()
    progress.begin("scores", len(attempts))
    scores: list[Score] = []
    needed, names = _with_parts(checks), [check.label for check in checks]
    scorers = {name: _scorer(check, panel) for name, check in needed.items()}
    for (id, sample), attempt in attempts.items():
        covering = [name for name, check in needed.items() if check.covers(attempt.case)]
        rows: dict[str, Score] = {}
        if (error := attempt.reply.error) is not None:
            for name in covering or names[:1]:  # No error is to go unseen.
                rows[name] = Score(id, sample, name, "error", reason=error)
        else:
            for name in covering:
                row = judged.get((id, sample, name)) if judged else None
                rows[name] = row or _announced(scorers[name](attempt, rows))
        scores += [rows[name] for name in names if name in rows]
        progress.advance()
    return scores


def _announced(row: Score) -> Score:
    if row.status == "error":
        watcher().errored(row.case_id, f"{row.check_name}: {row.reason}")
    elif row.passed is False:
        watcher().failed(row.case_id, f"{row.check_name}: {row.reason}")
    return row


def _scorer(check: Check, panel: Panel) -> _Scorer:
    if check.parts:
        return lambda attempt, rows: combined(check, attempt.case, attempt.reply.sample, rows)
    name, row = check.label, _rows_of(check)
    lacks, blind, score = check.lacks, check.blind, check.score
    judge = panel.seat(*check.judges)[1] if check.judged else None

    def scorer(attempt: Attempt, _: Mapping[str, Score]) -> Score:
        id, sample = attempt.case.id, attempt.reply.sample
        if label := lacks(attempt.case):
            return Score(id, sample, name, "skipped", reason=f"the case has no {label}")
        if reason := blind(attempt.reported):
            return Score(id, sample, name, "skipped", reason=reason)
        try:
            return row(id, sample, score(attempt._replace(judge=judge) if judge else attempt))
        except UnreadableError as lack:
            return Score(id, sample, name, "skipped", reason=str(lack))
        except (CallError, InputError):
            raise  # The judge's, whose caller may try again.
        except Exception as error:
            told = str(error) if isinstance(error, ScoringError) else described(error)
            return Score(id, sample, name, "error", reason=told)

    def discreet(attempt: Attempt, parts: Mapping[str, Score]) -> Score:
        scored, held = scorer(attempt, parts), attempt.secrets
        return _reworded(scored, partial(without_parts_of, held)) if held else scored

    return discreet


def _reworded(row: Score, change: Callable[[str], str]) -> Score:
    """With that change to all of its text that may come from the answer."""
    claims = [
        each_text(claim, change) | {"verdict": claim["verdict"]}
        for claim in json.loads(row.claims or "[]")
    ]
    listed = json.dumps(claims, ensure_ascii=False) if claims else None
    return row._replace(reason=row.reason and change(row.reason), claims=listed)


def combined(check: Check, case: Case, sample: int, rows: Mapping[str, Score]) -> Score:
    """The row of a check that is made of others, from theirs by name."""
    key = case.id, sample, check.label
    if label := check.lacks(case):
        return Score(*key, "skipped", reason=f"the case has no {label}")
    parts = [rows[part.label] for part in check.parts if part.label in rows]
    if failed := [part for part in parts if part.status == "error"]:
        return Score(*key, "error", reason=f"{failed[0].check_name}: {failed[0].reason}")
    scored = {part.check_name: part for part in parts if part.score is not None}
    short = [part for part in scored.values() if part.passed is False or part.unsure]
    unsure = bool(short) and all(part.unsure for part in short)
    return _rows_of(check)(case.id, sample, check.combine(case, scored)._replace(unsure=unsure))


def _rows_of(check: Check) -> Callable[[str, int, Outcome], Score]:
    name, bar, lower = check.label, check.threshold, check.scale.lower_is_better

    def row(id: str, sample: int, outcome: Outcome) -> Score:
        score, reason, claims, no_claim, unsure = outcome
        reason = reason and shown_text(reason)
        if score is None:
            return Score(id, sample, name, "skipped", reason=reason, no_claim=no_claim)
        passed = None if bar is None else reaches(score, bar, lower)
        listed = json.dumps([c._asdict() for c in claims], ensure_ascii=False) if claims else None
        return Score(
            id, sample, name, "scored", score, passed, reason, listed, None, unsure or None
        )

    return row
