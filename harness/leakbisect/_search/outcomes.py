"""Sorts measured releases into clean and bad, by comparing their rates."""

from collections.abc import Mapping
from typing import Literal

from .._model.meters import MEMORY, Meter, Resource, resources
from .._model.verdict import Growth, Verdict

Standing = Literal["clean", "bad", "unknown"]

CLEARLY_FASTER = 3
"""Runs of one release differ by tens of percent, so this many times the rate is another behaviour."""
_FAR_SLOWER = 10
_SCATTER = 2
"""Rates within this factor of each other are taken for one leak."""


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


def _growths(verdicts: Mapping[int, Verdict], resource: Resource) -> dict[int, Growth]:
    return {key: growth for key, verdict in verdicts.items() if (growth := _growth(verdict, resource))}


def standing_out(verdicts: Mapping[int, Verdict], resource: Resource) -> list[int]:
    """The releases that leak clearly faster than the slowest, however briefly that one ran."""
    growths = _growths(verdicts, resource)
    ways = {growth.seen_by for growth in growths.values()}
    lowest = {way: min(_threshold(growth, way) for growth in growths.values()) for way in ways}
    return [key for key, growth in growths.items() if growth.kind == "leak" and growth.rate > lowest[growth.seen_by]]


def standings(verdicts: Mapping[int, Verdict], resource: Resource) -> dict[int, Standing]:
    """A release is bad if it leaks clearly faster than another, and clean if it clearly does not.

    A run that could not have seen a leak, being too coarse or too short, is no witness against it.
    """
    growths, faster = _growths(verdicts, resource), set(standing_out(verdicts, resource))
    slowest_first = sorted(growths, key=lambda key: _threshold(growths[key], None))

    def is_sharp_enough(witness: int, leak: int) -> bool:
        return _threshold(growths[witness], growths[leak].seen_by) < growths[leak].rate

    def is_long_enough(witness: int, leak: int) -> bool:
        return verdicts[witness].horizon >= (verdicts[leak].shown_at or 0)

    bad = {key for key in faster if any(is_sharp_enough(w, key) and is_long_enough(w, key) for w in slowest_first)}
    slowest = min(bad, key=lambda key: growths[key].rate, default=0)
    latest = max(bad, key=lambda key: verdicts[key].shown_at or 0, default=0)

    def is_like_the_bad(key: int) -> bool:
        """A leak of the same size stays one where the clean runs are only just sharp or long enough."""
        growth = growths.get(key)
        is_alike = growth and growth.kind == "leak" and _SCATTER * growth.rate > growths[slowest].rate
        return bool(is_alike) and growths[slowest_first[0]].kind != "leak"

    def standing(key: int) -> Standing:
        if key in bad or (bad and is_like_the_bad(key)):
            return "bad"
        if key in faster or key not in growths:
            return "unknown"
        if not bad:
            return "unknown" if growths[key].kind == "inconclusive" else "clean"
        could_see = growths[key].kind == "leak" or is_sharp_enough(key, slowest)
        return "clean" if could_see and is_long_enough(key, latest) else "unknown"

    return {key: standing(key) for key in verdicts}


def carries(leaking: Verdict, clean: Verdict, resource: Resource) -> bool:
    """Whether the first leaks clearly faster than the second."""
    return standings({0: leaking, 1: clean}, resource) == {0: "bad", 1: "clean"}


def rate(verdict: Verdict, resource: Resource) -> float:
    growth = verdict.growth(resource)
    return growth.rate if growth else 0.0
