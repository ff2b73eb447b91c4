"""Takes off what would mislead a floor: a process's exit, stray dips, and more samples than the rule is made for."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import groupby, pairwise
from statistics import median

from ..._model.meters import Column
from ..._model.series import Series
from . import thresholds as t


def sizes_of(series: Series) -> list[int]:
    return series.total(series.size_meter)


def jitter(ys: Sequence[float]) -> float:
    """How far a sample usually lies from the line through the two before it."""
    steps = [after - before for before, after in pairwise(ys)]
    return median([abs(after - before) for before, after in pairwise(steps)] or [0])


def from_zero(series: Series) -> Series:
    """With positions that count from its first sample."""
    steps, seconds = series.steps, series.seconds
    steps = [step - steps[0] for step in steps] if series.unit == "step" else [0] * len(steps)
    return replace(series, steps=steps, seconds=[second - seconds[0] for second in seconds])


def with_readings(series: Series, old: Column, new: Column, change: Callable[[float, int], float]) -> Series:
    """`change` takes a position and the reading there."""
    xs, tracks = series.positions, []
    for track in series.processes:
        columns = dict(track.columns)
        if readings := columns.pop(old, None):
            pairs = zip(xs[track.first :], readings, strict=False)
            columns[new] = [None if y is None else round(change(x, y)) for x, y in pairs]
        tracks.append(replace(track, columns=columns))
    return replace(series, processes=tracks)


def without_exit(series: Series) -> Series:
    """A process frees everything as it ends, which would make it seem that all its growth was given back."""
    xs, ys = series.positions, sizes_of(series)
    if len(xs) <= 2 * t.EXIT_SAMPLES:
        return series
    late = next(index for index, x in enumerate(xs) if xs[-1] - x <= t.EXIT_SHARE * (xs[-1] - xs[0]))
    late = min(max(late, len(xs) // 2), len(xs) - t.EXIT_SAMPLES)
    # The lowest of as long a stretch before, so that the last tooth of a sawtooth is no exit.
    level = min(ys[max(2 * late - len(xs), 0) : late]) - t.FALL_IN_JITTER * jitter(ys)
    falls = [before - after for before, after in pairwise(ys)]
    if ys[-1] >= level or max(falls[late - 1 :]) < t.FALL_IN_JITTER * median(map(abs, falls)):
        return series
    end = max(index for index in range(late - 1, len(xs)) if ys[index] >= level)
    while end >= late and ys[end] < ys[end - 1]:
        end -= 1
    return series.between(0, end + 1)


def without_dips(series: Series) -> Series:
    """A failed reading, or a worker that is being replaced, would pull the floor down all the way back to the start."""
    ys, dips = sizes_of(series), set[int]()
    depth = t.FALL_IN_JITTER * jitter(ys)
    for width in range(1, t.WIDEST_DIP + 1):
        for start in range(1, len(ys) - width):
            sides, dip = min(ys[start - 1], ys[start + width]), max(ys[start : start + width])
            if sides - dip > max(depth, t.DIP_SHARE * sides):
                dips.update(range(start, start + width))
    is_rare = 0 < len(dips) <= max(t.WIDEST_DIP, t.RARE_DIPS * len(ys))
    return series.picked([index for index in range(len(ys)) if index not in dips]) if is_rare else series


def condensed(series: Series, most: int = t.MOST_SAMPLES) -> Series:
    """A low sample from each of so many equal stretches, and the last."""
    xs, ys = series.positions, sizes_of(series)
    if len(xs) <= most + 2 or xs[-1] <= xs[0]:
        return series
    # The first is where a warm-up began only if it is lower than chance would have it.
    kept = [0] * (ys[0] < min(ys[1 : t.FIRST_STRETCHES * len(ys) // most + 1]) - jitter(ys))
    for _, stretch in groupby(range(1, len(xs) - 1), lambda i: int(most * (xs[i] - xs[0]) / (xs[-1] - xs[0]))):
        by_size = sorted(stretch, key=ys.__getitem__)
        kept.append(by_size[int(t.LOW_QUANTILE * len(by_size))])
    return series.picked([*kept, len(xs) - 1])
