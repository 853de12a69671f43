"""Each case of a run beside the same case of its baseline."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Literal, NamedTuple, get_args

from eval_pipeline.checks.rows import Score, grouped, mean, values
from eval_pipeline.datasets.history import Message
from eval_pipeline.errors import clipped
from eval_pipeline.gate.alignment import baseline_scores
from eval_pipeline.gate.comparison import Comparison
from eval_pipeline.judges.base import Claim
from eval_pipeline.reports.wording import excerpts
from eval_pipeline.store.record import Record
from eval_pipeline.store.tables import ANSWERS, CASES, CHECKS, RETRIEVALS, SCORES
from eval_pipeline.targets.rows import Retrieval, by_case

State = Literal[
    "regressed",
    "error",
    "unscored",
    "flaky",
    "worse",
    "failing",
    "miss",
    "known",
    "better",
    "fine",
    "skipped",
]
STATES: tuple[State, ...] = get_args(State)
"""The worst first. A case has the worst state of its checks, unless it is known to fail."""


class Mark(NamedTuple):
    """One check on one case. Samples are averaged."""

    check_name: str
    state: State
    score: float | None
    baseline: float | None
    passed: bool | None
    """Whether every sample did."""
    reason: str | None


class Sample(NamedTuple):
    answer: str | None
    error: str | None
    hits: list[Retrieval]
    unsupported: list[tuple[Claim, bool]]
    """Each with whether it was held against the case's `context`, and not against a source."""


class Sheet(NamedTuple):
    case_id: str
    state: State
    tags: list[str]
    marks: list[Mark]
    samples: list[Sample]
    before: list[Sample]
    question: str | None = None
    expected_answer: str | None = None
    suspended: str | None = None
    expected_sources: list[str] | None = None
    history: Sequence[Message] = ()
    drafted_by: str | None = None
    known_failure: str | None = None
    is_outdated: bool = False
    breaks_a_ban: bool = False
    """Whether an answer, today's or the baseline's, has what a check says must never be said."""
    worst: int = 0
    """The place of today's sample that failed the most checks."""

    @property
    def answers(self) -> tuple[str | None, str | None]:
        """Return the baseline's answer, and today's worst."""
        old = self.before[0].answer if self.before else None
        return old, self.samples[self.worst].answer if self.worst < len(self.samples) else None

    def exchange(self, longest: int) -> list[tuple[str, str]]:
        """Return the question and both answers, each after its heading, as far as known."""
        old, new = excerpts(self.answers[0] or "", self.answers[1] or "", longest)
        told = ("Question", clipped(self.question or "", longest)), ("Baseline", old), ("Now", new)
        return [(heading, text) for heading, text in told if text]


def sheets(record: Record, baseline: Record | None, comparison: Comparison) -> list[Sheet]:
    marks, now = _marks(record, baseline, comparison), _samples(record)
    before = _samples(baseline) if baseline else {}
    found, known = [], {*comparison.known_failures} - {*comparison.passing_again}
    bans = {c.check_name: c for c in record[CHECKS] if c.forbids or c.gate == "always"}
    worst = worst_samples(record)
    for row in record[CASES]:
        id, case = row.case_id, row.case()
        state = min((mark.state for mark in marks[id]), key=STATES.index, default=STATES[-1])
        state = "known" if id in known else state
        texts = case.question, case.expected_answer, case.suspended
        samples = now.get(id, []), before.get(id, [])
        more = [*case.relevant], case.history
        is_banned = any(
            mark.passed is False or bans[mark.check_name].passes(mark.baseline) is False
            for mark in marks[id]
            if mark.check_name in bans
        )
        sheet = Sheet(id, state, case.tags, marks[id], *samples, *texts, *more)
        found.append(
            sheet._replace(
                drafted_by=row.drafted_by,
                known_failure=row.known_failure,
                is_outdated=row.state == "outdated",
                breaks_a_ban=is_banned,
                worst=worst.get(id, 0),
            )
        )
    gains: dict[str, float] = defaultdict(float)
    for move in comparison.moved:
        gains[move.case_id] += move.gain
    return sorted(found, key=lambda each: (STATES.index(each.state), round(gains[each.case_id], 9)))


