"""How sure the movement of each check's mean is."""

import math
from collections import defaultdict
from collections.abc import Mapping
from itertools import chain

from eval_pipeline.checks.metrics import mean, pooled
from eval_pipeline.checks.rows import EPSILON, Score
from eval_pipeline.gate import rules, statistics
from eval_pipeline.gate.findings import Comparison
from eval_pipeline.gate.pairing import Paired, unscored
from eval_pipeline.gate.rows import skips
from eval_pipeline.messages.errors import counted, figure, some
from eval_pipeline.messages.phrases import Phrase

_SILENCE = "\0silence"
"""After a check's name, it names the test of whether that check scores fewer answers."""
_MOST = 0.75


def weigh(checks: list[Paired], clusters: Mapping[str, str], found: Comparison) -> set[str]:
    """Fills in each summary, and gives the checks whose drop is more than noise.

    `clusters` is by case; one that it lacks is a cluster of its own.
    """
    level, p_values = _level(checks, found), {}
    for paired in checks:
        check, summary = paired.check, paired.summary
        sums, sizes = _by_cluster([(row[0], row[2] - row[1]) for row in paired.shared], clusters)
        if check.statistic == "mean":
            summary.interval = statistics.interval(sums, sizes, found.alpha)
        if found.samples > 1 and paired.skips.gates and (silences := _silences(paired)):
            falls = _by_cluster(silences, clusters)[0]
            beyond = -math.fsum(falls) / len(paired.old) > check.tolerance + EPSILON
            p_values[check.check_name + _SILENCE] = (
                statistics.sign_flip(falls, level) if beyond else 1.0
            )
        if not paired.shared or check.gate == "off":
            continue
        allowed = check.allowance(summary.baseline or 0)
        if found.samples == 1:
            summary.detectable = allowed / (sum(sizes) if check.gate == "case" else 1)
            continue
        if check.statistic == "mean":
            smallest = statistics.detectable(_noise(paired), sizes, level, not check.unit)
            summary.detectable = None if smallest is None else max(smallest, allowed)
            if math.fsum(sums) * check.sign < 0:
                summary.p_value = statistics.sign_flip([s * check.sign for s in sums], level)
        elif rules.mean_is_beyond(check, summary):
            summary.p_value = _shuffle_test(paired, level)
        p_values[check.check_name] = summary.p_value or 1.0
    return statistics.holm(p_values, found.alpha / 2)


def _gated(checks: list[Paired]) -> list[Paired]:
    return [each for each in checks if each.shared and each.check.gate != "off"]


def _level(checks: list[Paired], found: Comparison) -> float:
    """Each check's share of `alpha`, of which the other half is for single cases."""
    return found.alpha / 2 / max(len(_gated(checks)), 1)


def _by_cluster(
    differences: list[tuple[str, float]], clusters: Mapping[str, str]
) -> tuple[list[float], list[int]]:
    """The sum of each one's differences, which are given by case, and its size."""
    if not clusters:
        return [difference for _, difference in differences], [1] * len(differences)
    groups: dict[object, list[float]] = defaultdict(list)
    for id, difference in differences:
        groups[clusters.get(id) or (id,)].append(difference)
    return [*map(math.fsum, groups.values())], [*map(len, groups.values())]


def _silences(paired: Paired) -> list[tuple[str, float]]:
    """Each case's gain if an answer with no score counts as the worst, where any is to blame.

    The mean of the scores that are left would not show that a system refuses more often.
    """
    check, old, new = paired.check, paired.old, paired.new

    def worth(row: Score) -> float:
        if row.score is None or check.unit:
            return float(row.score is not None)
        return 1 - row.score if check.lower_is_better else row.score

    def value(rows: list[Score]) -> float | None:
        return mean([worth(row) for row in rows if row.status != "error"])

    judged = {id for id in paired.skipping if any(map(paired.skips.excused, new[id]))}
    if all(skips(old[id]) == skips(new[id]) for id in paired.skipping if id not in judged):
        return []
    sides = ((id, value(old[id]), value(new.get(id, []))) for id in old if id not in judged)
    return [(id, now - was) for id, was, now in sides if was is not None and now is not None]


