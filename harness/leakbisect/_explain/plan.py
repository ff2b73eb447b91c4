"""Which process to trace and when, judged from an ordinary probe. Pure."""

from dataclasses import dataclass, replace

from .._model.meters import ADDRESS_SPACE, LIVE_HEAP, RESIDENT, SHARED_MEMORY
from .._model.series import Ending, Series, Track
from .._model.verdict import Verdict

_WARM_UP_SHARE, _LATE_SHARE = 0.1, 0.5
# A workload that ends, or runs out of something, must be read well before it does.
_SAFE_SHARE = 0.6


@dataclass(frozen=True)
class UntracedGrowth:
    """How one process grew while nothing traced it, in bytes per unit."""

    live: float | None
    resident: float
    address_space: float


@dataclass(frozen=True)
class Plan:
    label: str
    start: float
    """Steps, or seconds after set-up."""
    end: float | None
    """Where growth or the workload stops, if it does."""
    warm_up: float
    """The longest wait for `start`, in seconds."""
    seconds: float
    modules: int
    """How many modules a plain script has once it is set up."""
    set_up_seconds: float
    is_repeated: bool = False


def _resident(track: Track, index: int) -> int:
    return track.amounts(RESIDENT)[index] + track.amounts(SHARED_MEMORY)[index]


def growing_track(series: Series, label: str) -> Track | None:
    """The process of that label; children that come and go can shift its number from run to run."""
    running = [track for track in series.processes if track.end == len(series.steps)]
    place, _, name = label.partition(" (")
    named = [track for track in running if track.number > 0 and track.label.partition(" (")[2] == name]
    # A process may rename itself, as Ray's workers do for each task.
    placed = [track for track in running if track.label.partition(" (")[0] == place]
    matches = [track for track in placed if track in named or place == "main"] or named or placed
    return max(matches, key=lambda track: _resident(track, -1) - _resident(track, 0), default=None)


def untraced_growth(series: Series, verdict: Verdict) -> UntracedGrowth | None:
    series = series.after_set_up()
    tracks = [track for track in series.processes if track.label == verdict.process]
    if not tracks:
        return None
    track = max(tracks, key=lambda track: track.length)
    positions = series.positions[track.first : track.end]
    end = verdict.plateau_at or positions[-1]
    last = max((i for i, position in enumerate(positions) if position <= end), default=0)
    start = end * (_WARM_UP_SHARE if verdict.plateau_at else _LATE_SHARE)
    first = max((i for i, position in enumerate(positions) if position <= start), default=0)
    first = max(min(first, last - 1), 0)
    length = positions[last] - positions[first]
    if length <= 0:
        return None
    live, space = track.readings(LIVE_HEAP), track.amounts(ADDRESS_SPACE)
    before, after = live[first], live[last]
    return UntracedGrowth(
        None if before is None or after is None else (after - before) / length,
        (_resident(track, last) - _resident(track, first)) / length,
        (space[last] - space[first]) / length,
    )


def plan(series: Series, verdict: Verdict, ending: Ending | None, seconds: float) -> Plan:
    end = verdict.plateau_at
    if ending in ("finished", "exhausted", "failed"):
        end = min(end or verdict.horizon, _SAFE_SHARE * verdict.horizon)
    return Plan(
        verdict.process or "main",
        _WARM_UP_SHARE * (end or verdict.horizon),
        end,
        seconds / 2,
        seconds,
        next((count for count in series.after_set_up().modules if count is not None), 0),
        series.set_up_seconds(),
        series.rounds > 0,
    )


def later(early: Plan, verdict: Verdict, longest: float) -> Plan:
    """For growth that the first trace did not meet: it sets in late, or comes in stairs."""
    return replace(
        early, start=_LATE_SHARE * (early.end or verdict.horizon), warm_up=longest, seconds=2 * early.seconds
    )
