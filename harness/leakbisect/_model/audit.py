"""What `audit` found. In each struct, `source` is the file or the environment that has the package."""

from collections.abc import Iterator
from dataclasses import dataclass

from .fields import Internal, public
from .meters import Resource, Unit
from .report import Report


@dataclass(frozen=True, kw_only=True)
class LeakMatch:
    """A version in the environment that is inside a known window."""

    package: str
    version: str
    case: str
    use: str
    resource: Resource
    rate: float | None
    unit: Unit
    condition: str | None
    """When the environment has this version, in words. None means always."""
    window: Internal[str]
    last_bad: Internal[str]
    first_fixed: str | None
    upgrade_to: str | None
    """The lowest later release that was measured clean, is not yanked, and is in no known window."""
    go_back_to: str | None
    """The nearest such release before a leak that has no fix."""
    pin: str | None
    """A short specifier that allows that release, and keeps out every known leak of the package."""
    cause: str | None
    fix: str | None
    advice: Internal[str | None]
    report: Internal[str]
    source: str = ""

    @public
    def measured(self) -> bool:
        """If not, it is inferred: the release lies between two that were measured to leak."""
        return self.rate is not None


@dataclass(frozen=True)
class PossibleLeak:
    """A known leak that the environment may or may not have."""

    package: str
    case: str
    reason: str
    source: str = ""


@dataclass(frozen=True)
class Unmeasured:
    package: str
    version: str
    cases: tuple[str, ...]
    """The cases that bisected the package but did not measure this release."""
    out_of: Internal[int]
    """How many cases bisected the package."""
    source: str = ""


@dataclass(frozen=True, kw_only=True, repr=False)
class AuditReport(Report):
    findings: tuple[LeakMatch, ...]
    undecided: tuple[PossibleLeak, ...]
    unmeasured: tuple[Unmeasured, ...]
    notes: tuple[str, ...]

    def _lines(self) -> Iterator[str]:
        for found in self.findings:
            fixed = f"fixed in {found.first_fixed}" if found.first_fixed else "not fixed in any release tested"
            yield f"{found.source}: {found.package} {found.version} has a known leak ({found.case}), {fixed}."
        yield from (f"{doubt.source}: could not tell ({doubt.case}): {doubt.reason}." for doubt in self.undecided)
        if not (self.findings or self.undecided):
            yield "No known leak."
