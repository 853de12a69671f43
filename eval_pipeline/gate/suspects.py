"""Single cases that may have broken, and what their fresh samples say."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from eval_pipeline.checks.metrics import mean
from eval_pipeline.checks.rows import EPSILON, CheckDefinition, Score, reaches
from eval_pipeline.gate.findings import Comparison, Movement, Suspect
from eval_pipeline.gate.pairing import Paired, unscored
from eval_pipeline.gate.rows import skips, values
from eval_pipeline.gate.rules import case_regression
from eval_pipeline.gate.statistics import confirmation_plan
from eval_pipeline.messages.errors import counted, some
from eval_pipeline.messages.phrases import Phrase, joined
from eval_pipeline.store.rows import Confirmation, Regression


def find_suspects(checks: list[Paired], alpha: float) -> list[Suspect]:
    """The largest drop first. `alpha` is what this rule may spend."""
    found: list[tuple[Suspect, Movement, int]] = []
    graded, unsuspected = set(), 0
    for paired in (each for each in checks if each.skips.gates):
        old, new, by_case = paired.old, paired.new, paired.check.gate == "case"
        scores = (s for side in (old, new) for rows in side.values() for s in values(rows))
        if is_graded := by_case and not set(scores) <= {0, 1}:
            graded.add(paired.check.check_name)
        compared = [row[0] for row in paired.shared] if by_case else []
        for id in dict.fromkeys([*compared, *paired.skipping]):
            steady = [s for s in _tests(paired, id) if all(_passes(row, s) for row in old[id])]
            now = [r for r in new[id] if r.status != "error" and not paired.skips.excused(r)]
            if suspect := next((s for s in steady if _mostly_fails(s, now)), None):
                found.append((suspect, _movement(paired, suspect), len(old[id])))
            elif is_graded and any(each.unscored != "lost" for each in steady):
                unsuspected += len(set(values(old[id] + new[id]))) > 1
    found.sort(key=lambda each: round(each[1].gain, 9))

    def planned(suspect: Suspect, samples: int) -> Suspect:
        # Any graded score that varies may have been high in the baseline by luck, so all of those
        # count. With no ties that spends all that it is given, so it is given half.
        rivals = 2 * (len(found) + unsuspected) if suspect.check_name in graded else len(found)
        most, allowed = confirmation_plan(samples, alpha / rivals) if samples > 1 else (0, 0)
        return suspect._replace(planned=most, allowed=allowed)

    return [planned(suspect, samples) for suspect, _, samples in found]


def _tests(paired: Paired, id: str) -> Iterator[Suspect]:
    """The ways in which the case could have broken: by its scores, and by having none."""
    check, rule, before = paired.check, paired.skips, paired.old[id]
    lower, scores = check.lower_is_better, values(before)
    unplanned = Suspect(check.check_name, id, 0, 0, 0, lower_is_better=lower)
    if check.gate == "case" and (scores or rule.say_nothing_false(id)):
        worst = (max if lower else min)(scores, default=rule.best)
        bar = _bar(check, worst) if scores else rule.bar
        # Silence is a fall only for a case that always gave a good answer.
        good = not (check.unit or skips(before)) and check.reaches(worst, rule.bar)
        if lower or bar > EPSILON or min(values(paired.new[id]), default=0) < 0:
            yield unplanned._replace(bar=bar, unscored="fails" if good else "passes")
    if skips(paired.new[id]):
        yield unplanned._replace(unscored="lost")


def _mostly_fails(suspect: Suspect, now: list[Score]) -> bool:
    return sum(_passes(row, suspect) for row in now) * 2 < len(now)


def _movement(paired: Paired, suspect: Suspect) -> Movement:
    """With each sample that has no score counted as the suspect's test counts it."""
    best, id, sign = paired.skips.best, suspect.case_id, paired.check.sign
    unscored = best if suspect.unscored == "passes" else 1 - best
    before, after = (
        mean(values(rows) + [unscored] * skips(rows)) or 0.0
        for rows in (paired.old[id], paired.new[id])
    )
    failing = [row for row in paired.new[id] if row.status != "error" and not _passes(row, suspect)]
    worst = min(failing, key=lambda row: (row.score is None, sign * (row.score or 0)))
    return paired.movements([(id, before, after, worst.reason)])[0]


