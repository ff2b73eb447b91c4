"""One measurement: a verdict, with the series and the environment that it came from."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields, is_dataclass, replace
from datetime import date, datetime
from typing import Any, Literal, Self, TypeVar

from .fields import Internal, Unstored, public
from .limits import Depth, Limits, MemoryLimit
from .meters import MEMORY, PERCENT, SHARE_OF_MEMORY, resource_named
from .remark import Remark
from .series import Buffer, Ending, Series
from .verdict import Kind, Verdict

AnyProbe = TypeVar("AnyProbe", bound="Probe")


@dataclass(frozen=True, order=True)
class Package:
    name: str
    version: str
    hash: str | None = None
    source: str = "index"
    """`index`, `conda`, `url` or `local`."""


@dataclass(frozen=True)
class Contents:
    """What an environment turned out to hold, without its place on the disk."""

    python: str
    python_build: str
    packages: tuple[Package, ...]
    installer: str
    as_of: date | None = None
    notes: tuple[Remark, ...] = ()

    @property
    def minor(self) -> tuple[int, int]:
        major, minor, *_ = self.python.split(".")
        return int(major), int(minor)

    @property
    def versions(self) -> dict[str, str]:
        return {package.name: package.version for package in self.packages if package.source == "index"}

    @property
    def can_change(self) -> bool:
        """Whether its code may differ next time though the versions are the same."""
        return any(package.source in ("local", "url") for package in self.packages)


@dataclass(frozen=True)
class Exhaustion:
    """When lasting growth will have used up the memory that its job has, counted from the last sample."""

    in_use: int
    """The bytes that the whole tree holds now."""
    units: float
    pace: float | None
    """Units a second. None for steps that have no times."""

    @property
    def seconds(self) -> float | None:
        return self.units / self.pace if self.pace else None


@dataclass(frozen=True)
class Residue:
    """What each call of a test leaves behind, as far as a short trace shows it."""

    types: tuple[str, ...] = ()
    """Those of the objects that the garbage collector follows, which leaves out strings and numbers."""
    place: str = ""
    """The line that allocated most of it. Empty for native memory."""
    calls: tuple[str, ...] | None = None
    """If that line is the test's own, the names that it calls. A native function has no line to be named by."""


@dataclass(frozen=True)
class SweptTest:
    """One test of a suite, and what a few calls of it showed. One that was only listed has no verdict."""

    id: str
    verdict: Verdict | None = None
    seconds_per_call: float = 0
    residue: Residue | None = None


