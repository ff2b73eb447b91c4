"""What `explain` found."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from .findings import About
from .remark import Remark
from .verdict import Verdict


@dataclass(frozen=True)
class Shares:
    """Where the growth is, in bytes per unit of the verdict. None where it could not be told."""

    python: float | None
    """With the data of arrays that report to tracemalloc, as numpy's do."""
    native: float | None
    mappings: float | None
    """Resident memory that no heap counts as in use."""

    @property
    def rates(self) -> dict[str, float]:
        """Those that are known."""
        rates = {"python": self.python, "native": self.native, "mappings": self.mappings}
        return {place: rate for place, rate in rates.items() if rate is not None}


@dataclass(frozen=True)
class Tally:
    """Things of one kind that were added while tracing: objects of a type, descriptors or threads."""

    kind: str
    count: int
    size: int = 0


@dataclass(frozen=True)
class Site:
    """A place that allocated memory which was still in use when tracing ended."""

    stack: tuple[str, ...]
    """Innermost first, one frame for each package or library that the call went through."""
    count: int
    size: int
    source: str = ""
    """The text of the innermost line, for Python code."""


@dataclass(frozen=True)
class Holder:
    path: Remark
    """An expression that leads to the holder, or a description where no Python name does."""
    reachable: bool
    """False where nothing in Python refers to it."""
    size: int
    holds: tuple[Tally, ...]


@dataclass(frozen=True)
class Explanation:
    about: About
    command: tuple[str, ...]
    env: str
    python: str | None
    verdict: Verdict
    """Of an ordinary probe, which nothing traced."""
    measured: datetime
    summary: str = ""
    """Only in the first release's evidence. The report words any other from the facts below."""
    answered: bool = False
    """Whether it tells what accumulates, or that nothing does."""
    process: str | None = None
    traced: float = 0
    """How long it was traced, in the verdict's unit. Every count and size is growth over that stretch."""
    shares: Shares | None = None
    types: tuple[Tally, ...] = ()
    sites: tuple[Site, ...] = ()
    holders: tuple[Holder, ...] = ()
    native_sites: tuple[Site, ...] = ()
    handles: tuple[Tally, ...] = ()
    """Descriptors by what they are open on, or threads by what they run."""
    notes: tuple[Remark, ...] = ()
    packages: tuple[tuple[str, str], ...] = ()
    """The name and version of each that was installed. They tell which release of a bisection it explains."""
    kind: Literal["explanation"] = "explanation"

    @property
    def place_outside_python(self) -> str | None:
        """`native` or `mappings`, where more of the growth is known to be there than in Python objects."""
        rates = self.shares.rates if self.shares else {}
        place = max(rates, key=rates.__getitem__) if any(rates.values()) else None
        return place if place != "python" and "python" in rates else None
