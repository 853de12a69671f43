"""The causes that a fix must undo for the gate to pass."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from eval_pipeline.experiments.fixes.goals import Gated, Goals
from eval_pipeline.explain.explanation import Explanation
from eval_pipeline.explain.pair import Pair


class Culprit(NamedTuple):
    inputs: Sequence[str]
    """Those of a verified cause, or else all that are traced, the likeliest first."""
    cases: list[str]


def culprits(
    pair: Pair, found: Explanation, goals: Goals, gated: Gated, ids: Sequence[str]
) -> list[Culprit]:
    """Return the worst cause of these cases, one for each that the gate names, and enough for
    each mean that fell. A cause whose harm the gate tolerates is left alone."""
    wanted = {key for id in ids for key in goals.keys[id]}
    harmed: dict[tuple[str, ...], set[str]] = defaultdict(set)
    losses: dict[tuple[str, ...], dict[str, float]] = defaultdict(dict)
    leads: dict[str, None] = {}
    for name, check in found.checks.items():
        for cause in check.causes:
            own = {id for id in cause.cases if (name, id) in wanted}
            if not (own and check.gain(cause) < 0 and {*cause.inputs} <= pair.changes.keys()):
                continue
            if cause.evidence != "verified":
                leads |= dict.fromkeys(cause.inputs)
            else:
                harmed[tuple(cause.inputs)] |= own
                losses[tuple(cause.inputs)][name] = cause.contribution

    rows, checks = gated.comparison.regressions, gated.checks
    means = {row.check_name: row for row in rows if row.kind == "mean"}
    pages = {row.page for row in rows if row.page}
    named = {*goals.named, *(id for _, id in gated.at_fault)} & {*ids} | {
        id for id in ids if pages & {*pair.cases[id].pages}
    }
    undone: dict[str, float] = defaultdict(float)

    def gain(inputs: tuple[str, ...]) -> float:
        return sum(amount * found.checks[name].weight for name, amount in losses[inputs].items())

    def is_still_down(name: str) -> bool:
        row = means.get(name)
        return bool(row and checks[name].beyond(row.baseline or 0, row.candidate - undone[name]))

    chosen: list[Culprit] = []
    for inputs in sorted(losses, key=gain):
        if not chosen or named & harmed[inputs] or any(map(is_still_down, losses[inputs])):
            chosen.append(Culprit(inputs, [id for id in ids if id in harmed[inputs]]))
            named -= harmed[inputs]
            for name, amount in losses[inputs].items():
                undone[name] += amount
    is_short = not chosen or (bool(leads) and any(map(is_still_down, means)))
    blamed = {id for each in chosen for id in each.cases}
    left = [id for id in ids if id in named or (is_short and id not in blamed)]
    return chosen + [Culprit([*leads], left)] * bool(left)
