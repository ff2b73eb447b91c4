"""What `screen` found."""

from collections.abc import Iterator
from dataclasses import dataclass

from .fields import Internal, public
from .findings import Bisection, Run
from .probe import Probe
from .remark import Remark
from .report import Report


@dataclass(frozen=True)
class SkippedTest:
    id: str
    """That of a test, or the path of a file whose tests could not be collected."""
    reason: Remark


@dataclass(frozen=True, kw_only=True, repr=False)
class SharedLeak(Probe):
    """One leak, with the probe of the first of the tests that show it."""

    tests: tuple[str, ...]
    summary: str
    """What accumulates, and where."""
    own: bool
    """Whether the test itself keeps what accumulates, so that the package is not to blame."""

    def __str__(self) -> str:
        return f"{self.tests[0]}: {super().__str__()}"


@dataclass(frozen=True, kw_only=True, repr=False)
class ScreenReport(Report):
    package: str
    version: str
    tested: int = 0
    """How many tests were repeated."""
    skips: tuple[SkippedTest, ...] = ()
    undecided: tuple[Run, ...] = ()
    """The tests that gained memory, and got no verdict from their probes."""
    leaks: tuple[SharedLeak, ...] = ()
    bisections: tuple[Bisection, ...] = ()
    is_old: Internal[bool] = False
    """Whether it was passed over, as a release from before --since."""

    @public
    def skipped(self) -> int:
        return len(self.skips)

    def _lines(self) -> Iterator[str]:
        yield f"{self.package} {self.version}: {self.tested:,} tested, {self.skipped:,} skipped"
        yield from map(str, (*self.leaks, *self.bisections))
