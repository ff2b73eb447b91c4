"""From what the user wrote to a request for the observer."""

import math

from .._errors import InputError
from .._model.check import CheckRequest
from .._units import parse_rate


def _number(name: str, value: object, example: str) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value < math.inf:
        raise InputError(f"{name} cannot be {value!r}; write it like {example}")
    return value


def _bytes_per_call(max_rate: object) -> float:
    if not isinstance(max_rate, str):
        return _number("max_rate", max_rate, "64 or '64 B'")
    try:
        size, unit = parse_rate(max_rate.removesuffix("/call"))
    except ValueError:
        size, unit = 0, "none"
    if unit not in (None, "step"):
        raise InputError(f"max_rate is a size per call, and cannot be {max_rate!r}; write it like '64 B' or '2 KiB'")
    return size


def request_for(name: str, max_rate: object, budget: object, horizon: object) -> CheckRequest:
    if budget == 0:
        raise InputError("budget cannot be 0; give the most seconds to measure for, or leave it out")
    return CheckRequest(
        name,
        None if max_rate is None else _bytes_per_call(max_rate),
        None if budget is None else _number("budget", budget, "5, in seconds"),
        0 if horizon is None else int(_number("horizon", horizon, "30_000, in calls")),
    )
