"""Splits a series into signals, one for each meter of each process, and says what each of them does."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from .._model.meters import (
    CLOCK,
    GARBAGE,
    LIVE_HEAP,
    LOWEST_HEAP,
    METERS,
    RESIDENT,
    SHARED_MEMORY,
    UNTOUCHED,
    Column,
    Meter,
    Unit,
)
from .._model.series import NEW_CHILDREN, Series, Track
from . import thresholds as t
from .clause import Rule
from .expiry import Expiry, expiry
from .phases import Phases
from .trend import Trend, trend

State = Literal["quiet", "stopped", "fading", "drifting", "garbage", "filling", "unclear", "leaking"]
_WHOLE_TREE = -2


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


@dataclass(frozen=True)
class _Metered:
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
        known = _known(self.xs, promised) if self.meter == RESIDENT else None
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


class _Shape(NamedTuple):
    state: State
    margin: float
    """The gain in the last half that could have gone unnoticed."""
    headroom: float = 0
    rate: float | None = None
    """Where it is not the trend's."""


def _at_rest(m: _Metered, rest: float, gain: float) -> _Shape | None:
    if rest and gain <= max(t.RESTING_SHARE * m.meter.smallest_leak, m.too_slow(rest)):
        return _Shape("stopped", max(m.margin, gain) * m.trend.span / rest)
    return None


SIGNAL: Rule[_Metered, _Shape] = Rule()


@SIGNAL.clause("entries expire")
def _entries_expire(m: _Metered) -> _Shape | None:
    """It holds what the last so many seconds of steps added. A leak beside that would show in the misfit."""
    found = m.expiry
    if found is None or found.swing <= m.invisible or found.misfit > t.MISFIT_SHARE * found.swing:
        return None
    margin = max(t.NOISE_FACTOR * found.misfit, m.invisible) * m.trend.span / found.span
    return _Shape("unclear" if found.bend < t.BEND_SHARE * found.misfit else "fading", margin)


@SIGNAL.clause("growth beside entries that expire")
def _growth_beside_entries_that_expire(m: _Metered) -> _Shape | None:
    """Where the steps slow down such a store shrinks, and a leak beside it would seem to have stopped."""
    found = m.expiry
    if found is None or m.trend.steady or found.beside < m.meter.smallest_leak:
        return None
    follows_speed = found.misfit_beside <= t.MISFIT_SHARE * min(found.bend, found.beside)
    return _Shape("unclear", m.margin) if follows_speed else None


@SIGNAL.clause("within the noise")
def _within_the_noise(m: _Metered) -> _Shape | None:
    """Noise hides a gain, unless the floor climbs all along: a copy of what grows is noise as tall as the growth."""
    climbs = m.trend.creeping or (m.trend.climbing and m.trend.gain >= t.UNDER_NOISE_GAIN)
    return _Shape("quiet", m.margin) if m.trend.gain <= (m.invisible if climbs else m.margin) else None


@SIGNAL.clause("stopped")
def _stopped(m: _Metered) -> _Shape | None:
    """It came to rest after half-way. Only that rest vouches for it, so the margin is wider."""
    return _at_rest(m, m.trend.rest_span, m.trend.rest_gain)


@SIGNAL.clause("drift")
def _drift(m: _Metered) -> _Shape | None:
    """Growth that is small and uneven is an allocator's, and does not matter."""
    # So are steady small rises of the resident size, unless the counters are too noisy to vouch for that.
    may_be_early_leak = m.meter != RESIDENT or bool(m.counters and m.counters.sensitivity > m.trend.rate)
    # Descriptors and threads do not drift.
    is_added_to = m.trend.gain >= max(t.FEWEST_ADDED, m.trend.noise + 1) and m.trend.rises >= t.FEWEST_ADDITIONS
    matters = (m.trend.steady and may_be_early_leak) or (is_added_to and not m.meter.resource.in_bytes)
    if m.trend.gain < m.meter.smallest_leak and not matters:
        return _Shape("drifting", max(m.margin, m.trend.gain))
    return None


@SIGNAL.clause("garbage")
def _garbage(m: _Metered) -> _Shape | None:
    """Samples collect garbage and grow further apart, so its peak, and the resident size with it, rises like a leak."""
    allowance = t.GARBAGE_ALLOWANCE * m.garbage
    return _Shape("garbage", allowance) if m.trend.gain <= allowance else None


@SIGNAL.clause("shared mapping")
def _shared_mapping(m: _Metered) -> _Shape | None:
    """A shared mapping has a fixed size, however slowly it is filled."""
    return _Shape("filling", m.margin) if m.meter == SHARED_MEMORY and m.reserved_space is not None else None


