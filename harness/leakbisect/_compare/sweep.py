"""Drives the search: scans releases, then gives the long horizon to those that the answer rests on."""

from dataclasses import replace

from .._axes.releases import Candidates
from .._measure.job import Job
from .._measure.pool import Pool
from .._model.probe import Probe
from .._model.verdict import Resource, Verdict
from .._search.outcomes import carries, rate
from .._search.plan import SearchSpace, likely_edges, next_probes
from .._search.windows import Interval, find_windows
from .._verdict.rule import Depth
from .edges import Boundary

# When this many releases from all over the range fail alike, the workload is at fault.
_HOPELESS = 8
# Scans miss a leak of up to twice a buffer's rate, which leaves two thirds of the growth.
_LASTING_SHARE = 0.75


def _last_word(scan: Probe | None, long: Probe | None) -> Probe | None:
    """A long run that fails may have died of the leak, so it does not clear the release."""
    if scan and long and scan.verdict.kind == "leak" and long.verdict.kind == "untestable":
        reason = f"it grew in a short run, and its long run failed: {long.verdict.reason}"
        return replace(scan, verdict=scan.verdict.doubted(reason), output=long.output)
    return long or scan


class Sweep:
    def __init__(self, base: Job, candidates: Candidates, space: SearchSpace, pool: Pool) -> None:
        self._candidates, self._space, self._pool = candidates, space, pool
        self._scans = {
            position: replace(base, recipe=c.recipe, depth="scan", label=f"{candidates.package} {c.version}")
            for position, c in enumerate(candidates.in_range)
            if c.recipes
        }
        self._longs = {p: replace(job, depth="full", label=f"{job.label}, long run") for p, job in self._scans.items()}

    def run(self) -> list[Interval]:
        # Evidence from earlier runs guides this one, whatever order they took.
        self._pool.recall(self._scans.values())
        self._pool.recall(self._longs[position] for position, v in self.verdicts().items() if v.kind == "leak")
        self._pool.measure_while_wanted(self._wanted)
        return find_windows(self.verdicts())

    def probes(self) -> dict[int, Probe]:
        done = self._pool.done
        found = ((p, _last_word(done.get(job), done.get(self._longs[p]))) for p, job in self._scans.items())
        return {position: probe for position, probe in found if probe}

    def verdicts(self) -> dict[int, Verdict]:
        return {position: probe.verdict for position, probe in self.probes().items()}

    def borders(self, span: Interval) -> list[Boundary]:
        pairs = ((span.last_clean, span.first_bad), (span.first_fixed, span.last_bad))
        releases, scans = self._candidates.in_range, self._scans
        return [
            Boundary(
                self._candidates.package,
                span.resource,
                releases[clean],
                releases[bad],
                scans[clean],
                scans[bad],
                self._depth_between(clean, bad, span.resource),
            )
            for clean, bad in pairs
            if clean is not None
        ]

    def _scan_saw_a_buffer(self, position: int) -> bool:
        """Whether much of the growth in a scan had ended by the long run, so that scans make all releases alike."""
        scan, long = (self._pool.done[jobs[position]].verdict for jobs in (self._scans, self._longs))
        return (long.rate or 0) < _LASTING_SHARE * rate(scan, long.resource or "memory")

    def _depth_between(self, clean: int, bad: int, resource: Resource) -> Depth:
        """Scans of both sides look alike while a buffer fills, and repeating them would confirm nothing."""
        clean_scan, bad_scan = (self._pool.done[self._scans[position]].verdict for position in (clean, bad))
        needed_long_run = self._longs[clean] in self._pool.done
        return "full" if needed_long_run and not carries(bad_scan, clean_scan, resource) else "scan"

    def _wanted(self) -> list[Job]:
        probes, verdicts = self.probes(), self.verdicts()
        reasons = {v.reason if v.kind == "untestable" else None for v in verdicts.values()}
        has_ends = self._space.testable[-1] in verdicts and not self._space.exhaustive
        if len(verdicts) >= _HOPELESS and has_ends and len(reasons) == 1 and None not in reasons:
            return []
        # Once a long run has seen growth level off, no shorter run may call it a leak.
        refuted = [p.verdict for p in probes.values() if p.depth == "full" and p.verdict.kind in ("flat", "bounded")]
        warm_up = max((2 * (verdict.plateau_at or verdict.horizon / 2) for verdict in refuted), default=0)
        hasty = [position for position, p in probes.items() if p.depth == "scan" and p.verdict.kind == "leak"]
        if doubted := [self._longs[position] for position in hasty if verdicts[position].horizon < warm_up]:
            return doubted
        # Twice the width, so that a probe is not dropped for having slipped a place or two.
        if positions := next_probes(self._space, verdicts, 2 * self._pool.width):
            # A long run is the slowest part, so it starts early where a core is left for the search.
            early = likely_edges(self._space, verdicts) if self._pool.width > 1 else []
            longs = [job for position in early if (job := self._longs[position]) not in self._pool.done]
            return [*longs[: self._pool.width // 2], *(self._scans[position] for position in positions), *longs]
        windows = find_windows(verdicts)
        if not windows:
            long_leaks = [position for position, p in probes.items() if p.depth == "full" and p.verdict.kind == "leak"]
            if any(map(self._scan_saw_a_buffer, long_leaks)):
                return [self._longs[position] for position in hasty]
            return [] if long_leaks else [self._longs[position] for position in hasty[-1:]]
        longs = [self._longs[position] for window in windows for position in (window.first_bad, window.last_bad)]
        # The repeats that will confirm the edges fill the cores meanwhile.
        borders = (border.on_one_interpreter() for window in windows for border in self.borders(window))
        return [*longs, *(job for border in borders for side in border.repeats() for job in side)]
