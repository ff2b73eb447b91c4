"""The seeded family: scripts whose truth is known by construction."""

import random
from collections.abc import Sequence
from dataclasses import dataclass

from . import decoys, leaks
from .parts import Draw, code
from .scoring import Truth

DEVELOPMENT_SEED = 1
"""Tune the rule on this one, or on any other but the next."""
REPORTING_SEED = 1000
"""For published figures only."""
SHAPES = {shape.__name__.replace("_", "-"): shape for shape in (*leaks.SHAPES, *decoys.SHAPES)}
DEFAULT_COUNT = 6 * len(SHAPES)
_SHARE_OF_SLOW_STEPS = 1 / 12

# Spinning on the thread's own clock makes a step cost the same on every machine, and take longer under load.
_STEP = """
    from time import thread_time

    steps = 0

    def step():
        global steps
        until = thread_time() + {cost:.6f}
        steps += 1
        work(steps)
        while thread_time() < until:
            pass
"""


@dataclass(frozen=True)
class Member:
    name: str
    shape: str
    source: str
    truth: Truth
    form: str = "step"
    arguments: tuple[str, ...] = ()


def member(seed: int, shape: str, number: int, budget: float) -> Member:
    """It depends on nothing else, so a choice of shapes or a smaller count gives the same scripts."""
    generator = random.Random(f"{seed} {shape} {number}")
    is_slow = generator.random() < _SHARE_OF_SLOW_STEPS
    cost = generator.uniform(1e-3, 2e-3) if is_slow else 15e-6 * 25 ** generator.random()
    body = SHAPES[shape](Draw(generator, round(cost, 6), budget))
    truth = Truth(True, body.rate, body.resource) if SHAPES[shape] in leaks.SHAPES else Truth(False)
    return Member(f"{shape}-{number}", shape, code(body.code, _STEP.format(cost=cost)) + "\n", truth)


def family(seed: int, count: int, budget: float, shapes: Sequence[str] = tuple(SHAPES)) -> list[Member]:
    return [member(seed, shapes[index % len(shapes)], index // len(shapes), budget) for index in range(count)]
