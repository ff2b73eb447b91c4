"""Which release to move to, and what to pin. Every command and page takes that from `advice_for`, which is pure."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from .known_leaks import KnownBisection, KnownLeak, is_by_minor, placement

MOST_CLAUSES = 3
"""A longer pin gives way to a range."""


@dataclass(frozen=True)
class Advice:
    """What to do about a release that leaks. A release named here was measured clean, and is in no known window."""

    package: str
    is_fixed: bool
    upgrade_to: str | None = None
    go_back_to: str | None = None
    """Only where the leak has no fix."""
    pin: str | None = None
    """A specifier that allows that release, and none that is known to leak."""

    def __str__(self) -> str:
        if self.upgrade_to:
            return f"Upgrade {self.package} to {self.upgrade_to}."
        if self.go_back_to:
            return f"Go back to {self.package} {self.go_back_to}."
        which = "with the fix " * self.is_fixed
        return f"No release of {self.package} {which}is known to be free of leaks."


def _may_hold(leak: KnownLeak, version: Version) -> bool:
    """Whether a release is in the window, or may be. A leak that was never seen to end is taken to go on."""
    if is_by_minor(leak):
        version = Version(f"{version.major}.{version.minor}")
    return placement(leak, version) in ("inside", "at an edge") or (not leak.first_fixed and version > leak.last_bad)


def leaks_anyway(bisection: KnownBisection) -> bool:
    """Whether the program has a leak of its own, which says nothing against any release."""
    sides = {side for leak in bisection.leaks for side in (leak.last_clean, leak.first_fixed)}
    return not sides or bool(sides & bisection.unblamed)


def may_leak(version: Version, bisections: Iterable[KnownBisection]) -> bool:
    """Whether any of these bisections, which are of one package, speaks against a release."""
    return any(
        any(_may_hold(leak, version) for leak in each.leaks)
        or (version in each.unblamed and not leaks_anyway(each))
        or (version in each.releases and not SpecifierSet(each.entry.specifier).contains(version, prereleases=True))
        for each in bisections
    )


def advice_for(
    package: str, version: Version, bisections: Iterable[KnownBisection], case: str | None = None
) -> Advice | None:
    """None for a release that is in no window.

    The release that is advised was measured by a case that leaks with `version`: by `case`, if that is given.
    """
    known = [each for each in bisections if each.entry.package == package]
    leaks = [leak for each in known for leak in each.leaks if case in (None, leak.case) and _may_hold(leak, version)]
    if not leaks:
        return None
    yanked = {Version(release) for each in known for release in each.entry.yanked}
    clean = {release for each in known if any(leak in leaks for leak in each.leaks) for release in each.clean}
    fit = sorted(release for release in clean - yanked if not may_leak(release, known))
    is_fixed = all(leak.first_fixed for leak in leaks)
    if later := [release for release in fit if release > version]:
        return Advice(package, is_fixed, upgrade_to=str(later[0]), pin=_pin(later[0], leaks, known))
    if fit and not is_fixed:
        return Advice(package, is_fixed, go_back_to=str(fit[-1]), pin=_pin(fit[-1], leaks, known))
    return Advice(package, is_fixed)


def _pin(target: Version, leaks: Sequence[KnownLeak], known: Sequence[KnownBisection]) -> str:
    """The specifier that reaches furthest around `target` in few clauses."""
    minors = (minor for each in known if is_by_minor(each) for minor in each.releases if may_leak(minor, [each]))
    patches = (Version(f"{minor}.99") for minor in minors)
    releases = sorted({*patches, *(release for each in known for release in each.releases)})
    bad = {release for release in releases if may_leak(release, known)}
    later = (release for release in releases if release > target)
    stops: list[Version | None] = [next(run) for is_bad, run in groupby(later, bad.__contains__) if is_bad]
    if all(leak.first_fixed for each in known for leak in each.leaks):
        stops.append(None)
    # Before a window that is open at its start, the next release is as likely to leak.
    is_open = any(not window.last_clean for leak in leaks for window in leak.entry.windows)

    def clauses(start: Version | None, stop: Version | None) -> list[str]:
        inside = {release for release in bad if (not start or start < release) and (not stop or release < stop)}
        return [*[f">={start}"] * bool(start), *exclusions(inside, releases), *[f"<{stop}"] * bool(stop)]

    tries = (clauses(start, stop) for stop in reversed(stops) for start in ([target] if is_open else [None, target]))
    return ",".join(next(each for each in tries if len(each) <= MOST_CLAUSES))


def exclusions(bad: Collection[Version], releases: Sequence[Version], whole_series: bool = False) -> list[str]:
    """A `!=` for each bad release, or one for all of an x.y. With `whole_series`, x.y stands for all of x.y.*."""
    clauses = []
    for (major, minor), group in groupby(releases, lambda version: (version.major, version.minor)):
        series = list(group)
        if (whole_series or len(series) > 1) and all(version in bad and not version.epoch for version in series):
            clauses.append(f"!={major}.{minor}.*")
        else:
            clauses += [f"!={version}" for version in series if version in bad]
    return clauses
