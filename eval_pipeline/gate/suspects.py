"""Single cases that may have broken, and what their fresh samples say."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from eval_pipeline.checks.rows import EPSILON, CheckDefinition, Score, mean, reaches, skips, values
from eval_pipeline.errors import counted, some
from eval_pipeline.gate.comparison import Movement, Suspect
from eval_pipeline.gate.coverage import unscored
from eval_pipeline.gate.findings import Finding, if_any
from eval_pipeline.gate.measures import Measured
from eval_pipeline.gate.pairings import Pairing
from eval_pipeline.gate.statistics import confirmation_plan
from eval_pipeline.phrases import Phrase, joined
from eval_pipeline.store.rows import Confirmation, Regression

OUTRIGHT = 0.25
"""Under `gate: mean`, a sample is suspect this far below the worst that the baseline had."""


class _Lead(NamedTuple):
    suspect: Suspect
    measured: Measured
    pairing: Pairing

    @property
    def movement(self) -> Movement:
        """Each sample that has no score counts as the suspect's test counts it."""
        suspect, each, (id, _, old, new, *_) = self
        best = each.skips.best
        filler = [best if suspect.unscored == "passes" else 1 - best]
        before, after = (mean(values(rows) + filler * skips(rows)) or 0.0 for rows in (old, new))
        failing = [row for row in new if row.status != "error" and not _passes(row, suspect)]
        worst = min(failing, key=lambda r: (r.score is None, each.check.sign * (r.score or 0)))
        return Movement(each.name, id, before, after, worst.reason, each.summary.weight)


class Inquiry:
    """The suspects of a run, the largest drop first, with the `fresh` samples that it took.

    `own` are the checks over people's cases alone, `worse` is what has regressed with no need
    of fresh samples, and `alpha` is what this rule may spend.
    """

    def __init__(
        self,
        checks: list[Measured],
        own: list[Measured],
        worse: list[Regression],
        alpha: float,
        fresh: list[Confirmation],
    ) -> None:
        self._fresh, settled = fresh_samples(fresh), {row.key for row in worse}
        leads, graded, unsuspected = {}, set(), 0
        for each in (each for each in checks if each.samples > 1 and each.skips.gates):
            scores = (s for p in each.pairings for s in values(p.old + p.new))
            if each.check.gates_cases and not each.is_exact and not set(scores) <= {0, 1}:
                graded.add(each.name)
            for pairing in (p for p in each.pairings if (each.name, p.case_id) not in settled):
                held = [s for s in _tests(each, pairing) if _held(pairing, s)]
                if lead := _lead(held, each, pairing):
                    leads[lead.suspect.key] = lead
                elif each.name in graded and any(test.unscored != "lost" for test in held):
                    unsuspected += len(set(values(pairing.old + pairing.new))) > 1
        # A mean that dropped too far, but not beyond doubt, is settled by the cases that made it.
        self._means = [e for e in (*checks, *own) if _is_open(e) and (e.name, None) not in settled]
        for each in self._means:
            found = [*filter(None, (_lead(_outright(each, p), each, p) for p in each.compared))]
            if _explain_the_drop(each, found):
                leads = {lead.suspect.key: lead for lead in found} | leads

        def planned(lead: _Lead) -> _Lead:
            # Any graded score that varies may have been high in the baseline by luck, so all of
            # those count. With no ties that spends all that it is given, so it is given half.
            suspect, samples = lead.suspect, len(lead.pairing.old)
            rivals = 2 * (len(leads) + unsuspected) if suspect.check_name in graded else len(leads)
            most, allowed = confirmation_plan(samples, alpha / rivals) if samples > 1 else (0, 0)
            suspect = suspect._replace(planned=most, allowed=allowed)
            return lead._replace(suspect=tested(suspect, self._fresh[suspect.key]))

        ordered = sorted(leads.values(), key=lambda lead: round(lead.movement.gain, 9))
        self._leads = [*map(planned, ordered)]
        self.suspects = [lead.suspect for lead in self._leads]

    def _with(self, outcome: str) -> list[_Lead]:
        return [lead for lead in self._leads if lead.suspect.outcome == outcome]

    def regressions(self) -> Iterator[Regression]:
        broken = [lead for lead in self._with("confirmed") if lead.suspect.unscored != "lost"]
        for lead in (lead for lead in broken if lead.measured.check.gates_cases):
            suspect, move = lead.suspect, lead.movement
            taken = suspect.failed + suspect.passed
            proof = Phrase("failed {} of {} fresh samples", suspect.failed, taken)
            yield lead.measured.fallen_case(
                move._replace(reason=joined("; ", [proof, move.reason]))
            )
        fallen = set()
        for each in self._means:
            ids = {pairing.case_id for pairing in each.compared}
            own = [b for b in broken if b.measured.name == each.name and b.pairing.case_id in ids]
            if each.name not in fallen and _explain_the_drop(each, own):
                fallen.add(each.name)
                cases = counted(len(own), "case"), some([lead.pairing.case_id for lead in own])
                yield from each.fallen_mean(Phrase("fresh samples confirm it in {}: {}", *cases))

    def findings(self, *, has_failed: bool) -> Iterator[Finding]:
        lost: dict[str, list[Pairing]] = defaultdict(list)
        for lead in (lead for lead in self._with("confirmed") if lead.suspect.unscored == "lost"):
            lost[lead.measured.name].append(lead.pairing)
        yield from (unscored("score_lost", name, pairings) for name, pairings in lost.items())
        untested: dict[str, dict[str, None]] = defaultdict(dict)
        for suspect in (lead.suspect for lead in self._with("untested")):
            untested[_obstacle(suspect, self._fresh[suspect.key])][suspect.case_id] = None
        if has_failed:
            ids = dict.fromkeys(id for own in untested.values() for id in own)
            yield from if_any("not_asked_again", ids)
        else:
            yield from (Finding.of("untested", ids, reason) for reason, ids in untested.items())


