"""Does this side leak where that one does not? The one place for scans, long runs, repeats and "confirmed".

A scan is quick, but takes a long warm-up for a leak and can miss one that starts late. So searches go by scans, and
no answer rests on them alone: it is confirmed once RUNS runs of each side agree, one of the leaking side's being long.
Peaks are compared here too, given a threshold. The side with the higher peak then stands for the leaking one.
"""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import TypeVar

from .._measure.job import Job
from .._measure.pool import Pool
from .._model.findings import Check
from .._model.limits import Depth
from .._model.meters import MEMORY, Resource
from .._model.peaks import Threshold
from .._model.probe import Probe
from .._model.remark import Remark
from .._model.verdict import Verdict
from .._search import rises
from .._search.outcomes import carries, rate
from .lengths import Yardstick, at_depth
from .sides import Side
from .testimony import Testimony

Found = TypeVar("Found")

RUNS = 3
# Wider than the scatter between runs, and narrow enough that a trickle is not blamed for a flood.
_TRICKLE = 8
# Scans miss a leak of up to twice a buffer's rate, which leaves two thirds of the growth.
_LASTING_SHARE = 0.75
# The rule sees that growth has stopped once the run has gone on for about as long again.
_TIME_TO_SEE_A_PLATEAU = 2


def longest_warm_up(testimonies: Iterable[Testimony]) -> float:
    """Once a long run has seen a scan's growth level off, no run shorter than this may call it a leak."""
    fooled = (
        t.speaker.verdict for t in testimonies if t.speaker.verdict.is_clean and t.scan_of_the_leak().kind == "leak"
    )
    plateaus = (verdict.plateau_at or verdict.horizon / _TIME_TO_SEE_A_PLATEAU for verdict in fooled)
    return _TIME_TO_SEE_A_PLATEAU * max(plateaus, default=0)


def scan_saw_a_buffer(scan: Verdict, long: Verdict) -> bool:
    """Whether much of the growth in a scan had ended by the long run, so that scans make all sides alike."""
    return rate(long, long.resource or MEMORY) < _LASTING_SHARE * rate(scan, long.resource or MEMORY)


def _outruns(leaking: Verdict, clean: Verdict, resource: Resource) -> bool:
    """By their rates alone, for runs whose lengths a yardstick has set."""
    return carries(replace(leaking, shown_at=None), clean, resource)


def depth_to_tell_apart(clean: Testimony, leaking: Testimony, yardstick: Yardstick) -> Depth:
    """Scans of both sides look alike while a buffer fills, and repeating them would confirm nothing."""
    leak = leaking.scan_of_the_leak()
    # A program's scans can be made as long as its leak takes to show, but a case's cannot.
    can_show = leak.shown_at or any(scan.verdict.kind == "leak" for scan in leaking.at("scan"))
    if not rate(leak, yardstick.resource):
        leak = yardstick.leak
    scans = (s.verdict for s in clean.at("scan") if s.verdict.kind != "untestable" and not yardstick.is_too_brief(s))
    return "scan" if can_show and all(_outruns(leak, scan, yardstick.resource) for scan in scans) else "full"


def repeats(
    clean: Job, leaking: Job, yardstick: Yardstick, depth: Depth, done: Mapping[Job, Probe]
) -> tuple[list[Job], list[Job]]:
    """RUNS jobs for each side, going by those that are done. The leaking side's first is its long run."""
    first = at_depth(leaking, "full") if depth == "scan" else yardstick.run(leaking, "full", done)
    # An inconclusive run speaks for neither side, so one that was made in its place is taken.
    tries = [first, *(at_depth(leaking, "full", repeat) for repeat in range(1, RUNS))]
    long = next((job for job in tries if job in done and done[job].verdict.kind != "inconclusive"), first)
    if long in done and done[long].verdict.kind == "leak":
        yardstick = replace(yardstick, leak=done[long].verdict)
    cleans, leaks = ([yardstick.run(job, depth, done, repeat) for repeat in range(RUNS)] for job in (clean, leaking))
    return cleans, [long, *[job for job in leaks if job.depth == "scan" or job.repeat != long.repeat][: RUNS - 1]]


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


def _agreeing(leaks: list[Verdict], cleans: list[Verdict], yardstick: Yardstick) -> int:
    if yardstick.threshold:
        return rises.agreeing(leaks, cleans, yardstick.threshold)
    pairs = zip(leaks, cleans, strict=True)
    return sum(carries(replace(leak, shown_at=leaks[0].shown_at), clean, yardstick.resource) for leak, clean in pairs)


