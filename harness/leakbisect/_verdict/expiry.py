"""A store whose entries expire holds what the steps of its last so many seconds added, and so follows their speed.

That speed changes with the machine's load, and rises as samples grow rarer. A workload with steps records it, so the
store's size can be predicted and compared with what was read.
"""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate
from statistics import linear_regression, median
from typing import NamedTuple

from . import thresholds as t
from .trend import interpolate


class Expiry(NamedTuple):
    """Of the readings since the first entry expired. Each range is from the least to the greatest, in bytes."""

    span: float
    size: float
    """Of the store, at its fullest."""
    swing: float
    """The range of the readings."""
    misfit: float
    """Their range around the prediction."""
    bend: float
    """Their range around a straight line, which is what a leak beside a store of fixed size would draw."""
    beside: float
    """How much they gained on the prediction, along a straight line."""
    misfit_beside: float
    """Their range around the prediction with that line added."""


def _range(values: Sequence[float]) -> float:
    return max(values) - min(values)


def _line(xs: Sequence[float], ys: Sequence[float]) -> tuple[float, float]:
    """The gain along the best straight line, and the range around it."""
    slope = linear_regression(xs, ys).slope
    return slope * (xs[-1] - xs[0]), _range([y - slope * x for x, y in zip(xs, ys, strict=True)])


def expiry(
    steps: Sequence[float], clock: Sequence[float], sizes: Sequence[float], full_at: float, keeps_its_peak: bool
) -> Expiry | None:
    """The best such prediction, for a store that filled until about step `full_at`. None where there is none."""
    early, late = (share * full_at for share in t.FILLING_SHARES)
    per_step = (interpolate(late, steps, sizes) - interpolate(early, steps, sizes)) / (late - early)
    if per_step <= 0:
        return None
    empty = interpolate(early, steps, sizes) - per_step * early
    # Each reading says how old the oldest entry is. One that keeps its peak says so only as it rises.
    ages = [
        clock[i] - interpolate(steps[i] - (sizes[i] - empty) / per_step, steps, clock)
        for i in range(bisect_right(steps, full_at), len(steps))
        if sizes[i] > sizes[i - 1] or not keeps_its_peak
    ]
    if not ages:
        return None
    lifetime = median(ages)
    held = [
        per_step * (step - interpolate(now - lifetime, clock, steps)) for step, now in zip(steps, clock, strict=True)
    ]
    first = bisect_right(clock, clock[0] + lifetime)
    xs, ys, predicted = steps[first:], sizes[first:], [*accumulate(held, max)] if keeps_its_peak else held
    if len(set(xs)) < t.FEWEST_SAMPLES or xs[-1] - xs[0] < t.SHORTEST_PHASE * xs[-1]:
        return None
    rest = [y - size for y, size in zip(ys, predicted[first:], strict=True)]
    return Expiry(xs[-1] - xs[0], max(held), _range(ys), _range(rest), _line(xs, ys)[1], *_line(xs, rest))
