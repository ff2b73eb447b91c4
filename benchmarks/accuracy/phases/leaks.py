"""Programs with phases that grow for as long as they run."""

from collections.abc import Callable

from ..parts import KIB, MIB, kept_bytes_cost
from . import stages
from .plan import LAST_CHANGE, LONGEST_CYCLE, Draw, Flow, Plan


def after_a_wait(draw: Draw) -> Plan:
    """Nothing grows while it waits for its data. A script waits in one call, and steps go on meanwhile."""
    seconds, leak = draw.seconds(6, LAST_CHANGE), draw.leak()
    start, waiting = (1, (f"blocks({seconds})",)) if draw.form == "script" else (draw.steps(seconds), ())
    data = f"after({start}, allocates({draw.between(MIB, 100 * MIB)}))"
    return Plan((*waiting, data, f"after({start}, {leak.activity})"), leak.rate)


def after_loading(draw: Draw) -> Plan:
    seconds, leak = draw.seconds(5, 25), draw.leak(30 * KIB)
    start = draw.steps(seconds + draw.seconds(0, LAST_CHANGE - 25))
    return Plan((stages.loading(draw, seconds), f"after({start}, {leak.activity})"), leak.rate)


def below_an_early_peak(draw: Draw) -> Plan:
    """Preprocessing takes much and gives it back, and the leak may not pass that peak within the minute."""
    seconds, leak = draw.seconds(4, 18), draw.leak(100 * KIB)
    end = draw.steps(seconds + draw.seconds(1, 8))
    return Plan((f"dropped_after({end}, {stages.loading(draw, seconds)})", f"after({end}, {leak.activity})"), leak.rate)


def once_learning_starts(draw: Draw) -> Plan:
    start, leak = draw.steps(draw.seconds(8, LAST_CHANGE)), draw.leak(30 * KIB)
    learning = (stages.optimizer_state(draw, start), f"after({start}, {leak.activity})")
    return Plan((stages.replay_buffer(draw), *learning), leak.rate)


def at_each_checkpoint(draw: Draw) -> Plan:
    period, length = draw.steps(draw.seconds(3, LONGEST_CYCLE)), draw.between(256 * KIB, 10 * MIB)
    return Plan((f"after({period}, keeps({Flow(period, length)}))",), length / period)


def at_each_evaluation(draw: Draw) -> Plan:
    """Uneven stairs, each behind a pause and a peak."""
    pause, length = draw.seconds(0.3, 2), draw.between(512 * KIB, 10 * MIB)
    period = draw.steps(draw.seconds(4, LONGEST_CYCLE - pause))
    peak = draw.between(length, 6 * length)
    activity = f"evaluates({period}, {period // 2}, {pause}, {peak}, {length}, {draw.seed()})"
    return Plan((activity,), length / period, delay=pause / period)


def files_at_each_checkpoint(draw: Draw) -> Plan:
    period, count = draw.steps(draw.seconds(3, LONGEST_CYCLE)), draw.between(2, 20)
    activities = (stages.loading(draw, draw.seconds(2, 10)), f"after({period}, opens_files({period}, {count}))")
    return Plan(activities, count / period, "fds")


def stop_and_go(draw: Draw) -> Plan:
    cycle, leak = draw.steps(draw.seconds(5, LONGEST_CYCLE)), draw.leak(50 * KIB, 4 * MIB)
    busy = round(cycle * draw.random.uniform(0.2, 0.6))
    turns = f"in_turns({busy}, {cycle - busy}, {leak.activity})"
    return Plan((f"after({draw.random.randrange(cycle - busy)}, {turns})",), leak.rate * busy / cycle)


def beside_a_cache(draw: Draw) -> Plan:
    leak = draw.leak(30 * KIB, MIB)
    return Plan((stages.filling_cache(draw, draw.seconds(8, LAST_CHANGE)), leak.activity), leak.rate)


def under_temporaries(draw: Draw) -> Plan:
    """In a minute it leaks one to five times the largest temporary."""
    height = draw.between(MIB, 16 * MIB)
    leak = draw.leak(height / 60, 5 * height / 60)
    return Plan((stages.temporaries(draw, height), leak.activity), leak.rate)


def under_epochs(draw: Draw) -> Plan:
    """In a minute it leaks from half to twice the height of a tooth."""
    height = draw.between(4 * MIB, 60 * MIB)
    leak = draw.leak(height / 120, height / 30)
    return Plan((stages.epochs(draw, draw.seconds(5, LONGEST_CYCLE), height), leak.activity), leak.rate)


def rare_record(draw: Draw) -> Plan:
    """Two to four bytes per step, in steps so cheap that it comes to megabytes."""
    every = draw.between(200, 10_000)
    flow = Flow(every, round(every * draw.random.uniform(2, 3.5)))
    return Plan((f"keeps({flow})",), kept_bytes_cost(flow.length) / every)


def in_a_thread(draw: Draw) -> Plan:
    leak = draw.leak()
    return Plan((f"after({draw.steps(draw.seconds(0, 25))}, in_thread(worker))",), leak.rate, worker=(leak.activity,))


def in_a_late_child(draw: Draw) -> Plan:
    seconds, leak = draw.seconds(4, 25), draw.leak()
    return Plan(
        (stages.loading(draw, seconds, 40 * MIB), stages.child(draw, seconds)), leak.rate, worker=(leak.activity,)
    )


SHAPES: tuple[Callable[[Draw], Plan], ...] = (
    *(after_a_wait, after_loading, below_an_early_peak, once_learning_starts, at_each_checkpoint, at_each_evaluation),
    *(files_at_each_checkpoint, stop_and_go, beside_a_cache, under_temporaries, under_epochs, rare_record),
    *(in_a_thread, in_a_late_child),
)