def _bar(check: CheckDefinition, worst: float) -> float:
    """Past it, the exact gate would call a score worse than the baseline's `worst` sample."""
    bar, threshold = worst - check.sign * check.allowance(worst), check.threshold
    if threshold is not None and check.reaches(worst, threshold) and check.reaches(threshold, bar):
        return threshold
    return bar


def _passes(row: Score | Confirmation, suspect: Suspect) -> bool:
    if row.score is None:
        return suspect.unscored == "passes" and row.status == "skipped"
    return suspect.unscored == "lost" or reaches(row.score, suspect.bar, suspect.lower_is_better)


def fresh_samples(rows: Iterable[Confirmation]) -> dict[tuple[str, str], list[Confirmation]]:
    """By check and case, in order."""
    fresh = defaultdict(list)
    for row in sorted(rows, key=lambda row: row.sample):
        fresh[row.check_name, row.case_id].append(row)
    return fresh


def tested(suspect: Suspect, fresh: Iterable[Confirmation]) -> Suspect:
    """With these samples counted too. An error counts for nothing."""
    usable = [_passes(row, suspect) for row in fresh if row.status != "error"]
    usable = usable[: suspect.planned - suspect.passed - suspect.failed]
    passed, failed = usable.count(True), usable.count(False)
    return suspect._replace(passed=suspect.passed + passed, failed=suspect.failed + failed)


def next_samples(suspect: Suspect) -> int:
    """As few as could settle it, or more once it has kept failing, to save round trips."""
    to_clear = suspect.allowed + 1 - suspect.passed
    to_confirm = suspect.planned - suspect.allowed - suspect.failed
    return min(max(to_clear, suspect.failed // 2), to_confirm) if to_clear > 0 else 0


def settle(
    checks: list[Paired], confirmations: list[Confirmation], found: Comparison
) -> Iterator[Regression]:
    """The confirmed ones. All suspects are added to `found`, and so are the untested's reasons."""
    fresh = fresh_samples(confirmations)
    found.suspects = [
        tested(each, fresh[each[:2]]) for each in find_suspects(checks, found.alpha / 2)
    ]
    by_name = {each.check.check_name: each for each in checks}
    lost: dict[str, list[str]] = defaultdict(list)
    untested: dict[str, dict[str, None]] = defaultdict(dict)
    for suspect in found.suspects:
        paired = by_name[suspect.check_name]
        if suspect.outcome == "confirmed" and suspect.unscored == "lost":
            lost[suspect.check_name].append(suspect.case_id)
        elif suspect.outcome == "confirmed":
            yield _regression(suspect, paired.check, _movement(paired, suspect))
        elif suspect.outcome == "untested":
            untested[_obstacle(suspect, fresh[suspect[:2]])][suspect.case_id] = None
    found.unjudged += (unscored(by_name[name], ids) for name, ids in lost.items())
    found.unjudged += (
        Phrase(
            "{} may have broken ({}), but that could not be tested: {}",
            counted(len(ids), "case"),
            some(list(ids)),
            reason,
        )
        for reason, ids in untested.items()
    )


def _regression(suspect: Suspect, check: CheckDefinition, pair: Movement) -> Regression:
    proof = Phrase("failed {} of {} fresh samples", suspect.failed, suspect.failed + suspect.passed)
    reason = joined("; ", [proof, pair.reason])
    return case_regression(check, pair._replace(reason=reason))


def _obstacle(suspect: Suspect, fresh: list[Confirmation]) -> str:
    if not suspect.planned:
        return Phrase("the baseline has one sample of each case. Promote a run with several.")
    errors = (str(row.reason) for row in reversed(fresh) if row.status == "error")
    return next(
        errors,
        Phrase("too few fresh samples are stored. Only a full run of a live target takes them."),
    )
