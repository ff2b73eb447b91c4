"""The two ends of a search through the user's own history. Each is measured, and neither is taken on trust."""

from collections.abc import Callable
from dataclasses import dataclass

from .._axes.commits import Commits, Unbuildable
from .._history.search import earlier_start
from .._measure.job import Job
from .._measure.pool import Pool
from .._model.findings import BisectionAnswer
from .._model.limits import Depth
from .._model.meters import MEMORY
from .._model.probe import Probe
from .._model.remark import Remark, remark
from .._search import rises
from .._search.outcomes import carries
from .contrast import Contrast
from .lengths import Yardstick, at_depth
from .peak_sides import compare_peaks


@dataclass(frozen=True)
class NoContrast:
    answer: BisectionAnswer
    reason: Remark


class Ends:
    def __init__(self, commits: Commits, bad: str, pool: Pool, name: Callable[[str], str]) -> None:
        self._commits, self._bad, self._pool, self._name = commits, bad, pool, name
        self._states: dict[str, bool | None] = {}
        self._contrast: Contrast | None = None
        self.probes: dict[str, Probe] = {}
        """The last run of each commit that was tried."""

    def _measure(self, commit: str, run: Callable[[Job], Job] = lambda job: at_depth(job, "full")) -> Probe:
        try:
            job = self._commits.job(commit)
        except Unbuildable as failure:
            self.probes[commit] = failure.check.probe
        else:
            self._pool.measure_while_wanted(lambda: [run(job)])
            self.probes[commit] = self._pool.done[run(job)]
        return self.probes[commit]

    def _leaks_alike(self, commit: str, depth: Depth) -> bool | None:
        leak = self.probes[self._bad].verdict
        resource = leak.resource or MEMORY
        yardstick = Yardstick(leak, resource)
        verdict = self._measure(commit, lambda job: yardstick.run(job, depth, self._pool.done)).verdict
        if carries(leak, verdict, resource):
            self._contrast = Contrast(verdict, leak, resource, self._pool, depth)
            return False
        return True if verdict.kind == "leak" else None

    def _peaks_alike(self, commit: str) -> bool | None:
        high, verdict = self.probes[self._bad].verdict, self._measure(commit).verdict
        if not rises.seems_higher(high, verdict):
            return True if rises.is_exact(verdict) else None
        sides = compare_peaks(self._commits.job(commit), self._commits.job(self._bad), self._pool)
        if sides.without_rise:
            return None
        self._contrast = Contrast(verdict, high, MEMORY, self._pool, threshold=sides.threshold)
        return False

    def _start(self, good: str | None, depth: Depth) -> str | None:
        def is_alike(commit: str) -> bool | None:
            is_peak = self.probes[self._bad].limits.peak
            self._states[commit] = self._peaks_alike(commit) if is_peak else self._leaks_alike(commit, depth)
            return self._states[commit]

        if good:
            return good if is_alike(good) is False else None
        return earlier_start(self._commits.repository, self._bad, is_alike)

    def find(self, good: str | None) -> tuple[str, Contrast] | NoContrast:
        """A commit without the bad one's leak. Without `good`, it is looked for in growing strides."""
        probe = self._measure(self._bad)
        verdict, bad = probe.verdict, self._name(self._bad)
        if not (rises.has_peak(verdict) if probe.limits.peak else verdict.kind == "leak"):
            if verdict.is_undecided or probe.limits.peak:
                return NoContrast("could not tell", remark("end undecided", end=bad, verdict=verdict.kind))
            return self._without_a_leak(good)
        # Scans of all commits look alike while a buffer fills.
        start = self._start(good, "scan") or (None if probe.limits.peak else self._start(good, "full"))
        if start and self._contrast:
            return start, self._contrast
        return self._without_a_start(good, probe.limits.peak)

    def _without_a_leak(self, good: str | None) -> NoContrast:
        bad, other = self._name(self._bad), self._measure(good).verdict if good else None
        if good and other and other.kind == "leak":
            return NoContrast("could not tell", remark("ends reversed", good=self._name(good), bad=bad))
        is_clean = good and other and other.is_clean
        return NoContrast(
            "no leak", remark("no end leaks", good=self._name(good) if good and is_clean else "", bad=bad)
        )

    def _without_a_start(self, good: str | None, is_peak: bool) -> NoContrast:
        bad = self._name(self._bad)
        answer: BisectionAnswer = "no rise" if is_peak else "leaks alike"
        if good and self._states[good]:
            return NoContrast(answer, remark("ends alike", good=self._name(good), bad=bad, peak=is_peak))
        if good:
            kind = self.probes[good].verdict.kind
            return NoContrast("could not tell", remark("good undecided", good=self._name(good), bad=bad, verdict=kind))
        line = self._commits.repository.first_parents(self._bad)
        oldest = next((commit for commit in reversed(line) if self._states.get(commit)), self._bad)
        if oldest != line[-1]:
            return NoContrast("could not tell", remark("older undecided", oldest=self._name(oldest), peak=is_peak))
        return NoContrast(answer, remark("history alike", oldest=self._name(oldest), bad=bad, peak=is_peak))
