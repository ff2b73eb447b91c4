"""The verdict on one life of a process: that of the usual rule, less what cannot be known from outside."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from statistics import linear_regression, median

from ..._model.meters import LIVE_HEAP, MEMORY, METERS, RESIDENT, Meter
from ..._model.remark import Remark, remark
from ..._model.series import Ending, Series
from ..._model.vantage import Vantage
from ..._model.verdict import Verdict
from ..burden import Criteria
from ..clause import Rule
from ..endings import EndedRun
from ..rule import judge
from ..thresholds import WARM_UP_SHARE
from ..trend import interpolate
from . import thresholds as t
from .cleaning import condensed, from_zero, without_dips, without_exit
from .cycles import cycle_in, without_cycle

_ALONE = Criteria(is_program=True)


@dataclass(frozen=True)
class _Sighting:
    run: EndedRun
    vantage: Vantage

    @property
    def verdict(self) -> Verdict:
        return self.run.verdict

    @cached_property
    def curve(self) -> tuple[Sequence[float], Sequence[float]]:
        """The resident size of the process that the verdict names, or else of them all."""
        series = self.run.series
        for track in series.processes:
            if track.label == self.verdict.process and track.end == len(series.steps):
                pairs = zip(series.positions[track.first :], track.readings(RESIDENT), strict=True)
                if known := [(x, y) for x, y in pairs if y is not None]:
                    return [x for x, _ in known], [y for _, y in known]
        return series.positions, series.total(RESIDENT)

    @property
    def is_resident_leak(self) -> bool:
        """Where the live heap leaks too, there is nothing to doubt."""
        is_counted = any(s.meter == LIVE_HEAP and s.state == "leaking" for s in self.run.signals)
        return self.verdict.kind == "leak" and self.verdict.resource == MEMORY and not is_counted

    @property
    def start(self) -> float:
        return max(self.verdict.started_at or 0, WARM_UP_SHARE * self.verdict.horizon)

    def levels(self, parts: int) -> list[float]:
        """At even distances, from the start of the growth on."""
        length = self.verdict.horizon - self.start
        return [interpolate(self.start + length * part / parts, *self.curve) for part in range(parts + 1)]

    def slope(self, first: float, last: float) -> tuple[float, float] | None:
        """With its standard error, between two shares of the growth's length."""
        (xs, ys), length = self.curve, self.verdict.horizon - self.start
        part = slice(bisect_left(xs, self.start + first * length), bisect_left(xs, self.start + last * length) + 1)
        xs, ys = xs[part], ys[part]
        if len(set(xs)) <= 3:
            return None
        slope, intercept = linear_regression(xs, ys)
        misfit = sum((y - slope * x - intercept) ** 2 for x, y in zip(xs, ys, strict=True)) / (len(xs) - 2)
        middle = sum(xs) / len(xs)
        return slope, (misfit / sum((x - middle) ** 2 for x in xs)) ** 0.5


OUTSIDE_DOUBT: Rule[_Sighting, Verdict] = Rule()


@OUTSIDE_DOUBT.clause("too short")
def _too_short(seen: _Sighting) -> Verdict | None:
    """Anything looks steady, or flat, for a moment."""
    verdict = seen.verdict
    is_brief = verdict.unit == "second" and verdict.horizon < t.SHORTEST_LIFE and seen.run.ending != "exhausted"
    if verdict.kind == "untestable" or not (is_brief or verdict.rate is None):
        return None
    return seen.run.blank("inconclusive", remark("too little seen"))


@OUTSIDE_DOUBT.clause("wanders")
def _wanders(seen: _Sighting) -> Verdict | None:
    """A level that follows the load goes up and down, and may have gone up for most of the series by chance."""
    if not seen.is_resident_leak:
        return None
    levels = seen.levels(t.WANDER_PARTS)
    falls = [before - after for before, after in pairwise(levels) if after < before]
    # A walk's rises are as large as its falls. A rare large fall is a free, which the floor has allowed for.
    by_chance = (2 * len(falls)) ** 0.5 * median(falls) if len(falls) > 2 else 0
    return seen.verdict.doubted(remark("wanders")) if levels[-1] - levels[0] < t.WANDER_FACTOR * by_chance else None


