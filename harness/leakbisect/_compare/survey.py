"""What the runs so far show of an axis. Points are known by their positions."""

from collections.abc import Iterator, Mapping

from .._measure.job import Job
from .._model.findings import Frequency
from .._model.meters import Resource, resources
from .._model.peaks import Threshold
from .._model.probe import Probe
from .._search.outcomes import rate, standing_out
from .._search.windows import Interval, find_windows
from .lengths import Yardstick
from .testimony import Testimony


def _longer_runs(testimonies: Mapping[int, Testimony], done: Mapping[Job, Probe]) -> Iterator[tuple[int, Job]]:
    """The leak that took longest to show sets the scale for the points that seem to lack it."""
    verdicts = {position: testimony.speaker.verdict for position, testimony in testimonies.items()}
    for resource in resources() if any(verdict.shown_at for verdict in verdicts.values()) else ():
        leaks = {position: verdicts[position] for position in standing_out(verdicts, resource)}
        if not leaks:
            continue
        yardstick = Yardstick(max(leaks.values(), key=lambda leak: leak.shown_at or 0), resource)
        for position, testimony in testimonies.items():
            if position not in leaks and yardstick.is_too_brief(testimony.speaker):
                job = yardstick.run(testimony.job, testimony.speaker.depth, done)
                if job not in done:
                    yield position, job


class Survey:
    threshold: Threshold | None = None
    """Set where peaks are compared."""

    def __init__(self, testimonies: Mapping[int, Testimony], done: Mapping[Job, Probe]) -> None:
        self.testimonies = testimonies
        self.longer_runs = dict(_longer_runs(testimonies, done))
        """For the points that were run too briefly to say anything. They count as not measured."""
        self.probes = {p: testimonies[p].speaker for p in sorted(testimonies) if p not in self.longer_runs}
        self.verdicts = {position: probe.verdict for position, probe in self.probes.items()}
        self.scans = {position: testimonies[position].scan_of_the_leak() for position in self.leaking()}
        self.windows = find_windows(self.verdicts, self.scans)

    def amount(self, position: int, resource: Resource) -> float:
        """The figure that points are compared by."""
        return rate(self.verdicts[position], resource)

    def leaking(self) -> list[int]:
        return [position for position, verdict in self.verdicts.items() if verdict.kind == "leak"]

    def frequency(self, window: Interval) -> Frequency | None:
        """Over the points of the window whose runs disagree, if any do."""
        inside = (t for position, t in self.testimonies.items() if window.first_bad <= position <= window.last_bad)
        counts = [testimony.frequency for testimony in inside if testimony.frequency]
        return Frequency(sum(c.leaking for c in counts), sum(c.runs for c in counts)) if counts else None
