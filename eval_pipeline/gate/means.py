"""How sure the movement of each check's mean is."""

import math
from collections import defaultdict
from collections.abc import Mapping

from eval_pipeline.errors import counted, some
from eval_pipeline.gate import rules, statistics
from eval_pipeline.gate.findings import Comparison
from eval_pipeline.gate.pairing import Paired, values


def weigh(checks: list[Paired], clusters: Mapping[str, str], found: Comparison) -> set[str]:
    """Fills in each summary, and gives the checks whose drop is more than noise.

    `clusters` is by case; one that it lacks is a cluster of its own.
    """
    gated = [each for each in checks if each.pairs and each.check.gate != "off"]
    alpha = found.alpha / 2  # The other half is for single cases.
    level = alpha / max(len(gated), 1)
    p_values = {}
    for paired in checks:
        check, summary = paired.check, paired.summary
        groups: dict[object, list[float]] = defaultdict(list)
        for _, id, before, after, _ in paired.pairs:
            groups[clusters.get(id) or (id,)].append(after - before)
        sums, sizes = [*map(math.fsum, groups.values())], [*map(len, groups.values())]
        summary.interval = statistics.interval(sums, sizes, found.alpha)
        if not paired.pairs or check.gate == "off":
            continue
        if found.samples == 1:
            summary.detectable = check.tolerance / (sum(sizes) if check.gate == "case" else 1)
            continue
        smallest = statistics.detectable(_noise(paired), sizes, level)
        summary.detectable = smallest and max(smallest, check.tolerance)
        if math.fsum(sums) < 0:
            summary.p_value = statistics.sign_flip(sums, level)
        p_values[check.check_name] = summary.p_value or 1.0
    significant = statistics.holm(p_values, alpha)
    if found.samples > 1:
        _note_doubts(gated, significant, statistics.fewest_to_tell(level), bool(clusters), found)
    return significant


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
    if blind := [each.check.check_name for each in gated if each.summary.detectable is None]:
        found.notes.append(
            f"The suite is too small to tell a drop in the mean of {some(blind)} from noise: that "
            f"takes at least {fewest} {'clusters' if clustered else 'cases'}."
        )
    for check, summary, *_ in gated:
        drop, name = -(summary.delta or 0), check.check_name
        doubtful = check.gate == "mean" and name not in significant and name not in blind
        if doubtful and rules.beyond(drop, check):
            found.notes.append(
                f"{name} fell by {drop:.3f}, which may be noise. With "
                f"{counted(summary.compared, 'case')}, the suite is too small to be sure of a "
                f"drop under {summary.detectable:.2f}."
            )
