"""Makes an entry of known-leaks.json from a stored bisection. The expectations in envs.yaml play no part.

This is apart from known_leaks.py because the types of evidence are slow to import, and `audit` seldom needs them.
"""

from collections.abc import Iterable
from dataclasses import replace
from datetime import UTC
from pathlib import Path

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from .._model.change import PYTHON
from .._model.evidence import read_evidence
from .._model.findings import Bisection, Window, WorkloadInfo
from .._model.meters import Resource
from .._model.verdict import Verdict
from .advice import advice_for
from .known_leaks import IndexedWindow, IndexEntry, KnownBisection, checksum, parsed


def doubt_about(package: str, window: Window) -> str | None:
    """Explain why the window cannot be blamed on the package, or return None if it can."""
    if counted := window.intermittent:
        return f"it leaked in only {counted.leaking} of {counted.runs} runs"
    edge = window.edge("introduced") or window.edge("fixed")
    if edge and edge.culprits and package not in (blamed := [change.name for change in edge.culprits]):
        if edge.role == "fixed":
            return f"the fix came with a change of {', '.join(blamed)}, which you may have"
        return f"the bisection blamed {', '.join(blamed)}, which changed with it"
    return None if any(edge.confirmed for edge in window.edges) else "repeats did not confirm that window"


def _rate(verdict: Verdict, resource: Resource) -> float | None:
    growth = verdict.growth(resource) or verdict
    return growth.rate if growth.kind == "leak" and growth.resource == resource else None


def _measured_inside(bisection: Bisection, window: Window) -> list[str]:
    versions = list(bisection.by_version)
    return versions[versions.index(window.first_bad) : versions.index(window.last_bad) + 1]


def _window(bisection: Bisection, window: Window) -> IndexedWindow:
    probes = bisection.by_version
    rates = {version: _rate(probes[version], window.resource) for version in _measured_inside(bisection, window)}
    first = probes[window.first_bad]
    installed = first.contents.packages if first.contents and bisection.package == PYTHON else ()
    return IndexedWindow(
        resource=str(window.resource),
        unit=first.unit,
        last_clean=window.last_clean,
        first_bad=window.first_bad,
        last_bad=window.last_bad,
        first_fixed=window.first_fixed,
        rates={version: rate for version, rate in rates.items() if rate is not None},
        doubt=doubt_about(bisection.package, window),
        companions=tuple(sorted({entry.name for entry in installed} - {PYTHON})),
    )


def entry_of(bisection: Bisection, about: WorkloadInfo, folder: Path, path: Path) -> IndexEntry:
    """`path` is the bisection's file in the results `folder`."""
    evidence = path.relative_to(folder).as_posix()
    return replace(_entry(bisection, about), evidence=evidence, crc32=checksum(path.read_bytes()))


def _entry(bisection: Bisection, about: WorkloadInfo) -> IndexEntry:
    # A suspect's run was too coarse to clear it, whatever its verdict.
    aside = {v for window in bisection.windows for v in (*_measured_inside(bisection, window), *window.suspects)}
    outside = {version: probe for version, probe in bisection.by_version.items() if version not in aside}
    # A case's cause and fix are those of its own package's leak.
    is_described = about.package in (None, bisection.package)
    return IndexEntry(
        case=about.name,
        package=bisection.package,
        use=about.title or f"the workload {about.script_name or about.name}",
        report=about.report,
        cause=about.cause if is_described else None,
        fix=about.fix if is_described else None,
        advice=about.advice if is_described else None,
        verified=bisection.verified.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
        releases=tuple(row.version for row in bisection.releases),
        clean=tuple(version for version, verdict in outside.items() if verdict.is_clean),
        yanked=tuple(row.version for row in bisection.releases if row.yanked),
        unblamed=tuple(version for version, verdict in outside.items() if verdict.kind == "leak"),
        windows=tuple(_window(bisection, window) for window in bisection.windows),
        specifier=bisection.specifier,
        upgrade_to=bisection.upgrade_to,
        go_back_to=bisection.go_back_to,
        pin=bisection.pin,
        evidence="",
        crc32=0,
    )


def windows_to_avoid(bisection: Bisection) -> tuple[Window, ...]:
    """Among releases, the windows that its specifier keeps out: not a doubted one, nor a peak that the user accepts."""
    if not bisection.is_of_releases:
        return ()
    allows = SpecifierSet(bisection.specifier).contains
    return tuple(window for window in bisection.windows if not allows(window.first_bad, prereleases=True))


def among(bisection: Bisection, known: Iterable[KnownBisection]) -> list[KnownBisection]:
    """What is known of its package, with the bisection in place of earlier ones of its workload."""
    own = _entry(bisection, bisection.about)
    own = replace(own, windows=tuple(_window(bisection, window) for window in windows_to_avoid(bisection)))
    return [parsed(own), *(each for each in known if each.entry.package == own.package and each.entry.case != own.case)]


def release_to_leave(bisection: Bisection) -> Version | None:
    """The last bad release of the window that the advice is about. The search chose the user's, or else the last."""
    ends = [Version(window.last_bad) for window in windows_to_avoid(bisection)]
    before = [end for end in ends if bisection.upgrade_to and end < Version(bisection.upgrade_to)]
    return max(before or ends, default=None)


def advised(bisection: Bisection, known: Iterable[KnownBisection]) -> Bisection:
    """The bisection, with advice that heeds the other known leaks of its package."""
    version = release_to_leave(bisection)
    advice = version and advice_for(bisection.package, version, among(bisection, known), bisection.about.name)
    if not advice:
        return bisection
    return replace(bisection, upgrade_to=advice.upgrade_to, go_back_to=advice.go_back_to, pin=advice.pin)


def entry_from_file(folder: Path, path: Path) -> IndexEntry | None:
    """Return None if the file is damaged."""
    bisection = read_evidence(path)
    try:
        return entry_of(bisection, bisection.about, folder, path) if isinstance(bisection, Bisection) else None
    except ValueError:  # a window with no measured release at its edge
        return None
