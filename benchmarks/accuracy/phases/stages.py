"""Bounded stages that leaking and clean shapes share, so that neither kind can be told by them."""

from ..parts import MIB
from .plan import LAST_CHANGE, Draw


def loading(draw: Draw, seconds: float, most: int = 120 * MIB) -> str:
    return f"until({draw.steps(seconds)}, keeps({draw.flow(draw.between(most / 12, most) / seconds)}))"


def filling_cache(draw: Draw, seconds: float) -> str:
    flow = draw.flow(draw.between(5 * MIB, 100 * MIB) / seconds)
    return f"keeps_the_last({flow}, {flow.blocks_in(draw.steps(seconds))})"


def replay_buffer(draw: Draw) -> str:
    seconds = draw.seconds(10, LAST_CHANGE)
    flow = draw.flow(draw.between(5 * MIB, 80 * MIB) / seconds)
    return f"fills_a_ring({flow}, {flow.blocks_in(draw.steps(seconds))})"


def optimizer_state(draw: Draw, start: int) -> str:
    return f"after({start}, allocates({draw.between(MIB, 40 * MIB)}))"


def epochs(draw: Draw, seconds: float, height: int) -> str:
    return f"buffers_an_epoch({draw.flow(height / seconds)}, {draw.steps(seconds)})"


def temporaries(draw: Draw, height: int) -> str:
    return f"holds_temporaries({draw.steps(draw.seconds(0.5, 2))}, {height}, {draw.seed()})"


def child(draw: Draw, seconds: float) -> str:
    return f"after({draw.steps(seconds)}, in_child({draw.random.choice(['fork', 'spawn'])!r}, worker))"
