"""The result of `explain`."""

from collections.abc import Iterator
from dataclasses import dataclass

from .._model.meters import Unit
from .._model.verdict import Cause, Kind
from .report import CommandReport, the_only


@dataclass(frozen=True, kw_only=True)
class SharesResult:
    python: float | None
    native: float | None
    mappings: float | None


@dataclass(frozen=True, kw_only=True)
class TallyResult:
    kind: str
    count: int
    size: int


@dataclass(frozen=True, kw_only=True)
class LineResult:
    place: str
    source: str


@dataclass(frozen=True, kw_only=True)
class SiteResult:
    stack: tuple[str, ...]
    count: int
    size: int
    source: str
    own: LineResult | None


@dataclass(frozen=True, kw_only=True)
class HolderResult:
    path: str
    reachable: bool
    size: int
    holds: tuple[TallyResult, ...]
    attribute: str | None
    added_at: tuple[LineResult, ...]


@dataclass(frozen=True, kw_only=True)
class KnownLeakResult:
    package: str
    version: str
    first_fixed: str | None
    case: str


@dataclass(frozen=True, kw_only=True)
class RemedyResult:
    setting: str | None
    resident: int | None
    rate: float | None
    seconds: float | None
    helps: bool
    failure: str | None


@dataclass(frozen=True, kw_only=True, repr=False)
class ExplanationResult:
    workload: str
    env: str
    verdict: Kind
    cause: Cause | None
    resource: str | None
    rate: float | None
    unit: Unit
    summary: str
    process: str | None
    traced: float
    """How long it was traced, in units. Counts and sizes are growth over that stretch."""
    shares: SharesResult | None
    types: tuple[TallyResult, ...]
    sites: tuple[SiteResult, ...]
    holders: tuple[HolderResult, ...]
    native_sites: tuple[SiteResult, ...]
    native_traced: float
    handles: tuple[TallyResult, ...]
    suspects: tuple[str, ...]
    """The packages to bisect next, the likeliest first."""
    known_leaks: tuple[KnownLeakResult, ...]
    remedies: tuple[RemedyResult, ...]
    remedies_at: float
    notes: tuple[str, ...]

    def __str__(self) -> str:
        return f"{self.workload} [{self.env}]: {self.summary}"

    def __repr__(self) -> str:
        return f"<ExplanationResult {self}>"


@dataclass(frozen=True, kw_only=True, repr=False)
class ExplainReport(CommandReport):
    explanations: tuple[ExplanationResult, ...]

    @property
    def only(self) -> ExplanationResult:
        """Its one explanation."""
        return the_only(self.explanations, "explanations")

    def _lines(self) -> Iterator[str]:
        return map(str, self.explanations)