def _shuffle_test(paired: Paired, level: float) -> float:
    """A percentile is tested by how many samples lie past that of both runs together."""
    check, sides = paired.check, paired.samples(pair.case_id for pair in paired.pairs)
    middle = None
    if check.unit and check.statistic != "mean":
        middle = pooled(check.statistic, [*chain(*sides[0], *sides[1])])

    def goodness(score: float) -> float:
        return check.sign * (score if middle is None else (score > middle) - (score < middle))

    cases = zip(*([[*map(goodness, samples)] for samples in side] for side in sides), strict=True)
    return statistics.shuffle(list(cases), level)


def _noise(paired: Paired) -> float:
    """The variance of the sum of the differences, from how each case's samples vary."""
    total = 0.0
    for id, *means, _ in paired.shared:
        for samples, middle in zip(paired.samples_of(id), means, strict=True):
            if (n := len(samples)) > 1:
                total += math.fsum((each - middle) ** 2 for each in samples) / (n - 1) / n
    return total


def _lies_in_few(paired: Paired, clusters: Mapping[str, str], level: float) -> bool:
    """Whether most of a mean's fall is in fewer clusters than the test of signs could convict."""
    falls = [(id, (old - new) * paired.check.sign) for id, old, new, _ in paired.shared]
    sums = sorted(_by_cluster(falls, clusters)[0], reverse=True)
    few = math.fsum(fall for fall in sums[: statistics.fewest_to_tell(level) - 1] if fall > 0)
    return paired.check.statistic == "mean" and few >= _MOST * math.fsum(sums)


def _units(clusters: Mapping[str, str]) -> str:
    return Phrase("clusters") if clusters else Phrase("cases")


def note_doubts(
    checks: list[Paired], significant: set[str], clusters: Mapping[str, str], found: Comparison
) -> None:
    """With several samples: the drops that are no regression, and may be no noise either."""
    level, regressed = _level(checks, found), {row.check_name for row in found.regressions}
    fewest = Phrase("at least {} {}", statistics.fewest_to_tell(level), _units(clusters))
    for paired in checks:
        name, old, new = paired.check.check_name, paired.old, paired.new
        if name + _SILENCE in significant and name not in regressed:
            ids = [id for id in paired.skipping if skips(new[id]) > skips(old[id])]
            if ids and unscored(paired, ids) not in found.unjudged:
                found.unjudged.append(unscored(paired, ids, Phrase("less often")))
    averaged = [each for each in _gated(checks) if each.check.statistic == "mean"]
    if blind := [each.summary.name for each in averaged if each.summary.detectable is None]:
        found.notes.append(
            Phrase(
                "The suite is too small to tell a drop in the mean of {} from noise: that "
                "takes {}.",
                some(blind),
                fewest,
            )
        )
    for paired in _gated(checks):
        check, summary, name = paired.check, paired.summary, paired.check.check_name
        if name in regressed or not rules.mean_is_beyond(check, summary):
            continue
        way = Phrase("rose") if check.lower_is_better else Phrase("fell")
        fell = Phrase("{} {} by {}", name, way, figure(abs(summary.delta or 0)))
        if name in blind and check.gate == "mean":
            found.unjudged.append(
                Phrase(
                    "{}, and the suite is too small to tell that from noise: it takes {}. Add "
                    "some, or raise the check's tolerance.",
                    fell,
                    fewest,
                )
            )
        elif (
            _lies_in_few(paired, clusters, level) and _shuffle_test(paired, level / 2) <= level / 2
        ):
            ids = [m.case_id for m in sorted(paired.moved, key=lambda m: m.gain) if m.gain < 0]
            found.unjudged.append(
                Phrase(
                    "{}, which is more than its samples vary, but in too few {} to call it a "
                    "regression: {}.",
                    fell,
                    _units(clusters),
                    some(ids),
                )
            )
        elif check.gate == "mean":
            sure = summary.detectable
            found.notes.append(
                Phrase(
                    "{}, which may be noise. With {}, the suite is too small to be sure",
                    fell,
                    counted(summary.compared, "case"),
                )
                + ("." if sure is None else Phrase(" of a drop under {}.", figure(sure, 2)))
            )