@SIGNAL.clause("inside an allocation")
def _inside_an_allocation(m: _Metered) -> _Shape | None:
    """An array, as from np.zeros, is committed as it is written. It excuses the pages that it took, and no others."""
    beside, explained = m.gain_beside_allocations, m.counters.trend.gain if m.counters else 0
    if beside is None or m.trend.gain - beside < t.RESTING_SHARE * m.meter.smallest_leak:
        return None
    is_all = beside - explained <= max(m.margin, m.meter.smallest_leak)
    return _Shape("filling", m.margin, m.last(UNTOUCHED)) if is_all else None


@SIGNAL.clause("untouched allocation")
def _untouched_allocation(m: _Metered) -> _Shape | None:
    """Where the allocations could not be looked into, the sign of one is that the heap holds more than is resident."""
    if m.gain_beside_allocations is not None:
        return None
    untouched = m.last(LIVE_HEAP) - m.last(m.meter)
    return _Shape("filling", m.margin, untouched) if untouched > 0 and m.reserved_space is not None else None


@SIGNAL.clause("dying away")
def _dying_away(m: _Metered) -> _Shape | None:
    """A cache of random keys gets ever fewer new ones. No leak is ruled out that is slower than the last of that."""
    rate = m.phases.dying_rate
    return None if rate is None else _Shape("fading", m.margin + rate * m.trend.span)


@SIGNAL.clause("allocator settling")
def _allocator_settling(m: _Metered) -> _Shape | None:
    """The resident size follows the heap's highest peaks, and new records get rarer but never end."""
    if m.meter != RESIDENT or not m.counters:
        return None
    phases = filter(None, (m.phases.after_quiet, m.phases.after_knee))
    if m.trend.steady or m.phases.stairs or any(phase.trend.steady for phase in phases):
        return None
    is_small = m.trend.gain <= max(m.trend.swing, m.counters.trend.swing, t.SETTLED_SHARE * m.trend.total)
    return _Shape("fading", m.trend.gain) if is_small and m.trend.gain <= t.LARGEST_SETTLING else None


@SIGNAL.clause("other reserved space")
def _other_reserved_space(m: _Metered) -> _Shape | None:
    """It may be a buffer, or the pool of an allocator such as mimalloc with a leak inside."""
    reserved = m.reserved_space
    return None if reserved is None else _Shape("unclear", m.margin, reserved - m.last(m.meter))


@SIGNAL.clause("steady")
def _steady(m: _Metered) -> _Shape | None:
    """It keeps its rate as the run doubles, and has gained enough to be sure of."""
    if not m.is_enough(m.trend):
        return None
    stairs = m.phases.stairs
    is_in_bursts = stairs and stairs.pause_share >= t.BURSTS_PAUSE_SHARE
    return _Shape("leaking", m.margin, rate=stairs.rate if stairs and is_in_bursts else None)


@SIGNAL.clause("stairs")
def _stairs(m: _Metered) -> _Shape | None:
    """It grows at each checkpoint or evaluation, or in turn with quiet stretches."""
    stairs, fewest = m.phases.stairs, t.FEWEST_RESIDENT_STAIRS if m.meter == RESIDENT else t.FEWEST_STAIRS
    if stairs and stairs.number >= fewest and m.trend.gain >= m.meter.smallest_leak:
        return _Shape("leaking", m.margin, rate=stairs.rate)
    return None


@SIGNAL.clause("stairs that ended")
def _stairs_that_ended(m: _Metered) -> _Shape | None:
    """The next is long overdue, as when only the last few checkpoints are kept."""
    rest = m.phases.rest_after_stairs
    return _at_rest(m, *rest) if rest else None


@SIGNAL.clause("late start")
def _late_start(m: _Metered) -> _Shape | None:
    """It has been steady ever since a quiet stretch, such as the time before learning starts."""
    phase = m.phases.after_quiet
    if not (phase and m.is_enough(phase.trend)):
        return None
    may_follow_speed = m.unit == "second" and m.phases.is_within_wobble(phase) and not m.phases.is_straight(phase)
    return _Shape("unclear" if may_follow_speed else "leaking", m.margin, rate=phase.trend.rate)


@SIGNAL.clause("steady after a knee")
def _steady_after_a_knee(m: _Metered) -> _Shape | None:
    """Loading is over, or a cache is full, and growth goes on. It must be straight, which a cache's wobble is not."""
    phase = m.phases.after_knee
    if not (phase and m.is_enough(phase.trend) and m.phases.is_straight(phase)):
        return None
    may_follow_speed = m.phases.wobble(phase, t.SPEED_UP_FACTOR * m.speed_up(phase.start)) is not None
    return _Shape("unclear" if may_follow_speed else "leaking", m.margin, rate=phase.trend.rate)


