"""Whether running longer is unlikely to change the verdict. Each clause says stop (True) or go on (False)."""

from dataclasses import dataclass
from functools import cached_property

from .._model.meters import LIVE_HEAP, MEMORY, SMALLEST_MEMORY_RATE
from .._model.series import Series
from .._model.verdict import Verdict
from . import thresholds as t
from .burden import Criteria
from .clause import Rule
from .clauses import assess
from .metered import Signal
from .signals import signals


@dataclass(frozen=True)
class _SoFar:
    series: Series
    criteria: Criteria

    @cached_property
    def signals(self) -> list[Signal]:
        return list(signals(self.series))

    @cached_property
    def verdict(self) -> Verdict:
        return assess(self.series, self.signals)

    @property
    def is_script(self) -> bool:
        return self.series.unit == "second"

    @property
    def steps(self) -> int:
        return self.series.steps[-1]

    @property
    def seconds(self) -> float:
        return self.series.seconds[-1]

    @property
    def has_grown_plenty(self) -> bool:
        return (self.verdict.grown or 0) >= (self.verdict.resource or MEMORY).plenty[self.criteria.depth]

    @property
    def has_watched_long(self) -> bool:
        return self.seconds >= max(self.criteria.leak_seconds, t.SHORTEST_WATCH)

    @property
    def has_clean_steps(self) -> bool:
        return self.is_script or self.steps >= self.criteria.clean_steps

    @property
    def limit(self) -> float:
        """The detection limit, in smallest rates."""
        return (self.verdict.detection_limit or 0) / SMALLEST_MEMORY_RATE[self.series.unit]


STOPPING: Rule[_SoFar, bool] = Rule()


@STOPPING.clause("before the horizon")
def _before_the_horizon(run: _SoFar) -> bool | None:
    """The user has asked for a run this long."""
    return False if run.series.positions[-1] < run.criteria.horizon else None


@STOPPING.clause("undecided")
def _undecided(run: _SoFar) -> bool | None:
    """There is no verdict to stop on yet."""
    has_begun = run.is_script or run.steps >= t.FEWEST_STEPS
    return False if not has_begun or run.verdict.kind == "inconclusive" else None


@STOPPING.clause("leak in a script")
def _leak_in_a_script(run: _SoFar) -> bool | None:
    """A cache with a time limit follows the script's speed once it is full, and that can drift for a while."""
    if not (run.verdict.kind == "leak" and run.is_script):
        return None
    # A program's first gigabyte is as likely its data.
    if run.criteria.stands_alone and not run.criteria.is_compared:
        return run.has_watched_long
    is_warm = run.criteria.depth == "scan" or any(s.trend.is_warm for s in run.signals if s.state == "leaking")
    return (is_warm and run.has_watched_long) or (run.has_grown_plenty and run.seconds >= t.SHORTEST_SCRIPT_SECONDS)


@STOPPING.clause("leak in steps")
def _leak_in_steps(run: _SoFar) -> bool | None:
    """A cache looks the same until it is full, so growth must last, and longer where steps are slow."""
    if run.verdict.kind != "leak":
        return None
    seconds = run.criteria.leak_seconds
    if run.steps < t.LEAK_STEPS[run.criteria.depth]:
        seconds = max(t.FEW_STEPS_FACTOR * seconds, t.FEW_STEPS_SECONDS)
    return run.has_grown_plenty or run.seconds >= seconds


@STOPPING.clause("nothing to compare with")
def _nothing_to_compare_with(run: _SoFar) -> bool | None:
    """A program may change its ways at any time, so only the whole budget clears it."""
    return run.seconds >= run.criteria.leak_seconds if run.criteria.stands_alone else None


@STOPPING.clause("short of the leak beside it")
def _short_of_the_leak_beside_it(run: _SoFar) -> bool | None:
    """That leak had not shown by now either."""
    return False if run.series.positions[-1] < (run.criteria.outlast or 0) else None


@STOPPING.clause("filling")
def _filling(run: _SoFar) -> bool | None:
    """It may never come to rest in the budget. It is watched as long as a leak, since one may be beside it."""
    if any(signal.state == "filling" for signal in run.signals):
        return run.has_grown_plenty or run.has_watched_long
    return None


@STOPPING.clause("counters lag")
def _counters_lag(run: _SoFar) -> bool | None:
    """A process that has counters has answered too rarely for them to count yet."""
    uncounted = {s.process for s in run.signals} - {s.process for s in run.signals if s.meter == LIVE_HEAP}
    tracks = (track for track in run.series.processes if track.label in uncounted)
    return False if any(any(track.readings(LIVE_HEAP)[-t.RECENT_SAMPLES :]) for track in tracks) else None


@STOPPING.clause("trickle in a script")
def _trickle_in_a_script(run: _SoFar) -> bool | None:
    """A slow leak may be behind a drift, and a plain script has no count of steps to show that it did enough."""
    heaps = (signal.trend for signal in run.signals if signal.meter == LIVE_HEAP)
    climbs = any(heap.climbing and heap.gain >= max(t.TRICKLE_GAIN, t.TRICKLE_IN_NOISE * heap.noise) for heap in heaps)
    return False if run.is_script and climbs else None


@STOPPING.clause("clean for long")
def _clean_for_long(run: _SoFar) -> bool | None:
    """A slow or noisy workload never gets a sharp limit or perfect rest, so in the end less will do."""
    if run.seconds >= t.PATIENCE_SECONDS and (run.has_clean_steps or run.limit <= t.COARSE_LIMIT):
        return all(signal.at_rest or signal.state in ("drifting", "garbage") for signal in run.signals)
    return None


@STOPPING.clause("clean")
def _clean(run: _SoFar) -> bool:
    """Everything is at rest, after enough work for a small leak to have shown."""
    unit, depth = run.series.unit, run.criteria.depth
    # Only a long run waits to see how high garbage piles.
    is_at_rest = all(signal.at_rest for signal in run.signals if signal.state != "garbage" or depth == "full")
    is_long_enough = run.has_clean_steps and run.seconds >= t.CLEAN_SECONDS[unit][depth]
    return is_at_rest and is_long_enough and run.limit <= t.SHARP_LIMIT[unit]


def is_settled(series: Series, criteria: Criteria) -> bool:
    return STOPPING.decide(_SoFar(series.after_set_up(), criteria))[1]
