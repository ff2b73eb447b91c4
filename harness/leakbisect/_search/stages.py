"""The state of a bisection, and the stages that say which runs it needs next.

A stage is a function from the state to jobs. After every result the stages are asked in order, and the first that
names a job which is not done has its jobs run. Each kind of comparison lists the stages that it uses.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice

from .._measure.job import Job
from .._model.findings import Frequency, Role
from .._model.limits import Depth
from .._model.probe import Probe
from . import run_lengths
from .axes import Axis
from .plan import Interval, SearchSpace, evenly_spaced, explore, likely_edges, next_probes
from .run_lengths import RunLength
from .run_set import RunSet, at_depth, glance_at

# The plan looks this many pool widths ahead, so that a run is not cancelled for having slipped a place or two.
_LOOK_AHEAD = 2
# Both ends and two points between: a leak that stays for a third of the range is in one of them.
_FULL_LENGTH_RUNS = 4
# Some projects make hundreds of releases in one series. Only so many of the nearest are an edge's neighbours.
_MOST_NEIGHBOURS = 40
# If so many releases after a fix cannot be judged, the workload no longer runs there.
MOST_UPGRADES_TRIED = 8


@dataclass(frozen=True)
class Premises:
    """What the user says of the points."""

    good: str | None = None
    bad: str | None = None
    installed: str | None = None
    """The point that the user has."""


@dataclass(frozen=True)
class CandidateEdge:
    """Two neighbouring points, one clean and one bad, that are still to be confirmed."""

    role: Role
    clean: int
    bad: int
    length: RunLength = field(compare=False)
    depth: Depth = field(compare=False)
    """The depth of run that tells the two apart."""


@dataclass(frozen=True)
class SearchState:
    """What the runs so far show of an axis. A point is its position."""

    axis: Axis
    space: SearchSpace
    jobs: Mapping[int, Job]
    """The job at each testable point."""
    width: int
    """How many jobs can run in parallel."""
    done: Mapping[Job, Probe]
    run_sets: Mapping[int, RunSet]
    longer_runs: Mapping[int, Job]
    """The next run of each point that has only run too briefly. Such a point is left out of `probes`."""
    probes: Mapping[int, Probe]
    """The run that stands for each measured point, the oldest first."""
    windows: list[Interval]
    sought: RunLength | None
    """The length of the runs that look for the leak, once one is known."""
    suspected: tuple[int, ...]
    """The points that the user has seen leak, or has."""

    def label(self, position: int) -> str:
        return self.axis.points[position].label

    def scan(self, position: int) -> Job:
        """The next scan of a point that has no verdict yet."""
        job = self.jobs[position]
        if self.sought:
            return self.longer_runs.get(position) or self.sought.run_of(job, "scan", self.done)
        return at_depth(job, "scan") if position in self.suspected else glance_at(job)

    def long_run(self, position: int) -> Job:
        return at_depth(self.jobs[position], "full")

    def leaking(self, depth: Depth | None = None) -> list[int]:
        """The points that leak; with `depth`, only those that were judged by a run of that depth."""
        return [p for p, probe in self.probes.items() if probe.kind == "leak" and depth in (None, probe.depth)]

    def intermittency(self, window: Interval) -> Frequency | None:
        """How often the leak showed at the points of the window whose runs disagree, if any do."""
        inside = (runs for position, runs in self.run_sets.items() if position in window.positions)
        counts = [runs.intermittency for runs in inside if runs.intermittency]
        return Frequency(sum(c.leaking for c in counts), sum(c.runs for c in counts)) if counts else None

    def edges(self, window: Interval) -> Iterator[CandidateEdge]:
        for role, clean, bad in window.edges():
            length = RunLength(self.probes[bad], window.resource)
            depth = length.depth_to_tell_apart(self.run_sets[clean], self.run_sets[bad])
            yield CandidateEdge(role, clean, bad, length, depth)

    def neighbours(self) -> list[int]:
        """The rest of the series in which a window begins or ends, since a fix can be undone, or come late."""
        points, costly = self.axis.points, self.space.optional | self.space.compiled
        found: list[int] = []
        for window in self.windows:
            worthwhile = [p for p in self.space.testable if not (p in costly and p in window.positions)]
            for edge in (window.first_bad, window.last_bad):
                own = (p for p in worthwhile if points[p].series and points[p].series == points[edge].series)
                found += [p for _, p in sorted((abs(p - edge), p) for p in own)[:_MOST_NEIGHBOURS]]
        return list(dict.fromkeys(found))

    def unsafe(self, window: Interval) -> range:
        """The points of a window, and those at its edges that were not seen to be clean."""
        before, after = window.gaps(self.space.count)
        return range(before.start, after.stop)

    def upgrade(self) -> int | None:
        """The first point that may be fit to move to: after the user's window, or else after the last one.

        It is still to be measured, or else was seen to be clean.
        """
        spans = list(map(self.unsafe, self.windows))
        own = [span for span in spans if any(position in span for position in self.suspected)]
        start = max((span.stop for span in own or spans), default=self.space.count)
        later = (p for p in self.space.testable if p >= start and not any(p in span for span in spans))
        tries = islice((p for p in later if not self.axis.points[p].yanked), MOST_UPGRADES_TRIED)
        return next((p for p in tries if p not in self.probes or not self.probes[p].is_undecided), None)


Stage = Callable[[SearchState], list[Job]]


def settle_disagreements(state: SearchState) -> list[Job]:
    """Runs a point again where some of its runs leak and others do not."""
    return [job for runs in state.run_sets.values() for job in run_lengths.runs_to_settle(runs, state.done)]


def recheck_short_scans(state: SearchState) -> list[Job]:
    """Once one leaking scan has proved to be a warm-up, every scan that is as short gets a long run."""
    warm_up = run_lengths.longest_warm_up(state.run_sets.values())
    return [
        at_depth(state.jobs[position], "full", outlast=run_lengths.length_to_outlast(state.probes[position]))
        for position in state.leaking("scan")
        if state.probes[position].length < warm_up
    ]


def locate_windows(state: SearchState) -> list[Job]:
    """The bisection proper: scans the points that the plan asks for."""
    space, probes, width = state.space, state.probes, state.width
    if not (positions := next_probes(space, probes, _LOOK_AHEAD * width, state.windows)):
        return []
    # A long run is the slowest part, so it starts early where a core is left for the scans.
    early = likely_edges(space, probes, state.windows) if width > 1 else []
    longs = [job for job in map(state.long_run, early) if job not in state.done]
    # Both ends will be needed, so the scan of one is never cancelled. Nor should a core stand idle.
    later = (position for position in (*space.ends, *state.neighbours()) if position not in probes)
    scans = list(map(state.scan, (*positions, *later)))
    likeliest = {*space.series_starts, *space.ends}
    if not state.windows and positions[0] not in likeliest:
        # Either the leak is too small for a glance, or it is in few releases. Half of the cores try each.
        thorough = [job for position, job in _thorough_scans(state) if position in likeliest]
        return [*thorough[: max(width // 2, 1)], *scans]
    return [*longs[: width // 2], *scans, *longs]


def _thorough_scans(state: SearchState) -> Iterator[tuple[int, Job]]:
    brief = {position for position, probe in state.probes.items() if probe.is_brief}
    for position in dict.fromkeys([*explore(state.space, state.probes.keys() - brief), *sorted(brief)]):
        if position in brief and (job := at_depth(state.jobs[position], "scan")) not in state.done:
            yield position, job


def scan_thoroughly(state: SearchState) -> list[Job]:
    """With no window, no point is cleared by a brief scan."""
    return [] if state.windows else [job for _, job in islice(_thorough_scans(state), _LOOK_AHEAD * state.width)]


def _backports(state: SearchState) -> list[int]:
    """The late releases of older series inside a window, which may have got a backport of the fix."""
    points, latest = state.axis.points, {}
    for window in state.windows:
        end = points[window.last_bad].released
        for position in range(window.first_bad, window.last_bad):
            if position in state.space.testable and end and (points[position].released or end) > end:
                latest[points[position].series] = position
    return list(latest.values())


def check_neighbours(state: SearchState) -> list[Job]:
    """Scans what the advice will allow or name, and any backport. The runs that confirm the windows go on beside."""
    positions = (*state.neighbours(), *_backports(state), state.upgrade())
    scans = [state.scan(position) for position in positions if position is not None and position not in state.probes]
    if not (scans := [job for job in scans if job not in state.done]):
        return []
    confirming = [job for job in confirm_windows(state) if job not in state.done]
    longs = [job for job in confirming if job.depth == "full"]
    return [*longs[: state.width // 2], *scans, *confirming]


def confirm_windows(state: SearchState) -> list[Job]:
    """Long runs of the bad points that a window rests on. The repeats that will confirm its edges fill idle cores."""
    longs, repeats = [], []
    for window in state.windows:
        # A change of rate is only stated between two long runs.
        decisive = (window.first_bad, window.last_bad, *(position for shift in window.shifts for position in shift))
        longs += [state.long_run(position) for position in decisive if state.probes[position].depth == "scan"]
        if intermittency := state.intermittency(window):
            repeats += _repeat_clean_sides(state, window, intermittency)
            continue
        for edge in state.edges(window):
            clean, bad = state.axis.comparable_jobs(state.label(edge.clean), state.label(edge.bad))
            cleans, leaks = edge.length.runs_to_confirm(clean, bad, edge.depth, state.done)
            repeats += [*cleans, *leaks]
    # The longest go first, so that no core is left waiting for one at the end.
    return [*longs, *sorted(repeats, key=lambda job: job.limits.scale is not None)]


def _repeat_clean_sides(state: SearchState, window: Interval, intermittency: Frequency) -> list[Job]:
    """Further scans of the clean points. Beside an intermittent leak, a few clean runs prove little."""
    newest = max(position for position, verdict in state.probes.items() if not verdict.is_undecided)
    clean = (window.last_clean, window.first_fixed, None if state.probes[newest].kind == "leak" else newest)
    length = RunLength(state.probes[window.first_bad], window.resource)
    return [
        length.run_of(state.jobs[position], "scan", state.done, repeat)
        for repeat in range(run_lengths.repeats_to_clear(intermittency))
        for position in clean
        if position is not None
    ]


def retry_inconclusive_long_runs(state: SearchState) -> list[Job]:
    """Repeats an inconclusive long run that the answer depends on, since a busy machine makes growth uneven."""
    unsettled = [p for p in state.probes if state.run_sets[p].is_unsettled_leak and state.probes[p].depth == "full"]
    gaps = [gap for window in state.windows for gap in window.gaps(state.space.count)]
    needed = [position for position in unsettled if any(position in gap for gap in gaps)] if gaps else unsettled[-1:]
    untried = ([job for job in run_lengths.long_repeats(state.jobs[p]) if job not in state.done] for p in needed)
    return [jobs[0] for jobs in untried if jobs]


def check_common_leak(state: SearchState) -> list[Job]:
    """With no window, checks the leak that all points share by one long run, or by all if that finds a buffer."""
    if state.windows:
        return []
    scanned, ran_long = state.leaking("scan"), state.leaking("full")
    if any(run_lengths.scan_saw_a_buffer(state.run_sets[position]) for position in ran_long):
        return [state.long_run(position) for position in scanned]
    return [] if ran_long else [state.long_run(position) for position in scanned[-1:]]


def look_for_late_leak(state: SearchState) -> list[Job]:
    """Full-length runs of a few points, since clean scans do not clear a program. A leak there resumes the search."""
    if state.leaking():
        return []
    scans = ((position, state.run_sets[position].at("scan")) for position in state.probes)
    running = [position for position, own in scans if any(scan.kind != "untestable" for scan in own)]
    return full_length_runs(state, evenly_spaced(running, _FULL_LENGTH_RUNS))


def full_length_runs(state: SearchState, positions: list[int]) -> list[Job]:
    """A run that uses the whole budget, for each of these points of a program that is clean so far."""
    probes = {position: state.probes[position] for position in positions if position in state.probes}
    return [
        state.long_run(position)
        for position, probe in probes.items()
        if probe.limits.is_program and probe.is_clean and not probe.is_full_length
    ]
