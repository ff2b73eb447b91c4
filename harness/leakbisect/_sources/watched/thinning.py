"""Keeps a series small however long it grows.

Time is cut into equal stretches, and each keeps the one look at which the tree held least. The rule reads growth from
the lowest readings, so those are the ones worth keeping, and no fixed step can lock onto one phase of a cycle.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from ..._model.meters import RESIDENT
from ..._model.series import Sample, Series, Track

MOST_SAMPLES = 160
_FIRST_STRETCH = 0.05


def _part_of(track: Track, indexes: Sequence[int]) -> Track:
    first, end = bisect_left(indexes, track.first), bisect_left(indexes, track.end)
    own = [index - track.first for index in indexes[first:end]]
    return replace(track, first=first, columns={name: [row[i] for i in own] for name, row in track.columns.items()})


def _keep_only(series: Series, indexes: Sequence[int]) -> None:
    """A process that lived only in the other samples goes with them."""
    series.processes = [part for track in series.processes if (part := _part_of(track, indexes)).length]
    series.steps = [series.steps[index] for index in indexes]
    series.seconds = [series.seconds[index] for index in indexes]
    series.modules = [series.modules[index] for index in indexes]


def _size(look: Sample) -> int:
    return sum(reading[RESIDENT] or 0 for _, reading in look.readings.values())


def thinned(looks: Iterator[Sample], so_far: Series) -> Iterator[Sample]:
    """The first and the last of `looks`, and one for each stretch between. When full, `so_far` is halved in place."""
    width = _FIRST_STRETCH
    lowest: Sample | None = None
    last: Sample | None = None
    for look in looks:
        if not so_far.steps:
            yield look
            continue
        if lowest and look.seconds // width > lowest.seconds // width:
            yield lowest
            lowest = None
            while len(so_far.steps) >= MOST_SAMPLES:
                width, sizes = 2 * width, so_far.total(RESIDENT)
                stretches = groupby(range(1, len(sizes)), lambda index: so_far.seconds[index] // width)  # noqa: B023
                _keep_only(so_far, [0, *(min(indexes, key=sizes.__getitem__) for _, indexes in stretches)])
        lowest, last = min(lowest or look, look, key=_size), look
    # The lowest of a stretch that was cut short would stand above the others.
    if last:
        yield last
