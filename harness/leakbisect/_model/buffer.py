"""A container with a bound, as it was when a run ended."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Buffer:
    process: int
    """The number of the process that holds it."""
    name: str
    bound: str
    """The name of the attribute or variable that states its capacity; empty for a plain number."""
    is_enforced: bool
    """Else it only looks bounded."""
    length: int
    capacity: int
    size: int
    """Bytes that only it kept alive."""
    pace: float
    """Items that it gained per unit, in the last half of the run."""
    rate: float
    """The same in bytes."""
    held_elsewhere: float = 0
    """The share of its items that something else may have held as it was weighed. Their size is missing."""

    @property
    def is_filling(self) -> bool:
        return self.length < self.capacity and self.pace > 0

    @property
    def full_size(self) -> int:
        return round(self.size * self.capacity / self.length)
