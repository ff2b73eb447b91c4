"""How many steps each run of a comparison of peaks takes. Equal time would give a faster release more to do."""

import math
from collections.abc import Iterable
from dataclasses import replace

from .._measure.job import Job
from .._measure.pool import Pool

# A release may be this many times slower than the one that was timed, and still finish within the budget.
_SLOWER = 10
_FEWEST_STEPS = 2
_WITHOUT_TIMING = 16


def steps_for(candidates: Iterable[Job], pool: Pool) -> int:
    """The horizon, going by the first job that runs. 0 for a script or a workload that ends: it does all its work."""
    for job in candidates:
        limits = job.limits
        if limits.horizon or job.workload.unit != "step":
            return limits.horizon
        # A run(tick) may return, and have its peak just before, so it is given the time to.
        budget = limits.longest if job.workload.form == "run" else limits.longest / _SLOWER
        [probe] = pool.measure_all([replace(job, limits=replace(limits, budget=budget), label=f"{job.label}, timing")])
        if probe.ending == "finished":
            return 0
        if probe.ending == "budget":
            steps = probe.verdict.horizon * limits.longest / _SLOWER / budget
            # A power of two, so that a second timing is likely to ask for the same runs.
            return 1 << int(math.log2(max(steps, _FEWEST_STEPS)))
    return _WITHOUT_TIMING
