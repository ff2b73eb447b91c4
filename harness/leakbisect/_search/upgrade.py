"""Measures the release to advise, where the one that fixed a leak has another.

This comes after the search, so that the windows of other workloads cannot move an edge.
"""

from collections.abc import Callable, Iterable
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


def with_upgrade(
    found: Bisection, axes: Iterable[Axis], known: Iterable[KnownBisection], measure: Measure
) -> Bisection:
    """Adds the first release along `axes` that nothing speaks against, or the next while one cannot be judged."""
    if found.threshold or not (leaving := release_to_leave(found)):
        return found
    leak = next(probe for label, probe in found.by_version.items() if Version(label) == leaving)
    heeded = among(found, known)

    def is_fit(point: Point) -> bool:
        version = Version(point.label)
        return point.is_testable and not point.yanked and version > leaving and not may_leak(version, heeded)

    fit = ((axis, point) for axis in axes for point in axis.points if is_fit(point))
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