def confirm(clean: Job, leaking: Job, yardstick: Yardstick, depth: Depth, pool: Pool) -> Confirmation:
    done = pool.done
    pool.measure_while_wanted(lambda: [*chain(*reversed(repeats(clean, leaking, yardstick, depth, done)))])
    cleans, leaks = repeats(clean, leaking, yardstick, depth, done)
    agreeing = _agreeing([done[job].verdict for job in leaks], [done[job].verdict for job in cleans], yardstick)
    # An earlier run that went the other way counts too, unless it was on another resource.
    disputed = (t.leaking[0].verdict for job in (clean, leaking) if (t := Testimony.of(job, done)).frequency)
    if any((verdict.resource or MEMORY) == yardstick.resource for verdict in disputed):
        agreeing = min(agreeing, RUNS - 1)
    return Confirmation(
        agreeing,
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
    threshold: Threshold | None = None
    checks: dict[Hashable, Check] = field(default_factory=dict)
    _subjects: dict[Job, Job] = field(default_factory=dict)

    @property
    def _yardstick(self) -> Yardstick:
        return Yardstick(self.leaking, self.resource, self.threshold)

    def shows_the_leak(self, verdict: Verdict) -> bool | None:
        """None when it speaks for neither side."""
        if self.threshold:
            return rises.shows_the_rise(verdict, self.clean, self.leaking, self.threshold)
        is_as_fast = _TRICKLE * rate(verdict, self.resource) >= rate(self.leaking, self.resource)
        if is_as_fast and _outruns(verdict, self.clean, self.resource):
            return True
        return False if carries(self.leaking, verdict, self.resource) else None

    def has_measured(self, job: Job) -> bool:
        return self._yardstick.run(job, self.depth, self.pool.done) in self.checks

    def measure(self, *jobs: Job, depth: Depth | None = None) -> list[Probe]:
        """Side by side, each for as long as it takes to speak on the leak."""

        def runs() -> list[Job]:
            return [self._yardstick.run(job, depth or self.depth, self.pool.done) for job in jobs]

        self._subjects |= {at_depth(job, "full"): job for job in jobs}
        self.pool.measure_while_wanted(runs)
        return self._keep(runs())

    def probe(self, job: Job, depth: Depth | None = None) -> Probe:
        return self.measure(job, depth=depth)[0]

    def confirms(self, clean: Job, leaking: Job, meanwhile: Sequence[Job] = ()) -> bool:
        """Whether these two differ by this very leak. Other jobs can use the cores that the long run leaves."""

        def runs() -> list[Job]:
            cleans, leaks = repeats(clean, leaking, self._yardstick, self.depth, self.pool.done)
            others = (self._yardstick.run(job, self.depth, self.pool.done) for job in meanwhile)
            return [leaks[0], *others, *leaks[1:], *cleans]

        self._subjects |= {at_depth(job, "full"): job for job in (clean, leaking)}
        self.pool.measure_while_wanted(runs)
        self._keep(runs())
        confirmation = confirm(clean, leaking, self._yardstick, self.depth, self.pool)
        return confirmation.holds and bool(self.shows_the_leak(confirmation.leaking.probe.verdict))

    def disagreements(self) -> list[Remark]:
        """On each job whose runs went both ways, once more of them have been made."""

        def testimonies() -> list[Testimony]:
            return [Testimony.of(job, self.pool.done) for job in disputed]

        disputed = [job for job in self._subjects.values() if Testimony.of(job, self.pool.done).frequency]
        self.pool.measure_while_wanted(lambda: [job for t in testimonies() for job in t.runs_to_settle(self.pool.done)])
        self._keep([job for testimony in testimonies() for job in testimony.runs])
        return [note for testimony in testimonies() for note in testimony.remarks()]

    def _keep(self, jobs: Sequence[Job]) -> list[Probe]:
        for job in jobs:
            self.checks.setdefault(job, Check(job.label, self.pool.done[job]))
        return [self.pool.done[job] for job in jobs]

    def escalate(self, search: Callable[[], Found], succeeded: Callable[[Found], object] = bool) -> Found:
        """A search that fails on scans is made again with long runs, and they are used from then on."""
        found = search()
        if not succeeded(found) and self.depth == "scan" and not self.threshold:
            self.depth = "full"
            return search()
        return found
