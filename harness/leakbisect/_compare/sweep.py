"""Drives a search along an axis: scans its points, then runs long those that the answer rests on."""

import math
from collections.abc import Callable, Iterator
from itertools import islice

from .._axes.axis import Axis
from .._measure.job import Job
from .._measure.pool import Pool
from .._model.findings import Frequency, Role, is_full_length
from .._model.limits import Depth
from .._search.plan import SearchSpace, likely_edges, next_probes, spread_over
from .._search.windows import Interval
from . import contrast
from .edges import Boundary
from .lengths import Yardstick, at_depth, outlast_for
from .survey import Survey
from .testimony import Testimony

# When this many points from all over the range fail alike, the workload is at fault.
_HOPELESS = 8
# Of the pool's width, so that a probe is not dropped for having slipped a place or two.
_LOOK_AHEAD = 2
# Both ends and two between: a leak that stays for a third of the range is in one of them.
_FULL_LENGTH_RUNS = 4
# A clean side is run until an intermittent leak would have shown this often, which it escapes once in 50 times.
_EXPECTED_SHOWINGS = 4


class Sweep:
    _survey_kind = Survey

    def __init__(self, axis: Axis, good: int | None, bad: int | None, exhaustive: bool, pool: Pool) -> None:
        self._axis, self._pool, self._suspected = axis, pool, bad
        testable = {position: point for position, point in enumerate(axis.points) if point.is_testable}
        openers = {point.series: position for position, point in reversed(testable.items()) if point.series}
        hints = tuple(hint for hint in (bad, good) if hint is not None)
        spare = frozenset(position for position, point in testable.items() if point.is_spare)
        self._space = SearchSpace(
            len(axis.points), tuple(testable), frozenset(openers.values()), hints, exhaustive, spare
        )
        self._jobs = {position: axis.job(point.label) for position, point in testable.items()}
        self._longs = {position: at_depth(job, "full") for position, job in self._jobs.items()}
        self._positions = {job: position for position, job in self._longs.items()}
        self._testimonies: dict[int, Testimony] = {}
        self._heard = 0

    def run(self) -> Survey:
        self._recall()
        self._pool.measure_while_wanted(self._wanted)
        return self._survey()

    def boundaries(self, window: Interval, survey: Survey) -> Iterator[Boundary]:
        points = self._axis.points
        for role, clean, bad in self._sides(window):
            sides = survey.testimonies[clean], survey.testimonies[bad]
            yardstick = Yardstick(survey.verdicts[bad], window.resource)
            depth = contrast.depth_to_tell_apart(*sides, yardstick)
            yield Boundary(role, points[clean].label, points[bad].label, yardstick, depth)

    @staticmethod
    def _sides(window: Interval) -> Iterator[tuple[Role, int, int]]:
        """The clean and the bad position of each edge."""
        if window.last_clean is not None:
            yield "introduced", window.last_clean, window.first_bad
        if window.first_fixed is not None:
            yield "fixed", window.first_fixed, window.last_bad

    def _recall(self) -> None:
        """Evidence from earlier commands guides this one, whatever order they took."""
        pool, tried = self._pool, set[float]()
        pool.recall(at_depth(job, "scan") for job in self._jobs.values())
        scanned = self._survey().testimonies
        pool.recall(self._longs[position] for position in scanned)
        while lengths := {n for probe in pool.done.values() if (n := outlast_for(probe.verdict))} - tried:
            tried |= lengths
            pool.recall(
                at_depth(testimony.job, depth, outlast=length)
                for testimony in scanned.values()
                for length in lengths
                if testimony.leaking or testimony.speaker.verdict.horizon < length
                for depth in ("scan", "full")
            )

    def _survey(self) -> Survey:
        done = self._pool.done
        for job in islice(done, self._heard, None):
            if (position := self._positions.get(at_depth(job, "full"))) is not None:
                earlier = self._testimonies[position].runs if position in self._testimonies else {}
                self._testimonies[position] = Testimony(self._jobs[position], {**earlier, job: done[job]})
        self._heard = len(done)
        return self._survey_kind(dict(self._testimonies), done)

    def _wanted(self) -> list[Job]:
        """Asked again after each probe. The first stage that has work to do has its way."""
        survey = self._survey()
        if self._is_hopeless(survey):
            return []
        undone = ([job for job in stage(survey) if job not in self._pool.done] for stage in self._stages())
        return [*self._watch_the_suspect(survey), *next(filter(None, undone), [])]

    def _stages(self) -> tuple[Callable[[Survey], list[Job]], ...]:
        return (
            self._settle_disagreements,
            self._recheck_short_scans,
            self._search,
            self._check_backports,
            self._confirm_windows,
            self._retry_uneven_leaks,
            self._check_common_leak,
            self._watch_at_full_length,
        )

    def _is_hopeless(self, survey: Survey) -> bool:
        verdicts = survey.verdicts
        reasons = {verdict.reason if verdict.kind == "untestable" else None for verdict in verdicts.values()}
        has_ends = {self._space.testable[0], self._space.testable[-1]} <= verdicts.keys() and not self._space.exhaustive
        return len(verdicts) >= _HOPELESS and has_ends and len(reasons) == 1 and None not in reasons

    def _watch_the_suspect(self, survey: Survey) -> list[Job]:
        """The user has seen this one leak, so a clean scan most likely ended too soon."""
        return [] if self._suspected is None else self._full_length_runs(survey, [self._suspected])

    def _settle_disagreements(self, survey: Survey) -> list[Job]:
        return [job for testimony in survey.testimonies.values() for job in testimony.runs_to_settle(self._pool.done)]

    def _recheck_short_scans(self, survey: Survey) -> list[Job]:
        warm_up = contrast.longest_warm_up(survey.testimonies.values())
        return [
            at_depth(self._jobs[position], "full", outlast=outlast_for(survey.verdicts[position]))
            for position in _leaking(survey, "scan")
            if survey.verdicts[position].horizon < warm_up
        ]

    def _search(self, survey: Survey) -> list[Job]:
        width = self._pool.width
        if not (positions := next_probes(self._space, survey.verdicts, _LOOK_AHEAD * width, survey.windows)):
            return []
        # A long run is the slowest part, so it starts early where a core is left for the search.
        early = likely_edges(self._space, survey.verdicts, survey.windows) if width > 1 else []
        longs = [job for position in early if (job := self._longs[position]) not in self._pool.done]
        # Both ends will be needed, so the scan of one is never dropped.
        ends = (end for end in (self._space.testable[0], self._space.testable[-1]) if end not in survey.verdicts)
        scans = (survey.longer_runs.get(p) or at_depth(self._jobs[p], "scan") for p in (*positions, *ends))
        return [*longs[: width // 2], *scans, *longs]

    def _check_backports(self, survey: Survey) -> list[Job]:
        """An older series can get the fix after a newer one has leaked, so its late releases are not inferred."""
        points, latest = self._axis.points, {}
        for window in survey.windows:
            end = points[window.last_bad].released
            for position in range(window.first_bad, window.last_bad):
                if position in self._jobs and end and (points[position].released or end) > end:
                    latest[points[position].series] = position
        return [at_depth(self._jobs[position], "scan") for position in latest.values() if position not in survey.probes]

    def _confirm_windows(self, survey: Survey) -> list[Job]:
        longs, repeats = [], []
        for window in survey.windows:
            # A change of rate is only stated between two long runs.
            pivots = (window.first_bad, window.last_bad, *(position for shift in window.shifts for position in shift))
            longs += [self._longs[position] for position in pivots if survey.probes[position].depth == "scan"]
            if frequency := survey.frequency(window):
                repeats += self._rule_out_luck(window, frequency, survey)
                continue
            # The repeats that will confirm the edges fill the cores meanwhile.
            for boundary in self.boundaries(window, survey):
                sides = self._axis.comparable_jobs(boundary.clean, boundary.bad)
                cleans, leaks = contrast.repeats(*sides, boundary.yardstick, boundary.depth, self._pool.done)
                repeats += [*cleans, *leaks]
        return [*longs, *repeats]

    def _rule_out_luck(self, window: Interval, frequency: Frequency, survey: Survey) -> list[Job]:
        """Beside an intermittent leak, a few clean runs prove little."""
        newest = max(position for position, verdict in survey.verdicts.items() if not verdict.is_undecided)
        cleared = (window.last_clean, window.first_fixed, None if survey.verdicts[newest].kind == "leak" else newest)
        yardstick = Yardstick(survey.verdicts[window.first_bad], window.resource)
        return [
            yardstick.run(self._jobs[position], "scan", self._pool.done, repeat)
            for repeat in range(math.ceil(_EXPECTED_SHOWINGS * frequency.runs / frequency.leaking))
            for position in cleared
            if position is not None
        ]

    def _retry_uneven_leaks(self, survey: Survey) -> list[Job]:
        """A busy machine bends growth by the clock. Where the answer hangs on such a run, it is made again."""
        uneven = [
            p for p in survey.probes if survey.testimonies[p].is_unsettled_leak and survey.probes[p].depth == "full"
        ]
        gaps = [gap for window in survey.windows for gap in window.gaps(self._space.count)]
        needed = [position for position in uneven if any(position in gap for gap in gaps)] if gaps else uneven[-1:]
        tries = ([at_depth(self._jobs[p], "full", repeat) for repeat in range(contrast.RUNS)] for p in needed)
        return [job for own in tries for job in [job for job in own if job not in self._pool.done][:1]]

    def _check_common_leak(self, survey: Survey) -> list[Job]:
        """With no window, what leaks does so alike. One long run tests that, unless it finds a buffer in the way."""
        if survey.windows:
            return []
        scanned, ran_long = _leaking(survey, "scan"), _leaking(survey, "full")
        if any(contrast.scan_saw_a_buffer(survey.scans[p], survey.verdicts[p]) for p in ran_long):
            return [self._longs[position] for position in scanned]
        return [] if ran_long else [self._longs[position] for position in scanned[-1:]]

    def _watch_at_full_length(self, survey: Survey) -> list[Job]:
        """Scans clear nothing by themselves. A leak that one of these shows reopens the search at its own scale."""
        if survey.leaking():
            return []
        scans = ((position, survey.testimonies[position].at("scan")) for position in survey.probes)
        running = [position for position, own in scans if any(scan.verdict.kind != "untestable" for scan in own)]
        return self._full_length_runs(survey, spread_over(running, _FULL_LENGTH_RUNS))

    def _full_length_runs(self, survey: Survey, positions: list[int]) -> list[Job]:
        """For those of a program's points that are clean so far."""
        probes = {position: survey.probes[position] for position in positions if position in survey.probes}
        return [
            self._longs[position]
            for position, probe in probes.items()
            if probe.limits.is_program and probe.verdict.is_clean and not is_full_length(probe)
        ]


def _leaking(survey: Survey, depth: Depth) -> list[int]:
    return [position for position in survey.leaking() if survey.probes[position].depth == depth]
