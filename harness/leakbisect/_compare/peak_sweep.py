"""The sweep for peaks. It searches as that for leaks does, and has only one kind of run."""

from collections.abc import Callable, Iterator, Mapping, Sequence

from .._measure.job import Job
from .._model.findings import BisectionAnswer
from .._model.meters import Resource
from .._model.peaks import Threshold
from .._model.probe import Probe
from .._model.remark import Remark, remark
from .._search import rises
from .._search.windows import Interval
from .contrast import RUNS
from .edges import Boundary
from .lengths import Yardstick, at_depth
from .survey import Survey
from .sweep import Sweep
from .testimony import Testimony


def _median(testimony: Testimony) -> Probe:
    runs = sorted((p for p in testimony.runs.values() if rises.has_peak(p.verdict)), key=lambda p: p.verdict.peak or 0)
    return runs[(len(runs) - 1) // 2] if runs else testimony.speaker


class PeakSurvey(Survey):
    threshold: Threshold

    def __init__(self, testimonies: Mapping[int, Testimony], done: Mapping[Job, Probe]) -> None:
        super().__init__(testimonies, done)
        repeats = ([probe.verdict for probe in testimony.runs.values()] for testimony in testimonies.values())
        self.threshold = rises.widened(Threshold(), repeats)
        self.probes = {position: _median(testimonies[position]) for position in sorted(testimonies)}
        self.verdicts = {position: probe.verdict for position, probe in self.probes.items()}
        self.windows = rises.find_rises(self.verdicts, self.threshold)

    def amount(self, position: int, resource: Resource) -> float:
        return self.verdicts[position].peak or 0

    def answer_without_windows(self) -> BisectionAnswer:
        if rises.has_unproven_rise(self.verdicts):
            return "could not tell"
        return "gradual rise" if rises.find_creeps(self.verdicts, self.threshold) else "no rise"

    def remarks(self, labels: Sequence[str]) -> Iterator[Remark]:
        """On the changes that no window accounts for."""
        peak = {position: verdict.peak for position, verdict in self.verdicts.items()}
        for a, b in rises.find_creeps(self.verdicts, self.threshold):
            yield remark("peak creeps", older=labels[a], newer=labels[b], before=peak[a], after=peak[b])
        for a, b in rises.falls(self.verdicts, self.threshold):
            if not any(window.first_bad <= a <= window.last_bad for window in self.windows):
                yield remark("peak falls", older=labels[a], newer=labels[b], before=peak[a], after=peak[b])


class PeakSweep(Sweep):
    _survey_kind = PeakSurvey

    def _stages(self) -> tuple[Callable[[Survey], list[Job]], ...]:
        return self._search, self._confirm_windows, self._measure_noise

    def boundaries(self, window: Interval, survey: Survey) -> Iterator[Boundary]:
        """A peak that came back in small steps has no edge there to confirm."""
        assert survey.threshold
        for role, low, high in self._sides(window):
            if rises.exceeds(survey.verdicts[high], survey.verdicts[low], survey.threshold):
                yardstick = Yardstick(survey.verdicts[high], window.resource, survey.threshold)
                yield Boundary(role, self._axis.points[low].label, self._axis.points[high].label, yardstick, "full")

    def _measure_noise(self, survey: Survey) -> list[Job]:
        """A workload with two moods can pass the repeats of one edge by luck, but hardly those of both ends too."""
        assert survey.threshold
        known = [position for position, verdict in survey.verdicts.items() if rises.is_exact(verdict)]
        ends = [position for creep in rises.find_creeps(survey.verdicts, survey.threshold) for position in creep]
        return [
            at_depth(self._jobs[p], "full", repeat) for p in (*known[-1:], *known[:1], *ends) for repeat in range(RUNS)
        ]
