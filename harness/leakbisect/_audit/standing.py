"""What one bisection says of one release. `audit` and the page's "Is my version affected?" both rest on this. Pure."""

from typing import Literal

from packaging.version import Version

from .._model.contents import PYTHON
from .known import KnownBisection, KnownLeak

Placement = Literal["inside", "at an edge", "past an open end"]
ReleaseStanding = Literal[
    "leaks", "inferred", "doubted", "at an edge", "unblamed", "clean", "past an open end", "unmeasured"
]


def is_by_minor(known: KnownBisection | KnownLeak) -> bool:
    """Whether its releases are interpreters such as 3.12, each of which stands for all of its patches."""
    return known.entry.package == PYTHON and all(len(version.release) == 2 for version in known.releases)


def nearest_edge(leak: KnownLeak, version: Version) -> tuple[Version, Version | None]:
    """Its leaking and its clean side, for a version outside the window."""
    return (leak.first_bad, leak.last_clean) if version < leak.first_bad else (leak.last_bad, leak.first_fixed)


def placement(leak: KnownLeak, version: Version) -> Placement | None:
    """None where a clean release shields it from the window."""
    if leak.first_bad <= version <= leak.last_bad:
        return "inside"
    bad, clean = nearest_edge(leak, version)
    if clean is None:
        return "past an open end"
    return "at an edge" if min(bad, clean) < version < max(bad, clean) else None


def standing(bisection: KnownBisection, version: Version) -> tuple[ReleaseStanding, KnownLeak | None]:
    """With the window that it follows from. Only a release that was itself measured is ever clean."""
    placed = [(placement(leak, version), leak) for leak in bisection.leaks]
    # Windows of two resources can overlap, and a certain one counts first.
    for leak in sorted((leak for place, leak in placed if place == "inside"), key=lambda leak: bool(leak.doubt)):
        return "doubted" if leak.doubt else "leaks" if version in leak.rates else "inferred", leak
    windows = dict(placed)
    if "at an edge" in windows:
        return "at an edge", windows["at an edge"]
    if version in bisection.unblamed:
        return "unblamed", None
    if version in bisection.clean:
        return "clean", None
    if "past an open end" in windows:
        return "past an open end", windows["past an open end"]
    return "unmeasured", None