def forbidden_in(
    fresh: list[Confirmation], checks: list[Measured], worse: list[Regression]
) -> list[Regression]:
    """Return what must never happen, and did in a sample that was taken for another check."""
    by_key, settled, found = fresh_samples(fresh), {row.key for row in worse}, []
    for each in (each for each in checks if fresh and each.check.must_never_fail):
        for p in (p for p in each.pairings if (each.name, p.case_id) not in settled):
            rows = by_key[each.name, p.case_id]
            if failed := [row for row in rows if each.check.passes(row.score) is False]:
                proof = Phrase("failed {} of {} fresh samples", len(failed), len(rows))
                scores, reason = (p.before, failed[0].score or 0.0), failed[0].reason
                how = each.check.bar, joined("; ", [proof, reason])
                found.append(Regression(each.name, p.case_id, *scores, "always", *how))
    return found


def _tests(each: Measured, pairing: Pairing) -> Iterator[Suspect]:
    """Yield the ways in which the case could have broken: by its scores, and by having none."""
    check, rule, id, scores = each.check, each.skips, pairing.case_id, values(pairing.old)
    lower, is_compared = check.lower_is_better, None not in (pairing.before, pairing.after)
    unplanned = Suspect(each.name, id, 0, 0, 0, lower_is_better=lower)
    unplanned = unplanned._replace(is_reworded=pairing.is_reworded)
    is_open = pairing.is_silent or (is_compared and not each.is_exact)
    if check.gates_cases and is_open and (scores or rule.say_nothing_false(id)):
        worst = (max if lower else min)(scores, default=rule.best)
        bar = _bar(check, worst) if scores else check.bar
        # Silence is a drop only for a case that always gave a good answer.
        good = not (check.unit or skips(pairing.old)) and check.reaches(worst, check.bar)
        if lower or bar > EPSILON or min(values(pairing.new), default=0) < 0:
            yield unplanned._replace(bar=bar, unscored="fails" if good else "passes")
    if (pairing.is_silent or (is_compared and check.gates_cases)) and skips(pairing.new):
        yield unplanned._replace(unscored="lost")