def worst_samples(record: Record) -> dict[str, int]:
    """Return, for each case with several samples, the one that failed or fell short the most."""
    if not any(row.sample for row in record[ANSWERS]):
        return {}
    checks = {check.check_name: check for check in record[CHECKS]}
    faults: dict[tuple[str, int], float] = defaultdict(float)
    for row in record[SCORES]:
        check = checks[row.check_name]
        merit = 0 if check.unit else (row.score or 0) * check.sign
        faults[row.answer_key] += (row.passed is False) * len(checks) - merit
    return dict(sorted(faults, key=lambda key: (faults[key], -key[1])))


def judged_by_label(record: Record) -> Callable[[Score], bool]:
    """Return the test of whether a score's claims were held against its case's `context`."""
    checks = (c for c in record[CHECKS] if json.loads(c.identity).get("against") == "declared")
    names = {check.check_name for check in checks}
    ids = {
        r.case_id for r in record[CASES] if names and json.loads(r.labels or "{}").get("context")
    }
    return lambda score: score.check_name in names and score.case_id in ids


def _marks(
    record: Record, baseline: Record | None, comparison: Comparison
) -> dict[str, list[Mark]]:
    old = grouped(baseline_scores(record, baseline) if baseline else [])
    moved: dict[tuple[str, str | None], State] = {
        move.key: "worse" if move.gain < 0 else "better" for move in comparison.moved
    }
    moved |= {each.key: "flaky" for each in comparison.suspects if each.outcome == "flaky"}
    checks = {check.check_name: check for check in record[CHECKS]}
    # These are known even if the baseline is no longer at hand.
    was_scored = {move.key: move.baseline for move in comparison.moved}
    moved |= dict.fromkeys((row.key for row in comparison.regressions), "regressed")
    marks, weights = defaultdict(list), {check.name: check.weight for check in comparison.checks}
    for name, cases in grouped(record[SCORES]).items():
        for id, rows in cases.items():
            score, verdicts = mean(values(rows)), {row.passed for row in rows} - {None}
            passed = all(verdicts) if verdicts else None
            states: list[State] = [moved.get((name, id), "skipped" if score is None else "fine")]
            if passed is False:
                states.append("failing")
            if checks[name].misses(score):
                states.append("miss")
            if any(row.status == "error" for row in rows):
                states.append("error")
            was = mean(values(old[name][id])) if id in old[name] else was_scored.get((name, id))
            if score is None and was is not None:
                states.append("unscored")
            state = min(states, key=STATES.index)
            worst = min(rows, key=partial(_worst, weights[name]))
            marks[id].append(Mark(name, state, score, was, passed, worst.reason))
    return marks


def _worst(weight: float, row: Score) -> tuple[bool, bool, float]:
    return row.status != "error", row.score is None, (row.score or 0) * weight


def _samples(record: Record) -> dict[str, list[Sample]]:
    hits, samples = by_case(record[RETRIEVALS]), defaultdict(list)
    claims: dict[tuple[str, int], dict[tuple[str, bool], Claim]] = defaultdict(dict)
    by_label = judged_by_label(record)
    for score in (score for score in record[SCORES] if score.claims):
        for claim in _unsupported(json.loads(score.claims or "")):
            claims[score.answer_key][claim.text, by_label(score)] = claim
    for row in sorted(record[ANSWERS], key=lambda row: row.sample):
        distinct = [(claim, is_label) for (_, is_label), claim in claims.get(row.key, {}).items()]
        samples[row.case_id].append(Sample(row.answer, row.error, hits.get(row.key, []), distinct))
    return samples


def _unsupported(claims: Iterable[dict[str, object]]) -> list[Claim]:
    found = (Claim._make(map(claim.get, Claim._fields)) for claim in claims)
    return [claim for claim in found if claim.verdict != "supported"]
