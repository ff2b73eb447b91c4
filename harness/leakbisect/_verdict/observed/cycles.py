"""Memory that follows the traffic of the day or the week. Taken off, it neither passes for a leak nor hides one."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

from ..._model.meters import RESIDENT
from ..._model.series import Series
from ..trend import interpolate
from . import thresholds as t
from .cleaning import with_readings


class Cycle(NamedTuple):
    period: float
    phases: Sequence[float]
    heights: Sequence[float]
    """Above its lowest, at each of the phases."""

    def at(self, x: float) -> float:
        return interpolate(x % self.period, self.phases, self.heights)

    def unevenness(self, length: float) -> float:
        """The rise in half of a series that days of different heights may leave. It evens out over many."""
        return t.UNEVEN_CYCLES * max(self.heights) * t.DAY / length


def _scatter(ys: Sequence[float]) -> float:
    middle = median(ys)
    return sorted(abs(y - middle) for y in ys)[int(t.SCATTER_QUANTILE * len(ys))]


def _off_the_line(xs: Sequence[float], ys: Sequence[float], period: float) -> list[float]:
    """The slope is read from each sample to the one a period later, which no cycle tilts."""
    gains = [interpolate(x + period, xs, ys) - y for x, y in zip(xs, ys, strict=True) if x + period <= xs[-1]]
    slope = median(gains) / period
    return [y - slope * x for x, y in zip(xs, ys, strict=True)]


def _shape(xs: Sequence[float], levels: Sequence[float], period: float) -> Cycle:
    parts: dict[int, list[tuple[float, float]]] = defaultdict(list)
    width = max(t.DAY / t.PARTS_OF_A_DAY, t.FEWEST_IN_A_PART * period / len(xs))
    for x, level in zip(xs, levels, strict=True):
        parts[int(x % period / width)].append((x % period, level))
    points = [(median(x for x, _ in parts[i]), median(level for _, level in parts[i])) for i in sorted(parts)]
    points = [(points[-1][0] - period, points[-1][1]), *points, (points[0][0] + period, points[0][1])]
    lowest = min(level for _, level in points)
    return Cycle(period, [x for x, _ in points], [level - lowest for _, level in points])


def cycle_in(series: Series) -> Cycle | None:
    """The week, if it explains much that the day does not."""
    xs, ys = series.positions, series.total(RESIDENT)
    best, left = None, float("inf")
    for period in t.CYCLES if series.unit == "second" and len(series.processes) == 1 else ():
        if not t.FEWEST_CYCLES <= xs[-1] / period <= len(xs) / t.FEWEST_IN_A_CYCLE:
            break
        levels = _off_the_line(xs, ys, period)
        cycle = _shape(xs, levels, period)
        scatter = _scatter([level - cycle.at(x) for x, level in zip(xs, levels, strict=True)])
        is_tall = max(cycle.heights) >= t.SMALLEST_CYCLE * median(ys)
        if is_tall and scatter < t.LEFT_BY_A_CYCLE * min(left, _scatter(levels)):
            best, left = cycle, scatter
    return best


def without_cycle(series: Series, cycle: Cycle) -> Series:
    return with_readings(series, RESIDENT, RESIDENT, lambda x, size: size - cycle.at(x))
