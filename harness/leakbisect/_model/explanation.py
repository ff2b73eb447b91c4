"""What `explain` found."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from .fields import Internal, public
from .findings import WorkloadInfo
from .meters import Resource, Unit
from .remark import Remark
from .report import Report, the_only
from .verdict import Cause, Kind, Verdict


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
    attribute: str | None = None
    """As in `Logger.records`, where it belongs to one of the user's own classes."""
    added_at: tuple[SourceLine, ...] = ()
    """The user's own lines that add to it."""


@dataclass(frozen=True)
class Remedy:
    """A run with one setting of the allocator changed. All of an explanation's are read at one point of the work."""

    setting: str | None
    """As in `NAME=VALUE`. None for the untreated run."""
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
    use: Internal[str]
    upgrade_to: str | None = None


@dataclass(frozen=True, repr=False)
class Explanation:
    about: Internal[WorkloadInfo]
    command: Internal[tuple[str, ...]]
    env: str
    python: Internal[str | None]
    run: Internal[Verdict]
    """The verdict of an ordinary run, which tracing did not disturb."""
    measured: Internal[datetime]
    summary: str = ""
    """The answer in a sentence. Where it is empty, the report words it from the facts below."""
    answered: Internal[bool] = False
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
    packages: Internal[tuple[tuple[str, str], ...]] = ()
    """The name and version of each that was installed. They tell which release of a bisection it explains."""
    native_traced: float = 0
    """As `traced`, for the native sites, which come from a run of their own."""
    suspects: tuple[str, ...] = ()
    """The packages to bisect next, the likeliest first."""
    known_leaks: tuple[KnownWindow, ...] = ()
    remedies: tuple[Remedy, ...] = ()
    """The untreated run comes first."""
    remedies_at: float = 0
    """Where they were read, in the verdict's unit."""
    kind: Internal[Literal["explanation"]] = "explanation"

    @property
    def best_remedy(self) -> Remedy | None:
        return min((remedy for remedy in self.remedies if remedy.helps), key=lambda r: r.resident or 0, default=None)

    @public
    def workload(self) -> str:
        return self.about.name

    @public
    def verdict(self) -> Kind:
        return self.run.kind

    @public
    def resource(self) -> Resource | None:
        return self.run.resource

    @public
    def rate(self) -> float | None:
        return self.run.rate

    @public
    def unit(self) -> Unit:
        return self.run.unit

    @public
    def cause(self) -> Cause | None:
        """Growth that a setting of the allocator stops is fragmentation, whatever the series looked like."""
        return self.run.cause or ("fragmentation" if self.best_remedy else None)

    @public
    def container(self) -> str | None:
        """The name of what keeps most of the growth."""
        first = self.holders[0] if self.holders else None
        return first.attribute or str(first.path) if first and first.reachable else None

    @public
    def own_line(self) -> SourceLine | None:
        """The line to change, where the user's own code is at fault."""
        if self.suspects or self.run.library_cache or self.cause in ("buffer", "fragmentation") or self.run.is_clean:
            return None
        if self.holders and self.holders[0].added_at:
            return self.holders[0].added_at[0]
        return self.sites[0].own if self.sites and not self.place_outside_python else None

    @property
    def is_holder_proven(self) -> bool:
        """Whether emptying the container that `own_line` fills gave the memory back."""
        line, shares = self.own_line, self.run.account.shares if self.run.account else ()
        return line is not None and any(place == line.place for share in shares for place, _ in share.added_at)

    @property
    def place_outside_python(self) -> str | None:
        """`native` or `mappings`, where more of the growth is known to be there than in Python objects."""
        rates = self.shares.rates if self.shares else {}
        place = max(rates, key=rates.__getitem__) if any(rates.values()) else None
        return place if place != "python" and "python" in rates else None

    def __str__(self) -> str:
        return f"{self.workload} [{self.env}]: {self.summary}"

    def __repr__(self) -> str:
        return f"<Explanation {self}>"


@dataclass(frozen=True, kw_only=True, repr=False)
class ExplainReport(Report):
    explanations: tuple[Explanation, ...]

    @property
    def only(self) -> Explanation:
        """Its one explanation."""
        return the_only(self.explanations, "explanations")

    def _lines(self) -> Iterator[str]:
        return map(str, self.explanations)
