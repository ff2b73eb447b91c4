"""Measures the release to advise, where the one that fixed a leak has another.

This comes after the search, so that the windows of other workloads cannot move an edge.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import islice

from packaging.version import Version

from .._corpus.advice import may_leak
from .._corpus.indexing import among, release_to_leave
from .._corpus.known_leaks import KnownBisection
from .._measure.job import Job
from .._model.findings import Bisection, ReleaseRow, ReleaseStatus
from .._model.probe import Probe
from .._model.remark import remark
from .axes import Axis, Point
from .run_lengths import length_to_outlast
from .run_set import at_depth, could_have_shown
from .stages import MOST_UPGRADES_TRIED

Measure = Callable[[Job], Probe]


def _is_fit(found: Bisection, known: Iterable[KnownBisection]) -> Callable[[str], bool]:
    leaving, heeded = release_to_leave(found), among(found, known)
    return lambda label: bool(leaving and Version(label) > leaving and not may_leak(Version(label), heeded))


def lacks_upgrade(found: Bisection, known: Iterable[KnownBisection]) -> bool:
    """Whether the first later release that nothing speaks against is still to be measured, if there is one."""
    if found.threshold or not release_to_leave(found):
        return False
    is_fit = _is_fit(found, known)
    fit = (row for row in found.releases if row.status != "not installable" and not row.yanked and is_fit(row.version))
    return not next((row.probe for row in fit if not (row.probe and row.probe.is_undecided)), None)


def with_upgrade(
    found: Bisection, axes: Iterable[Axis], known: Sequence[KnownBisection], measure: Measure
) -> Bisection:
    """Adds that release, from along `axes`, or the next while one cannot be judged."""
    if not lacks_upgrade(found, known):
        return found
    is_fit, leaving = _is_fit(found, known), release_to_leave(found)
    leak = next(probe for label, probe in found.by_version.items() if Version(label) == leaving)
    fit = ((axis, p) for axis in axes for p in axis.points if p.is_testable and not p.yanked and is_fit(p.label))
    for axis, point in islice(fit, MOST_UPGRADES_TRIED):
        if not (probe := found.by_version.get(point.label)):
            probe = _look_for(leak, axis.job(point.label), measure)
            found = _with_probe(found, axis, point, probe)
        if not probe.is_undecided:
            break
    return found


def _look_for(leak: Probe, job: Job, measure: Measure) -> Probe:
    """A scan if that rules the leak out, and otherwise a long run."""
    for depth in ("scan", "full"):
        probe = measure(at_depth(job, depth, outlast=length_to_outlast(leak)))
        if probe.kind == "untestable" or (probe.is_clean and could_have_shown(probe, leak)):
            return probe
    return probe.doubted(remark("too coarse to advise")) if probe.is_clean else probe


def _with_probe(found: Bisection, axis: Axis, point: Point, probe: Probe) -> Bisection:
    """Past the range, the releases on the way get a row too, so that the list has no hole."""
    rows = {row.version: row for row in found.releases}
    for each in axis.points[: axis.points.index(point)]:
        status: ReleaseStatus = "not measured" if each.is_testable else "not installable"
        rows.setdefault(each.label, ReleaseRow(each.label, status, each.released, each.yanked))
    rows[point.label] = ReleaseRow(point.label, "measured", point.released, point.yanked, probe)
    releases = tuple(sorted(rows.values(), key=lambda row: Version(row.version)))
    is_complete = found.complete and not probe.is_undecided and all(row.status != "not measured" for row in releases)
    return replace(found, releases=releases, complete=is_complete)
