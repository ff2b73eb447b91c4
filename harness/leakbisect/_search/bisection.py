"""Bisects an axis: measures its points until the windows are located, confirms their edges, and builds the finding."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from itertools import islice

from .._envs.index.index import Index
from .._measure.job import Job
from .._measure.pool import Pool
from .._model.change import PYTHON
from .._model.findings import (
    Bisection,
    BisectionAnswer,
    Edge,
    Frequency,
    Plateau,
    ReleaseRow,
    ReleaseStatus,
    Shift,
    Window,
    WorkloadInfo,
)
from .._model.remark import Remark, remark
from .axes import Axis
from .blame import Blame
from .comparison import Comparison, Regression
from .confirmation import confirm
from .mixes import differences
from .plan import Interval, SearchSpace, hopeless
from .run_lengths import RUNS_PER_SIDE, leaks_sought, lengths_asked_for, longer_runs
from .run_set import RunSet, at_depth, glance_at, labelled
from .stages import CandidateEdge, Premises, SearchState, full_length_runs

# When this many points from all over the range fail alike, the workload is at fault.
_FAILURES_TO_GIVE_UP = 8


IfInterrupted = Callable[[Callable[[], Bisection | None]], AbstractContextManager[None]]
"""Wraps a search, and is given a function that returns what that has established so far."""


def bisect_along(
    axis: Axis,
    comparison: Comparison,
    workload: WorkloadInfo,
    pool: Pool,
    index: Index,
    premises: Premises,
    exhaustive: bool = False,
    on_edge: Callable[[Edge], None] = lambda edge: None,
    if_interrupted: IfInterrupted = lambda _: nullcontext(),
) -> Bisection:
    """Finds and confirms the windows along an axis. The caller adds the finding's command and range."""
    search = _WindowSearch(axis, comparison, premises, exhaustive, pool)
    checked: dict[CandidateEdge, Edge] = {}

    def established() -> Bisection | None:
        state, comparison = search.assess()
        found = _finding(state, comparison, premises, workload, checked) if state.probes else None
        # The runs that were still to come could have changed any answer but a window.
        return found and replace(found, answer="windows" if found.windows else "could not tell", complete=False)

    with if_interrupted(established):
        state, comparison = search.run()
        for interval in state.windows:
            intermittency = state.intermittency(interval)
            for candidate in state.edges(interval):
                if intermittency:
                    checked[candidate] = _intermittent_edge(candidate, intermittency, state)
                else:
                    checked[candidate] = _check_edge(candidate, state, comparison, pool, index)
                on_edge(checked[candidate])
    return _finding(state, comparison, premises, workload, checked)


# Locating the windows


def _search_space(axis: Axis, hints: Iterable[int], exhaustive: bool) -> SearchSpace:
    testable = {position: point for position, point in enumerate(axis.points) if point.is_testable}
    series_starts = {point.series: position for position, point in reversed(testable.items()) if point.series}
    return SearchSpace(
        len(axis.points),
        tuple(testable),
        frozenset(series_starts.values()),
        hints=tuple(dict.fromkeys(hints)),
        exhaustive=exhaustive,
        optional=frozenset(position for position, point in testable.items() if point.is_optional),
        compiled=frozenset(position for position, point in testable.items() if point.is_compiled),
    )


