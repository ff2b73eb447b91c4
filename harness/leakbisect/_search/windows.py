"""The windows that the verdicts so far outline. Releases are positions in version order."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import groupby, pairwise

from .._model.meters import MEMORY, Resource, resources
from .._model.verdict import Verdict
from .outcomes import CLEARLY_FASTER, rate, standings

SEVERALFOLD = 4


@dataclass(frozen=True)
class Interval:
    """A window, by positions."""

    resource: Resource
    last_clean: int | None
    first_bad: int
    last_bad: int
    first_fixed: int | None
    shifts: tuple[tuple[int, int], ...] = ()
    """Neighbouring measured releases inside it between which the rate changes severalfold."""

    def gaps(self, count: int) -> list[range]:
        """The releases between each edge's two sides, or between an open edge and the range's end."""
        before = range(0 if self.last_clean is None else self.last_clean + 1, self.first_bad)
        return [before, range(self.last_bad + 1, count if self.first_fixed is None else self.first_fixed)]


def _runs(is_bad: Mapping[int, bool]) -> list[tuple[int | None, list[int], int | None]]:
    """Each run of bad positions, with the clean ones on either side."""
    groups = [(bad, list(run)) for bad, run in groupby(sorted(is_bad), is_bad.__getitem__)]
    return [
        (groups[i - 1][1][-1] if i else None, run, groups[i + 1][1][0] if i + 1 < len(groups) else None)
        for i, (bad, run) in enumerate(groups)
        if bad
    ]


def _is_left_by(interval: Interval, earlier: Interval, verdicts: Mapping[int, Verdict]) -> bool:
    """Whether it is only what remains after another resource's leak was fixed, and so began with no release."""
    growth = verdicts[earlier.last_bad].growth(interval.resource)
    if not growth or interval.last_clean is None or not interval.last_clean < earlier.last_bad < interval.first_bad:
        return False
    return rate(verdicts[interval.first_bad], interval.resource) <= CLEARLY_FASTER * max(
        growth.rate, growth.detection_limit
    )


def _is_shift(a: int, b: int, resource: Resource, *views: Mapping[int, Verdict]) -> bool:
    rates = [(rate(view[a], resource), rate(view[b], resource)) for view in views if a in view and b in view]
    return all(new >= SEVERALFOLD * old > 0 for old, new in rates) or all(
        old >= SEVERALFOLD * new > 0 for old, new in rates
    )


def find_windows(verdicts: Mapping[int, Verdict], scans: Mapping[int, Verdict] | None = None) -> list[Interval]:
    """Rates differ with the length of a run, so a shift must show between the `scans` of its releases too."""
    intervals: list[Interval] = []
    for resource in resources():
        is_bad = {
            key: standing == "bad" for key, standing in standings(verdicts, resource).items() if standing != "unknown"
        }
        for before, run, after in _runs(is_bad):
            shifts = [(a, b) for a, b in pairwise(run) if _is_shift(a, b, resource, verdicts, scans or {})]
            interval = Interval(resource, before, run[0], run[-1], after, tuple(shifts))
            if not any(_is_left_by(interval, other, verdicts) for other in intervals):
                intervals.append(interval)
    return sorted(intervals, key=lambda interval: interval.first_bad)


def find_plateaus(verdicts: Mapping[int, Verdict]) -> list[Interval]:
    """Runs of releases whose memory grows and levels off, among others where it hardly grows."""
    ceilings = {
        key: verdict.ceiling or verdict.grown or 0 if verdict.kind == "bounded" else 0
        for key, verdict in verdicts.items()
        if verdict.is_clean and verdict.resource == MEMORY
    }
    grows = {key: ceiling > SEVERALFOLD * min(ceilings.values()) for key, ceiling in ceilings.items()}
    return [Interval(MEMORY, before, run[0], run[-1], after) for before, run, after in _runs(grows)]
