"""What one meter of one process does."""

from typing import NamedTuple

from .._model.meters import (
    LIVE_HEAP,
    RESIDENT,
    SHARED_MEMORY,
    UNTOUCHED,
)
from . import thresholds as t
from .clause import Rule
from .metered import Metered, State


class Shape(NamedTuple):
    state: State
    margin: float
    """The gain in the last half that could have gone unnoticed."""
    headroom: float = 0
    rate: float | None = None
    """Where it is not the trend's."""


def _at_rest(m: Metered, rest: float, gain: float) -> Shape | None:
    if rest and gain <= max(t.RESTING_SHARE * m.meter.smallest_leak, m.too_slow(rest)):
        return Shape("stopped", max(m.margin, gain) * m.trend.span / rest)
    return None


SIGNAL: Rule[Metered, Shape] = Rule()


@SIGNAL.clause("beside a buffer")
def _beside_a_buffer(m: Metered) -> Shape | None:
    """What its buffers hold has been taken off. That was weighed, and a rest this small is the error of doing so."""
    if (gain := m.buffered_gain) <= 0:
        return None
    gaps = t.RESIDENT_ERROR * gain + min(m.gain_of_heap_space, t.WIDEST_GAPS * gain) if m.meter == RESIDENT else 0
    error = m.weighing_error * gain + min(t.WEIGHING_NOISE, gain / 4) + gaps
    return Shape("drifting", max(m.margin, error)) if m.invisible < m.trend.gain <= error else None


@SIGNAL.clause("entries expire")
def _entries_expire(m: Metered) -> Shape | None:
    """It holds what the last so many seconds of steps added. A leak beside that would show in the misfit."""
    found = m.expiry
    if found is None or found.swing <= m.invisible or found.misfit > t.MISFIT_SHARE * found.swing:
        return None
    margin = max(t.NOISE_FACTOR * found.misfit, m.invisible) * m.trend.span / found.span
    return Shape("unclear" if found.bend < t.BEND_SHARE * found.misfit else "fading", margin)


@SIGNAL.clause("growth beside entries that expire")
def _growth_beside_entries_that_expire(m: Metered) -> Shape | None:
    """Where the steps slow down such a store shrinks, and a leak beside it would seem to have stopped."""
    found = m.expiry
    if found is None or m.trend.steady or found.beside < m.meter.smallest_leak:
        return None
    follows_speed = found.misfit_beside <= t.MISFIT_SHARE * min(found.bend, found.beside)
    return Shape("unclear", m.margin) if follows_speed else None


@SIGNAL.clause("within the noise")
def _within_the_noise(m: Metered) -> Shape | None:
    """Noise hides a gain, unless the floor climbs all along: a copy of what grows is noise as tall as the growth."""
    climbs = m.trend.creeping or (m.trend.climbing and m.trend.gain >= t.UNDER_NOISE_GAIN)
    return Shape("quiet", m.margin) if m.trend.gain <= (m.invisible if climbs else m.margin) else None


@SIGNAL.clause("stopped")
def _stopped(m: Metered) -> Shape | None:
    """It came to rest after half-way. Only that rest vouches for it, so the margin is wider."""
    return _at_rest(m, m.trend.rest_span, m.trend.rest_gain)


@SIGNAL.clause("drift")
def _drift(m: Metered) -> Shape | None:
    """Growth that is small and uneven is an allocator's, and does not matter."""
    # So are steady small rises of the resident size, unless the counters are too noisy to vouch for that.
    may_be_early_leak = m.meter != RESIDENT or bool(m.counters and m.counters.sensitivity > m.trend.rate)
    # Descriptors and threads do not drift.
    is_added_to = m.trend.gain >= max(t.FEWEST_ADDED, m.trend.noise + 1) and m.trend.rises >= t.FEWEST_ADDITIONS
    matters = (m.trend.steady and may_be_early_leak) or (is_added_to and not m.meter.resource.in_bytes)
    if m.trend.gain < m.meter.smallest_leak and not matters:
        return Shape("drifting", max(m.margin, m.trend.gain))
    return None


@SIGNAL.clause("garbage")
def _garbage(m: Metered) -> Shape | None:
    """Samples collect garbage and grow further apart, so its peak, and the resident size with it, rises like a leak."""
    allowance = t.GARBAGE_ALLOWANCE * m.garbage
    return Shape("garbage", allowance) if m.trend.gain <= allowance else None


@SIGNAL.clause("shared mapping")
def _shared_mapping(m: Metered) -> Shape | None:
    """A shared mapping has a fixed size, however slowly it is filled."""
    return Shape("filling", m.margin) if m.meter == SHARED_MEMORY and m.reserved_space is not None else None


@SIGNAL.clause("inside an allocation")
def _inside_an_allocation(m: Metered) -> Shape | None:
    """An array, as from np.zeros, is committed as it is written. It excuses the pages that it took, and no others."""
    beside, explained = m.gain_beside_allocations, m.counters.trend.gain if m.counters else 0
    if beside is None or m.trend.gain - beside < t.RESTING_SHARE * m.meter.smallest_leak:
        return None
    is_all = beside - explained <= max(m.margin, m.meter.smallest_leak)
    return Shape("filling", m.margin, m.last(UNTOUCHED)) if is_all else None


