"""Keeps a series small however long it grows.

Time is cut into equal stretches, and each keeps the one look at which the tree held least. The rule reads growth from
the lowest readings, so those are the ones worth keeping, and no fixed step can lock onto one phase of a cycle.
"""

from collections.abc import Iterator
from itertools import groupby

from ..._model.meters import RESIDENT
from ..._model.series import Sample, Series

MOST_SAMPLES = 160
_FIRST_STRETCH = 0.05
# Where workers come and go by the thousand, fewer samples have to do.
_MOST_TRACKS, _SAMPLES_IF_CROWDED = 1500, 64


def _size(look: Sample) -> int:
    return sum(reading[RESIDENT] or 0 for _, reading in look.readings.values())


def _is_full(series: Series) -> bool:
    return len(series.steps) >= (_SAMPLES_IF_CROWDED if len(series.processes) > _MOST_TRACKS else MOST_SAMPLES)


def _thin(series: Series, width: float) -> None:
    """A process that lived only in the other samples goes with them."""
    sizes = series.total(RESIDENT)
    stretches = groupby(range(1, len(sizes)), lambda index: series.seconds[index] // width)
    vars(series).update(vars(series.picked([0, *(min(indexes, key=sizes.__getitem__) for _, indexes in stretches)])))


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
            while _is_full(so_far):
                _thin(so_far, width := 2 * width)
        lowest, last = min(lowest or look, look, key=_size), look
    # The lowest of a stretch that was cut short would stand above the others.
    if last:
        yield last
