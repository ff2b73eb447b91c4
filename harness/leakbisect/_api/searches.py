"""The results of `bisect` and `diff`."""

import datetime
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from .._model.findings import BisectionAnswer, DiffAnswer, ReleaseStatus, Role
from .report import CommandReport, the_only
from .runs import ProbeResult


@dataclass(frozen=True, kw_only=True)
class ThresholdResult:
    share: float
    bytes: int


@dataclass(frozen=True, kw_only=True)
class CommitResult:
    hash: str
    subject: str
    date: datetime.date


@dataclass(frozen=True, kw_only=True)
class CommitSearchResult:
    role: Role
    commit: CommitResult | None
    suspects: tuple[CommitResult, ...]
    reason: str | None


@dataclass(frozen=True, kw_only=True)
class ShiftResult:
    before: str
    after: str
    rate_before: float | None
    rate_after: float | None


@dataclass(frozen=True, kw_only=True)
class WindowResult:
    last_clean: str | None
    first_bad: str
    last_bad: str
    first_fixed: str | None
    resource: str
    confirmed: bool
    suspects: tuple[str, ...]
    culprits: tuple[str, ...]
    shifts: tuple[ShiftResult, ...]
    commits: tuple[CommitSearchResult, ...]


@dataclass(frozen=True, kw_only=True)
class PlateauResult:
    first: str
    last: str
    ceiling: float | None


@dataclass(frozen=True, kw_only=True)
class ReleaseResult:
    version: str
    status: ReleaseStatus
    yanked: bool


@dataclass(frozen=True, kw_only=True, repr=False)
class ReleaseProbeResult(ProbeResult):
    version: str
    yanked: bool

    def _label(self) -> str:
        return self.version


@dataclass(frozen=True, kw_only=True, repr=False)
class BisectionResult:
    workload: str
    package: str
    range: str
    compared: Literal["leak", "peak"]
    threshold: ThresholdResult | None
    answer: BisectionAnswer
    summary: str
    specifier: str
    """Excludes the releases that leak, as in `!=1.16.0`."""
    complete: bool
    windows: tuple[WindowResult, ...]
    plateaus: tuple[PlateauResult, ...]
    probes: tuple[ReleaseProbeResult, ...]
    releases: tuple[ReleaseResult, ...]
    notes: tuple[str, ...]
    as_expected: bool | None

    def __str__(self) -> str:
        return f"{self.workload}: {self.summary}"

    def __repr__(self) -> str:
        return f"<BisectionResult {self}>"


@dataclass(frozen=True, kw_only=True, repr=False)
class BisectReport(CommandReport):
    bisections: tuple[BisectionResult, ...]
    """One for a target. With none, one for each case that bisects the package."""

    @property
    def only(self) -> BisectionResult:
        """Its one bisection. Raises ValueError if there are several."""
        return the_only(self.bisections, "bisections")

    def _lines(self) -> Iterator[str]:
        return map(str, self.bisections)


@dataclass(frozen=True, kw_only=True)
class ChangeResult:
    package: str
    good: str | None
    bad: str | None


@dataclass(frozen=True, kw_only=True, repr=False)
class SideResult(ProbeResult):
    env: str

    def _label(self) -> str:
        return self.env


@dataclass(frozen=True, kw_only=True, repr=False)
class MixResult(ProbeResult):
    label: str

    def _label(self) -> str:
        return self.label


@dataclass(frozen=True, kw_only=True, repr=False)
class DiffReport(CommandReport):
    workload: str
    compared: Literal["leak", "peak"]
    threshold: ThresholdResult | None
    answer: DiffAnswer
    summary: str
    culprits: tuple[ChangeResult, ...]
    """The smallest set of differences that makes the good side leak."""
    differences: tuple[ChangeResult, ...]
    good: SideResult
    bad: SideResult
    probes: tuple[MixResult, ...]
    repeats: tuple[MixResult, ...]
    notes: tuple[str, ...]
    bisections: tuple[BisectionResult, ...]
    """Of the culprits' releases."""

    def _lines(self) -> Iterator[str]:
        yield f"{self.workload}: {self.summary}"
        yield from (bisection.summary for bisection in self.bisections)