@OUTSIDE_DOUBT.clause("slowing")
def _slowing(seen: _Sighting) -> Verdict | None:
    """A cache that is far from full, or was first seen late in its life, keeps most of its rate for a while."""
    if not seen.is_resident_leak or seen.run.ending == "exhausted":
        return None
    early, middle, late = (seen.slope(*part) for part in pairwise((1 / 7, 3 / 7, 5 / 7, 1)))
    if not (early and middle and late and early[0] > middle[0] > late[0]):
        return None
    # A warm-up that has died away leaves the last two alike.
    is_lasting = middle[0] - late[0] > (early[0] - middle[0]) / 3
    is_slower = late[0] + t.SLOWING_IN_ERRORS * (early[1] ** 2 + late[1] ** 2) ** 0.5 < t.SLOWING_SHARE * early[0]
    return seen.verdict.doubted(remark("slowing")) if is_slower and is_lasting else None


@OUTSIDE_DOUBT.clause("back to an earlier level")
def _back_to_an_earlier_level(seen: _Sighting) -> Verdict | None:
    """Late growth that only regains what was given back may be the upswing of a cycle."""
    (xs, ys), start = seen.curve, seen.verdict.started_at
    if not (seen.is_resident_leak and start):
        return None
    before = sorted(y for x, y in zip(xs, ys, strict=True) if x <= start)
    foot, top = seen.levels(1)
    is_regained = before and before[int((1 - t.LOW_QUANTILE / 2) * len(before))] - foot > t.REGAINED_SHARE * (
        top - foot
    )
    return seen.verdict.doubted(remark("back to an earlier level")) if is_regained else None


@OUTSIDE_DOUBT.clause("a glimpse")
def _a_glimpse(seen: _Sighting) -> Verdict | None:
    """The process is far older than the series, and far too small to have grown like this for long."""
    verdict, age = seen.verdict, seen.vantage.age or 0
    if not (seen.is_resident_leak and verdict.horizon < min(t.GLIMPSE_SHARE * age, t.LONGEST_GLIMPSE)):
        return None
    is_recent = verdict.unit == "second" and (verdict.rate or 0) * age > t.OUTGROWN * seen.curve[1][-1]
    return verdict.doubted(remark("a glimpse", age=age, needed=t.LONGEST_GLIMPSE)) if is_recent else None


@OUTSIDE_DOUBT.clause("too coarse")
def _too_coarse(seen: _Sighting) -> Verdict | None:
    """A clean verdict is worth only as much as its detection limit."""
    verdict, size = seen.verdict, median(seen.run.series.total(RESIDENT))
    hidden = (verdict.detection_limit or 0) * verdict.horizon / 2
    is_coarse = verdict.is_clean and not verdict.cause and hidden > max(t.COARSE_SHARE * size, t.COARSE_SIZE)
    return verdict.doubted(remark("swings too much")) if is_coarse else None


def _concluded(seen: _Sighting) -> Verdict:
    if decision := OUTSIDE_DOUBT.apply(seen):
        return replace(decision[1], clause=decision[0])
    is_unexplained = seen.verdict.kind == "inconclusive" and not seen.verdict.reason
    return replace(seen.verdict, reason=remark("not steadily")) if is_unexplained else seen.verdict


def _meters(series: Series, rounding: float) -> list[Meter]:
    """A step of the rounding is no growth, and nor is a sliver of a large process."""
    sizes = [size for track in series.processes for size in track.amounts(RESIDENT)]
    smallest = max(RESIDENT.smallest_leak, t.SMALLEST_SHARE * median(sizes or [0]), t.FEWEST_ROUNDING_STEPS * rounding)
    coarse = replace(RESIDENT, resolution=max(RESIDENT.resolution, rounding), smallest_leak=smallest)
    return [coarse if meter == RESIDENT else meter for meter in METERS]


def judge_life(series: Series, vantage: Vantage, ending: Ending = "budget", failure: Remark | None = None) -> Verdict:
    """`series` holds resident sizes. Positions in the verdict count from its first sample."""
    series = from_zero(without_dips(without_exit(series)))
    cycle = cycle_in(series) if series.steps else None
    series = condensed(without_cycle(series, cycle) if cycle else series)
    meters = _meters(series, vantage.rounding)
    verdict = judge(series, ending, failure, _ALONE, meters, lambda run, _: _concluded(_Sighting(run, vantage)))
    if cycle:
        return replace(verdict, reason=remark("cycle", verdict.reason, days=cycle.period / t.DAY))
    return verdict
