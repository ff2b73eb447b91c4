"""What a comparison of peaks needs, where one of leaks has rates."""

from dataclasses import dataclass

from .._units import MIB
from .verdict import Verdict

# The clauses that decide a run for its peak. After the first two it is `bounded`, and its peak is known.
DID_THE_WORK = "did the work"
LEVEL_BY_THE_CLOCK = "level by the clock"
"""A script that had not ended, and whose peak had long stopped rising."""
CUT_SHORT = "cut short"
"""It is `inconclusive`: the work would have needed its peak or more."""
AT_THE_CAP = "at the cap"


@dataclass(frozen=True)
class Threshold:
    """By how much one peak must pass another to count as higher. docs/bisect.md has the noise behind the defaults."""

    share: float = 0.2
    least: int = 8 * MIB

    def above(self, peak: int) -> float:
        return peak + max(self.share * peak, self.least)


def is_lower_bound(verdict: Verdict) -> bool:
    return verdict.clause in (CUT_SHORT, AT_THE_CAP)


def is_climbing(verdict: Verdict) -> bool:
    """Whether the last half of the run added to its peak by more than noise does."""
    return (verdict.grown or 0) > max(0.05 * (verdict.peak or 0), 2 * MIB)
