"""Splits a series into signals, one for each meter of each process, and says what each of them does."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from .._model.meters import GARBAGE, LIVE_HEAP, METERS, RESIDENT, SHARED_MEMORY, Meter, Unit
from .._model.series import NEW_CHILDREN, Series, Track
from . import thresholds as t
from .clause import Rule
from .trend import Trend, trend

State = Literal["quiet", "stopped", "drifting", "garbage", "filling", "unclear", "leaking"]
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
    headroom: float
    """For growth inside reserved address space, what is left of it."""
    garbage: int
    """For the resident size, the most garbage that a sample found."""

    @property
    def rate(self) -> float:
        return self.trend.rate


@dataclass(frozen=True)
class _Metered:
    """One meter of one process."""

    track: Track
    meter: Meter
    xs: Sequence[float]
    unit: Unit
    trend: Trend
    counters: Signal | None
    """The same process's live heap."""

    @property
    def invisible(self) -> float:
        """The gain that the meter cannot tell from none."""
        return max(self.meter.resolution, self.meter.smallest_rate[self.unit] * self.trend.span)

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

    def last(self, meter: Meter) -> int:
        return self.track.readings(meter)[-1] or 0


class _Shape(NamedTuple):
    state: State
    margin: float
    """The gain in the last half that could have gone unnoticed."""
    headroom: float = 0


SIGNAL: Rule[_Metered, _Shape] = Rule()


@SIGNAL.clause("within the noise")
def _within_the_noise(m: _Metered) -> _Shape | None:
    """Noise hides a gain, unless the floor climbs all along: a copy of what grows is noise as tall as the growth."""
    climbs = m.trend.creeping or (m.trend.climbing and m.trend.gain >= t.UNDER_NOISE_GAIN)
    return _Shape("quiet", m.margin) if m.trend.gain <= (m.invisible if climbs else m.margin) else None


@SIGNAL.clause("stopped")
def _stopped(m: _Metered) -> _Shape | None:
    """It came to rest after half-way. Only that rest vouches for it, so the margin is wider."""
    rest, gain = m.trend.rest_span, m.trend.rest_gain
    if rest and gain <= max(t.RESTING_SHARE * m.meter.smallest_leak, m.meter.smallest_rate[m.unit] * rest):
        return _Shape("stopped", max(m.margin, gain) * m.trend.span / rest)
    return None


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


@SIGNAL.clause("untouched allocation")
def _untouched_allocation(m: _Metered) -> _Shape | None:
    """The heap's books hold more than is resident: an array, as from np.zeros, that is committed as it is written."""
    untouched = m.last(LIVE_HEAP) - m.last(m.meter)
    return _Shape("filling", m.margin, untouched) if untouched > 0 and m.reserved_space is not None else None


@SIGNAL.clause("other reserved space")
def _other_reserved_space(m: _Metered) -> _Shape | None:
    """It may be a buffer, or the pool of an allocator such as mimalloc with a leak inside."""
    reserved = m.reserved_space
    return None if reserved is None else _Shape("unclear", m.margin, reserved - m.last(m.meter))


@SIGNAL.clause("steady")
def _steady(m: _Metered) -> _Shape | None:
    """It keeps its rate as the run doubles, and has gained enough to be sure of."""
    return _Shape("leaking", m.margin) if m.trend.steady and m.trend.gain >= m.meter.smallest_leak else None


@SIGNAL.clause("unclear")
def _unclear(m: _Metered) -> _Shape:
    """Growth that is no leak yet is not cleared either."""
    return _Shape("unclear", m.margin)


def _detection_limit(m: _Metered, margin: float) -> float | None:
    if m.meter == SHARED_MEMORY or (m.meter == RESIDENT and m.counters):
        return None
    hidden = t.HIDDEN_BY_FREE_HEAP if m.meter == RESIDENT and m.track.label != NEW_CHILDREN else 0
    return (margin + hidden) / m.trend.span


def _signal(m: _Metered) -> Signal:
    _, shape = SIGNAL.decide(m)
    return Signal(
        m.track.label,
        m.meter,
        shape.state,
        m.trend,
        at_rest=shape.state == "quiet" and m.trend.last_gain <= t.REST_TOLERANCE * shape.margin,
        sensitivity=shape.margin / m.trend.span,
        detection_limit=_detection_limit(m, shape.margin),
        headroom=shape.headroom,
        garbage=m.garbage,
    )


def _trend_of(track: Track, meter: Meter, xs: Sequence[float]) -> Trend | None:
    known = [(x, y) for x, y in zip(xs, track.readings(meter), strict=True) if y is not None]
    if not known or known[-1][0] < t.LATE_SHARE * xs[-1] or known[0][0] > t.EARLY_SHARE * xs[-1]:
        return None
    return trend(*zip(*known, strict=True))


def _tracks(series: Series) -> list[Track]:
    """Processes that span the last two doublings, and the tree's sum when others came or went."""
    xs, early = series.positions, t.EARLY_SHARE * series.positions[-1]
    recent = [track for track in series.processes if xs[track.end - 1] >= early]
    lasting = [track for track in recent if track.end == len(xs) and xs[track.first] <= early]
    if len(lasting) == len(recent):
        return lasting
    # A child has no counters at first, so their sum would jump.
    columns = {column for track in series.processes for column in track.columns} - {LIVE_HEAP}
    return [*lasting, Track(_WHOLE_TREE, NEW_CHILDREN, 0, {column: [*series.total(column)] for column in columns})]


def signals(series: Series) -> Iterator[Signal]:
    for track in _tracks(series) if series.steps else ():
        xs, counters = series.positions[track.first :], None
        for meter in METERS:
            if found := _trend_of(track, meter, xs):
                yield (signal := _signal(_Metered(track, meter, xs, series.unit, found, counters)))
                counters = signal if meter == LIVE_HEAP else counters
