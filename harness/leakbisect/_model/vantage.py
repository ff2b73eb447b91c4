"""What is known of a series that is seen only from outside, besides its readings."""

from dataclasses import dataclass
from typing import Literal

Drops = Literal["restarts", "frees"]
ObservedForm = Literal["log", "process"]
"""The forms of a workload that is not ours to start again."""


@dataclass(frozen=True)
class Vantage:
    """The defaults suit one process tree that was followed. Amounts are in the readings' own scale."""

    age: float | None = None
    """For how many seconds the process had run before the first sample."""
    drops: Drops | None = "frees"
    """What it means when memory falls at once. None where the series may span several processes in turn."""
    restarts: tuple[float, ...] = ()
    """The first position of each later life, where the source tells."""
    rounding: float = 0
    """The step that the readings were rounded to."""
    limit: float | None = None
    """At which the process would be killed."""
