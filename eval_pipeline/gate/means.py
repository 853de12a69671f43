"""How sure the movement of each check's mean is."""

import math
from collections import defaultdict
from collections.abc import Mapping
from itertools import chain

from eval_pipeline.checks.metrics import pooled
from eval_pipeline.errors import counted, figure, some
from eval_pipeline.gate import rules, statistics
from eval_pipeline.gate.findings import Comparison
from eval_pipeline.gate.pairing import Paired, values


def weigh(checks: list[Paired], clusters: Mapping[str, str], found: Comparison) -> set[str]:
    """Fills in each summary, and gives the checks whose drop is more than noise.

    `clusters` is by case; one that it lacks is a cluster of its own.
    """
    gated = [each for each in checks if each.shared and each.check.gate != "off"]
    alpha = found.alpha / 2  # The other half is for single cases.
    level = alpha / max(len(gated), 1)
    p_values = {}
    for paired in checks:
        check, summary = paired.check, paired.summary
        sums, sizes = _by_cluster(paired, clusters)
        if check.statistic == "mean":
            summary.interval = statistics.interval(sums, sizes, found.alpha)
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
    significant = statistics.holm(p_values, alpha)
    if found.samples > 1:
        _note_doubts(gated, significant, statistics.fewest_to_tell(level), bool(clusters), found)
    return significant


def _by_cluster(paired: Paired, clusters: Mapping[str, str]) -> tuple[list[float], list[int]]:
    """The sum of each one's differences, and its size."""
    if not clusters:
        return [row[2] - row[1] for row in paired.shared], [1] * len(paired.shared)
    groups: dict[object, list[float]] = defaultdict(list)
    for id, before, after, _ in paired.shared:
        groups[clusters.get(id) or (id,)].append(after - before)
    return [*map(math.fsum, groups.values())], [*map(len, groups.values())]


def _shuffle_test(paired: Paired, level: float) -> float:
    """A percentile is tested by how many samples lie past that of both runs together."""
    check, sides = paired.check, paired.samples(pair.case_id for pair in paired.pairs)
    middle = pooled(check.statistic, [*chain(*sides[0], *sides[1])])

    def goodness(score: float) -> float:
        return check.sign * ((score > middle) - (score < middle) if check.unit else score)

    cases = zip(*([[*map(goodness, samples)] for samples in side] for side in sides), strict=True)
    return statistics.shuffle(list(cases), level)


def _noise(paired: Paired) -> float:
    """The variance of the sum of the differences, from how each case's samples vary."""
    total = 0.0
    for pair in paired.pairs:
        for side, mean in ((paired.old, pair.baseline), (paired.new, pair.candidate)):
            if (n := len(samples := values(side[pair.case_id]))) > 1:
                total += math.fsum((each - mean) ** 2 for each in samples) / (n - 1) / n
    return total


def _note_doubts(
    gated: list[Paired], significant: set[str], fewest: int, clustered: bool, found: Comparison
) -> None:
    averaged = (each.summary for each in gated if each.check.statistic == "mean")
    if blind := [summary.name for summary in averaged if summary.detectable is None]:
        found.notes.append(
            f"The suite is too small to tell a drop in the mean of {some(blind)} from noise: that "
            f"takes at least {fewest} {'clusters' if clustered else 'cases'}."
        )
    for check, summary in ((each.check, each.summary) for each in gated):
        name, sure = check.check_name, summary.detectable
        doubtful = check.gate == "mean" and name not in significant and name not in blind
        if doubtful and rules.mean_is_beyond(check, summary):
            way = "rose" if check.lower_is_better else "fell"
            found.notes.append(
                f"{name} {way} by {figure(abs(summary.delta or 0))}, which may be noise. With "
                f"{counted(summary.compared, 'case')}, the suite is too small to be sure"
                + ("." if sure is None else f" of a drop under {figure(sure, 2)}.")
            )
