"""Single cases that may have broken, and what their fresh samples say."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from eval_pipeline.checks.rows import EPSILON, CheckDefinition, Score, reaches
from eval_pipeline.errors import counted, some
from eval_pipeline.gate.findings import Comparison, Movement, Suspect
from eval_pipeline.gate.pairing import Paired, values
from eval_pipeline.gate.rules import case_regression
from eval_pipeline.gate.statistics import confirmation_plan
from eval_pipeline.store.rows import Confirmation, Regression


def find_suspects(checks: list[Paired], alpha: float) -> list[Suspect]:
    """The largest drop first. `alpha` is what this rule may spend."""
    found: list[tuple[Movement, float, int]] = []
    graded, unsuspected = set(), 0
    for paired in (each for each in checks if each.check.gate == "case"):
        check, old, new, pairs = paired.check, paired.old, paired.new, paired.pairs
        if {score for side in (old, new) for rows in side.values() for score in values(rows)} - {
            0,
            1,
        }:
            graded.add(check.check_name)
        for pair in pairs:
            before, after = old[pair.case_id], new[pair.case_id]
            lower = check.lower_is_better
            bar = _bar(check, (max if lower else min)(values(before)))
            unfailing = not lower and bar <= EPSILON and min(values(after)) >= 0
            if unfailing or not all(_passes(row, bar, lower) for row in before):
                continue
            now = [_passes(row, bar, lower) for row in after if row.status != "error"]
            if sum(now) * 2 < len(now):
                found.append((pair, bar, len(before)))
            elif check.check_name in graded:
                unsuspected += len(set(values(before + after))) > 1
    found.sort(key=lambda each: round(each[0].gain, 9))

    def suspect(pair: Movement, bar: float, samples: int) -> Suspect:
        # Any graded score that varies may have been high in the baseline by luck, so all of those
        # count. With no ties that spends all that it is given, so it is given half.
        rivals = 2 * (len(found) + unsuspected) if pair.check_name in graded else len(found)
        plan = confirmation_plan(samples, alpha / rivals) if samples > 1 else (0, 0)
        return Suspect(pair.check_name, pair.case_id, bar, *plan, lower_is_better=pair.weight < 0)

    return [suspect(*each) for each in found]


def _bar(check: CheckDefinition, worst: float) -> float:
    """Past it, the exact gate would call a score worse than the baseline's `worst` sample."""
    bar, threshold = worst - check.sign * check.allowance(worst), check.threshold
    if threshold is not None and check.reaches(worst, threshold) and check.reaches(threshold, bar):
        return threshold
    return bar


def _passes(row: Score | Confirmation, bar: float, lower_is_better: bool) -> bool:
    return row.score is not None and reaches(row.score, bar, lower_is_better)


def fresh_samples(rows: Iterable[Confirmation]) -> dict[tuple[str, str], list[Confirmation]]:
    """By check and case, in order."""
    fresh = defaultdict(list)
    for row in sorted(rows, key=lambda row: row.sample):
        fresh[row.check_name, row.case_id].append(row)
    return fresh


def tested(suspect: Suspect, fresh: Iterable[Confirmation]) -> Suspect:
    """With these samples counted too. An error counts for nothing, and a lost score as failing."""
    usable = [
        _passes(row, suspect.bar, suspect.lower_is_better) for row in fresh if row.status != "error"
    ]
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
    pairs = {pair[:2]: (each.check, pair) for each in checks for pair in each.pairs}
    untested: dict[str, dict[str, None]] = defaultdict(dict)
    for suspect in found.suspects:
        if suspect.outcome == "confirmed":
            yield _regression(suspect, *pairs[suspect[:2]])
        elif suspect.outcome == "untested":
            untested[_obstacle(suspect, fresh[suspect[:2]])][suspect.case_id] = None
    found.unjudged += (
        f"{counted(len(ids), 'case')} may have broken ({some(list(ids))}), but that could not be "
        f"tested: {reason}"
        for reason, ids in untested.items()
    )


def _regression(suspect: Suspect, check: CheckDefinition, pair: Movement) -> Regression:
    proof = f"failed {suspect.failed} of {suspect.failed + suspect.passed} fresh samples"
    reason = "; ".join(filter(None, [proof, pair.reason]))
    return case_regression(check, pair._replace(reason=reason))


def _obstacle(suspect: Suspect, fresh: list[Confirmation]) -> str:
    if not suspect.planned:
        return "the baseline has one sample of each case. Promote a run with several."
    errors = (str(row.reason) for row in reversed(fresh) if row.status == "error")
    return next(
        errors, "too few fresh samples are stored. Only a full run of a live target takes them."
    )
