"""Growth that the user knows of and accepts."""

from .._model.meters import MEMORY
from .._model.verdict import Verdict

_TOO_SLOW_TO_JUDGE = ("too little growth", "uneven growth")


def is_tolerated(verdict: Verdict, max_rate: float) -> bool:
    """Whether only memory grows, and in the whole tree by no more than `max_rate` bytes per unit."""
    growing = {growth.resource for growth in verdict.resources if growth.kind in ("leak", "inconclusive")}
    if verdict.rate is None or growing != {MEMORY}:
        return False
    rate = max(verdict.rate, verdict.total_rate or 0)
    if verdict.kind == "leak":
        return rate <= max_rate
    # Whether or not it would level off, it is slow enough.
    return verdict.clause in _TOO_SLOW_TO_JUDGE and rate + (verdict.detection_limit or 0) <= max_rate