class _WindowSearch:
    """Keeps the pool busy with the jobs that the comparison's stages ask for, until they ask for none."""

    def __init__(self, axis: Axis, comparison: Comparison, premises: Premises, exhaustive: bool, pool: Pool) -> None:
        def positions(*labels: str | None) -> list[int]:
            return [axis.position(label) for label in labels if label]

        self._axis, self._comparison, self._pool = axis, comparison, pool
        self._reported_bad, self._suspected = positions(premises.bad), positions(premises.bad, premises.installed)
        self._space = _search_space(axis, [*self._suspected, *positions(premises.good)], exhaustive)
        self._jobs = {position: axis.job(axis.points[position].label) for position in self._space.testable}
        self._positions = {at_depth(job, "full"): position for position, job in self._jobs.items()}
        self._run_sets: dict[int, RunSet] = {}
        self._results_seen = 0

    def run(self) -> tuple[SearchState, Comparison]:
        self._load_cached_runs()
        self._pool.measure_while_wanted(self._wanted)
        return self.assess()

    def _load_cached_runs(self) -> None:
        """Lets the runs of earlier commands guide this one, whatever order they were made in."""
        pool = self._pool
        built = [job for job in self._jobs.values() if pool.may_recall(job)]
        pool.recall(run for job in built for run in (glance_at(job), at_depth(job, "scan"), at_depth(job, "full")))
        # A cached leak says how long the runs beside it were asked to be, and those may be leaks that ask for more.
        tried: set[tuple[float | None, float | None]] = set()
        while asked := lengths_asked_for(pool.done.values()) - tried:
            tried |= asked
            for outlast, scale in asked:
                pool.recall(at_depth(job, "scan", n, outlast, scale) for job in built for n in range(RUNS_PER_SIDE))
                pool.recall(at_depth(job, "full", 0, outlast) for job in built if not scale)

    def _updated_run_sets(self) -> dict[int, RunSet]:
        """Sorts only the new results into their points, so that the other run sets keep what they have cached."""
        done = self._pool.done
        for job in islice(done, self._results_seen, None):
            if (position := self._positions.get(at_depth(job, "full"))) is not None:
                earlier = self._run_sets[position].runs if position in self._run_sets else {}
                self._run_sets[position] = RunSet(self._jobs[position], {**earlier, job: done[job]})
        self._results_seen = len(done)
        return dict(self._run_sets)

    def assess(self) -> tuple[SearchState, Comparison]:
        """The state so far, and the comparison as the noise of these runs has adjusted it."""
        pool, run_sets = self._pool, self._updated_run_sets()
        comparison = self._comparison.allowing_for_noise(run_sets.values())
        sought = list(leaks_sought(run_sets))
        longer = dict(longer_runs(sought, run_sets, pool.done))
        probes = {p: comparison.representative(run_sets[p]) for p in sorted(run_sets) if p not in longer}
        state = SearchState(
            axis=self._axis,
            space=self._space.without(set(hopeless(self._space, probes)[1])),
            jobs=self._jobs,
            width=pool.width,
            done=pool.done,
            run_sets=run_sets,
            longer_runs=longer,
            probes=probes,
            windows=comparison.find_windows(probes, run_sets),
            sought=sought[0][0] if sought else None,
            suspected=tuple(self._suspected),
        )
        return state, comparison

    def _wanted(self) -> list[Job]:
        state, comparison = self.assess()
        if _always_fails(state):
            return []
        pending = ([job for job in stage(state) if job not in state.done] for stage in comparison.stages())
        most_urgent = next((jobs for jobs in pending if jobs), [])
        # A brief scan that is under way will most likely do, although more is now known of the leak.
        under_way = {_as_a_glance(job): job for job in self._pool.under_way if job.limits.scale is not None}
        jobs = (job if job.limits.scale is None else under_way.get(_as_a_glance(job), job) for job in most_urgent)
        # The user has seen the --bad point leak, so a clean scan of it most likely ended too soon.
        return [*full_length_runs(state, self._reported_bad), *jobs]


def _as_a_glance(job: Job) -> Job:
    return replace(glance_at(job), repeat=job.repeat)


def _always_fails(state: SearchState) -> bool:
    """Whether both ends and enough other points were untestable, all for one reason."""
    space, probes = state.space, state.probes
    reasons = {verdict.reason if verdict.kind == "untestable" else None for verdict in probes.values()}
    has_enough = set(space.ends) <= probes.keys() and len(probes) >= _FAILURES_TO_GIVE_UP
    return has_enough and not space.exhaustive and len(reasons) == 1 and None not in reasons


