"""When to take the next sample: often enough to judge, rarely enough not to slow the workload."""

import random

from ..._model.meters import LIVE_HEAP, Resource, meters_of, resources
from ..._model.series import Series, Track

_FAST_GROWTH = 8 << 20
# Shares of the run so far. They give between 4 and 22 samples each time the run doubles.
_DENSEST, _SPARSEST = 1 / 32, 1 / 6
WORK_PER_SAMPLING = 25
# A program's phases need more samples than a trend does, and may cost more of its time.
_SPARSEST_IN_A_PROGRAM, _LEAST_WORK_PER_SAMPLING = 1 / 20, 8


def _last_gain(track: Track, resource: Resource) -> int:
    """As seen from outside, since the live heap is part of the resident size."""
    recent = (track.readings(meter)[-2:] for meter in meters_of(resource) if meter != LIVE_HEAP)
    return sum((after or 0) - (before or 0) for before, after in recent)


def _is_racing(series: Series) -> bool:
    """Whether the last interval used up something that will run out."""
    running = [track for track in series.processes if track.length >= 2 and track.end == len(series.steps)]
    return any(
        _last_gain(track, resource) > (_FAST_GROWTH if resource.in_bytes else 0)
        for resource in resources()
        for track in running
    )


def next_sample(series: Series, cost: float, seconds_left: float, is_program: bool) -> tuple[int, float]:
    """The step and the seconds of work, whichever comes first, after which to sample again."""
    step, worked = series.steps[-1], series.seconds[-1]
    # Uneven intervals keep the samples from locking onto one phase of a periodic flush.
    jitter = random.Random(len(series.steps)).uniform(0.8, 1.2)
    seconds = min(max(WORK_PER_SAMPLING * cost, _DENSEST * worked), _SPARSEST * worked)
    if is_program:
        seconds = min(seconds, max(_LEAST_WORK_PER_SAMPLING * cost, _SPARSEST_IN_A_PROGRAM * worked))
    seconds = max(seconds, min(2 * cost, 0.05), 0.005) * jitter
    factor = 1 + 0.2 * jitter if _is_racing(series) else 8
    return max(step + 1, int(step * factor)), max(min(seconds, seconds_left), 0.001)
