"""Probes, with the environments and limits that they ran in."""

from dataclasses import dataclass
from datetime import date, datetime
from typing import Literal, Self

from ..contents import Contents, Package
from ..findings import Check
from ..limits import Limits, MemoryLimit
from ..probe import Probe
from .remarks import StoredRemark, all_facts_of, load_remarks, texts_of
from .verdicts import StoredSeries, StoredVerdict


@dataclass(frozen=True, kw_only=True)
class StoredPackage:
    name: str
    version: str
    hash: str | None = None
    source: str = "index"

    @classmethod
    def of(cls, package: Package) -> Self:
        return cls(name=package.name, version=package.version, hash=package.hash, source=package.source)

    def load(self) -> Package:
        return Package(name=self.name, version=self.version, hash=self.hash, source=self.source)


@dataclass(frozen=True, kw_only=True)
class StoredContents:
    python: str
    python_build: str
    packages: tuple[StoredPackage, ...]
    installer: str
    as_of: date | None = None
    notes: tuple[str, ...] = ()
    notes_facts: tuple[StoredRemark, ...] = ()

    @classmethod
    def of(cls, contents: Contents) -> Self:
        return cls(
            python=contents.python,
            python_build=contents.python_build,
            packages=tuple(map(StoredPackage.of, contents.packages)),
            installer=contents.installer,
            as_of=contents.as_of,
            notes=texts_of(contents.notes),
            notes_facts=all_facts_of(contents.notes),
        )

    def load(self) -> Contents:
        return Contents(
            python=self.python,
            python_build=self.python_build,
            packages=tuple(map(StoredPackage.load, self.packages)),
            installer=self.installer,
            as_of=self.as_of,
            notes=load_remarks(self.notes, self.notes_facts),
        )


@dataclass(frozen=True, kw_only=True)
class StoredLimits:
    budget: float | None = None
    horizon: int = 0
    timeout: float = 120.0
    max_memory: int = 4 << 30
    network: bool = False
    in_place: bool = False
    needs_isolation: bool = False
    is_program: bool = False
    is_compared: bool = False
    outlast: float | None = None
    peak: bool = False
    is_server: bool = False

    @classmethod
    def of(cls, limits: Limits) -> Self:
        return cls(
            budget=limits.budget,
            horizon=limits.horizon,
            timeout=limits.timeout,
            max_memory=limits.max_memory,
            network=limits.network,
            in_place=limits.in_place,
            needs_isolation=limits.needs_isolation,
            is_program=limits.is_program,
            is_compared=limits.is_compared,
            outlast=limits.outlast,
            peak=limits.peak,
            is_server=limits.is_server,
        )

    def load(self) -> Limits:
        return Limits(
            budget=self.budget,
            horizon=self.horizon,
            timeout=self.timeout,
            max_memory=self.max_memory,
            network=self.network,
            in_place=self.in_place,
            needs_isolation=self.needs_isolation,
            is_program=self.is_program,
            is_compared=self.is_compared,
            outlast=self.outlast,
            peak=self.peak,
            is_server=self.is_server,
        )


@dataclass(frozen=True, kw_only=True)
class StoredMemoryLimit:
    size: int | None
    origin: Literal["given", "container", "machine", "unknown"]

    @classmethod
    def of(cls, limit: MemoryLimit) -> Self:
        return cls(size=limit.size, origin=limit.origin)

    def load(self) -> MemoryLimit:
        return MemoryLimit(size=self.size, origin=self.origin)


@dataclass(frozen=True, kw_only=True)
class StoredProbe:
    key: str
    verdict: StoredVerdict
    contents: StoredContents | None
    series: StoredSeries | None
    ending: Literal["settled", "budget", "finished", "exhausted", "failed"] | None
    output: str
    depth: Literal["scan", "full"]
    limits: StoredLimits
    arguments: tuple[str, ...]
    variables: tuple[str, ...]
    isolated: bool
    machine: str
    measured: datetime
    seconds: float
    notes: tuple[str, ...] = ()
    notes_facts: tuple[StoredRemark, ...] = ()
    inherited: tuple[str, ...] = ()
    memory_limit: StoredMemoryLimit | None = None

    @classmethod
    def of(cls, probe: Probe) -> Self:
        return cls(
            key=probe.key,
            verdict=StoredVerdict.of(probe.verdict),
            contents=StoredContents.of(probe.contents) if probe.contents else None,
            series=StoredSeries.of(probe.series) if probe.series else None,
            ending=probe.ending,
            output=probe.output,
            depth=probe.depth,
            limits=StoredLimits.of(probe.limits),
            arguments=probe.arguments,
            variables=probe.variables,
            inherited=probe.inherited,
            memory_limit=StoredMemoryLimit.of(probe.memory_limit) if probe.memory_limit else None,
            isolated=probe.isolated,
            machine=probe.machine,
            measured=probe.measured,
            seconds=probe.seconds,
            notes=texts_of(probe.notes),
            notes_facts=all_facts_of(probe.notes),
        )

    def load(self) -> Probe:
        return Probe(
            key=self.key,
            verdict=self.verdict.load(),
            contents=self.contents.load() if self.contents else None,
            series=self.series.load() if self.series else None,
            ending=self.ending,
            output=self.output,
            depth=self.depth,
            limits=self.limits.load(),
            arguments=self.arguments,
            variables=self.variables,
            inherited=self.inherited,
            memory_limit=self.memory_limit.load() if self.memory_limit else None,
            isolated=self.isolated,
            machine=self.machine,
            measured=self.measured,
            seconds=self.seconds,
            notes=load_remarks(self.notes, self.notes_facts),
        )


@dataclass(frozen=True, kw_only=True)
class StoredCheck:
    label: str
    probe: StoredProbe

    @classmethod
    def of(cls, check: Check) -> Self:
        return cls(label=check.label, probe=StoredProbe.of(check.probe))

    def load(self) -> Check:
        return Check(label=self.label, probe=self.probe.load())
