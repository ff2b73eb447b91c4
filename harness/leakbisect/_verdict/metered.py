"""One meter of one process: the facts that its shape is judged on, and the signal that comes of them."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from .._model.meters import (
    BUFFERED,
    BUFFERED_OUTSIDE,
    CLOCK,
    FREE_HEAP,
    GARBAGE,
    LIVE_HEAP,
    RESIDENT,
    UNTOUCHED,
    Column,
    Meter,
    Unit,
)
from .._model.series import Track
from . import thresholds as t
from .expiry import Expiry, expiry
from .phases import Phases
from .trend import Trend, interpolate, trend

State = Literal["quiet", "stopped", "fading", "drifting", "garbage", "filling", "unclear", "leaking"]


@dataclass(frozen=True)
class Signal:
    process: str
    meter: Meter
    state: State
    trend: Trend
    at_rest: bool
    """Quiet beyond doubt, so that the probe may stop early."""
    sensitivity: float
    """The slowest growth that this signal would have shown."""
    detection_limit: float | None
    """The slowest leak that it rules out; None where another signal of the process speaks for it."""
    trough_limit: float
    """The same, from its lowest readings alone. Those are to be trusted only in a run that was not cut short."""
    headroom: float
    """For growth inside reserved address space, what is left of it."""
    garbage: int
    """For the resident size, the most garbage that a sample found."""
    rate: float
    """That of the phase that it has settled into."""
    started_at: float | None
    """Where a leak began, if not with the run."""


def known_readings(xs: Sequence[float], readings: Sequence[int | None]) -> tuple[list[float], list[int]] | None:
    """The positions and the readings that there are, if they span enough of the run to be judged."""
    known = [(x, y) for x, y in zip(xs, readings, strict=True) if y is not None]
    if not known or known[-1][0] < t.LATE_SHARE * xs[-1] or known[0][0] > t.EARLY_SHARE * xs[-1]:
        return None
    return [x for x, _ in known], [y for _, y in known]


@dataclass(frozen=True)
class Metered:
    """One meter of one process."""

    track: Track
    meter: Meter
    xs: Sequence[float]
    seconds: Sequence[float]
    unit: Unit
    trend: Trend
    phases: Phases
    counters: Signal | None
    """The same process's live heap."""
    weighing_error: float = 0
    """As a share of what its buffers hold."""

    def too_slow(self, span: float) -> float:
        """The gain over `span` that is not growth. A million cheap steps must not add that up to megabytes."""
        return min(self.meter.smallest_rate[self.unit] * span, self.meter.smallest_leak)

    @property
    def invisible(self) -> float:
        """The gain that the meter cannot tell from none."""
        return max(self.meter.resolution, self.too_slow(self.trend.span))

    @property
    def margin(self) -> float:
        return max(self.trend.noise + self.meter.resolution, self.invisible)

    @property
    def garbage(self) -> int:
        return max(self.track.amounts(GARBAGE)) if self.meter == RESIDENT else 0

    @property
    def buffered_gain(self) -> float:
        """What its buffers gained in the last half of the run."""
        columns = {LIVE_HEAP: [BUFFERED], RESIDENT: [BUFFERED, BUFFERED_OUTSIDE]}.get(self.meter, [])
        held = (self.track.amounts(column) for column in columns if column in self.track.columns)
        return sum(sizes[-1] - interpolate(self.xs[-1] / 2, self.xs, sizes) for sizes in held)

    @property
    def gain_of_heap_space(self) -> float:
        """Of what the allocators have taken from the system, in use or not."""
        pairs = zip(self.track.readings(LIVE_HEAP), self.track.readings(FREE_HEAP), strict=True)
        known = known_readings(self.xs, [None if used is None or free is None else used + free for used, free in pairs])
        found = known and trend(*known)
        return found.gain if found else 0

    @property
    def reserved_space(self) -> int | None:
        """The size of the address space, if pages were only being touched in what was already there."""
        if self.meter.reserved_in not in self.track.columns:
            return None
        used, reserved = self.track.amounts(self.meter), self.track.amounts(self.meter.reserved_in)
        start = next(index for index, x in enumerate(self.xs) if x >= t.WARM_UP_SHARE * self.xs[-1])
        was_there = reserved[-1] - min(reserved[start:]) < t.RESERVED_SHARE * (used[-1] - min(used[start:]))
        return reserved[-1] if was_there else None

    @property
    def gain_beside_allocations(self) -> float | None:
        """Of the resident size, without the pages that large allocations took up. None where that was not measured."""
        used, untouched = self.track.readings(self.meter), self.track.readings(UNTOUCHED)
        promised = [None if a is None or b is None else a + b for a, b in zip(used, untouched, strict=True)]
        known = known_readings(self.xs, promised) if self.meter == RESIDENT else None
        found = known and trend(*known)
        return found.gain if found else None

    def speed_up(self, start: float) -> float:
        """The share of the steps since `start` that is owed to their coming faster than before."""
        seconds = self.seconds[bisect_left(self.xs, start)]
        return 1 - start / seconds * (self.seconds[-1] - seconds) / (self.xs[-1] - start) if seconds else 0

    @cached_property
    def expiry(self) -> Expiry | None:
        """How well a store whose entries expire explains what came after a knee."""
        if self.meter not in (LIVE_HEAP, RESIDENT) or (full_at := self.phases.knee_at) is None:
            return None
        clock = dict(zip(self.xs, self.track.amounts(CLOCK), strict=True))
        times = [clock[x] for x in self.phases.xs]
        return expiry(self.phases.xs, times, self.phases.ys, full_at, self.meter == RESIDENT) if times[-1] else None

    @property
    def is_a_few_pieces(self) -> bool:
        """An allocator takes one more piece at a record peak or when a table moves, and a few can line up by chance."""
        if self.meter != RESIDENT or not self.counters or self.counters.state == "leaking":
            return False
        in_jumps = self.phases.tallest_rises(t.FEWEST_RESIDENT_STAIRS - 1)
        return t.PIECES_SHARE * self.trend.gain <= in_jumps and self.trend.gain <= t.LARGEST_SETTLING

    def may_be_chance(self, found: Trend) -> bool:
        return self.meter.resource.in_bytes and found.gain <= t.NEAR_THE_NOISE * found.noise and not found.climbing

    def is_enough(self, found: Trend) -> bool:
        is_large = found.gain >= self.meter.smallest_leak and not self.may_be_chance(found)
        return found.steady and is_large and not self.is_a_few_pieces

    def last(self, column: Column) -> int:
        return self.track.readings(column)[-1] or 0
