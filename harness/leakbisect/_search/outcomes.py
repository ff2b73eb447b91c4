"""Sorts measured releases into clean and bad, by comparing their rates."""

from collections.abc import Mapping
from typing import Literal

from .._model.meters import MEMORY, Meter, Resource, resources
from .._model.verdict import Growth, Verdict

Standing = Literal["clean", "bad", "unknown"]

CLEARLY_FASTER = 3
"""Runs of one release differ by tens of percent, so this many times the rate is another behaviour."""
_FAR_SLOWER = 10


def _growth(verdict: Verdict, resource: Resource) -> Growth | None:
    """None where the probe does not speak for this resource."""
    order = resources()
    dragging = (verdict.growth(other) for other in order[: order.index(resource)])
    if verdict.resource != resource and any(growth and growth.kind == "leak" for growth in dragging):
        return None
    if verdict.kind == "leak" and verdict.resource == MEMORY != resource:
        growth = verdict.growth(resource)
        return None if growth and growth.kind == "leak" else growth
    return verdict.growth(resource)


def _threshold(growth: Growth, seen_by: Meter | None) -> float:
    """The rate that another release must exceed to leak clearly faster than this one.

    `seen_by` is the meter that showed the other's leak, and so the one that must have been able to here.
    """
    limit = next((limit for meter, limit in growth.limits if meter == seen_by), growth.detection_limit)
    if growth.kind in ("flat", "bounded"):
        return limit
    return (CLEARLY_FASTER if growth.kind == "leak" else _FAR_SLOWER) * max(growth.rate, limit)


def standings(verdicts: Mapping[int, Verdict], resource: Resource) -> dict[int, Standing]:
    """A release is bad if it leaks clearly faster than the slowest, and clean if it clearly does not."""
    growths = {key: growth for key, verdict in verdicts.items() if (growth := _growth(verdict, resource))}
    ways = {growth.seen_by for growth in growths.values()}
    lowest = {way: min(_threshold(growth, way) for growth in growths.values()) for way in ways}
    bad = {key for key, growth in growths.items() if growth.kind == "leak" and growth.rate > lowest[growth.seen_by]}
    slowest_bad = min((growths[key] for key in bad), key=lambda growth: growth.rate, default=None)

    def standing(key: int) -> Standing:
        if key in bad:
            return "bad"
        growth = growths.get(key)
        if growth is None:
            return "unknown"
        if slowest_bad is None:
            return "unknown" if growth.kind == "inconclusive" else "clean"
        # A run that could not have seen the leak is no witness against it.
        could_see = _threshold(growth, slowest_bad.seen_by) < slowest_bad.rate
        return "clean" if growth.kind == "leak" or could_see else "unknown"

    return {key: standing(key) for key in verdicts}


def carries(leaking: Verdict, clean: Verdict, resource: Resource) -> bool:
    """Whether the first leaks clearly faster than the second."""
    return standings({0: leaking, 1: clean}, resource) == {0: "bad", 1: "clean"}


def rate(verdict: Verdict, resource: Resource) -> float:
    growth = verdict.growth(resource)
    return growth.rate if growth else 0.0
