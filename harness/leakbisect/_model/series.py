"""What a probe records. Stored in evidence as it stands."""

from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

Unit = Literal["step", "second"]
Ending = Literal["settled", "budget", "finished", "exhausted", "failed"]
"""Why a probe stopped: enough was known, time ran out, the workload returned, hit a limit, or broke."""

# A lone late import is part of the work; a burst of them is set-up.
_IMPORT_BURST = 5


class Reading(NamedTuple):
    anon: int
    """Anonymous resident and swapped bytes."""
    live: int | None
    """Heap bytes in use after a collection; None without counters."""
    data: int
    """Private writable address space, touched or not."""
    shared: int
    """Resident bytes of shared memory."""
    size: int
    """All address space."""
    fds: int
    threads: int
    garbage: int = 0
    """Heap bytes that only a full collection gave back."""


@dataclass
class Track:
    """One process's readings, for consecutive samples from index `first`."""

    number: int
    label: str
    first: int
    anon: list[int] = field(default_factory=list)
    live: list[int | None] = field(default_factory=list)
    data: list[int] = field(default_factory=list)
    shared: list[int] = field(default_factory=list)
    size: list[int] = field(default_factory=list)
    fds: list[int] = field(default_factory=list)
    threads: list[int] = field(default_factory=list)
    garbage: list[int] = field(default_factory=list)

    @property
    def end(self) -> int:
        return self.first + len(self.anon)

    def between(self, start: int, end: int) -> "Track":
        """The part in samples `start` to `end`, counted from `start`."""
        part = slice(max(start - self.first, 0), max(end - self.first, 0))
        columns = {name: getattr(self, name)[part] for name in Reading._fields}
        return replace(self, first=max(self.first - start, 0), **columns)


@dataclass
class Series:
    unit: Unit
    steps: list[int] = field(default_factory=list)
    seconds: list[float] = field(default_factory=list)
    """Time spent working, without the pauses for sampling."""
    modules: list[int | None] = field(default_factory=list)
    """Modules loaded in the main process."""
    processes: list[Track] = field(default_factory=list)
    gauges: dict[str, list[float | None]] = field(default_factory=dict)

    @property
    def positions(self) -> list[float]:
        """Where each sample stands, in the series' unit."""
        return list(self.steps) if self.unit == "step" else self.seconds

    def add(
        self,
        step: int,
        seconds: float,
        readings: dict[int, tuple[str, Reading]],
        gauges: dict[str, float] | None = None,
        modules: int | None = None,
    ) -> None:
        index = len(self.steps)
        running = {track.number: track for track in self.processes if track.end == index}
        for number, (label, reading) in readings.items():
            track = running.get(number)
            if track is None:
                self.processes.append(track := Track(number, label, index))
            track.label = label
            for name, value in zip(Reading._fields, reading, strict=True):
                getattr(track, name).append(value)
        for name in {**self.gauges, **(gauges or {})}:
            self.gauges.setdefault(name, [None] * index).append((gauges or {}).get(name))
        self.steps.append(step)
        self.seconds.append(round(seconds, 5))
        self.modules.append(modules)

    def between(self, start: int, end: int) -> "Series":
        tracks = (track.between(start, end) for track in self.processes)
        return Series(
            self.unit,
            self.steps[start:end],
            self.seconds[start:end],
            self.modules[start:end],
            [track for track in tracks if track.anon],
            {name: values[start:end] for name, values in self.gauges.items()},
        )

    def drop_last(self) -> None:
        vars(self).update(vars(self.between(0, max(len(self.steps) - 1, 0))))

    def _set_up_end(self) -> int:
        """A plain script does not say where its set-up ends, so its last burst of imports does."""
        if self.unit == "step":
            return 0
        known = [(index, count) for index, count in enumerate(self.modules) if count is not None]
        return next((index for index, count in known if known[-1][1] - count < _IMPORT_BURST), 0)

    def set_up_seconds(self) -> float:
        return self.seconds[self._set_up_end()] if self.seconds else 0.0

    def measured_seconds(self) -> float:
        return self.seconds[-1] - self.set_up_seconds() if self.seconds else 0.0

    def after_set_up(self) -> "Series":
        start = self._set_up_end()
        if start == 0:
            return self
        rest = self.between(start, len(self.steps))
        return replace(rest, seconds=[second - rest.seconds[0] for second in rest.seconds])