@SIGNAL.clause("wobble after a knee")
def _wobble_after_a_knee(m: _Metered) -> _Shape | None:
    """A cache whose entries expire holds a little more whenever the program runs faster."""
    phase, found = m.phases.after_knee, m.expiry
    if found and found.misfit > t.EXPIRY_PRECISION * found.size:
        return None  # the speed is known, and is not the cause
    # A leak is straight by the step, but by the clock it too follows the program's speed.
    rate = m.phases.wobble(phase) if phase and (m.unit == "step" or not phase.trend.steady) else None
    return None if rate is None else _Shape("fading", m.margin + rate * m.trend.span)


@SIGNAL.clause("near the noise")
def _near_the_noise(m: _Metered) -> _Shape | None:
    """A floor rises at its end when the last few samples all happen to be high."""
    return _Shape("fading", m.trend.gain) if m.may_be_chance(m.trend) and not m.trend.steady else None


@SIGNAL.clause("unclear")
def _unclear(m: _Metered) -> _Shape:
    """Growth that is no leak yet is not cleared either."""
    return _Shape("unclear", m.margin)


def _detection_limit(m: _Metered, shape: _Shape) -> float | None:
    if shape.state != "fading" and (m.meter == SHARED_MEMORY or (m.meter == RESIDENT and m.counters)):
        return None
    hidden = t.HIDDEN_BY_FREE_HEAP if m.meter == RESIDENT and not m.counters and m.track.label != NEW_CHILDREN else 0
    return (shape.margin + hidden) / m.trend.span


def _trough_limit(m: _Metered, shape: _Shape) -> float:
    if m.trend.noise > m.invisible:
        shape = shape._replace(margin=min(shape.margin, m.phases.trough_margin(m.invisible)))
    return _detection_limit(m, shape) or 0


def _signal(m: _Metered) -> Signal:
    _, shape = SIGNAL.decide(m)
    return Signal(
        m.track.label,
        m.meter,
        shape.state,
        m.trend,
        at_rest=shape.state == "quiet" and m.trend.last_gain <= t.REST_TOLERANCE * shape.margin,
        sensitivity=shape.margin / m.trend.span,
        detection_limit=_detection_limit(m, shape),
        trough_limit=_trough_limit(m, shape),
        headroom=shape.headroom,
        garbage=m.garbage,
        rate=shape.rate or m.trend.rate,
        started_at=m.phases.started_at if shape.state == "leaking" else None,
    )


def _lowest_readings(track: Track, meter: Meter) -> list[int | None]:
    """Each is the least that was seen before the next sample, which leaves out a script's temporary copies."""
    readings = track.readings(meter)
    if meter != LIVE_HEAP or not any(lows := track.readings(LOWEST_HEAP)):
        return readings
    pairs = zip(readings, lows[1:], strict=False)
    return [*(reading and min(reading, low or reading) for reading, low in pairs), None]


def _known(xs: Sequence[float], readings: Sequence[int | None]) -> tuple[list[float], list[int]] | None:
    """The positions and the readings that there are, if they span enough of the run to be judged."""
    known = [(x, y) for x, y in zip(xs, readings, strict=True) if y is not None]
    if not known or known[-1][0] < t.LATE_SHARE * xs[-1] or known[0][0] > t.EARLY_SHARE * xs[-1]:
        return None
    return [x for x, _ in known], [y for _, y in known]


def _tracks(series: Series) -> list[Track]:
    """Processes that span the last two doublings, and the tree's sum when others came or went."""
    xs, early = series.positions, t.EARLY_SHARE * series.positions[-1]
    recent = [track for track in series.processes if xs[track.end - 1] >= early]
    lasting = [track for track in recent if track.end == len(xs) and xs[track.first] <= early]
    if len(lasting) == len(recent):
        return lasting
    # A child has no counters at first, so their sum would jump.
    columns = {column for track in series.processes for column in track.columns} - {LIVE_HEAP, UNTOUCHED}
    return [*lasting, Track(_WHOLE_TREE, NEW_CHILDREN, 0, {column: [*series.total(column)] for column in columns})]


def signals(series: Series) -> Iterator[Signal]:
    for track in _tracks(series) if series.steps else ():
        xs, seconds, counters = series.positions[track.first :], series.seconds[track.first :], None
        for meter in METERS:
            if (known := _known(xs, _lowest_readings(track, meter))) and (found := trend(*known)):
                # Descriptors and threads do not drift, so their stairs count however low they are.
                phases = Phases(*known, found.noise, meter.smallest_leak if meter.resource.in_bytes else 0)
                metered = _Metered(track, meter, xs, seconds, series.unit, found, phases, counters)
                yield (signal := _signal(metered))
                counters = signal if meter == LIVE_HEAP else counters
