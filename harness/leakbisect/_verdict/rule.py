"""From signals to a verdict, and whether a probe has seen enough. docs/verdicts.md gives the reasons."""

from dataclasses import dataclass, replace
from typing import Literal

from .._model.series import Ending, Series, Unit
from .._model.verdict import RESOURCES, Growth, Kind, Resource, Verdict
from .._units import format_bytes, format_rate
from .signals import KIB, MIB, NEW_CHILDREN, SMALLEST_RATE, Signal, signals

Depth = Literal["scan", "full"]
"""A scan tells releases apart quickly. Only a full probe waits to see whether growth levels off."""

_NOTABLE: dict[Resource, float] = {"memory": 4 * MIB, "fds": 32, "threads": 32}
"""Growth below this that has stopped is warm-up, and the verdict is flat."""
_GARBAGE = "it is cyclic garbage, which may pile higher until Python's next full collection frees it"
_FEWEST_STEPS = 8
_SHORTEST_SCRIPT = 1.0
_CLEAN_STEPS = 4096
_CLEAN_PATIENCE = 15.0


@dataclass(frozen=True)
class _Patience:
    clean_seconds: float
    clean_script_seconds: float
    leak_steps: int
    """Without this many steps, steady growth is watched for four times as long."""
    plenty: dict[Resource, float]
    """Growth that needs no further waiting."""


_PATIENCE: dict[Depth, _Patience] = {
    "scan": _Patience(0.2, 3, 2048, {"memory": 128 * MIB, "fds": 256, "threads": 128}),
    "full": _Patience(0.8, 5, 10_000, {"memory": 1024 * MIB, "fds": 768, "threads": 512}),
}


@dataclass(frozen=True)
class Criteria:
    depth: Depth
    leak_seconds: float
    """How long steady growth is watched before it is called a leak."""
    horizon: int = 0


def _rate(signal: Signal) -> float:
    return signal.trend.rate


def _supersedes(later: Signal, first: Signal) -> bool:
    """The counters come first and are exact, unless a sawtooth blurs them and the resident size follows its peaks."""
    is_blurred = first.trend.swing > max(first.trend.gain / 8, 4 * later.trend.swing)
    return (is_blurred and later.column == "anon") or _rate(later) > 1.3 * _rate(first)


def _fastest_leaks(found: list[Signal]) -> list[Signal]:
    """One signal per leaking process, fastest first."""
    best: dict[str, Signal] = {}
    for signal in found:
        known = best.get(signal.process)
        if signal.state == "leaking" and (known is None or _supersedes(signal, known)):
            best[signal.process] = signal
    whole = best.pop(NEW_CHILDREN, None)
    if whole and _rate(whole) > 2 * sum(map(_rate, best.values())):
        return [whole]
    return sorted(best.values(), key=_rate, reverse=True)


def _outweighs(unclear: Signal, leaks: list[Signal]) -> bool:
    """A trickle must not stand in for larger growth that has yet to show its nature."""
    # The resident size of a leaking process often runs ahead of its counters for a while.
    allowance = 10 if unclear.process in (leak.process for leak in leaks) else 1
    return not unclear.headroom and _rate(unclear) > allowance * sum(map(_rate, leaks))


def _growth_beside(leak: Signal, found: list[Signal], unit: Unit) -> str | None:
    """A library with an allocator of its own may lose far more than the heap's counters see."""
    in_a_pool = max((s for s in found if s.state == "unclear" and s.headroom), key=_rate, default=None)
    if in_a_pool is None or _rate(in_a_pool) < 2 * _rate(leak):
        return None
    return (
        f"the leak may be as large as {format_rate(_rate(in_a_pool), 'memory', unit)}: resident memory grows that "
        "fast inside reserved space, a buffer or an allocator's pool"
    )


