"""What a probe may use, and the defaults."""

from dataclasses import dataclass
from typing import Literal

Depth = Literal["scan", "full"]
"""A scan tells releases apart quickly. Only a long run, of full depth, waits to see whether growth levels off."""

DEFAULT_BUDGET = 15.0
STRETCHED_BUDGET = 60.0
BUDGET_FOR_A_HORIZON = 600.0
DEFAULT_TIMEOUT = 120.0
DEFAULT_MAX_MEMORY = 4 << 30


@dataclass(frozen=True)
class Limits:
    budget: float | None = None
    horizon: int = 0
    timeout: float = DEFAULT_TIMEOUT
    max_memory: int = DEFAULT_MAX_MEMORY
    network: bool = False
    in_place: bool = False
    needs_isolation: bool = False

    @property
    def longest(self) -> float:
        """Seconds of measuring after which a probe ends, decided or not."""
        return self.budget or (BUDGET_FOR_A_HORIZON if self.horizon else STRETCHED_BUDGET)
