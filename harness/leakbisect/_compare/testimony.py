"""What all the runs of one job say together. None is left out, and where they disagree, more are made."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from .._measure.job import Job
from .._model.findings import Frequency
from .._model.limits import Depth
from .._model.meters import MEMORY, Resource, meters_of
from .._model.probe import Probe
from .._model.remark import Remark, remark
from .._model.verdict import Verdict
from .._search.outcomes import carries, rate
from .lengths import WELL_PAST, Yardstick, at_depth

# A leak that comes in every other run escapes so many once in 64 times.
_LONG_TRIES = 6
# Enough to tell a leak that is rare from one that is usual.
_RUNS_TO_COUNT = 8
# Of a scan's length. What a run takes before this is its start, whichever way it goes on.
_START_SHARE = 1 / 8
# Of what a scan gained at its rate. Runs of one warm-up differ, but not by more.
_WARM_UP_SHARE = 1 / 4


def _rise(long: Probe, scan: Verdict) -> float:
    """How much a long run grew once it was under way, by the meter that showed the scan's leak."""
    if long.series is None:
        return long.verdict.ceiling or 0
    resource, series = scan.resource or MEMORY, long.series.after_set_up()
    start = max(sum(position <= _START_SHARE * scan.horizon for position in series.positions) - 1, 0)
    series, growth = series.between(start, len(series.steps)), scan.growth(resource)
    meters = [growth.seen_by] if growth and growth.seen_by else meters_of(resource)
    curves = ([v for v in track.readings(meter) if v is not None] for track in series.processes for meter in meters)
    return max((max(curve) - curve[0] for curve in (*curves, *map(series.total, meters)) if curve), default=0)


def _is_warm_up(scan: Verdict, long: Probe) -> bool:
    """Whether a long run that is clean grew as the scan did, and then stopped."""
    return _rise(long, scan) >= _WARM_UP_SHARE * (scan.rate or 0) * scan.horizon


@dataclass(frozen=True)
class Testimony:
    job: Job
    runs: Mapping[Job, Probe]
    """Of every depth and length, with their repeats."""

    @classmethod
    def of(cls, job: Job, done: Mapping[Job, Probe]) -> "Testimony":
        plain = at_depth(job, "full")
        return cls(job, {other: probe for other, probe in done.items() if at_depth(other, "full") == plain})

    def at(self, depth: Depth) -> list[Probe]:
        """Those that were asked to go furthest come first."""
        unlimited = math.inf if depth == "full" else 0
        jobs = sorted(self.runs, key=lambda job: (-(job.limits.outlast or unlimited), job.repeat))
        return [self.runs[job] for job in jobs if job.depth == depth]

    @cached_property
    def leaking(self) -> list[Probe]:
        """The long runs first. A scan that only saw a warm-up is not among them."""
        clean = [long for long in self.at("full") if long.verdict.is_clean]
        scans = (scan for scan in self.at("scan") if scan.verdict.kind == "leak")
        return [
            *(long for long in self.at("full") if long.verdict.kind == "leak"),
            *(scan for scan in scans if not any(_is_warm_up(scan.verdict, long) for long in clean)),
        ]

    @cached_property
    def frequency(self) -> Frequency | None:
        """None unless runs that could have shown the leak did not."""
        if not self.leaking:
            return None
        resource = self.leaking[0].verdict.resource or MEMORY
        leaks = [probe for probe in self.leaking if rate(probe.verdict, resource)]
        clean = sum(_contradicts(probe, leaks, resource) for probe in self.runs.values())
        return Frequency(len(leaks), len(leaks) + clean) if clean else None

    @cached_property
    def speaker(self) -> Probe:
        """The run that stands for them all."""
        leak, long = next(iter(self.leaking), None), next(iter(self.at("full")), None)
        if leak and leak.depth == "full":
            return leak
        if leak and (counted := self.frequency):
            reason = remark("only short runs grew", leaking=counted.leaking, runs=counted.runs)
            return replace(leak, verdict=leak.verdict.doubted(reason))
        if leak and long and long.verdict.kind == "untestable":
            # It may have died of the leak, so that clears nothing.
            reason = remark("long run failed", long.verdict.reason)
            return replace(leak, verdict=leak.verdict.doubted(reason), output=long.output)
        scan = leak or _of_most(self.at("scan"))
        if long and not (scan and scan.limits.outlast and long.verdict.is_clean and _outlasts(scan, long)):
            return long
        assert scan
        return scan

    def remarks(self) -> list[Remark]:
        counted, label = self.frequency, self.job.label
        return [remark("intermittent", label=label, leaking=counted.leaking, runs=counted.runs)] if counted else []

    def scan_of_the_leak(self) -> Verdict:
        """For comparing with other scans. Where no scan has seen a leak, the speaker has to do."""
        return next((probe for probe in self.at("scan") if probe.verdict.kind == "leak"), self.speaker).verdict

    @property
    def is_unsettled_leak(self) -> bool:
        """Whether a scan leaked, and the long runs so far neither bear that out nor refute it."""
        return bool(self.leaking) and self.speaker.verdict.kind == "inconclusive"

    def runs_to_settle(self, done: Mapping[Job, Probe]) -> list[Job]:
        """Where runs disagree: long ones until one leaks, and then scans to count how often."""
        if not self.frequency:
            return []
        leak = self.leaking[0]
        yardstick = Yardstick(leak.verdict, leak.verdict.resource or MEMORY)
        if leak.depth == "scan":
            jobs = [yardstick.run(self.job, "full", done, repeat) for repeat in range(_LONG_TRIES)]
        else:
            jobs = [yardstick.run(self.job, "scan", done, repeat) for repeat in range(_RUNS_TO_COUNT)]
        return [job for job in jobs if job not in done]


def _of_most(scans: list[Probe]) -> Probe | None:
    """The first, unless it could not tell and most of those that went as far are clean."""
    alike = [scan for scan in scans if scan.limits.outlast == scans[0].limits.outlast]
    clean = [scan for scan in alike if scan.verdict.is_clean]
    return clean[0] if 2 * len(clean) > len(alike) and alike[0].verdict.is_undecided else next(iter(scans), None)


def _outlasts(scan: Probe, long: Probe) -> bool:
    return long.limits.outlast is not None and scan.verdict.horizon > long.verdict.horizon


def _contradicts(probe: Probe, leaks: list[Probe], resource: Resource) -> bool:
    growth, horizon = probe.verdict.growth(resource), probe.verdict.horizon
    if not (growth and growth.kind in ("flat", "bounded") and carries(leaks[0].verdict, probe.verdict, resource)):
        return False
    if probe.depth == "full" and horizon >= leaks[0].verdict.horizon:
        return True
    if shown_at := max(leak.verdict.shown_at or 0 for leak in leaks):
        return horizon >= WELL_PAST * shown_at
    # A case's leak does not say when it showed, so a scan only contradicts a scan.
    return probe.depth == "full" or leaks[-1].depth == "scan"