def _judge_resource(resource: Resource, found: list[Signal], base: Verdict) -> Verdict:
    limit = max((s.detection_limit for s in found if s.detection_limit is not None), default=0.0)
    base = replace(base, resource=resource, detection_limit=limit)

    def about(kind: Kind, signal: Signal) -> Verdict:
        return replace(base, kind=kind, rate=_rate(signal), process=signal.process, grown=signal.trend.total)

    unclear = max((s for s in found if s.state == "unclear"), key=_rate, default=None)
    filling = max((s for s in found if s.state == "filling"), key=_rate, default=None)
    if leaks := _fastest_leaks(found):
        if unclear and _outweighs(unclear, leaks):
            return about("inconclusive", unclear)
        if not (filling and _rate(leaks[0]) < 4 * SMALLEST_RATE[base.unit]):
            growing, reason = tuple(signal.process for signal in leaks), _growth_beside(leaks[0], found, base.unit)
            return replace(about("leak", leaks[0]), growing=growing, reason=reason)
        base = replace(base, detection_limit=max(limit, 4 * SMALLEST_RATE[base.unit]))
    if unclear and unclear.headroom:
        pool = f"it grows inside {format_bytes(unclear.headroom)} of reserved space: a buffer or an allocator's pool"
        return replace(about("inconclusive", unclear), reason=pool)
    if unclear:
        reason = "it grows steadily, but too little so far" if unclear.trend.steady else None
        return replace(about("inconclusive", unclear), reason=reason)
    if filling:
        ceiling = filling.trend.total + filling.headroom if filling.headroom else None
        reason = "memory that was allocated at the start is still being filled"
        return replace(about("bounded", filling), ceiling=ceiling, reason=reason)
    largest = max(found, key=lambda signal: signal.trend.total)
    is_garbage = largest.garbage >= max(MIB, largest.trend.total / 4)
    if is_garbage or largest.trend.total >= max(_NOTABLE[resource], largest.trend.noise):
        bounded = replace(about("bounded", largest), rate=0.0, reason=_GARBAGE if is_garbage else None)
        return replace(bounded, plateau_at=largest.trend.knee, ceiling=largest.trend.total)
    return replace(base, kind="flat", rate=0.0)


def _assess(series: Series, found: list[Signal]) -> Verdict:
    """What the series shows so far, however short it is."""
    base = Verdict("inconclusive", series.unit, horizon=series.positions[-1] if series.steps else 0)
    parts = {
        resource: _judge_resource(resource, own, base)
        for resource in RESOURCES
        if (own := [signal for signal in found if signal.resource == resource])
    }
    if "memory" not in parts:
        return base
    if parts["memory"].process == NEW_CHILDREN and parts["memory"].kind == "leak":
        parts = {"memory": parts["memory"], **parts}
    telling = (part for kind in ("leak", "inconclusive", "bounded") for part in parts.values() if part.kind == kind)
    return replace(
        next(telling, parts["memory"]),
        detection_limit=parts["memory"].detection_limit,
        resources=tuple(_growth(resource, part, found) for resource, part in parts.items()),
    )


def _growth(resource: Resource, part: Verdict, found: list[Signal]) -> Growth:
    counted = {signal.process for signal in found if signal.column == "live"}
    own = [s for s in found if s.process in counted and s.resource == resource and s.column in ("live", "anon")]
    seen_by = next((s.column for s in own if s.process == part.process and _rate(s) == part.rate), None)
    limits = {s.column: s.sensitivity for s in sorted(own, key=lambda signal: signal.sensitivity)}
    rate, limit = part.rate or 0.0, part.detection_limit or 0.0
    return Growth(resource, part.kind, rate, limit, part.process, seen_by, tuple(sorted(limits.items())))


def _counters_lag(series: Series, found: list[Signal]) -> bool:
    """Whether a process that has counters has answered too rarely for them to count yet."""
    measured = {signal.process for signal in found}
    counted = {signal.process for signal in found if signal.column == "live"}
    return any(any(track.live[-8:]) for track in series.processes if track.label in measured - counted)


def _is_trickling(signal: Signal) -> bool:
    """Whether a slow leak may be behind a drift. A plain script has no count of steps to show that it did enough."""
    found = signal.trend
    return signal.column == "live" and found.climbing and found.gain >= max(16 * KIB, 4 * found.noise)


