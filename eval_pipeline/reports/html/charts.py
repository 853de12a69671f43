"""The geometry of the charts, which the template draws as SVG."""

from collections.abc import Sequence
from typing import NamedTuple

from eval_pipeline.explain.explanation import Cause, Explained
from eval_pipeline.reports.trend import TrendStep

MOST_BARS = 8
WIDTH, HEIGHT, LEFT, MARGIN, DATES = 320, 96, 44, 12, 14
SMALLEST_RANGE = 0.02
"""A trend is not stretched to fill its chart with a movement of less."""


class Bar(NamedTuple):
    cause: Cause
    start: float
    width: float
    """Both in per cent."""


class Bars(NamedTuple):
    name: str
    check: Explained
    zero: float
    bars: list[Bar]


def cause_bars(checks: dict[str, Explained]) -> list[Bars]:
    """All on one scale with harm to the left, and the check that suffered most first."""
    amounts = [0, *(check.gain(cause) for check in checks.values() for cause in check.causes)]
    scale = 100 / (max(amounts) - min(amounts) or 1)
    zero = -min(amounts) * scale

    def bar(check: Explained, cause: Cause) -> Bar:
        length = check.gain(cause) * scale
        return Bar(cause, round(zero + min(length, 0), 2), round(abs(length), 2))

    moved = sorted((name for name in checks if checks[name].causes), key=lambda n: checks[n].gain())
    return [
        Bars(
            name,
            checks[name],
            round(zero, 2),
            [bar(checks[name], cause) for cause in checks[name].causes[:MOST_BARS]],
        )
        for name in moved
    ]


class Point(NamedTuple):
    x: float
    y: float
    value: float
    step: TrendStep


class Trend(NamedTuple):
    name: str
    ticks: list[tuple[float, float]]
    """The height and value of the top and the bottom."""
    points: list[Point]


def trend(name: str, steps: list[TrendStep], relative: bool) -> Trend | None:
    if not (found := line([step.means.get(name) for step in steps], relative, range(len(steps)))):
        return None
    return Trend(name, found[0], [Point(x, y, value, steps[at]) for at, x, y, value in found[1]])


def line(
    values: Sequence[float | None], relative: bool, places: Sequence[int], from_zero: bool = False
) -> tuple[list[tuple[float, float]], list[tuple[int, float, float, float]]] | None:
    """Return the ticks, and each known value after its index, x and y. `places` begin at 0."""
    known = [(at, value) for at, value in enumerate(values) if value is not None]
    if len(known) < 2:
        return None
    largest = max(value for _, value in known)
    smallest_range = SMALLEST_RANGE * (largest if relative and largest else 1)
    high = max(smallest_range, largest)
    low = 0 if from_zero else min(high - smallest_range, *(value for _, value in known))

    def height(value: float) -> float:
        return round(MARGIN + (high - value) / (high - low) * (HEIGHT - 2 * MARGIN), 1)

    gap = (WIDTH - LEFT - 2 * MARGIN) / places[-1]
    points = [(at, round(LEFT + MARGIN + places[at] * gap, 1), height(v), v) for at, v in known]
    return [(height(high), high), (height(low), low)], points
