"""The result of judging one series. Stored in evidence as it stands."""

from dataclasses import dataclass, replace
from typing import Literal

from .series import Unit

Kind = Literal["leak", "bounded", "flat", "inconclusive", "untestable"]
Resource = Literal["memory", "fds", "threads"]
RESOURCES: tuple[Resource, ...] = ("fds", "threads", "memory")
"""In order of blame: a leaked descriptor or thread usually drags memory along."""


@dataclass(frozen=True)
class Growth:
    """What one resource did."""

    resource: Resource
    kind: Kind
    rate: float
    detection_limit: float
    process: str | None = None
    seen_by: str | None = None
    """The signal, `live` or `anon`, that showed the leak, if its process has counters."""
    limits: tuple[tuple[str, float], ...] = ()
    """Each signal's detection limit in the processes with counters, unblurred by a helper such as an X server."""


@dataclass(frozen=True)
class Verdict:
    kind: Kind
    unit: Unit
    resource: Resource | None = None
    rate: float | None = None
    """Of the process that grows fastest, in bytes, descriptors or threads per unit."""
    process: str | None = None
    horizon: float = 0
    """How long the run was, in units."""
    detection_limit: float | None = None
    """The smallest memory leak that the run would have seen, in bytes per unit."""
    grown: float | None = None
    """How much the resource grew in the run."""
    plateau_at: float | None = None
    ceiling: float | None = None
    """The growth at which it levelled off, or is projected to."""
    reason: str | None = None
    growing: tuple[str, ...] = ()
    """Every process that leaks."""
    resources: tuple[Growth, ...] = ()

    def growth(self, resource: Resource) -> Growth | None:
        return next((growth for growth in self.resources if growth.resource == resource), None)

    def doubted(self, reason: str) -> "Verdict":
        """The same readings, with no conclusion drawn from them."""
        resources = tuple(replace(g, kind="inconclusive") if g.kind == self.kind else g for g in self.resources)
        return replace(self, kind="inconclusive", reason=reason, growing=(), resources=resources)
