"""Where the peak rises from one release to the next, and where it comes back. Releases are positions in order."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

from .._model.meters import MEMORY
from .._model.peaks import AT_THE_CAP, LEVEL_BY_THE_CLOCK, Threshold, is_lower_bound
from .._model.verdict import Verdict
from .windows import Interval

_IN_SPREADS = 2
"""A few runs of one job show only part of its noise, so a rise must be this many times their spread."""
# Shares of a known rise. A part of it that passes the threshold is no culprit beside a far larger one, and nearly all
# of it need not pass the threshold again.
_TRICKLE, _NEARLY_ALL = 0.22, 0.8


def has_peak(verdict: Verdict) -> bool:
    return verdict.kind != "untestable" and verdict.peak is not None


def is_exact(verdict: Verdict) -> bool:
    return has_peak(verdict) and not is_lower_bound(verdict)


def _comparable_peak(high: Verdict, low: Verdict) -> int:
    """Equal time is not equal work. A script that was stopped is no witness against what another did late."""
    is_late = low.clause == LEVEL_BY_THE_CLOCK and 2 * high.horizon > low.horizon
    return (high.peak or 0) - int(high.grown or 0) * is_late


def exceeds(high: Verdict, low: Verdict, threshold: Threshold) -> bool:
    """Whether the first needs clearly more memory than the second."""
    return has_peak(high) and is_exact(low) and _comparable_peak(high, low) >= threshold.above(low.peak or 0)


def seems_higher(high: Verdict, low: Verdict) -> bool:
    """By their figures and the usual threshold, whatever those are worth."""
    return has_peak(high) and has_peak(low) and (high.peak or 0) >= Threshold().above(low.peak or 0)


def widened(threshold: Threshold, repeats: Iterable[Sequence[Verdict]]) -> Threshold:
    """So that the noise among the runs of any one job does not reach it."""
    share = threshold.share
    for runs in repeats:
        if exact := [run.peak or 0 for run in runs if is_exact(run)]:
            spread = max(run.peak or 0 for run in runs if has_peak(run)) - min(exact)
            if _IN_SPREADS * spread > threshold.least:
                share = max(share, round(_IN_SPREADS * spread / min(exact), 2))
    return replace(threshold, share=share)


def agreeing(highs: Sequence[Verdict], lows: Sequence[Verdict], threshold: Threshold) -> int:
    """How many runs of one side exceed every run of the other."""
    threshold = widened(threshold, [highs, lows])
    return sum(all(exceeds(high, low, threshold) for low in lows) for high in highs)


def shows_the_rise(verdict: Verdict, low: Verdict, high: Verdict, threshold: Threshold) -> bool | None:
    """Whether a third run is like the higher of two. None when it speaks for neither."""
    if not has_peak(verdict):
        return None
    base = low.peak or 0
    share = (_comparable_peak(verdict, low) - base) / max((high.peak or 0) - base, 1)
    if share >= _NEARLY_ALL or (share >= _TRICKLE and exceeds(verdict, low, threshold)):
        return True
    return False if is_exact(verdict) else None


def _is_back(verdict: Verdict, base: Verdict, risen: Verdict, threshold: Threshold) -> bool:
    """Nearer to the old peak than to the new, or noise would end a rise that only just passed the threshold."""
    peak, low, high = (each.peak or 0 for each in (verdict, base, risen))
    is_witness = is_exact(verdict) and (verdict.clause != LEVEL_BY_THE_CLOCK or exceeds(risen, verdict, threshold))
    return is_witness and peak < threshold.above(low) and 2 * peak < low + high


def _window(before: int, first: int, verdicts: Mapping[int, Verdict], threshold: Threshold) -> Interval:
    base, last = verdicts[before], first
    for key in sorted(key for key in verdicts if key > first):
        if _is_back(verdicts[key], base, verdicts[first], threshold):
            return Interval(MEMORY, before, first, last, key)
        if is_exact(verdicts[key]) or exceeds(verdicts[key], base, threshold):
            last = key
    return Interval(MEMORY, before, first, last, None)


def _rises(verdicts: Mapping[int, Verdict], threshold: Threshold) -> Iterator[tuple[int, int]]:
    before = None
    for key in sorted(verdicts):
        if before is not None and exceeds(verdicts[key], verdicts[before], threshold):
            yield before, key
            before = None
        if is_exact(verdicts[key]):
            before = key


def falls(verdicts: Mapping[int, Verdict], threshold: Threshold) -> list[tuple[int, int]]:
    known = sorted(key for key, verdict in verdicts.items() if is_exact(verdict) or verdict.clause == AT_THE_CAP)
    return [(a, b) for a, b in pairwise(known) if exceeds(verdicts[a], verdicts[b], threshold)]


def find_rises(verdicts: Mapping[int, Verdict], threshold: Threshold) -> list[Interval]:
    """A window for each rise, until the peak is back where it was. So a second rise's lies inside the first's."""
    windows = [_window(before, first, verdicts, threshold) for before, first in _rises(verdicts, threshold)]
    ends = {window.first_fixed for window in windows}
    partial = [fall for fall in falls(verdicts, threshold) if fall[1] not in ends]

    def innermost(fall: tuple[int, int]) -> Interval | None:
        return next((w for w in reversed(windows) if w.first_bad <= fall[0] and fall[1] <= w.last_bad), None)

    return [replace(w, shifts=tuple(fall for fall in partial if innermost(fall) is w)) for w in windows]


def find_creeps(verdicts: Mapping[int, Verdict], threshold: Threshold) -> list[tuple[int, int]]:
    """The ends of each stretch over which the peak passes the threshold in steps that do not."""
    breaks = {after for _, after in (*_rises(verdicts, threshold), *falls(verdicts, threshold))}
    stretches: list[list[int]] = [[]]
    for key in sorted(verdicts):
        stretches += [[]] * (key in breaks)
        stretches[-1] = [*stretches[-1], *[key] * is_exact(verdicts[key])]
    creeps = []
    for keys in stretches:
        pairs = ((a, b) for a in keys for b in keys if a < b and exceeds(verdicts[b], verdicts[a], threshold))
        if widest := max(pairs, key=lambda p: (verdicts[p[1]].peak or 0) - (verdicts[p[0]].peak or 0), default=None):
            creeps.append(widest)
    return creeps


def has_unproven_rise(verdicts: Mapping[int, Verdict]) -> bool:
    """For where no rise was found: whether noise, or a run that was stopped, may hide one."""
    known = [verdicts[key] for key in sorted(verdicts) if has_peak(verdicts[key])]
    return any(seems_higher(after, before) for before, after in pairwise(known))
