"""From a seed to scripts: each shape as a plain script, a `step` function and a `run(tick)` function."""

import inspect
import random
from collections.abc import Sequence
from dataclasses import replace

from ..family import Member
from ..parts import code
from ..scoring import Truth
from . import activities, clean, leaks
from .plan import Draw, Form, Plan

SHAPES = {shape.__name__.replace("_", "-"): shape for shape in (*leaks.SHAPES, *clean.SHAPES)}
FORMS: tuple[Form, ...] = ("script", "step", "script", "run")
DEFAULT_COUNT = len(FORMS) * len(SHAPES)
_USUAL_PACES, _CHEAP_PACES = (4, 4000), (12_000, 18_000)
_CHEAP_SHAPES = (leaks.rare_record,)
_SHARE_OF_CHEAP_STEPS = 1 / 8
_COMPUTATIONS_PER_SECOND = 20

_ENDINGS: dict[Form, str] = {
    "script": """
        if __name__ == "__main__":
            for _ in program:
                pass
    """,
    "step": """
        def step():
            next(program)
    """,
    "run": """
        def run(tick):
            for _ in program:
                tick()
    """,
}


def _paced(draw: Draw, chosen: Sequence[str]) -> str:
    return f"paced({draw.pace}, {', '.join(chosen)})"


def _source(draw: Draw, plan: Plan, form: Form) -> str:
    worker = [f"def worker():\n    for _ in {_paced(draw, plan.worker)}:\n        pass"] if plan.worker else []
    work = f"computes({draw.steps(1 / _COMPUTATIONS_PER_SECOND)}, {draw.between(2, 50)})"
    program = f"program = {_paced(draw, (work, *plan.activities))}"
    return code(inspect.getsource(activities), *worker, program, _ENDINGS[form]) + "\n"


def _truth(draw: Draw, plan: Plan) -> Truth:
    if not plan.rate:
        return Truth(False)
    if draw.form == "script":
        return Truth(True, plan.rate / (1 / draw.pace + plan.delay), plan.resource, "second")
    return Truth(True, plan.rate, plan.resource)


def member(seed: int, shape: str, number: int) -> Member:
    """It depends on nothing else, so a smaller count gives the same scripts."""
    draw = Draw(random.Random(f"{seed} {shape} {number}"), FORMS[number % len(FORMS)], pace=1)
    is_cheap = SHAPES[shape] in _CHEAP_SHAPES or draw.random.random() < _SHARE_OF_CHEAP_STEPS
    draw = replace(draw, pace=draw.between(*_CHEAP_PACES if is_cheap else _USUAL_PACES))
    plan = SHAPES[shape](draw)
    # A step function has no way to end.
    form = "run" if plan.ends and draw.form == "step" else draw.form
    return Member(f"{shape}-{number}", shape, _source(draw, plan, form), _truth(draw, plan), form)


def family(seed: int, count: int) -> list[Member]:
    shapes = list(SHAPES)
    return [member(seed, shapes[index % len(shapes)], index // len(shapes)) for index in range(count)]