def _is_open(each: Measured) -> bool:
    is_of_shares = each.check.statistic == "mean" and not each.check.unit
    return each.check.gate == "mean" and is_of_shares and each.mean_is_beyond and not each.is_exact


def _outright(each: Measured, pairing: Pairing) -> list[Suspect]:
    sign, lower = each.check.sign, each.check.lower_is_better
    bar = (max if lower else min)(pairing.samples[0]) - sign * OUTRIGHT
    return [
        Suspect(each.name, pairing.case_id, bar, 0, 0, 0, 0, lower, "passes", pairing.is_reworded)
    ]


def _explain_the_drop(each: Measured, leads: list[_Lead]) -> bool:
    """Whether these cases alone take the mean past its tolerance."""
    change = math.fsum(lead.pairing.change for lead in leads) / len(each.compared)
    return each.check.beyond(each.summary.baseline or 0, (each.summary.baseline or 0) + change)


def _lead(tests: list[Suspect], each: Measured, pairing: Pairing) -> _Lead | None:
    """Return the first test that most of today's samples fail."""
    now = [row for row in pairing.new if row.status != "error" and not each.skips.excused(row)]
    failed = (test for test in tests if sum(_passes(row, test) for row in now) * 2 < len(now))
    return next((_Lead(test, each, pairing) for test in failed), None)


def _bar(check: CheckDefinition, worst: float) -> float:
    """Return the score past which the exact gate would call one worse than the baseline's worst."""
    bar, threshold = worst - check.sign * check.allowance(worst), check.threshold
    if threshold is not None and check.reaches(worst, threshold) and check.reaches(threshold, bar):
        return threshold
    return bar


def _held(pairing: Pairing, test: Suspect) -> bool:
    """Whether every sample of the baseline passed. Its file does not say which were unsure."""
    return all(_passes(row, test._replace(is_reworded=False)) for row in pairing.old)


def _passes(row: Score | Confirmation, suspect: Suspect) -> bool:
    if row.score is None:
        return suspect.unscored == "passes" and row.status == "skipped"
    if suspect.unscored == "lost" or (row.unsure and suspect.is_reworded):
        return True
    return reaches(row.score, suspect.bar, suspect.lower_is_better)


def fresh_samples(rows: Iterable[Confirmation]) -> dict[tuple[str, str], list[Confirmation]]:
    """Group fresh samples by check and case, in the order in which they were taken."""
    fresh = defaultdict(list)
    for row in sorted(rows, key=lambda row: row.sample):
        fresh[row.check_name, row.case_id].append(row)
    return fresh


def tested(suspect: Suspect, fresh: Iterable[Confirmation]) -> Suspect:
    """Count these samples too. An error counts for nothing."""
    usable = [_passes(row, suspect) for row in fresh if row.status != "error"]
    usable = usable[: suspect.planned - suspect.passed - suspect.failed]
    passed, failed = usable.count(True), usable.count(False)
    return suspect._replace(passed=suspect.passed + passed, failed=suspect.failed + failed)


def next_samples(suspect: Suspect) -> int:
    """As few as could settle it, or more once it has kept failing, to save round trips."""
    to_clear = suspect.allowed + 1 - suspect.passed
    to_confirm = suspect.planned - suspect.allowed - suspect.failed
    return min(max(to_clear, suspect.failed // 2), to_confirm) if to_clear > 0 else 0


def _obstacle(suspect: Suspect, fresh: list[Confirmation]) -> str:
    if not suspect.planned:
        return Phrase("the baseline has one sample of each case. Promote a run with several.")
    errors = (str(row.reason) for row in reversed(fresh) if row.status == "error")
    return next(
        errors,
        Phrase("too few fresh samples are stored. Only a full run of a live target takes them."),
    )
