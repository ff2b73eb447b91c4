"""Where a program changes its ways, and what it settles into.

A trend takes the first eighth of a run for warm-up. A program may load for half of it, or leak only at checkpoints, so
here the floor is searched for the last such change, and what follows is judged on its own.
"""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from heapq import nlargest
from itertools import groupby, pairwise
from statistics import median
from typing import NamedTuple

from . import thresholds as t
from .trend import Trend, floor_of, interpolate, trend


class Stair(NamedTuple):
    """A stretch of growth between two pauses, by the indexes of its samples."""

    foot: int
    top: int


class Stairs(NamedTuple):
    number: int
    rate: float
    """In the long run, pauses included."""
    pause_share: float


class Phase(NamedTuple):
    """The run from a change of behaviour to its end."""

    start: float
    trend: Trend


@dataclass(frozen=True)
class Phases:
    xs: Sequence[float]
    ys: Sequence[float]
    noise: float
    """Fluctuation alone gives a floor stairs and quiet stretches of this size."""
    lowest_stair: float

    @cached_property
    def _floor(self) -> list[float]:
        return floor_of(self.ys)

    @property
    def _end(self) -> int:
        """The final sample has no later one to vouch for it."""
        return len(self.xs) - 2

    @property
    def _length(self) -> float:
        return self.xs[self._end]

    def _height(self, x: float) -> float:
        return interpolate(x, self.xs, self._floor)

    def _rate(self, start: float, end: float) -> float:
        return (self._height(end) - self._height(start)) / (end - start) if end > start else 0

    def _rates(self, start: float, end: float, parts: int) -> list[float]:
        return [self._rate(a, b) for a, b in pairwise(start + (end - start) * i / parts for i in range(parts + 1))]

    def _phase(self, first: int) -> Phase | None:
        start = self.xs[first]
        if self._length - start < t.SHORTEST_PHASE * self._length:
            return None
        found = trend([x - start for x in self.xs[first:]], self.ys[first:])
        return Phase(start, found) if found else None

    def _size(self, stair: Stair) -> float:
        return self._floor[stair.top] - self._floor[stair.foot]

    @cached_property
    def _present_rate(self) -> float:
        return self._rate((1 - t.SHORTEST_PHASE) * self._length, self._length) or self._rate(
            self._length / 2, self._length
        )

    @cached_property
    def _stairs(self) -> list[Stair]:
        """The last ones that are alike. Far smaller rises between them are passed over."""
        xs, floor, rate = self.xs, self._floor, self._rate(self._length / 2, self._length)

        def rises(i: int) -> bool:
            return floor[i] - floor[i - 1] > t.STAIR_SHARE * rate * (xs[i] - xs[i - 1])

        runs = [list(run) for is_rising, run in groupby(range(1, self._end + 1), rises) if is_rising]
        stairs = [Stair(run[0] - 1, run[-1]) for run in runs]
        tallest = max((self._size(stair) for stair in stairs if xs[stair.top] > self._length / 2), default=0)
        alike: list[Stair] = []
        for stair in reversed(stairs):
            if self._size(stair) > t.STAIRS_ALIKE * tallest:
                break
            if self._size(stair) >= tallest / t.STAIRS_ALIKE:
                alike.insert(0, stair)
        return alike

    def _rate_along(self, first: Stair, last: Stair) -> float:
        """From foot to foot, so that a stair that is still rising does not count. Each began between two samples."""
        xs = self.xs
        distance = (xs[last.foot] + xs[last.foot + 1] - xs[first.foot] - xs[first.foot + 1]) / 2
        return (self._floor[last.foot] - self._floor[first.foot]) / distance

    @cached_property
    def _flight(self) -> list[Stair]:
        """The alike stairs, if there are enough. The run's own start is none of them."""
        stairs = [stair for stair in self._stairs if self.xs[stair.foot] > t.START_SHARE * self._length]
        are_tall = all(self._size(stair) >= max(self.noise, self.lowest_stair) for stair in stairs)
        return stairs if len(stairs) >= t.FEWEST_STAIRS and are_tall else []

    @property
    def _lateness(self) -> float:
        """The pause since the last stair, as a multiple of the longest between two."""
        xs, stairs = self.xs, self._flight
        longest = max(xs[after.foot + 1] - xs[before.top] for before, after in pairwise(stairs))
        return (self._length - xs[stairs[-1].top]) / longest

    @property
    def rest_after_stairs(self) -> tuple[float, float] | None:
        """The length of the pause since stairs ended for good, and the gain in it."""
        if not self._flight or self._lateness < t.ENDED:
            return None
        top = self._flight[-1].top
        return self.xs[-1] - self.xs[top], self._floor[-1] - self._floor[top]

    @cached_property
    def stairs(self) -> Stairs | None:
        """Growth that comes again and again, no more slowly than at first, and whose next stair is not overdue."""
        stairs = self._flight
        if not stairs or self._lateness > t.OVERDUE or self.xs[stairs[0].foot] > (1 - t.SHORTEST_PHASE) * self._length:
            return None
        middle = stairs[len(stairs) // 2]
        if self._rate_along(middle, stairs[-1]) < t.KEPT_RATE * self._rate_along(stairs[0], middle):
            return None
        paused = sum(self.xs[after.foot] - self.xs[before.top] for before, after in pairwise(stairs))
        length = self.xs[stairs[-1].foot] - self.xs[stairs[0].foot]
        rate = self._rate_along(stairs[0], stairs[-1])
        return Stairs(len(stairs), rate, paused / length)

    @cached_property
    def _onset(self) -> int | None:
        """The end of the last stretch that was quiet for longer than the present growth ever is."""
        xs, floor, rate = self.xs, self._floor, self._present_rate
        recent = [stair for stair in self._stairs if xs[stair.top] > self._length / 2]
        pauses = [xs[after.foot + 1] - xs[before.top] for before, after in pairwise(recent)]
        # A pause that is shorter than the late samples are apart would not show among them.
        apart = self._length / 2 / max(self._end - bisect_right(xs, self._length / 2), 1)
        patience = t.ONSET_PAUSES * max([apart, *pauses])
        # Going back, this score climbs while the floor grows at over half the rate, and falls through a quiet stretch.
        scores = [floor[self._end] - low - rate / 2 * (self._length - x) for x, low in zip(xs, floor, strict=True)]
        best = recent[0].foot if pauses else self._end
        for index in range(best, -1, -1):
            if scores[index] > scores[best]:
                best = index
            elif scores[best] - scores[index] > max(rate / 2 * patience, self.noise) > 0:
                return best
        return None

    @property
    def started_at(self) -> float | None:
        """Where the present growth began, if not with the run."""
        if self._onset is None:
            return None
        stairs = self._stairs if self.stairs else []
        gaps = [self.xs[after.foot] - self.xs[before.foot] for before, after in pairwise(stairs)]
        # The wait for the first checkpoint is no later a start than the wait for any other.
        return None if gaps and self.xs[self._onset] < t.ONSET_PAUSES * max(gaps) else self.xs[self._onset]

    @cached_property
    def after_quiet(self) -> Phase | None:
        return None if self._onset is None else self._phase(self._onset)

    @cached_property
    def _knee(self) -> int | None:
        """Where fast growth gave way at once to far slower growth, or none. Growth that slows by degrees has none."""
        overall = self._rate(0, self._length)
        knee = max(range(self._end), key=lambda index: self._floor[index] - overall * self.xs[index])
        x = self.xs[knee]
        reach = min(t.KNEE_REACH * self._length, x / 2)
        is_abrupt = self._rate(x - reach, x) > t.ABRUPT * self._rate(x, x + reach)
        return knee if is_abrupt and x >= t.WARM_UP_SHARE * self._length else None

    @property
    def knee_at(self) -> float | None:
        return None if self._knee is None else self.xs[self._knee]

    @cached_property
    def after_knee(self) -> Phase | None:
        # The sample at the knee may lie just before the last of the fast growth.
        return None if self._knee is None else self._phase(self._knee + 1)

    def tallest_rises(self, number: int) -> float:
        """What so many of the rises between two samples add up to, in the last half of the run."""
        half = max(bisect_right(self.xs, self._length / 2) - 1, 0)
        rises = [high - low for low, high in pairwise(self._floor[half : self._end + 1])]
        return sum(nlargest(min(number, int(t.JUMPS_SHARE * len(rises))), rises))

    def is_straight(self, phase: Phase) -> bool:
        rates = self._rates(phase.start, self._length, t.STRAIGHT_PARTS)
        return min(rates) >= t.STRAIGHT_SHARE * max(rates) > 0

    def wobble(self, phase: Phase, share: float = t.WOBBLE_SHARE) -> float | None:
        """The rate since a store that filled evenly became full, if that is only this share of its filling."""
        early, late = self._rates(0, phase.start, 2)
        rate = self._rate(phase.start, self._length)
        has_filled_evenly = min(early, late) >= t.EVEN_SHARE * max(early, late)
        return rate if has_filled_evenly and rate <= share * late else None

    def is_within_wobble(self, phase: Phase) -> bool:
        """Whether a store filled evenly before it, and would hold this much more if the program ran a little faster."""
        full = self.after_knee
        if full is None or self.wobble(full) is None:
            return False
        return phase.trend.total <= t.WOBBLE_SHARE * (self._height(full.start) - self._floor[0])

    @property
    def dying_rate(self) -> float | None:
        """The latest rate, if growth fell by a good share in every part of the last half, right up to the end."""
        rates = self._rates(self._length / 2, self._length, t.STRAIGHT_PARTS)
        return rates[-1] if all(0 < after <= t.DYING_SHARE * before for before, after in pairwise(rates)) else None

    def trough_margin(self, invisible: float) -> float:
        """The gain in the last half that the lowest readings rule out, however tall the teeth between them.

        A rare dip leaves those uneven, and then the usual level may rule out more. A leak would lift both.
        """
        parts = t.STRAIGHT_PARTS
        by_part = groupby(range(len(self.xs)), lambda i: min(int(parts * self.xs[i] / self.xs[-1]), parts - 1))
        first, *later = (sorted(self.ys[i] for i in indexes) for _, indexes in by_part)
        lows, levels = [part[0] for part in later], [median(part) for part in later]
        if len(lows) < parts - 1 or all(b - a > invisible for a, b in pairwise(lows)):
            return float("inf")
        margins = [t.NOISE_FACTOR * (max(lows) - min(lows)), abs(lows[-1] - first[0])]
        if min(map(len, later)) >= t.FEWEST_FOR_A_LEVEL:
            # Levels that agree by chance prove no more than the scatter around them allows.
            scatter = max(median(abs(y - level) for y in part) for part, level in zip(later, levels, strict=True))
            margins.append(t.NOISE_FACTOR * (max(levels) - min(levels) + scatter))
        return max(invisible, min(margins))
