"""How a process grew in an ordinary probe, while nothing traced it. Pure."""

from dataclasses import dataclass
from itertools import pairwise

from .._model.meters import ADDRESS_SPACE, LIVE_HEAP, LOWEST_HEAP, MEMORY, RESIDENT, SHARED_MEMORY
from .._model.series import Series, Track
from .._model.verdict import Verdict

WARM_UP_SHARE, LATE_SHARE = 0.1, 0.5
# One interval with more than this share of all growth is something that is set up once.
_LEAP_SHARE = 0.6
_FEWEST_INTERVALS = 3
_MOSTLY = 0.6

_Level = tuple[int, int]
"""The index of a sample in its track, and bytes."""


@dataclass(frozen=True)
class UntracedGrowth:
    """Rates are in bytes per unit."""

    live: float | None
    resident: float
    address_space: float
    swing: int = 0
    """Bytes of temporary data, which a plain script holds at some moments and not at others."""
    settles_at: float = 0
    """Where its heap made one large leap, if it did."""
    leap: int = 0
    """Bytes of such a leap that the rates leave out."""
    heap_climbs: bool = False
    """From most samples to the next."""
    set_up: int = 0
    """Bytes of the leap at `settles_at`."""
    steady_gain: int = 0
    """Bytes that the heap gained in the whole run, apart from that leap."""


def resident(track: Track) -> list[int]:
    return [own + shared for own, shared in zip(track.amounts(RESIDENT), track.amounts(SHARED_MEMORY), strict=True)]


def floors(track: Track) -> list[_Level]:
    """The live heap without temporary data, where it was read."""
    pairs = enumerate(zip(track.readings(LOWEST_HEAP), track.readings(LIVE_HEAP), strict=True))
    return [(index, size) for index, (lowest, live) in pairs if (size := lowest or live)]


def track_of(series: Series, verdict: Verdict) -> Track | None:
    tracks = (track for track in series.processes if track.label == verdict.process)
    return max(tracks, key=lambda track: track.length, default=None)


def _leap(heap: list[_Level]) -> tuple[int, int]:
    """The sample that one rise ends at, and its size, if it outweighs all the others. Else zeros."""
    rises = [(after - before, index) for (_, before), (index, after) in pairwise(heap)]
    size, index = max(rises, default=(0, 0))
    is_one = len(rises) >= _FEWEST_INTERVALS and size > _LEAP_SHARE * sum(max(rise, 0) for rise, _ in rises)
    return (index, size) if is_one else (0, 0)


def _stretch(positions: list[float], verdict: Verdict) -> tuple[int, int]:
    end = verdict.plateau_at or positions[-1]
    last = max((i for i, position in enumerate(positions) if position <= end), default=0)
    start = max(end * (WARM_UP_SHARE if verdict.plateau_at else LATE_SHARE), verdict.started_at or 0)
    first = max((i for i, position in enumerate(positions) if position <= start), default=0)
    return max(min(first, last - 1), 0), last


def untraced_growth(series: Series, verdict: Verdict) -> UntracedGrowth | None:
    series = series.after_set_up()
    if verdict.resource != MEMORY or (track := track_of(series, verdict)) is None:
        return None
    positions = series.positions[track.first : track.end]
    first, last = _stretch(positions, verdict)
    if (length := positions[last] - positions[first]) <= 0:
        return None
    own, space, whole_heap = resident(track), track.amounts(ADDRESS_SPACE), floors(track)
    gain, space_rate = own[last] - own[first], (space[last] - space[first]) / length
    heap = [(index, size) for index, size in whole_heap if first <= index <= last]
    if len(heap) < 2 or positions[heap[-1][0]] == positions[heap[0][0]]:
        return UntracedGrowth(None, gain / length, space_rate)
    climbs = sum(before < after for (_, before), (_, after) in pairwise(heap)) >= _MOSTLY * (len(heap) - 1)
    # A leak may come in stairs, but where the verdict is in doubt, one leap is the likely reason.
    leap = _leap(heap)[1] if verdict.kind == "inconclusive" and climbs else 0
    live = (heap[-1][1] - heap[0][1] - leap) / (positions[heap[-1][0]] - positions[heap[0][0]])
    swing = max(track.amounts(LIVE_HEAP)[index] - size for index, size in heap)
    # Resident memory lags and leaps, so a small difference from the heap says nothing.
    is_the_heap = live > 0 and gain - leap - live * length <= max(swing, RESIDENT.smallest_leak / 2)
    rate = min(live, gain / length) if is_the_heap else (gain - leap) / length
    index, set_up = _leap(whole_heap)
    settles_at, steady_gain = index and positions[index], max(whole_heap[-1][1] - whole_heap[0][1] - set_up, 0)
    return UntracedGrowth(live, rate, space_rate, max(swing, 0), settles_at, leap, climbs, set_up, steady_gain)