# Confirming the edges


def _unchecked_edge(candidate: CandidateEdge, state: SearchState) -> Edge:
    return Edge(
        candidate.role,
        clean=state.label(candidate.clean),
        bad=state.label(candidate.bad),
        confirmed=False,
        agreeing=0,
        runs=RUNS_PER_SIDE,
        python=None,
        differences=(),
        culprits=(),
        checks=(),
    )


def _check_edge(candidate: CandidateEdge, state: SearchState, comparison: Comparison, pool: Pool, index: Index) -> Edge:
    probes, resource = state.probes, candidate.length.resource
    regression = Regression(comparison, probes[candidate.clean], probes[candidate.bad], resource, candidate.depth)
    unchecked = _unchecked_edge(candidate, state)
    # Both sides run on one machine, so that a difference between machines cannot pass for one between releases.
    return pool.on_one_machine(
        state.long_run(candidate.bad), lambda local: _repeat_and_blame(unchecked, state.axis, regression, local, index)
    )


def _repeat_and_blame(edge: Edge, axis: Axis, regression: Regression, pool: Pool, index: Index) -> Edge:
    """Confirms an edge if its repeats agree, and the axis's own change is among the causes of the regression."""
    comparable, as_scanned = axis.comparable_jobs(edge.clean, edge.bad), (axis.job(edge.clean), axis.job(edge.bad))
    repeated = confirm(*comparable, regression, pool)
    checks = repeated.checks
    if not repeated.agreeing and comparable != as_scanned:
        # On one interpreter the edge is gone, so the interpreter is among the suspects.
        repeated = confirm(*as_scanned, regression, pool)
        checks += repeated.checks
    good, bad = repeated.good, repeated.bad
    edge = replace(edge, agreeing=repeated.agreeing, checks=checks)
    if not (good.probe.contents and bad.probe.contents):
        return edge
    python = bad.contents.python if good.contents.python == bad.contents.python else None
    edge = replace(edge, python=python, differences=tuple(differences(good, bad)))
    if not repeated.holds:
        return edge
    blame = Blame(good, bad, regression, pool, index)
    culprits = blame.culprits(axis.name)
    cures = blame.cures(culprits)
    names = {change.name for change in culprits}
    return replace(
        edge,
        confirmed=axis.name in names and PYTHON not in names - {axis.name},
        culprits=tuple(culprits),
        cures=tuple(cures),
        checks=(*checks, *blame.checks, *blame.repeats),
    )


def _intermittent_edge(candidate: CandidateEdge, intermittency: Frequency, state: SearchState) -> Edge:
    """The edge of a leak that shows only in some runs. Nothing is blamed, since a clean mix might be luck."""
    sides = state.run_sets[candidate.clean], state.run_sets[candidate.bad]
    checks = tuple(labelled(job, probe) for side in sides for job, probe in side.runs.items())
    edge = _unchecked_edge(candidate, state)
    return replace(edge, agreeing=intermittency.leaking, runs=intermittency.runs, checks=checks)


# Building the finding


