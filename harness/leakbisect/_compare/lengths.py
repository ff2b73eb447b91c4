"""How long a run must last. A leak shows itself; a run that is to speak against it has to go well past that point."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

from .._measure.job import Job
from .._model.limits import Depth
from .._model.meters import Resource
from .._model.peaks import Threshold
from .._model.probe import Probe
from .._model.verdict import Verdict
from .._search.outcomes import CLEARLY_FASTER, rate
from .._verdict.thresholds import CLEAN_SECONDS, CLEAN_STEPS

WELL_PAST = 2
"""Times the length that a leak took to show, which differs from one run to the next."""
_USUAL_SCAN = {"step": CLEAN_STEPS, "second": CLEAN_SECONDS["second"]["scan"]}


def at_depth(job: Job, depth: Depth, repeat: int = 0, outlast: float | None = None) -> Job:
    if job.limits.peak:  # its runs all do the same work
        return replace(job, depth="full", repeat=repeat, label=job.label + f", run {repeat + 1}" * (repeat > 0))
    label = job.label + ", long run" * (depth == "full") + f", run {repeat + 1}" * (repeat > 0)
    if outlast and depth == "scan":
        label += f", to {outlast:,g} s" if job.workload.unit == "second" else f", to step {outlast:,.0f}"
    return replace(job, depth=depth, repeat=repeat, limits=replace(job.limits, outlast=outlast), label=label)


def subject_of(job: Job) -> str:
    """The label of what is measured, whichever of its runs this is."""
    return job.label.partition(", ")[0]


def outlast_for(leak: Verdict) -> float | None:
    """A power of two, so that runs of one leak ask for the same jobs. None for a case, which has no phases."""
    return 2.0 ** math.ceil(math.log2(WELL_PAST * max(leak.shown_at, 1))) if leak.shown_at else None


@dataclass(frozen=True)
class Yardstick:
    """A leak, for setting the length of the runs beside it."""

    leak: Verdict
    resource: Resource
    threshold: Threshold | None = None
    """Set where peaks are compared. `leak` is then the run with the higher peak."""

    def is_too_brief(self, probe: Probe) -> bool:
        """Whether it stopped, with time to spare, before this leak would have been sure to show."""
        verdict, growth = probe.verdict, probe.verdict.growth(self.resource)
        if probe.ending != "settled" or growth is None:
            return False
        if verdict.kind == "leak" and growth.kind == "inconclusive":
            return True  # it stopped on the leak of another resource
        lacks_it = growth.kind != "leak" or CLEARLY_FASTER * growth.rate < rate(self.leak, self.resource)
        return lacks_it and verdict.horizon < WELL_PAST * (self.leak.shown_at or 0)

    def run(self, job: Job, depth: Depth, done: Mapping[Job, Probe], repeat: int = 0) -> Job:
        """The cheapest run of the job that can speak on this leak, going by those that are done."""
        outlast = outlast_for(self.leak)
        usual, long = at_depth(job, depth, repeat), at_depth(job, "full", repeat, outlast)
        is_at_hand = not repeat and usual in done
        if depth == "full":
            return usual if is_at_hand else long
        scan = at_depth(job, "scan", repeat, outlast)
        if outlast and not repeat and (longer := at_depth(job, "scan", 0, 2 * outlast)) in done:
            scan = longer  # another run of the same leak took longer to show
        if is_at_hand or (outlast or 0) <= _USUAL_SCAN[self.leak.unit]:
            if usual not in done or not self.is_too_brief(done[usual]):
                return usual
            scan = usual if done[usual].verdict.kind == "leak" else scan
        # A scan stops at the first leak that it sees, so only a long run gets past a lesser one.
        return long if scan in done and self.is_too_brief(done[scan]) else scan
