"""Drives a search along an axis: scans its points, then runs long those that the answer rests on."""

from collections.abc import Sequence

from .._axes.axis import Axis
from .._measure.job import Job
from .._measure.pool import Pool
from .._model.findings import Role
from .._model.limits import Depth
from .._model.probe import Probe
from .._model.verdict import Verdict
from .._search.plan import SearchSpace, likely_edges, next_probes
from .._search.windows import Interval, find_windows
from . import contrast
from .contrast import at_depth
from .edges import Boundary

# When this many points from all over the range fail alike, the workload is at fault.
_HOPELESS = 8
# Of the pool's width, so that a probe is not dropped for having slipped a place or two.
_LOOK_AHEAD = 2


class Sweep:
    def __init__(self, axis: Axis, hints: Sequence[int], exhaustive: bool, pool: Pool) -> None:
        self._axis, self._pool = axis, pool
        testable = {position: point for position, point in enumerate(axis.points) if point.is_testable}
        openers = {point.series: position for position, point in reversed(testable.items()) if point.series}
        self._space = SearchSpace(
            len(axis.points), tuple(testable), frozenset(openers.values()), tuple(hints), exhaustive
        )
        jobs = {position: axis.job(point.label) for position, point in testable.items()}
        self._scans = {position: at_depth(job, "scan") for position, job in jobs.items()}
        self._longs = {position: at_depth(job, "full") for position, job in jobs.items()}

    def run(self) -> dict[int, Probe]:
        """The probe that speaks for each point that was measured, by position."""
        # Evidence from earlier runs guides this one, whatever order they took.
        self._pool.recall(self._scans.values())
        self._pool.recall(self._longs[position] for position in _leaking(self._probes(), "scan"))
        self._pool.measure_while_wanted(self._wanted)
        return self._probes()

    def boundaries(self, window: Interval) -> list[Boundary]:
        points = self._axis.points
        edges: dict[Role, tuple[int | None, int]] = {
            "introduced": (window.last_clean, window.first_bad),
            "fixed": (window.first_fixed, window.last_bad),
        }
        return [
            Boundary(role, points[clean].label, points[bad].label, window.resource, self._depth(clean, bad, window))
            for role, (clean, bad) in edges.items()
            if clean is not None
        ]

    def _depth(self, clean: int, bad: int, window: Interval) -> Depth:
        done = self._pool.done
        scans = done[self._scans[clean]].verdict, done[self._scans[bad]].verdict
        return contrast.depth_to_tell_apart(*scans, window.resource, clean_ran_long=self._longs[clean] in done)

    def _probes(self) -> dict[int, Probe]:
        done = self._pool.done
        found = ((p, contrast.best_evidence(done.get(job), done.get(self._longs[p]))) for p, job in self._scans.items())
        return {position: probe for position, probe in found if probe}

    def _wanted(self) -> list[Job]:
        """Asked again after each probe. The first stage that has work to do has its way."""
        probes = self._probes()
        verdicts = verdicts_of(probes)
        if self._is_hopeless(verdicts):
            return []
        return (
            self._recheck_short_scans(probes)
            or self._search(verdicts)
            or self._confirm_windows(verdicts)
            or self._check_common_leak(probes)
        )

    def _is_hopeless(self, verdicts: dict[int, Verdict]) -> bool:
        reasons = {verdict.reason if verdict.kind == "untestable" else None for verdict in verdicts.values()}
        has_ends = self._space.testable[-1] in verdicts and not self._space.exhaustive
        return len(verdicts) >= _HOPELESS and has_ends and len(reasons) == 1 and None not in reasons

    def _recheck_short_scans(self, probes: dict[int, Probe]) -> list[Job]:
        warm_up = contrast.longest_warm_up(probes.values())
        return [self._longs[p] for p in _leaking(probes, "scan") if probes[p].verdict.horizon < warm_up]

    def _search(self, verdicts: dict[int, Verdict]) -> list[Job]:
        width = self._pool.width
        if not (positions := next_probes(self._space, verdicts, _LOOK_AHEAD * width)):
            return []
        # A long run is the slowest part, so it starts early where a core is left for the search.
        early = likely_edges(self._space, verdicts) if width > 1 else []
        longs = [job for position in early if (job := self._longs[position]) not in self._pool.done]
        return [*longs[: width // 2], *(self._scans[position] for position in positions), *longs]

    def _confirm_windows(self, verdicts: dict[int, Verdict]) -> list[Job]:
        windows = find_windows(verdicts)
        jobs = [self._longs[position] for window in windows for position in (window.first_bad, window.last_bad)]
        # The repeats that will confirm the edges fill the cores meanwhile.
        for boundary in (boundary for window in windows for boundary in self.boundaries(window)):
            cleans, leaks = contrast.repeats(*self._axis.comparable_jobs(boundary.clean, boundary.bad), boundary.depth)
            jobs += [*cleans, *leaks]
        return jobs

    def _check_common_leak(self, probes: dict[int, Probe]) -> list[Job]:
        """With no window, what leaks does so alike. One long run tests that, unless it finds a buffer in the way."""
        done = self._pool.done
        scanned, ran_long = _leaking(probes, "scan"), _leaking(probes, "full")
        if any(contrast.scan_saw_a_buffer(done[self._scans[p]].verdict, probes[p].verdict) for p in ran_long):
            return [self._longs[position] for position in scanned]
        return [] if ran_long else [self._longs[position] for position in scanned[-1:]]


def verdicts_of(probes: dict[int, Probe]) -> dict[int, Verdict]:
    return {position: probe.verdict for position, probe in probes.items()}


def _leaking(probes: dict[int, Probe], depth: Depth) -> list[int]:
    return [position for position, probe in probes.items() if probe.depth == depth and probe.verdict.kind == "leak"]
