"""A process that ends lets go of its memory first, which would look like the end of its growth."""

from ..._model.meters import OPEN_FDS, RESIDENT, SHARED_MEMORY, THREAD_COUNT
from ..._model.series import Series

# Seconds for which a process may linger between two steps of its way out, and the share of a run that all may take.
_LINGERING, _LONGEST = 1.0, 1 / 4
# Of a run. A worker that lived for less may have been one stage of the work.
_LASTING = 1 / 2


def _falls(series: Series) -> list[bool]:
    """For each sample, whether the tree had less of something than at the one before, and no more memory."""
    totals = {meter: series.total(meter) for meter in (RESIDENT, SHARED_MEMORY, OPEN_FDS, THREAD_COUNT)}
    return [
        index > 0
        and totals[RESIDENT][index] - totals[RESIDENT][index - 1] <= RESIDENT.resolution
        and any(amounts[index - 1] - amounts[index] > meter.resolution for meter, amounts in totals.items())
        for index in range(len(series.steps))
    ]


def teardown_start(series: Series) -> int:
    """The index of the first sample of the fall that a series ends in. The last one is never trusted."""
    seconds, falls = series.seconds, _falls(series)
    start = max(len(seconds) - 1, 0)
    for index in range(start - 1, 0, -1):
        has_lingered = index + 1 < start and seconds[start - 1] - seconds[index] > _LINGERING
        if has_lingered or seconds[index] < (1 - _LONGEST) * seconds[-1]:
            break
        start = index if falls[index] else start
    return start


def last_height(series: Series, has_ended: bool) -> int | None:
    """How many samples lead up to the tree's highest, if an end explains the fall after it: its own, or a worker's."""
    sizes, seconds = series.total(RESIDENT), series.seconds
    top = max(range(len(sizes)), key=sizes.__getitem__)
    if sizes[top] - min(sizes[top:]) < RESIDENT.smallest_leak:
        return None
    gone = (track for track in series.processes if track.first <= top < track.end < len(sizes))
    has_lost_a_worker = any(seconds[top] - seconds[track.first] >= _LASTING * seconds[-1] for track in gone)
    return top + 1 if has_lost_a_worker or (has_ended and seconds[top] >= (1 - _LONGEST) * seconds[-1]) else None
