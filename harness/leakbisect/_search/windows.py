"""The windows that the verdicts so far outline. Releases are positions in version order."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import groupby, pairwise

from .._model.verdict import RESOURCES, Resource, Verdict
from .outcomes import CLEARLY_FASTER, rate, standings

SEVERALFOLD = 4


@dataclass(frozen=True)
class Interval:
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


def _is_left_by(span: Interval, earlier: Interval, verdicts: Mapping[int, Verdict]) -> bool:
    """Whether it is only what remains after another resource's leak was fixed, and so began with no release."""
    growth = verdicts[earlier.last_bad].growth(span.resource)
    if not growth or span.last_clean is None or not span.last_clean < earlier.last_bad < span.first_bad:
        return False
    return rate(verdicts[span.first_bad], span.resource) <= CLEARLY_FASTER * max(growth.rate, growth.detection_limit)


def find_windows(verdicts: Mapping[int, Verdict]) -> list[Interval]:
    spans: list[Interval] = []
    for resource in RESOURCES:
        is_bad = {
            key: standing == "bad" for key, standing in standings(verdicts, resource).items() if standing != "unknown"
        }
        for before, run, after in _runs(is_bad):
            rates = {key: rate(verdicts[key], resource) for key in run}
            shifts = [(a, b) for a, b in pairwise(run) if max(rates[a] / rates[b], rates[b] / rates[a]) >= SEVERALFOLD]
            span = Interval(resource, before, run[0], run[-1], after, tuple(shifts))
            if not any(_is_left_by(span, other, verdicts) for other in spans):
                spans.append(span)
    return sorted(spans, key=lambda span: span.first_bad)


def find_plateaus(verdicts: Mapping[int, Verdict]) -> list[Interval]:
    """Runs of releases whose memory grows and levels off, among others where it hardly grows."""
    ceilings = {
        key: verdict.ceiling or verdict.grown or 0 if verdict.kind == "bounded" else 0
        for key, verdict in verdicts.items()
        if verdict.kind in ("flat", "bounded") and verdict.resource == "memory"
    }
    grows = {key: ceiling > SEVERALFOLD * min(ceilings.values()) for key, ceiling in ceilings.items()}
    return [Interval("memory", before, run[0], run[-1], after) for before, run, after in _runs(grows)]
