"""The rule of a sweep, which tells the tests that are at rest from the few that are worth a probe of their own.

A test is repeated in rounds that double, with a reading after each. Repeated calls do the same work, so the exact
counters of most tests soon stand still for a whole round. A list or a dictionary that grows is resized in every round.
"""

from typing import Literal

from .._model.meters import LIVE_HEAP, MEMORY, METERS, Meter
from .._model.remark import remark
from .._model.series import Series
from .._model.verdict import Growth, Verdict
from . import thresholds as t


def _last_round(series: Series) -> int:
    return series.steps[-1] - series.steps[-2]


def seconds_per_call(series: Series) -> float:
    return (series.seconds[-1] - series.seconds[-2]) / _last_round(series) if len(series.steps) > 1 else 0


def _gain(series: Series, meter: Meter) -> int:
    *_, before, after = series.total(meter)
    return after - before


def _tolerance(series: Series, meter: Meter) -> float:
    """The most that a meter at rest moves in the last round."""
    return meter.smallest_rate["step"] * _last_round(series) if meter == LIVE_HEAP else meter.resolution


def _is_too_slow(series: Series, budget: float) -> bool:
    return seconds_per_call(series) * t.FEWEST_CALLS_IN_A_BUDGET > budget


def next_order(series: Series, budget: float) -> tuple[Literal["repeat", "trace", "stop"], int]:
    """What to do after the latest reading, and for how many calls. `budget` is that of a test's probe."""
    if calls := _next_round(series, budget):
        return "repeat", calls
    is_gaining = judge_sweep(series, budget).kind == "inconclusive"
    return ("trace", min(_last_round(series), t.TRACED_CALLS)) if is_gaining else ("stop", 0)


def _next_round(series: Series, budget: float) -> int:
    if len(series.steps) == 1:
        return 1
    calls, seconds = _last_round(series), series.seconds[-1]
    if _is_too_slow(series, budget):
        return 0
    if calls < t.SHORTEST_ROUND:
        return t.USUAL_ROUND // 2 if seconds_per_call(series) * t.USUAL_ROUND < t.SWEEP_SECONDS else 2 * calls
    # What an earlier test leaves to be freed now could cancel a gain, so a fall is no rest.
    is_still = all(abs(_gain(series, meter)) <= _tolerance(series, meter) for meter in METERS)
    if is_still and (calls >= t.USUAL_ROUND or seconds >= t.SWEEP_SECONDS):
        return 0
    return 0 if calls >= t.LONGEST_ROUND or seconds >= t.FAR_MORE * t.SWEEP_SECONDS else 2 * calls


def judge_sweep(series: Series, budget: float) -> Verdict:
    """`flat` for a test at rest, and `inconclusive`, with the rate of its last round, for one that gains."""
    calls, length = _last_round(series), series.steps[-1]
    if _is_too_slow(series, budget):
        needed = 2 * seconds_per_call(series) * t.FEWEST_CALLS_IN_A_BUDGET
        return Verdict("untestable", "step", reason=remark("test too slow", budget=needed))
    gaining = [meter for meter in METERS if _gain(series, meter) > _tolerance(series, meter)]
    if meter := max(gaining, key=lambda meter: not meter.resource.in_bytes, default=None):
        return Verdict("inconclusive", "step", meter.resource, _gain(series, meter) / calls, length=length)
    # As in a probe, the limit covers the resident size too, which is all that shows of another allocator.
    limits = tuple((meter, _tolerance(series, meter) / calls) for meter in METERS if meter.resource == MEMORY)
    limit = dict(limits)[LIVE_HEAP] if any(series.total(LIVE_HEAP)) else max(dict(limits).values())
    growth = Growth(MEMORY, "flat", 0, limit, limits=limits)
    return Verdict("flat", "step", MEMORY, 0, length=length, detection_limit=limit, resources=(growth,))
