"""The result of `audit`."""

from collections.abc import Iterator
from dataclasses import dataclass

from .._model.meters import Unit
from .report import CommandReport


@dataclass(frozen=True, kw_only=True)
class FindingResult:
    package: str
    version: str
    case: str
    first_fixed: str | None
    use: str
    measured: bool
    """Else it is inferred: the release lies between two that were measured to leak."""
    resource: str
    rate: float | None
    unit: Unit
    condition: str | None
    cause: str | None
    fix: str | None
    source: str


@dataclass(frozen=True, kw_only=True)
class DoubtResult:
    package: str
    case: str
    reason: str
    source: str


@dataclass(frozen=True, kw_only=True)
class UnmeasuredResult:
    package: str
    version: str
    cases: tuple[str, ...]
    source: str


@dataclass(frozen=True, kw_only=True, repr=False)
class AuditReport(CommandReport):
    findings: tuple[FindingResult, ...]
    undecided: tuple[DoubtResult, ...]
    unmeasured: tuple[UnmeasuredResult, ...]
    notes: tuple[str, ...]

    def _lines(self) -> Iterator[str]:
        for found in self.findings:
            fixed = f"fixed in {found.first_fixed}" if found.first_fixed else "not fixed in any release tested"
            yield f"{found.source}: {found.package} {found.version} has a known leak ({found.case}), {fixed}."
        yield from (f"{doubt.source}: could not tell ({doubt.case}): {doubt.reason}." for doubt in self.undecided)
        if not (self.findings or self.undecided):
            yield "No known leak."
