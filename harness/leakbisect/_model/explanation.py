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
class SourceLine:
    place: str
    """As in `train.py:12`."""
    source: str


@dataclass(frozen=True)
class Site:
    """A place that allocated memory which was still in use when tracing ended."""

    stack: tuple[str, ...]
    """Innermost first, one frame for each package or library that the call went through."""
    count: int
    size: int
    source: str = ""
    """The text of the innermost line, for Python code."""
    own: SourceLine | None = None
    """The innermost line that is the user's own."""


@dataclass(frozen=True)
class Holder:
    path: Remark
    """An expression that leads to the holder, or a description where no Python name does."""
    reachable: bool
    """False where nothing in Python refers to it."""
    size: int
    holds: tuple[Tally, ...]
    attribute: str = ""
    """As in `Logger.records`, where it belongs to one of the user's own classes."""
    added_at: tuple[SourceLine, ...] = ()
    """The user's own lines that add to it."""


@dataclass(frozen=True)
class Remedy:
    """A run with one setting of the allocator changed. All of an explanation's are read at one point of the work."""

    setting: str
    """As in `NAME=VALUE`. Empty for the untreated run."""
    resident: int | None = None
    rate: float | None = None
    """Of resident memory after warm-up, in bytes per unit."""
    seconds: float | None = None
    """How long the steps took. None for a plain script, which does not count its work."""
    helps: bool = False
    failure: Remark | None = None


@dataclass(frozen=True)
class KnownWindow:
    """A stored bisection found a leak in the very release of a suspect that is installed."""

    package: str
    version: str
    first_fixed: str | None
    case: str
    use: str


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
    """How long it was traced, in the verdict's unit. Counts and sizes are growth over that stretch."""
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
    native_traced: float = 0
    """As `traced`, for the native sites, which come from a run of their own. 0 in earlier evidence."""
    suspects: tuple[str, ...] = ()
    """The packages to bisect next, the likeliest first."""
    known_leaks: tuple[KnownWindow, ...] = ()
    remedies: tuple[Remedy, ...] = ()
    """The untreated run comes first."""
    remedies_at: float = 0
    """Where they were read, in the verdict's unit."""
    kind: Literal["explanation"] = "explanation"

    @property
    def best_remedy(self) -> Remedy | None:
        return min((remedy for remedy in self.remedies if remedy.helps), key=lambda r: r.resident or 0, default=None)

    @property
    def cause(self) -> str | None:
        """Growth that a setting of the allocator stops is fragmentation, whatever the series looked like."""
        return self.verdict.cause or ("fragmentation" if self.best_remedy else None)

    @property
    def place_outside_python(self) -> str | None:
        """`native` or `mappings`, where more of the growth is known to be there than in Python objects."""
        rates = self.shares.rates if self.shares else {}
        place = max(rates, key=rates.__getitem__) if any(rates.values()) else None
        return place if place != "python" and "python" in rates else None