def is_settled(series: Series, demands: Criteria) -> bool:
    """Whether running longer is unlikely to change the verdict."""
    series = series.after_set_up()
    by_steps, patience = series.unit == "step", _PATIENCE[demands.depth]
    steps, seconds = series.steps[-1], series.seconds[-1]
    if series.positions[-1] < demands.horizon or (by_steps and steps < 4 * _FEWEST_STEPS):
        return False
    found = list(signals(series))
    verdict = _assess(series, found)
    if verdict.kind == "inconclusive":
        return False
    is_plenty = (verdict.grown or 0) >= patience.plenty[verdict.resource or "memory"]
    if verdict.kind == "leak":
        if not by_steps:
            # A cache with a time limit follows the script's speed once it is full, and that can drift for a while.
            is_warm = demands.depth == "scan" or any(s.trend.is_warm for s in found if s.state == "leaking")
            return (is_warm and seconds >= max(demands.leak_seconds, 3)) or (is_plenty and seconds >= _SHORTEST_SCRIPT)
        wait = demands.leak_seconds if steps >= patience.leak_steps else max(4 * demands.leak_seconds, 10)
        return is_plenty or seconds >= wait
    if any(signal.state == "filling" for signal in found):
        return is_plenty or seconds >= max(demands.leak_seconds, 3)
    if _counters_lag(series, found) or (not by_steps and any(map(_is_trickling, found))):
        return False
    limit = (verdict.detection_limit or 0) / SMALLEST_RATE[series.unit]
    if seconds >= _CLEAN_PATIENCE and (not by_steps or steps >= _CLEAN_STEPS or limit <= 16):
        return all(signal.at_rest or signal.state in ("drifting", "littered") for signal in found)
    is_sharp = limit <= (2 if by_steps else 16)
    long_enough = (
        steps >= _CLEAN_STEPS and seconds >= patience.clean_seconds
        if by_steps
        else seconds >= patience.clean_script_seconds
    )
    # Only a full probe waits to see how high garbage piles.
    waited_for = [signal for signal in found if signal.state != "littered" or demands.depth == "full"]
    return long_enough and is_sharp and all(signal.at_rest for signal in waited_for)


def _at_a_limit(series: Series, found: list[Signal], verdict: Verdict, error: str | None) -> Verdict:
    """Growth that ran into a limit is a leak if it was sustained, and not one large allocation."""
    if verdict.kind == "leak" or any(signal.state == "filling" for signal in found):
        return verdict
    sustained = [s for s in found if s.state == "unclear" and s.trend.rises >= 4 and not s.headroom]
    sustained = [s for s in sustained if s.trend.total >= 4 * _NOTABLE[s.resource] and s.trend.gain > s.trend.total / 4]
    if not sustained:
        return Verdict("untestable", series.unit, horizon=verdict.horizon, reason=error)
    return _assess(series, [replace(s, state="leaking") if s in sustained else s for s in found])


def _why_undecided(series: Series, ending: Ending, verdict: Verdict) -> str:
    seconds = series.seconds[-1] if series.seconds else 0
    if ending == "finished":
        what = f"{verdict.horizon:,.0f} steps" if series.unit == "step" else f"{seconds:.1f} s of work"
        remedy = "loop in run(tick) forever" if series.unit == "step" else "put the work in `def step():`"
        return f"the workload ended after {what}, too soon to tell; make it run longer, or {remedy}"
    cause = verdict.reason or (
        "too few steps to tell" if verdict.rate is None else "it is still growing, but not steadily"
    )
    sharper = ", or put the work in `def step():`" if series.unit == "second" and not verdict.reason else ""
    return f"{cause}; rerun with --budget {max(4 * seconds, 10):.0f}{sharper}"


def judge(series: Series, demands: Criteria, ending: Ending, error: str | None = None) -> Verdict:
    """The verdict on a probe that has ended."""
    series = series.after_set_up()
    found = list(signals(series))
    verdict = _assess(series, found)
    if ending == "failed":
        return Verdict("untestable", series.unit, horizon=verdict.horizon, reason=error)
    if ending == "exhausted":
        verdict = _at_a_limit(series, found, verdict, error)
        if verdict.kind == "untestable":
            return verdict
    elif verdict.horizon < (_FEWEST_STEPS if series.unit == "step" else _SHORTEST_SCRIPT * 0.95):
        verdict = Verdict("inconclusive", series.unit, horizon=verdict.horizon)
    if 0 < verdict.horizon < demands.horizon:
        needed = 1.2 * series.seconds[-1] * demands.horizon / verdict.horizon
        remedy = error if ending == "exhausted" else f"rerun with --budget {needed:.0f}"
        short = f"at {verdict.horizon:,.0f} of the horizon's {demands.horizon:,} {series.unit}s; {remedy}"
        if verdict.kind in ("leak", "inconclusive") and verdict.rate:
            reason = _why_undecided(series, ending, verdict) if ending == "finished" else f"still growing {short}"
            return replace(verdict.doubted(reason), ceiling=verdict.rate * demands.horizon)
        # A longer run could not change the size of an allocation that is being filled.
        if verdict.kind in ("flat", "bounded") and not verdict.rate and ending == "budget":
            return verdict.doubted(f"not growing, but the budget ended {short}")
    if verdict.kind == "inconclusive":
        return replace(verdict, reason=_why_undecided(series, ending, verdict))
    return verdict