def _finding(
    state: SearchState,
    comparison: Comparison,
    premises: Premises,
    workload: WorkloadInfo,
    checked: Mapping[CandidateEdge, Edge],
) -> Bisection:
    def window(interval: Interval) -> Window:
        edges = tuple(checked.get(each) or _unchecked_edge(each, state) for each in state.edges(interval))
        return replace(_window(interval, state, comparison), edges=edges, intermittent=state.intermittency(interval))

    axis, windows = state.axis, tuple(map(window, state.windows))
    upheld = [interval for interval, window in zip(state.windows, windows, strict=True) if not window.is_doubted]
    good = axis.position(premises.good) if premises.good else None
    to_avoid = [interval for interval in upheld if comparison.is_worth_avoiding(interval, good)]
    plateaus = [] if windows else comparison.find_plateaus(state)
    kinds = {verdict.kind for verdict in state.probes.values()}
    hints = {hint: label for hint, label in (("good", premises.good), ("bad", premises.bad)) if label}
    upgrade = state.upgrade() if to_avoid else None
    return Bisection(
        about=workload,
        command=(),
        package=axis.name,
        range="",
        answer=_answer(state, comparison),
        releases=_rows(state, upheld, comparison.inferred),
        windows=windows,
        plateaus=tuple(_plateau(plateau, state) for plateau in plateaus),
        complete=len(state.probes) == len(state.jobs) and "inconclusive" not in kinds and kinds != {"untestable"},
        specifier=_specifier(state, to_avoid),
        upgrade_to=state.label(upgrade) if upgrade is not None and upgrade in state.probes else None,
        installed=state.label(axis.position(premises.installed)) if premises.installed else None,
        notes=(*comparison.remarks(state, hints), *_remarks_on_compiling(state), *axis.remarks()),
        threshold=comparison.threshold,
    )


def _remarks_on_compiling(state: SearchState) -> Iterator[Remark]:
    failed, given_up = hopeless(state.space, state.probes)
    if given_up:
        yield remark("not compiled", versions=list(map(state.label, given_up)), failed=list(map(state.label, failed)))


def _answer(state: SearchState, comparison: Comparison) -> BisectionAnswer:
    if state.windows:
        return "windows"
    probes = state.probes
    untestable = {position for position, verdict in probes.items() if verdict.kind == "untestable"}
    has_all = set(state.space.testable) - state.space.optional <= probes.keys()
    has_inconclusive = any(verdict.kind == "inconclusive" for verdict in probes.values())
    if not has_all or has_inconclusive or 2 * len(untestable) > len(probes) or max(probes) in untestable:
        return "could not tell"
    return comparison.answer_without_windows(state, untestable)


def _window(interval: Interval, state: SearchState, comparison: Comparison) -> Window:
    label = state.label

    def rate(position: int) -> float | None:
        return comparison.rate(state.probes[position], interval.resource)

    return Window(
        interval.resource,
        None if interval.last_clean is None else label(interval.last_clean),
        label(interval.first_bad),
        label(interval.last_bad),
        None if interval.first_fixed is None else label(interval.first_fixed),
        suspects=tuple(label(position) for gap in interval.gaps(state.space.count) for position in gap),
        shifts=tuple(Shift(label(a), label(b), rate(a), rate(b)) for a, b in interval.shifts),
    )


def _plateau(interval: Interval, state: SearchState) -> Plateau:
    before, after = (None if end is None else state.label(end) for end in (interval.last_clean, interval.first_fixed))
    first, last = state.label(interval.first_bad), state.label(interval.last_bad)
    return Plateau(before, first, last, after, state.probes[interval.first_bad].ceiling)


def _rows(state: SearchState, windows: list[Interval], inferred: ReleaseStatus) -> tuple[ReleaseRow, ...]:
    def status(position: int) -> ReleaseStatus:
        if position not in state.jobs:
            return "not installable"
        if position in state.probes:
            return "measured"
        return inferred if any(position in window.positions for window in windows) else "not measured"

    return tuple(
        ReleaseRow(point.label, status(position), point.released, point.yanked, state.probes.get(position))
        for position, point in enumerate(state.axis.points)
    )


def _specifier(state: SearchState, windows: list[Interval]) -> str:
    """Excludes the windows, what was not seen to be clean at their edges, and any neighbour that was seen to grow."""
    unsafe = {position for window in windows for position in state.unsafe(window)}
    probes = ((position, state.probes.get(position)) for position in (state.neighbours() if windows else ()))
    growing = {position for position, probe in probes if probe and probe.kind == "inconclusive" and probe.rate}
    return state.axis.excluding([state.label(position) for position in unsafe | growing])
