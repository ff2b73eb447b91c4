"""Which releases to measure next. Releases are positions in version order."""

import heapq
from bisect import bisect_left
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise, zip_longest

from .._model.verdict import Verdict
from .windows import Interval

# A window is likelier to show in these, and its long run is the slowest part, so that should start first.
_OPENERS_BEFORE_THE_OLDEST = 2


@dataclass(frozen=True)
class SearchSpace:
    """What is known of the releases before any is measured."""

    count: int
    testable: tuple[int, ...]
    openers: frozenset[int]
    """The first testable release of each x.y series. Most leaks arrive with one."""
    hints: tuple[int, ...] = ()
    exhaustive: bool = False
    spare: frozenset[int] = frozenset()
    """Measured only to close in on an edge. Where there are any, all the other releases are always measured."""


def _coarse_to_fine(candidates: Sequence[int], fixed: Collection[int]) -> Iterator[int]:
    """The middle of the longest stretch of candidates between fixed positions, again and again."""
    cuts = sorted({0, len(candidates), *(bisect_left(candidates, position) for position in fixed)})
    stretches = [(start - end, start, end) for start, end in pairwise(cuts)]
    heapq.heapify(stretches)
    while stretches:
        _, start, end = heapq.heappop(stretches)
        if start < end:
            middle = (start + end - 1) // 2
            yield candidates[middle]
            heapq.heappush(stretches, (start - middle, start, middle))
            heapq.heappush(stretches, (middle + 1 - end, middle + 1, end))


def _scan(space: SearchSpace, measured: Collection[int]) -> Iterator[int]:
    ends = [position for position in (*space.testable[:1], *space.testable[-1:]) if position not in measured]
    openers = [p for p in space.testable if p in space.openers and p not in measured and p not in ends]
    # Every answer needs both ends. The newest shows at once whether the workload runs at all.
    yield from ends[-1:] if space.testable[-1] not in measured else ()
    likeliest = _coarse_to_fine(openers, measured)
    yield from islice(likeliest, max(_OPENERS_BEFORE_THE_OLDEST - len(space.openers.intersection(measured)), 0))
    yield from ends
    yield from likeliest
    taken = {*measured, *openers, *ends}
    left_out = taken if space.exhaustive else taken | space.spare
    yield from _coarse_to_fine([position for position in space.testable if position not in left_out], taken)


def _untried(space: SearchSpace, gap: range, measured: Collection[int]) -> list[int]:
    untried = [position for position in space.testable if position in gap and position not in measured]
    if main := [position for position in untried if position not in space.spare]:
        return main
    # What was measured inside a gap could not be judged, and the spare releases between two such will be no better.
    failed = [position for position in measured if position in gap]
    return [position for position in untried if not (failed and min(failed) < position < max(failed))]


def _newest(space: SearchSpace, verdicts: Mapping[int, Verdict]) -> list[int]:
    """A leak may have come back. Where the newest release does not run, halving finds the newest that does."""
    if space.testable[-1] not in verdicts:
        return [space.testable[-1]]
    judged = max(position for position, verdict in verdicts.items() if not verdict.is_undecided)
    failed = min((position for position in verdicts if position > judged), default=judged)
    untried = _untried(space, range(judged + 1, failed), verdicts)
    return untried[len(untried) // 2 :][:1]


def spread_over(positions: Sequence[int], count: int) -> list[int]:
    """The last, the first, and others at even distances between them."""
    last = len(positions) - 1
    places = (last, *(round(last * part / (count - 1)) for part in range(count - 1)))
    return [positions[place] for place in dict.fromkeys(places)] if positions else []


def _close_in(
    space: SearchSpace, gap: range, measured: Collection[int], opening: bool, is_alone: bool = False
) -> list[int]:
    """The untried releases of a gap, the most telling first."""
    untried = _untried(space, gap, measured)
    if not untried:
        return []
    if is_alone and (gap.stop if opening else gap.start - 1) in space.openers:
        # A leak often comes with x.y.0 and goes with its first patch, and one probe a side settles that.
        guess = untried[-1 if opening else 0]
    elif openers := [position for position in untried if position in space.openers]:
        guess = openers[len(openers) // 2]
    elif opening and gap.stop in space.openers:
        guess = untried[-1]
    elif not opening and gap.start - 1 in space.openers:
        guess = untried[0]
    elif not opening and gap.stop in space.openers:
        guess = untried[-1]
    else:
        guess = untried[(len(untried) - 1) // 2]
    return [guess, *_coarse_to_fine([position for position in untried if position != guess], [guess])]


def likely_edges(space: SearchSpace, verdicts: Mapping[int, Verdict], windows: Sequence[Interval]) -> list[int]:
    """Bad releases that are known to be an edge, or good bets for one, while the search goes on."""
    edges = []
    for window in windows:
        is_bet = window.first_bad == window.last_bad and window.first_bad in space.openers
        for edge, gap in zip((window.first_bad, window.last_bad), window.gaps(space.count), strict=True):
            if is_bet or not _untried(space, gap, verdicts):
                edges.append(edge)
    return edges


def next_probes(
    space: SearchSpace, verdicts: Mapping[int, Verdict], width: int, windows: Sequence[Interval]
) -> list[int]:
    """Up to `width` releases worth measuring side by side; none when the search is over."""
    if not space.testable:
        return []
    if hints := [position for position in space.hints if position not in verdicts]:
        return hints[:width]
    if space.exhaustive or not windows:
        return list(dict.fromkeys(islice(_scan(space, verdicts), width + 1)))[:width]
    queues = []
    for window in windows:
        before, after = window.gaps(space.count)
        is_alone = window.first_bad == window.last_bad
        queues += [
            _close_in(space, before, verdicts, True, is_alone),
            _close_in(space, after, verdicts, False, is_alone),
        ]
        queues += [_close_in(space, range(a + 1, b), verdicts, False) for a, b in window.shifts]
    in_turn = (position for row in zip_longest(*queues) for position in row if position is not None)
    oldest = [position for position in space.testable[:1] if position not in verdicts]
    others = [*_newest(space, verdicts), *oldest, *(_scan(space, verdicts) if space.spare else ())]
    return list(dict.fromkeys([*in_turn, *others]))[:width]
