"""What a series from outside leaves in doubt. The usual rule would have a live heap to go by."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from heapq import nlargest
from itertools import pairwise
from statistics import linear_regression, median
from typing import Any, NamedTuple

from ..._model.meters import LIVE_HEAP, MEMORY, RESIDENT
from ..._model.remark import remark
from ..._model.vantage import Vantage
from ..._model.verdict import Verdict
from ..clause import Rule
from ..clauses import assess
from ..endings import EndedRun
from ..thresholds import WARM_UP_SHARE
from ..trend import floor_of, interpolate
from . import thresholds as t


class _Slope(NamedTuple):
    rate: float
    error: float


@dataclass(frozen=True)
class OutsideView:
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

    def _slope(self, first: float, last: float) -> _Slope | None:
        """With its standard error, between two shares of the growth's length."""
        (xs, ys), length = self.curve, self.verdict.horizon - self.start
        part = slice(bisect_left(xs, self.start + first * length), bisect_left(xs, self.start + last * length) + 1)
        xs, ys = xs[part], ys[part]
        if len(set(xs)) <= 3:
            return None
        slope, intercept = linear_regression(xs, ys)
        misfit = sum((y - slope * x - intercept) ** 2 for x, y in zip(xs, ys, strict=True)) / (len(xs) - 2)
        middle = sum(xs) / len(xs)
        return _Slope(slope, (misfit / sum((x - middle) ** 2 for x in xs)) ** 0.5)

    @cached_property
    def slopes(self) -> list[_Slope]:
        """In the last three quarters of the growth. None of them if one has too few samples."""
        found = [self._slope(*part) for part in pairwise((1 / 7, 3 / 7, 5 / 7, 1))]
        return [slope for slope in found if slope] if all(found) else []

    def with_unclear_as(self, **changes: Any) -> Verdict:
        """The verdict if the resident growth that it could not place were of another kind."""
        own = (self.verdict.process, RESIDENT, "unclear")
        signals = [replace(s, **changes) if (s.process, s.meter, s.state) == own else s for s in self.run.signals]
        return assess(self.run.series, signals)

    @property
    def is_uneven(self) -> bool:
        verdict = self.verdict
        return (
            verdict.clause == "uneven growth" and verdict.resource == MEMORY and not verdict.cause and bool(self.slopes)
        )


def past_a_warm_up(seen: OutsideView) -> OutsideView:
    """Nothing tells where set-up ends. One that fades by degrees has no knee, and the leak beside it seems to slow."""
    if not seen.is_uneven:
        return seen
    early, *last = seen.slopes
    slower, faster = sorted(slope.rate for slope in last)
    is_sure = all(slope.rate > t.SETTLED_IN_ERRORS * slope.error for slope in last)
    if not (is_sure and early.rate > faster and slower >= t.SETTLED_SHARE * faster):
        return seen
    verdict = seen.with_unclear_as(state="leaking", rate=last[-1].rate)
    return replace(seen, run=replace(seen.run, verdict=verdict))


OUTSIDE_DOUBT: Rule[OutsideView, Verdict] = Rule()


@OUTSIDE_DOUBT.clause("too short")
def _too_short(seen: OutsideView) -> Verdict | None:
    """Anything looks steady, or flat, for a moment."""
    verdict = seen.verdict
    is_brief = verdict.unit == "second" and verdict.horizon < t.SHORTEST_LIFE and seen.run.ending != "exhausted"
    if verdict.kind == "untestable" or not (is_brief or verdict.rate is None):
        return None
    return seen.run.blank("inconclusive", remark("too little seen"))


@OUTSIDE_DOUBT.clause("wanders")
def _wanders(seen: OutsideView) -> Verdict | None:
    """A level that follows the load goes up and down, and may have gone up for most of the series by chance."""
    if not seen.is_resident_leak:
        return None
    levels = seen.levels(t.WANDER_PARTS)
    falls = [before - after for before, after in pairwise(levels) if after < before]
    # A walk's rises are as large as its falls. A rare large fall is a free, which the floor has allowed for.
    by_chance = (2 * len(falls)) ** 0.5 * median(falls) if len(falls) > 2 else 0
    return seen.verdict.doubted(remark("wanders")) if levels[-1] - levels[0] < t.WANDER_FACTOR * by_chance else None


