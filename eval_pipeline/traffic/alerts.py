"""Whether a day is worse than the days before it by more than chance.

A measure is cut in two: the turns past some score, and the rest. Fisher's exact test then compares
the day with the earlier days, which holds for any distribution and any number of turns. Days also
differ for no reason, as weekends do, so the counts are scaled down by how much the earlier days
differ among themselves. A check with `gate: always` needs no test: one failed turn alerts.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import date
from itertools import groupby
from typing import NamedTuple

from eval_pipeline.checks.rows import CheckDefinition
from eval_pipeline.gate.statistics import holm, student_quantile
from eval_pipeline.traffic.days import RATES, Day, Measure

EARLIER_DAYS = 14
LEVEL = 0.01
"""At most this is the chance that a steady day alerts, for all its measures together."""
FEWEST_TO_VARY = 5
"""Fewer days than this tell too little of how much days differ."""
CUTS = (0.5, 0.9)
"""A score is cut at its median, for a shift, and where its worst tenth begins, for a tail."""
SMALLEST_RISE = 0.2
"""Of the earlier rate. In heavy traffic, even less would be more than chance."""


class Alert(NamedTuple):
    day: date
    metric: str
    value: float
    before: float
    turns: int
    """How many of the day's turns were measured."""
    p_value: float
    since: date
    """The first of the days in a row on which this metric alerted."""
    is_a_rate: bool
    failed: int = 0
    """How many turns failed a check that must never fail. Then `p_value` is 0."""
    changes: Sequence[str] = ()


def fisher(bad: int, size: int, earlier_bad: int, earlier_size: int) -> float:
    """Return the chance that so many of all the bad turns, or more, fall on the day."""

    def ways(of: int, chosen: int) -> float:
        return math.lgamma(of + 1) - math.lgamma(chosen + 1) - math.lgamma(of - chosen + 1)

    every, total = bad + earlier_bad, 0.0
    if bad * earlier_size <= earlier_bad * size:
        return 1.0  # The true chance is near a half or more, and takes long to sum.
    whole = ways(size + earlier_size, every)
    for count in range(bad, min(size, every) + 1):
        total += (term := math.exp(ways(size, count) + ways(earlier_size, every - count) - whole))
        if term <= total * 1e-9:
            break
    return min(total, 1.0)


def _variation(days: Sequence[tuple[int, int]]) -> float:
    """Return the correlation of two turns of one day, from the days' bad turns and sizes."""
    bad, size = map(sum, zip(*days, strict=True))
    if len(days) < FEWEST_TO_VARY or not 0 < bad < size or size == len(days):
        return 0.0
    rate, freedom = bad / size, len(days) - 1
    spread = sum((own - n * rate) ** 2 / n for own, n in days) / (rate * (1 - rate))
    return float(max(spread - freedom, 0) / (size - sum(n * n for _, n in days) / size - freedom))


def _chance(today: Measure, earlier: Sequence[Measure], sign: int) -> float:
    """`sign` is 1 if a higher score is worse, and -1 if a lower one is."""
    pooled = Counter[float]()
    for each in (today, *earlier):
        pooled.update({sign * score: count for score, count in each.counts.items() if count})
    scores, total, seen, cuts = sorted(pooled), pooled.total(), 0, dict[float, float]()
    for score in scores[:-1]:
        seen += pooled[score]
        for share in (share for share in CUTS if seen >= share * total or score == scores[-2]):
            cuts.setdefault(share, score)
    chances = []
    for cut in {*cuts.values()}:
        (bad, size), *days = (
            (sum(n for score, n in each.counts.items() if sign * score > cut), each.size)
            for each in (today, *earlier)
        )
        alike = _variation(days)
        worth = 1 + (size - 1) * alike
        # That is only an estimate, so Student's t takes the place of the normal distribution.
        freedom = min((len(days) - 1) / (1 - 1 / worth) ** 2, 1000) if worth > 1 else 1000
        doubt = (
            student_quantile(round(freedom), LEVEL / 4) / student_quantile(1000, LEVEL / 4)
        ) ** 2
        was_bad, was = (sum(day[at] / (1 + (day[1] - 1) * alike) for day in days) for at in (0, 1))
        table = bad / worth, size / worth, was_bad, was
        chances.append(fisher(*(round(count / doubt) for count in table)))
    return min(min(chances, default=1) * max(len(chances), 1), 1)


def _rules(checks: Sequence[CheckDefinition]) -> Iterator[tuple[bool, CheckDefinition]]:
    for name in RATES:  # With a unit, a tolerance is a share of the earlier value.
        yield True, CheckDefinition(name, "", "mean", SMALLEST_RISE, None, None, True, "tokens")
    yield from ((False, check) for check in checks if check.gate != "off")


def find_alerts(days: Sequence[Day], checks: Sequence[CheckDefinition]) -> list[Alert]:
    """Return the alerts of each of these days, which are in order."""
    alerted: dict[tuple[bool, str, date], Alert] = {}
    for at, day in enumerate(days):
        found: dict[str, Alert] = {}
        chances: dict[str, float] = {}
        for is_a_rate, check in _rules(checks):
            name, key = check.check_name, f"{is_a_rate} {check.check_name}"
            measures = _measures(days[max(at - EARLIER_DAYS, 0) : at + 1], name, is_a_rate)
            if (today := measures.pop(day.day, None)) is None:
                continue
            failing = (n for score, n in today.counts.items() if check.passes(score) is False)
            failed = sum(failing) if check.gate == "always" else 0
            if not (measures or failed):
                continue
            spells = {when for when in measures if (is_a_rate, name, when) in alerted}
            earlier = _usual(measures, spells) if measures else [today]
            before = sum(each.value * each.size for each in earlier) / sum(e.size for e in earlier)
            if not failed:
                is_worse = check.beyond(before, today.value)
                chances[key] = _chance(today, earlier, -check.sign) if is_worse else 1
            last = alerted.get((is_a_rate, name, max(measures, default=day.day)))
            since, chance = last.since if last else day.day, chances.get(key, 0.0)
            found[key] = Alert(
                day.day, name, today.value, before, today.size, chance, since, is_a_rate, failed
            )
        significant = {*holm(chances, LEVEL), *(found.keys() - chances.keys())}
        alerted |= {(a.is_a_rate, a.metric, a.day): a for k, a in found.items() if k in significant}
    return [*alerted.values()]


def _usual(measures: dict[date, Measure], alerted: set[date]) -> list[Measure]:
    """Leave out a bad spell that goes on, and a lone earlier one. Spells that recur are usual."""
    runs = [[*days] for _, days in groupby(measures, alerted.__contains__)]
    spells = [days for days in runs if days[0] in alerted]
    going_on = [spells.pop()] if runs[-1][0] in alerted else []
    unusual = {day for days in going_on + spells * (len(spells) == 1) for day in days}
    return [each for day, each in measures.items() if day not in unusual] or [*measures.values()]


def _measures(days: Sequence[Day], name: str, is_a_rate: bool) -> dict[date, Measure]:
    """Return the measure of each day that has it. The last day is the one to be compared."""
    if is_a_rate and name == "disliked" and days[-1].rated > days[-1].rates[name].counts[1]:
        # Users also praise, so a day with no feedback at all had no way to give any.
        days = [day for day in days if day.rated]
    own = ((day.day, day.rates if is_a_rate else day.metrics) for day in days)
    return {when: measures[name] for when, measures in own if name in measures}
