"""Programs with phases that have a ceiling, and reach it early enough to show it."""

from collections.abc import Callable

from ..parts import KIB, MIB
from . import stages
from .plan import LAST_CHANGE, LONGEST_CYCLE, Draw, Flow, Plan

# After this many lookups per key, one key in a thousand is still missing from a memo.
_LOOKUPS_TO_FILL = 7


def load_then_work(draw: Draw) -> Plan:
    seconds = draw.seconds(5, LAST_CHANGE)
    work = f"after({draw.steps(seconds)}, {stages.temporaries(draw, draw.between(64 * KIB, 16 * MIB))})"
    return Plan((stages.loading(draw, seconds), work))


def several_loads(draw: Draw) -> Plan:
    count = draw.random.randint(2, 4)
    slot = draw.seconds(18, LAST_CHANGE) / count
    loads = [stages.loading(draw, slot * draw.random.uniform(0.2, 0.7), 60 * MIB) for _ in range(count)]
    return Plan(tuple(f"after({draw.steps(index * slot)}, {load})" for index, load in enumerate(loads)))


def slows_to_a_stop(draw: Draw) -> Plan:
    seconds = draw.seconds(12, LAST_CHANGE)
    flow = draw.flow(2 * draw.between(2 * MIB, 120 * MIB) / seconds)
    return Plan((f"keeps_less_and_less({flow}, {draw.steps(seconds)})",))


def memo_fills(draw: Draw) -> Plan:
    seconds = draw.seconds(12, LAST_CHANGE) / _LOOKUPS_TO_FILL
    flow = draw.flow(draw.between(2 * MIB, 60 * MIB) / seconds)
    memo = f"memoizes({flow}, {flow.blocks_in(draw.steps(seconds))}, {draw.seed()})"
    return Plan((f"until({draw.steps(LAST_CHANGE)}, {memo})",))


def cache_expires(draw: Draw) -> Plan:
    """Expired entries go at once, or in a sweep every few seconds."""
    sweep = draw.random.choice([0, draw.seconds(1, 5)])
    lifetime = draw.seconds(8, LAST_CHANGE - sweep)
    flow = draw.flow(draw.between(3 * MIB, 100 * MIB) / lifetime)
    return Plan((f"expires({flow}, {draw.steps(lifetime)}, {draw.steps(sweep)}, {draw.seed()})",))


def cache_fills_late(draw: Draw) -> Plan:
    start = draw.seconds(0, 15)
    return Plan((f"after({draw.steps(start)}, {stages.filling_cache(draw, draw.seconds(6, LAST_CHANGE - start))})",))


def learning_starts(draw: Draw) -> Plan:
    start = draw.steps(draw.seconds(8, LAST_CHANGE))
    batches = f"after({start}, {stages.temporaries(draw, draw.between(64 * KIB, 4 * MIB))})"
    return Plan((stages.replay_buffer(draw), stages.optimizer_state(draw, start), batches))


def last_checkpoints(draw: Draw) -> Plan:
    count = draw.random.randint(2, 5)
    period = draw.steps(draw.seconds(3, min(LAST_CHANGE / count, LONGEST_CYCLE)))
    return Plan((f"after({period}, keeps_the_last({Flow(period, draw.between(512 * KIB, 20 * MIB))}, {count}))",))


def epoch_buffers(draw: Draw) -> Plan:
    return Plan((stages.epochs(draw, draw.seconds(5, LONGEST_CYCLE), draw.between(4 * MIB, 80 * MIB)),))


def evaluation_peaks(draw: Draw) -> Plan:
    pause = draw.seconds(0.5, 3)
    period = draw.steps(draw.seconds(6, LONGEST_CYCLE - pause))
    return Plan(
        (f"evaluates({period}, {period // 3}, {pause}, {draw.between(35 * MIB, 120 * MIB)}, 0, {draw.seed()})",)
    )


def late_allocation(draw: Draw) -> Plan:
    """With the files that come with it, as when a model is first needed."""
    start = draw.steps(draw.seconds(15, LAST_CHANGE))
    files = f"after({start}, until(1, opens_files(1, {draw.between(1, 20)})))"
    return Plan((f"after({start}, allocates({draw.between(2 * MIB, 150 * MIB)}))", files))


def finite_job(draw: Draw) -> Plan:
    """It loads, works, gives the memory back, writes its results and ends."""
    seconds = draw.seconds(6, 28)
    release = seconds + draw.seconds(1, 12)
    end = f"rests({draw.steps(release + draw.seconds(2, 8))})"
    return Plan((f"dropped_after({draw.steps(release)}, {stages.loading(draw, seconds)})", end), ends=True)


def backlog_in_a_thread(draw: Draw) -> Plan:
    start, seconds = draw.steps(draw.seconds(0, 8)), draw.seconds(8, LAST_CHANGE - 8)
    flow = draw.flow(draw.between(5 * MIB, 100 * MIB) / seconds)
    backlog = f"falls_behind({flow}, {flow.blocks_in(draw.steps(seconds))})"
    return Plan((f"after({start}, in_thread(worker))",), worker=(backlog,))


def late_child_warms_up(draw: Draw) -> Plan:
    seconds = draw.seconds(4, 18)
    cache = stages.filling_cache(draw, draw.seconds(4, LAST_CHANGE - seconds))
    return Plan((stages.loading(draw, seconds, 40 * MIB), stages.child(draw, seconds)), worker=(cache,))


SHAPES: tuple[Callable[[Draw], Plan], ...] = (
    *(load_then_work, several_loads, slows_to_a_stop, memo_fills, cache_expires, cache_fills_late, learning_starts),
    *(last_checkpoints, epoch_buffers, evaluation_peaks, late_allocation, finite_job, backlog_in_a_thread),
    late_child_warms_up,
)
