"""Which process to trace and when, judged from an ordinary probe. Pure."""

from dataclasses import dataclass, replace

from .._model.meters import LIVE_HEAP
from .._model.series import Ending, Series, Track
from .._model.verdict import Verdict
from .amounts import CLEAR_OF_THE_SWING, NOTABLE_SHARE
from .untraced import LATE_SHARE, WARM_UP_SHARE, UntracedGrowth, floors, resident, track_of

# A workload that ends, or runs out of something, must be read well before it does.
_SAFE_SHARE = 0.6
# A second run reaches the same point a little sooner or later.
_WELL_AFTER = 1.5
_LONGEST_WAIT_FOR_A_LEAP = 8.0
_LONGEST_SHORT_SCRIPT = 15.0
_ENOUGH_GROWTH = 24 << 20
# Of what the heap gained in the ordinary probe. A lesser phase of the work is unlikely to gain as much.
_TELLING_SHARE = 0.1
_EVEN_SECONDS, _LEAST_TELLING = 0.5, 32 << 10
PATIENCE = 3
"""How many times longer than planned a trace may last, for a clearer answer."""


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
    least_growth: float = 0
    """Bytes that the trace of a plain script waits for."""
    clear_growth: float = 0
    """Bytes that stand out from its temporary data, and are worth a longer wait."""
    other_growth: float = 0
    """Bytes that its heap may gain meanwhile without any of that."""
    enough_growth: float = _ENOUGH_GROWTH
    """Bytes after which a stage need not go on."""
    reads_at_the_end: bool = False
    """For a short script that keeps its growth: once it has ended, none of its temporary data is in the way."""
    lifetime: float | None = None
    """Of a worker that is replaced again and again, in units."""


def growing_track(series: Series, label: str) -> Track | None:
    """The process of that label; children that come and go can shift its number from run to run."""
    running = [track for track in series.processes if track.end == len(series.steps)]
    place, _, name = label.partition(" (")
    named = [track for track in running if track.number > 0 and track.label.partition(" (")[2] == name]
    # A process may rename itself, as Ray's workers do for each task.
    placed = [track for track in running if track.label.partition(" (")[0] == place]
    matches = [track for track in placed if track in named or place == "main"] or named or placed
    return max(matches, key=lambda track: resident(track)[-1] - resident(track)[0], default=None)


def _keeps_its_growth(series: Series, track: Track | None) -> bool:
    heap, left = floors(track) if track and track.number == 0 else [], series.left.get(LIVE_HEAP)
    return bool(heap and left) and (left or 0) - heap[0][1] > (heap[-1][1] - heap[0][1]) / 2 > 0


def _lifetime(series: Series, track: Track | None) -> float | None:
    if track is None or track.end == len(series.steps) or track.number == 0:
        return None
    return series.positions[track.end - 1] - series.positions[track.first] or None


def plan(
    series: Series, verdict: Verdict, ending: Ending | None, untraced: UntracedGrowth | None, seconds: float
) -> Plan:
    settled = series.after_set_up()
    track, end = track_of(settled, verdict), verdict.plateau_at
    is_short_script = series.unit == "second" and ending == "finished" and verdict.horizon <= _LONGEST_SHORT_SCRIPT
    reads_at_the_end = is_short_script and end is None and _keeps_its_growth(series, track)
    if ending in ("finished", "exhausted", "failed"):
        end = min(end or verdict.horizon, _SAFE_SHARE * verdict.horizon)
    start, warm_up = WARM_UP_SHARE * (end or verdict.horizon), seconds / 2
    seconds_per_unit = settled.seconds[-1] / (settled.positions[-1] or 1)
    if verdict.started_at and verdict.started_at < (end or verdict.horizon):
        start = max(start, verdict.started_at)
        warm_up = max(warm_up, _WELL_AFTER * start * seconds_per_unit)
    elif untraced and untraced.settles_at and end is None:
        wait = _WELL_AFTER * untraced.settles_at * seconds_per_unit
        if wait <= _LONGEST_WAIT_FOR_A_LEAP:
            start, warm_up = max(start, _WELL_AFTER * untraced.settles_at), max(warm_up, wait)
    found = Plan(
        verdict.process or "main",
        start,
        end,
        warm_up,
        seconds,
        next((count for count in settled.modules if count is not None), 0),
        series.set_up_seconds(),
        series.rounds > 0,
        reads_at_the_end=reads_at_the_end,
        lifetime=_lifetime(settled, track) if verdict.cause == "recycled workers" else None,
    )
    return _waiting_for_growth(found, untraced) if series.unit == "second" and untraced else found


def _waiting_for_growth(found: Plan, untraced: UntracedGrowth) -> Plan:
    """Seconds are no measure of a script's work: tracing slows it, and it may grow in only one of its phases."""
    rate, clear = max(untraced.live or 0, 0), CLEAR_OF_THE_SWING * untraced.swing
    found = replace(found, enough_growth=max(_ENOUGH_GROWTH, clear))
    if (found.end and not found.reads_at_the_end) or found.lifetime or rate < NOTABLE_SHARE * untraced.resident:
        return found
    telling = min(max(rate * found.seconds / 2, _TELLING_SHARE * untraced.steady_gain), _ENOUGH_GROWTH)
    if untraced.heap_climbs:  # it has no lesser phase to speak of
        telling = min(telling, max(rate * _EVEN_SECONDS, _LEAST_TELLING))
    can_clear = clear <= PATIENCE * found.seconds * rate
    other = untraced.swing + untraced.set_up
    return replace(found, least_growth=telling, clear_growth=clear * can_clear, other_growth=other)


def awaited_growth(plan: Plan, gained: float, given_back: int, spent: float) -> float:
    """Bytes that the last stage waits for. It gives up on what tracing has put out of reach, unless it meets temporary
    data, which could pass for the answer."""
    is_out_of_reach = spent >= plan.seconds / 2 and gained * PATIENCE * plan.seconds < plan.clear_growth * spent
    if is_out_of_reach and given_back < gained:
        return plan.least_growth
    return max(plan.least_growth, plan.clear_growth)


def later(early: Plan, verdict: Verdict, longest: float) -> Plan:
    """For growth that the first trace did not meet: it sets in late, or comes in stairs."""
    start = max(early.start, LATE_SHARE * (early.end or verdict.horizon))
    return replace(early, start=start, warm_up=longest, seconds=2 * early.seconds)
