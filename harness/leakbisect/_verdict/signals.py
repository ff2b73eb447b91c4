"""Splits a series into signals, and says of each whether it is quiet, leaking or filling."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from .._model.series import Reading, Series, Track, Unit
from .._model.verdict import Resource
from .trend import Trend, trend

KIB, MIB = 1 << 10, 1 << 20
State = Literal["quiet", "stopped", "drifting", "littered", "unclear", "leaking", "filling"]
"""Stopped is quiet since later than half-way, drifting is growth too small and uneven to matter,
littered is growth that garbage accounts for, and filling is growth inside a fixed allocation."""

SMALLEST_RATE: dict[Unit, float] = {"step": 4, "second": 256}
"""Bytes per unit. Half a pointer per step: nothing that keeps something each step stays below it."""
# Free heap takes up a leak before the resident size moves, and only counters see through it.
_HIDDEN_BY_FREE_HEAP = 2 * MIB
_GARBAGE_ALLOWANCE = 1.5
NEW_CHILDREN = "children that pile up"


@dataclass(frozen=True)
class _Meter:
    column: str
    resource: Resource
    resolution: float
    """Changes up to this size are not growth."""
    smallest_leak: float
    """The least gain in the last half of a run that may be called a leak."""
    reserved_column: str | None = None


_METERS = (
    _Meter("live", "memory", 2 * KIB, 64 * KIB),
    _Meter("anon", "memory", 128 * KIB, MIB, "data"),
    _Meter("shared", "memory", 16 * KIB, 256 * KIB, "size"),
    _Meter("fds", "fds", 0, 8),
    _Meter("threads", "threads", 0, 8),
)


@dataclass(frozen=True)
class Signal:
    process: str
    column: str
    resource: Resource
    state: State
    trend: Trend
    at_rest: bool
    """Quiet beyond doubt, so that the probe may stop early."""
    sensitivity: float
    """The slowest growth that this signal would have shown."""
    detection_limit: float | None
    """The slowest leak that it rules out; None where another signal of the process speaks for it."""
    headroom: float = 0
    """For growth inside reserved address space, what is left of it."""
    garbage: int = 0
    """For the resident size, the most garbage that a sample found."""


def _whole_tree(series: Series) -> Track:
    count = len(series.steps)
    total = Track(-2, NEW_CHILDREN, 0, live=[None] * count)
    for name in set(Reading._fields) - {"live"}:
        column = [0] * count
        for track in series.processes:
            for index, value in enumerate(getattr(track, name), track.first):
                column[index] += value
        setattr(total, name, column)
    return total


def _tracks(series: Series) -> list[Track]:
    """Processes that span the last two doublings, and the tree's sum when others came or went."""
    xs, count = series.positions, len(series.steps)
    recent = [track for track in series.processes if xs[track.end - 1] >= xs[-1] / 4]
    lasting = [track for track in recent if track.end == count and xs[track.first] <= xs[-1] / 4]
    return lasting if len(lasting) == len(recent) else [*lasting, _whole_tree(series)]


def _is_reserved(xs: Sequence[float], resident: Sequence[int], reserved: Sequence[int]) -> bool:
    """Whether pages were only being touched in address space that was already there."""
    start = next(index for index, x in enumerate(xs) if x >= xs[-1] / 8)
    return reserved[-1] - min(reserved[start:]) < (resident[-1] - min(resident[start:])) / 3


def _signal(track: Track, meter: _Meter, xs: Sequence[float], unit: Unit, counters: Signal | None) -> Signal | None:
    known = [(x, y) for x, y in zip(xs, getattr(track, meter.column), strict=True) if y is not None]
    if not known or known[-1][0] < 0.7 * xs[-1] or known[0][0] > xs[-1] / 4:
        return None
    found = trend(*zip(*known, strict=True))
    if found is None:
        return None
    smallest_rate = SMALLEST_RATE[unit] if meter.resource == "memory" else 0
    invisible = max(meter.resolution, smallest_rate * found.span)
    margin = max(found.noise + meter.resolution, invisible)
    # Small rises of the resident size are the allocator's, unless the counters are too noisy to vouch for that.
    may_be_early_leak = meter.column != "anon" or bool(counters and counters.sensitivity > found.rate)
    # A copy of something that keeps growing is noise as tall as the growth itself.
    is_under_noise = found.creeping or (found.climbing and found.gain >= MIB)
    # Descriptors and threads do not drift as an allocator does.
    is_adding = meter.resource != "memory" and found.gain >= max(2, found.noise + 1) and found.rises >= 3
    state: State
    if found.gain <= invisible or (found.gain <= margin and not is_under_noise):
        state = "quiet"
    elif found.rest_span and found.rest_gain <= max(meter.smallest_leak / 2, smallest_rate * found.rest_span):
        state, margin = "stopped", max(margin, found.rest_gain) * found.span / found.rest_span
    elif found.gain < meter.smallest_leak and not ((found.steady and may_be_early_leak) or is_adding):
        state, margin = "drifting", max(margin, found.gain)
    else:
        state = "leaking" if found.steady and found.gain >= meter.smallest_leak else "unclear"
    # Samples collect garbage and grow further apart, so its peak, and the resident size with it, rises like a leak.
    garbage = max(track.garbage, default=0) if meter.column == "anon" else 0
    if state in ("leaking", "unclear") and found.gain <= _GARBAGE_ALLOWANCE * garbage:
        state, margin = "littered", _GARBAGE_ALLOWANCE * garbage
    headroom = 0.0
    if state in ("leaking", "unclear") and meter.reserved_column:
        resident, reserved = getattr(track, meter.column), getattr(track, meter.reserved_column)
        if _is_reserved(xs, resident, reserved):
            # Only the heap's own books, or a shared mapping, prove a fixed allocation. Other reserved
            # space may be the pool of an allocator such as mimalloc, with a leak inside it.
            untouched = (track.live[-1] or 0) - resident[-1]
            if meter.column == "shared":
                state = "filling"
            elif untouched > 0:
                state, headroom = "filling", untouched
            else:
                state, headroom = "unclear", reserved[-1] - resident[-1]
    limit: float | None = margin / found.span
    if meter.column == "shared" or (meter.column == "anon" and counters):
        limit = None
    elif meter.column == "anon" and track.label != NEW_CHILDREN:
        limit = (margin + _HIDDEN_BY_FREE_HEAP) / found.span
    at_rest = state == "quiet" and found.last_gain <= 1.2 * margin
    return Signal(
        track.label, meter.column, meter.resource, state, found, at_rest, margin / found.span, limit, headroom, garbage
    )


def signals(series: Series) -> Iterator[Signal]:
    for track in _tracks(series) if series.steps else ():
        xs, counters = series.positions[track.first :], None
        for meter in _METERS:
            if signal := _signal(track, meter, xs, series.unit, counters):
                counters = signal if meter.column == "live" else counters
                yield signal
