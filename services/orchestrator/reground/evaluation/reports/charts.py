"""The geometry of line charts. The page's template draws them as SVG."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from reground.evaluation.reports.figures import Summary

# The plot's edges within a picture of 400 by 270.
LEFT, RIGHT, TOP, BOTTOM = 46, 384, 12, 226

Point = tuple[float, float, Sequence[float] | None]
"""x, y, and y's interval."""


@dataclass(frozen=True)
class Dot:
    x: float
    y: float
    ends: Sequence[float]
    title: str


@dataclass(frozen=True)
class Chart:
    title: str
    x_title: str
    x_ticks: Sequence[tuple[float, str]]
    y_ticks: Sequence[tuple[float, str]]
    lines: dict[int, list[Dot]]
    """By the run's number."""
    dotted: bool


def charts(summaries: Sequence[Summary]) -> Iterator[Chart]:
    named = {number: s for number, s in enumerate(summaries) if s["accuracy_by_round"] and s["regions"]}
    if not named:
        return

    def along(xs: Callable[[Summary], Sequence[float]]) -> dict[int, list[Point]]:
        return {
            number: list(zip(xs(s), s["accuracy_by_round"], s["accuracy_by_round_interval"], strict=True))
            for number, s in named.items()
        }

    yield _chart("Accuracy by round", "round", along(lambda s: range(len(s["accuracy_by_round"]))), spread=True)
    yield _chart("Accuracy against cost", "model calls a region", along(lambda s: s["calls_per_region_by_round"]))
    curves: dict[int, list[Point]] = {
        number: [(100 * point["coverage"], point["precision"], None) for point in s["precision_by_coverage"]]
        for number, s in named.items()
    }
    yield _chart("Precision against coverage", "% of regions, most confident first", curves, dotted=False)


def _chart(
    title: str, x_title: str, series: dict[int, list[Point]], dotted: bool = True, spread: bool = False
) -> Chart:
    """`spread` sets the runs a little apart, so that their intervals do not hide each other."""
    points = [point for line in series.values() for point in line]
    heights = [100 * y for _, value, ends in points for y in (value, *(ends or ()))]
    x_ticks, y_ticks = _ticks(0, max(x for x, _, _ in points)), _ticks(min(min(heights), 99), max(heights))

    def across(x: float) -> float:
        return round(LEFT + 10 + (RIGHT - LEFT - 20) * x / x_ticks[-1], 1)

    def up(percent: float) -> float:
        return round(BOTTOM - (BOTTOM - TOP) * (percent - y_ticks[0]) / (y_ticks[-1] - y_ticks[0]), 1)

    lines = {}
    for place, (number, line) in enumerate(series.items()):
        shift = spread * min(5, 18 / len(series)) * (place - (len(series) - 1) / 2)
        lines[number] = [
            Dot(across(x) + shift, up(100 * y), [up(100 * end) for end in ends or ()], f"{y:.1%} at {x:.3g}")
            for x, y, ends in line
        ]
    x_marks, y_marks = [(across(x), str(x)) for x in x_ticks], [(up(y), f"{y}%") for y in y_ticks]
    return Chart(title, x_title, x_marks, y_marks, lines, dotted)


def _ticks(low: float, high: float) -> range:
    """Round whole numbers that span the two, in about five steps."""
    step = next(unit * 10**power for power in range(12) for unit in (1, 2, 5) if high - low <= 5 * unit * 10**power)
    first = math.floor(low / step)
    return range(first * step, max(math.ceil(round(high / step, 9)), first + 1) * step + 1, step)