@dataclass(frozen=True, kw_only=True, repr=False)
class Probe(Verdict):
    key: Internal[str] = ""
    """Its key in the cache."""
    contents: Internal[Contents | None] = None
    """None when the environment did not build."""
    series: Internal[Series | None] = None
    ending: Internal[Ending | None] = None
    output: Internal[str] = ""
    """The end of what the workload, or the failed installer, printed."""
    depth: Internal[Depth]
    limits: Internal[Limits]
    arguments: Internal[tuple[str, ...]] = ()
    variables: Internal[tuple[str, ...]] = ()
    """Names only: values can be secrets."""
    isolated: Internal[bool] = False
    machine: Internal[str]
    measured: datetime
    wall_seconds: Internal[float]
    """The time that it took, with set-up and sampling."""
    notes: tuple[Remark, ...] = ()
    inherited: tuple[str, ...] = ()
    """The variables that came from the caller's shell, as NAME=VALUE, or by name where the value is of that machine."""
    memory_limit: Internal[MemoryLimit | None] = None
    """Set where a finding says when memory runs out. The cache never holds it."""
    inputs: Internal[Unstored[Mapping[str, str] | None]] = field(default=None, compare=False)
    """Each path that it used, and its state; None if no later command may reuse it. Only the cache keeps these."""
    swept: Internal[Unstored[tuple[SweptTest, ...]]] = ()
    """What the probe of a suite found. Only the cache keeps it."""
    reused: Unstored[bool] = field(default=False, compare=False)
    """Whether an earlier command measured it."""

    @public
    def verdict(self) -> Kind:
        return self.kind

    @public
    def horizon(self) -> float:
        """The public name of `length`. Everywhere else in the code, a horizon is the length that the user asks for."""
        return self.length

    @public
    def seconds(self) -> float | None:
        """How long the work was measured, after its set-up."""
        return self.series.measured_seconds() if self.series else None

    @public
    def limit(self) -> int | None:
        return self.memory_limit.size if self.memory_limit else None

    @public
    def limit_origin(self) -> Literal["given", "container", "machine", "unknown"] | None:
        return self.memory_limit.origin if self.memory_limit and self.limit else None

    @public
    def seconds_to_limit(self) -> float | None:
        return found.seconds if (found := self.exhaustion) else None

    @public
    def buffers(self) -> tuple[Buffer, ...]:
        return self.series.buffers if self.series else ()

    @public
    def gauges(self) -> Mapping[str, float | None]:
        return {name: values[-1] for name, values in self.series.gauges.items() if values} if self.series else {}

    @public
    def python(self) -> str | None:
        return self.contents.python if self.contents else None

    @public
    def installer(self) -> str | None:
        return self.contents.installer if self.contents else None

    @public
    def packages(self) -> Mapping[str, str] | None:
        return {package.name: package.version for package in self.contents.packages} if self.contents else None

    @property
    def is_full_length(self) -> bool:
        """Whether a clean run of a program used its whole budget, or saw the program end."""
        return self.ending in ("budget", "finished") or (self.depth == "full" and self.limits.outlast is None)

    @property
    def is_brief(self) -> bool:
        """Whether it ended before a thorough scan would have, so that it may have missed a small or a late leak."""
        return self.limits.scale is not None

    @property
    def leaks_bytes(self) -> bool:
        return self.grows and bool(self.resource and self.resource.in_bytes and self.whole_rate > 0)

    @property
    def exhaustion(self) -> Exhaustion | None:
        """None without a leak of bytes, or a limit for them. A container's and a machine's say nothing of a GPU."""
        series = self.series
        if self.grows and self.resource == PERCENT and series and self.rate:  # a log's, up to 100
            share = series.total(SHARE_OF_MEMORY)[-1] / SHARE_OF_MEMORY.scale
            return Exhaustion(0, max(100 - share, 0) / self.rate, series.pace)
        if not (self.leaks_bytes and self.resource and series and series.steps and self.limit):
            return None
        if self.resource != MEMORY and self.limit_origin != "given":
            return None
        # Plain Python would still hold the garbage that our samples freed.
        used = self.account.end if self.account and self.cause == "garbage" else series.in_use(self.resource)
        return Exhaustion(used, max(self.limit - used, 0) / self.whole_rate, series.pace)

    def with_verdict(self, verdict: Verdict) -> Self:
        return replace(self, **verdict.verdict_fields())

    def extended(self, subclass: type[AnyProbe], **more: Any) -> AnyProbe:
        """The same measurement as a subclass, which says what part it plays in a finding."""
        return subclass(**{each.name: getattr(self, each.name) for each in fields(Probe)}, **more)

    def __str__(self) -> str:
        resource = resource_named(self.resource or MEMORY)  # a caller of the functions has only its name
        if self.kind == "flat" and self.detection_limit is not None:
            growth = f"< {resource.format_rate(self.detection_limit, self.unit)}"
        elif self.rate:
            growth = resource.format_rate(max(self.rate, self.total_rate or 0), self.unit)
        else:
            growth = f"grew by {resource.format_amount(self.ceiling)}" if self.ceiling else ""
        verdict = self.kind + f" ({self.cause})" * bool(self.cause) + " (tolerated)" * self.tolerated
        return ", ".join(filter(None, [verdict, growth, self.reason if self.is_undecided else None]))

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self}>"


def probes_in(value: object) -> Iterator[Probe]:
    """Every probe that a finding holds, at any depth."""
    if isinstance(value, Probe):
        yield value
    elif is_dataclass(value):
        yield from probes_in(tuple(getattr(value, each.name) for each in fields(value)))
    elif isinstance(value, tuple):
        for item in value:
            yield from probes_in(item)
