"""Whether the bad side of a diff needs more memory than the good one."""

from dataclasses import dataclass

from .._measure.job import Job
from .._measure.pool import Pool
from .._model.findings import Check, DiffAnswer
from .._model.peaks import Threshold
from .._search import rises
from .contrast import RUNS
from .lengths import at_depth


@dataclass(frozen=True)
class PeakSides:
    threshold: Threshold
    without_rise: DiffAnswer | None
    """None when there is a rise to account for."""
    repeats: tuple[Check, ...] = ()


def compare_peaks(good: Job, bad: Job, pool: Pool) -> PeakSides:
    """Each side is repeated first, so that the threshold is above the noise before any mix is judged by it."""
    if not all(rises.has_peak(probe.verdict) for probe in pool.measure_all([good, bad])):
        return PeakSides(Threshold(), "could not tell")
    runs = [[at_depth(job, "full", repeat) for repeat in range(RUNS)] for job in (good, bad)]
    pool.measure_all([job for side in runs for job in side])
    lows, highs = ([pool.done[job].verdict for job in side] for side in runs)
    threshold = rises.widened(Threshold(), [lows, highs])
    answer: DiffAnswer | None = "could not tell"
    if rises.agreeing(highs, lows, threshold) == RUNS:
        answer = None
    elif rises.agreeing(lows, highs, threshold) == RUNS:
        answer = "reversed"
    elif all(map(rises.is_exact, highs)) and not any(rises.seems_higher(high, low) for high in highs for low in lows):
        answer = "no rise"
    repeats = tuple(Check(job.label, pool.done[job]) for side in runs for job in side[1:])
    return PeakSides(threshold, answer, repeats)
