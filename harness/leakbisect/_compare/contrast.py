"""Does this side leak where that one does not? The one place for scans, long runs, repeats and "confirmed".

A scan is quick, but takes a long warm-up for a leak and can miss one that starts late. So searches go by scans, and
no answer rests on them alone: it is confirmed once RUNS runs of each side agree, one of the leaking side's being long.
"""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field, replace
from typing import TypeVar

from .._measure.job import Job
from .._measure.pool import Pool
from .._model.findings import Check
from .._model.limits import Depth
from .._model.meters import MEMORY, Resource
from .._model.probe import Probe
from .._model.remark import remark
from .._model.verdict import Verdict
from .._search.outcomes import carries, rate
from .sides import Side

Found = TypeVar("Found")

RUNS = 3
# Wider than the scatter between runs, and narrow enough that a trickle is not blamed for a flood.
_TRICKLE = 8
# Scans miss a leak of up to twice a buffer's rate, which leaves two thirds of the growth.
_LASTING_SHARE = 0.75
# The rule sees that growth has stopped once the run has gone on for about as long again.
_TIME_TO_SEE_A_PLATEAU = 2


def at_depth(job: Job, depth: Depth) -> Job:
    return replace(job, depth=depth, label=job.label + ", long run" * (depth == "full"))


def best_evidence(scan: Probe | None, long: Probe | None) -> Probe | None:
    """The long run speaks for both, unless it failed: it may have died of the leak, so that clears nothing."""
    if scan and long and scan.verdict.kind == "leak" and long.verdict.kind == "untestable":
        reason = remark("long run failed", long.verdict.reason)
        return replace(scan, verdict=scan.verdict.doubted(reason), output=long.output)
    return long or scan


def longest_warm_up(probes: Iterable[Probe]) -> float:
    """Once a long run has seen growth level off, no run shorter than this may call it a leak."""
    clean = (probe.verdict for probe in probes if probe.depth == "full" and probe.verdict.is_clean)
    plateaus = (verdict.plateau_at or verdict.horizon / _TIME_TO_SEE_A_PLATEAU for verdict in clean)
    return _TIME_TO_SEE_A_PLATEAU * max(plateaus, default=0)


def scan_saw_a_buffer(scan: Verdict, long: Verdict) -> bool:
    """Whether much of the growth in a scan had ended by the long run, so that scans make all sides alike."""
    return (long.rate or 0) < _LASTING_SHARE * rate(scan, long.resource or MEMORY)


def depth_to_tell_apart(clean_scan: Verdict, leaking_scan: Verdict, resource: Resource, clean_ran_long: bool) -> Depth:
    """Scans of both sides look alike while a buffer fills, and repeating them would confirm nothing."""
    return "full" if clean_ran_long and not carries(leaking_scan, clean_scan, resource) else "scan"


def repeats(clean: Job, leaking: Job, depth: Depth) -> tuple[list[Job], list[Job]]:
    """RUNS jobs for each side. The leaking side's first is its long run."""

    def numbered(job: Job) -> list[Job]:
        return [replace(job, depth=depth, repeat=n, label=f"{job.label}, run {n + 1}") for n in range(RUNS)]

    long = at_depth(leaking, "full")
    return numbered(clean), [long, *[job for job in numbered(leaking) if job != long][: RUNS - 1]]


@dataclass(frozen=True)
class Confirmation:
    agreeing: int
    """In how many of the RUNS pairs the leaking side leaked clearly faster than the clean one."""
    clean: Side
    leaking: Side
    """Its long run."""
    checks: dict[Job, Check]

    @property
    def holds(self) -> bool:
        return self.agreeing == RUNS


def confirm(clean: Job, leaking: Job, resource: Resource, depth: Depth, pool: Pool) -> Confirmation:
    cleans, leaks = repeats(clean, leaking, depth)
    pool.measure_all([*leaks, *cleans])
    done = pool.done
    return Confirmation(
        sum(carries(done[b].verdict, done[c].verdict, resource) for b, c in zip(leaks, cleans, strict=True)),
        Side(cleans[0], done[cleans[0]]),
        Side(leaks[0], done[leaks[0]]),
        {job: Check(job.label, done[job]) for job in (*cleans, *leaks)},
    )


@dataclass
class Contrast:
    """A clean and a leaking verdict, for telling which of the two other jobs are like. It keeps what it measures."""

    clean: Verdict
    leaking: Verdict
    resource: Resource
    pool: Pool
    depth: Depth = "scan"
    """What it takes to tell them apart, as far as is known."""
    checks: dict[Hashable, Check] = field(default_factory=dict)

    def shows_the_leak(self, verdict: Verdict) -> bool | None:
        """None when it speaks for neither side."""
        is_as_fast = _TRICKLE * rate(verdict, self.resource) >= rate(self.leaking, self.resource)
        if is_as_fast and carries(verdict, self.clean, self.resource):
            return True
        return False if carries(self.leaking, verdict, self.resource) else None

    def measure(self, *jobs: Job) -> list[Probe]:
        """Side by side, each at its own depth."""
        probes = self.pool.measure_all(jobs)
        for job, probe in zip(jobs, probes, strict=True):
            self.checks.setdefault(job, Check(job.label, probe))
        return probes

    def probe(self, job: Job, depth: Depth | None = None) -> Probe:
        return self.measure(at_depth(job, depth or self.depth))[0]

    def confirms(self, clean: Job, leaking: Job, meanwhile: Iterable[Job] = ()) -> bool:
        """Whether these two differ by this very leak. Other jobs can use the cores that the long run leaves."""
        cleans, leaks = repeats(clean, leaking, self.depth)
        self.measure(leaks[0], *meanwhile, *leaks[1:], *cleans)
        confirmation = confirm(clean, leaking, self.resource, self.depth, self.pool)
        return confirmation.holds and bool(self.shows_the_leak(confirmation.leaking.probe.verdict))

    def escalate(self, search: Callable[[], Found], succeeded: Callable[[Found], object] = bool) -> Found:
        """A search that fails on scans is made again with long runs, and they are used from then on."""
        found = search()
        if not succeeded(found) and self.depth == "scan":
            self.depth = "full"
            return search()
        return found