@OUTSIDE_DOUBT.clause("a few jumps")
def _a_few_jumps(seen: OutsideView) -> Verdict | None:
    """An allocator takes more at each record peak, and a few of those can line up by chance."""
    if not (seen.is_resident_leak and seen.slopes):
        return None
    floor = floor_of(seen.levels(t.WANDER_PARTS))
    in_jumps = sum(nlargest(t.FEW_JUMPS, (after - before for before, after in pairwise(floor))))
    return seen.verdict.doubted(remark("a few jumps")) if in_jumps > t.JUMPS_SHARE * (floor[-1] - floor[0]) else None


@OUTSIDE_DOUBT.clause("slowing")
def _slowing(seen: OutsideView) -> Verdict | None:
    """A cache that is far from full, or was first seen late in its life, keeps most of its rate for a while."""
    if not (seen.is_resident_leak and seen.slopes) or seen.run.ending == "exhausted":
        return None
    early, middle, late = seen.slopes
    lost, error = early.rate - late.rate, (early.error**2 + late.error**2) ** 0.5
    is_slower = lost > max((1 - t.SLOWING_SHARE) * early.rate, t.SLOWING_IN_ERRORS * error)
    # A warm-up that has died away leaves the last two alike.
    is_lasting = middle.rate - late.rate + error > t.LASTING_SHARE * lost and middle.rate < early.rate + error
    return seen.verdict.doubted(remark("slowing")) if is_slower and is_lasting else None


@OUTSIDE_DOUBT.clause("nearly level")
def _nearly_level(seen: OutsideView) -> Verdict | None:
    """A warm-up never quite ends. No leak is ruled out that is slower than the last of it."""
    verdict = seen.verdict
    if not seen.is_uneven:
        return None
    early, middle, late = seen.slopes
    dies_away = all(b.rate - b.error <= t.DYING_SHARE * max(a.rate, 0) for a, b in ((early, middle), (middle, late)))
    left = max(late.rate, 0) + t.SLOWING_IN_ERRORS * late.error
    overall = (verdict.grown or 0) / verdict.horizon
    if not dies_away or late.rate - late.error > t.LEVEL_SHARE * overall or left > t.UNSURE_SHARE * overall:
        return None
    found = seen.with_unclear_as(state="fading", detection_limit=max(verdict.detection_limit or 0, left))
    return found if found.is_clean else None


@OUTSIDE_DOUBT.clause("too little growth")
def _too_little_growth(seen: OutsideView) -> Verdict | None:
    """A live heap would tell whether a small but steady rise is an allocator's drift."""
    if not seen.verdict.is_clean or seen.verdict.cause:
        return None
    counted = {signal.process for signal in seen.run.signals if signal.meter == LIVE_HEAP}
    small = [
        s
        for s in seen.run.signals
        if s.meter == RESIDENT and s.state == "drifting" and s.process not in counted
        if s.trend.steady and s.trend.gain >= t.SMALLEST_TRICKLE
    ]
    found = assess(seen.run.series, [replace(s, state="unclear") if s in small else s for s in seen.run.signals])
    return found if small else None


@OUTSIDE_DOUBT.clause("back to an earlier level")
def _back_to_an_earlier_level(seen: OutsideView) -> Verdict | None:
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
def _a_glimpse(seen: OutsideView) -> Verdict | None:
    """The process is far older than the series, and far too small to have grown like this for long."""
    verdict, age = seen.verdict, seen.vantage.age or 0
    if not (seen.is_resident_leak and verdict.horizon < min(t.GLIMPSE_SHARE * age, t.LONGEST_GLIMPSE)):
        return None
    is_recent = verdict.unit == "second" and (verdict.rate or 0) * age > t.OUTGROWN * seen.curve[1][-1]
    return verdict.doubted(remark("a glimpse", age=age, needed=t.LONGEST_GLIMPSE)) if is_recent else None


@OUTSIDE_DOUBT.clause("too coarse")
def _too_coarse(seen: OutsideView) -> Verdict | None:
    """A clean verdict is worth only as much as its detection limit."""
    verdict, size = seen.verdict, median(seen.run.series.total(RESIDENT) or [0])
    hidden = (verdict.detection_limit or 0) * verdict.horizon / 2
    is_coarse = verdict.is_clean and not verdict.cause and hidden > max(t.COARSE_SHARE * size, t.COARSE_SIZE)
    return verdict.doubted(remark("swings too much")) if is_coarse else None
