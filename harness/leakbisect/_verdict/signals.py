"""Splits a series into signals, one for each meter of each process."""

from collections.abc import Iterator, Sequence

from .._model.meters import (
    FREE_HEAP,
    LIVE_HEAP,
    LOWEST_HEAP,
    METERS,
    RESIDENT,
    SHARED_MEMORY,
    UNTOUCHED,
    Meter,
)
from .._model.series import NEW_CHILDREN, Series, Track
from . import thresholds as t
from .buffers import weighing_error
from .metered import Metered, Signal, known_readings
from .phases import Phases
from .shapes import SIGNAL, Shape
from .trend import trend

_WHOLE_TREE = -2
_FROM_THE_COUNTERS = {LIVE_HEAP, UNTOUCHED, FREE_HEAP}


def _detection_limit(m: Metered, shape: Shape) -> float | None:
    if shape.state != "fading" and (m.meter == SHARED_MEMORY or (m.meter == RESIDENT and m.counters)):
        return None
    is_uncounted = m.meter == RESIDENT and not m.counters and m.track.label != NEW_CHILDREN
    # A small process, such as the shell that waits for a program, has no more free heap than it has memory.
    hidden = min(t.HIDDEN_BY_FREE_HEAP, max(m.track.amounts(RESIDENT))) if is_uncounted else 0
    return (shape.margin + hidden) / m.trend.span


def _trough_limit(m: Metered, shape: Shape) -> float:
    if m.trend.noise > m.invisible:
        shape = shape._replace(margin=min(shape.margin, m.phases.trough_margin(m.invisible)))
    return _detection_limit(m, shape) or 0


def _signal(m: Metered) -> Signal:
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


def _tracks(series: Series) -> list[Track]:
    """Processes that span the last two doublings, and the tree's sum when others came or went."""
    xs, early = series.positions, t.EARLY_SHARE * series.positions[-1]
    recent = [track for track in series.processes if xs[track.end - 1] >= early]
    lasting = [track for track in recent if track.end == len(xs) and xs[track.first] <= early]
    if len(lasting) == len(recent):
        return lasting
    # A child has no counters at first, so their sum would jump.
    columns = {column for track in series.processes for column in track.columns} - _FROM_THE_COUNTERS
    return [*lasting, Track(_WHOLE_TREE, NEW_CHILDREN, 0, {column: [*series.total(column)] for column in columns})]


def signals(series: Series, meters: Sequence[Meter] = METERS) -> Iterator[Signal]:
    for track in _tracks(series) if series.steps else ():
        xs, seconds, counters = series.positions[track.first :], series.seconds[track.first :], None
        for meter in meters:
            if (known := known_readings(xs, _lowest_readings(track, meter))) and (found := trend(*known)):
                # Descriptors and threads do not drift, so their stairs count however low they are.
                phases = Phases(*known, found.noise, meter.smallest_leak if meter.resource.in_bytes else 0)
                metered = Metered(
                    track, meter, xs, seconds, series.unit, found, phases, counters, weighing_error(series, track)
                )
                yield (signal := _signal(metered))
                counters = signal if meter == LIVE_HEAP else counters
