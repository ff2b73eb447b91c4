"""What a shape returns, and the random draws that turn seconds and bytes into steps and blocks."""

import math
import random
from dataclasses import dataclass
from typing import Literal

from ..parts import KIB, MIB, kept_bytes_cost, malloc_cost

Form = Literal["script", "step", "run"]
LAST_CHANGE = 33
"""By this second every leak has begun and all other growth has ended, which leaves enough of a minute to tell."""
LONGEST_CYCLE = 13
"""Seconds. What repeats does so at least four times in a minute."""
_SHORTEST_BLOCK = 100
_SHARE_OF_NATIVE_LEAKS = 1 / 4


@dataclass(frozen=True)
class Plan:
    """Activities as source code, and what they leak per step in the long run."""

    activities: tuple[str, ...]
    rate: float = 0
    resource: str = "memory"
    worker: tuple[str, ...] = ()
    """The activities of a thread or child, which keeps the same pace."""
    delay: float = 0
    """Seconds by which an average step runs over in the long run."""
    ends: bool = False


@dataclass(frozen=True)
class Flow:
    """A block of `length` bytes once in `every` steps. It formats as those two arguments of an activity."""

    every: int
    length: int

    def __str__(self) -> str:
        return f"{self.every}, {self.length}"

    def blocks_in(self, steps: int) -> int:
        return max(steps // self.every, 1)


@dataclass(frozen=True)
class Leak:
    activity: str
    rate: float


@dataclass(frozen=True)
class Draw:
    random: random.Random
    form: Form
    pace: int
    """Steps per second."""

    def between(self, low: float, high: float) -> int:
        """Uniform in the logarithm."""
        return round(math.exp(self.random.uniform(math.log(low), math.log(high))))

    def seconds(self, low: float, high: float) -> float:
        return round(self.random.uniform(low, high), 2)

    def steps(self, seconds: float) -> int:
        return max(round(seconds * self.pace), 1)

    def seed(self) -> int:
        return self.random.getrandbits(32)

    def flow(self, bytes_per_second: float) -> Flow:
        blocks_per_second = min(self.between(5, 200), bytes_per_second / _SHORTEST_BLOCK)
        every = self.steps(1 / blocks_per_second)
        return Flow(every, round(bytes_per_second * every / self.pace))

    def leak(self, slowest: float = 10 * KIB, fastest: float = 2 * MIB) -> Leak:
        """Steady growth, with bounds in bytes per second."""
        flow = self.flow(self.between(slowest, fastest))
        if self.random.random() < _SHARE_OF_NATIVE_LEAKS:
            return Leak(f"keeps_natively({flow})", malloc_cost(flow.length) / flow.every)
        return Leak(f"keeps({flow})", kept_bytes_cost(flow.length) / flow.every)