@SIGNAL.clause("untouched allocation")
def _untouched_allocation(m: Metered) -> Shape | None:
    """Where the allocations could not be looked into, the sign of one is that the heap holds more than is resident."""
    if m.gain_beside_allocations is not None:
        return None
    untouched = m.last(LIVE_HEAP) - m.last(m.meter)
    return Shape("filling", m.margin, untouched) if untouched > 0 and m.reserved_space is not None else None


@SIGNAL.clause("dying away")
def _dying_away(m: Metered) -> Shape | None:
    """A cache of random keys gets ever fewer new ones. No leak is ruled out that is slower than the last of that."""
    rate = m.phases.dying_rate
    return None if rate is None else Shape("fading", m.margin + rate * m.trend.span)


@SIGNAL.clause("allocator settling")
def _allocator_settling(m: Metered) -> Shape | None:
    """The resident size follows the heap's highest peaks, and new records get rarer but never end."""
    if m.meter != RESIDENT or not m.counters:
        return None
    phases = filter(None, (m.phases.after_quiet, m.phases.after_knee))
    if m.trend.steady or m.phases.stairs or any(phase.trend.steady for phase in phases):
        return None
    is_small = m.trend.gain <= max(m.trend.swing, m.counters.trend.swing, t.SETTLED_SHARE * m.trend.total)
    return Shape("fading", m.trend.gain) if is_small and m.trend.gain <= t.LARGEST_SETTLING else None


@SIGNAL.clause("other reserved space")
def _other_reserved_space(m: Metered) -> Shape | None:
    """It may be a buffer, or the pool of an allocator such as mimalloc with a leak inside."""
    reserved = m.reserved_space
    return None if reserved is None else Shape("unclear", m.margin, reserved - m.last(m.meter))


@SIGNAL.clause("steady")
def _steady(m: Metered) -> Shape | None:
    """It keeps its rate as the run doubles, and has gained enough to be sure of."""
    if not m.is_enough(m.trend):
        return None
    stairs = m.phases.stairs
    is_in_bursts = stairs and stairs.pause_share >= t.BURSTS_PAUSE_SHARE
    return Shape("leaking", m.margin, rate=stairs.rate if stairs and is_in_bursts else None)


@SIGNAL.clause("stairs")
def _stairs(m: Metered) -> Shape | None:
    """It grows at each checkpoint or evaluation, or in turn with quiet stretches."""
    stairs, fewest = m.phases.stairs, t.FEWEST_RESIDENT_STAIRS if m.meter == RESIDENT else t.FEWEST_STAIRS
    if stairs and stairs.number >= fewest and m.trend.gain >= m.meter.smallest_leak:
        return Shape("leaking", m.margin, rate=stairs.rate)
    return None


@SIGNAL.clause("stairs that ended")
def _stairs_that_ended(m: Metered) -> Shape | None:
    """The next is long overdue, as when only the last few checkpoints are kept."""
    rest = m.phases.rest_after_stairs
    return _at_rest(m, *rest) if rest else None


@SIGNAL.clause("late start")
def _late_start(m: Metered) -> Shape | None:
    """It has been steady ever since a quiet stretch, such as the time before learning starts."""
    phase = m.phases.after_quiet
    if not (phase and m.is_enough(phase.trend)):
        return None
    may_follow_speed = m.unit == "second" and m.phases.is_within_wobble(phase) and not m.phases.is_straight(phase)
    return Shape("unclear" if may_follow_speed else "leaking", m.margin, rate=phase.trend.rate)


@SIGNAL.clause("steady after a knee")
def _steady_after_a_knee(m: Metered) -> Shape | None:
    """Loading is over, or a cache is full, and growth goes on. It must be straight, which a cache's wobble is not."""
    phase = m.phases.after_knee
    if not (phase and m.is_enough(phase.trend) and m.phases.is_straight(phase)):
        return None
    may_follow_speed = m.phases.wobble(phase, t.SPEED_UP_FACTOR * m.speed_up(phase.start)) is not None
    return Shape("unclear" if may_follow_speed else "leaking", m.margin, rate=phase.trend.rate)


@SIGNAL.clause("wobble after a knee")
def _wobble_after_a_knee(m: Metered) -> Shape | None:
    """A cache whose entries expire holds a little more whenever the program runs faster."""
    phase, found = m.phases.after_knee, m.expiry
    if found and found.misfit > t.EXPIRY_PRECISION * found.size:
        return None  # the speed is known, and is not the cause
    # A leak is straight by the step, but by the clock it too follows the program's speed.
    rate = m.phases.wobble(phase) if phase and (m.unit == "step" or not phase.trend.steady) else None
    return None if rate is None else Shape("fading", m.margin + rate * m.trend.span)


@SIGNAL.clause("near the noise")
def _near_the_noise(m: Metered) -> Shape | None:
    """A floor rises at its end when the last few samples all happen to be high."""
    return Shape("fading", m.trend.gain) if m.may_be_chance(m.trend) and not m.trend.steady else None


@SIGNAL.clause("unclear")
def _unclear(m: Metered) -> Shape:
    """Growth that is no leak yet is not cleared either."""
    return Shape("unclear", m.margin)
