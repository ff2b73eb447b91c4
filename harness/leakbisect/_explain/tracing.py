"""One traced run: the workload starts as for a probe, and one of its processes is given orders on the way."""

import contextlib
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from .._environments import folders
from .._environments.recipe import Environment
from .._measure.job import Job, launch_for
from .._model.meters import LIVE_HEAP, RESIDENT
from .._model.remark import Remark, remark
from .._model.series import Series, Track
from .._sources.launched.tree import Tree
from .._sources.launched.workload import launched
from .._sources.source import record
from .inspectors import Inspectors, NoAnswer
from .plan import Plan, growing_track

_ENOUGH_GROWTH = 24 << 20
_FEWEST_STEPS, _FEWEST_SAMPLES = 8, 4
_SLOWDOWN = 4
_INSPECTOR_PATIENCE = 3.0

Order = tuple[object, ...]


@dataclass
class Trace:
    answer: Any = None
    """To the last order."""
    failure: Remark | None = None
    steps: list[int] = field(default_factory=list)
    """At which each order was given."""


class _Tracer:
    """Gives the orders at even distances over the stretch that is traced."""

    def __init__(self, plan: Plan, orders: Sequence[Order], job: Job, tree: Tree, inspectors: Inspectors) -> None:
        self.plan, self.orders, self.limits, self.tree, self.inspectors = plan, orders, job.limits, tree, inspectors
        self.trace = Trace()
        self.pid = self.number = self.samples = 0
        self.ready_at: float | None = None
        self.paused = 0.0
        self.stage_start = (0.0, 0.0)
        self.baseline: int | None = None

    def on_sample(self, series: Series) -> bool:
        """Whether the run may end."""
        self.inspectors.accept()
        try:
            if not self.trace.steps:
                if self._is_warm(series) and self._choose(series):
                    self._give_next(series)
            elif self._stage_is_over(series):
                self._give_next(series)
        except NoAnswer as error:
            self.trace.failure = error.why
            return True
        return len(self.trace.steps) == len(self.orders)

    def _seconds(self) -> float:
        return time.monotonic() - (self.ready_at or 0) - self.paused

    def _position(self, series: Series) -> float:
        return series.steps[-1] if series.unit == "step" else self._seconds()

    def _is_warm(self, series: Series) -> bool:
        if self.ready_at is None:
            has_imported = (series.modules[-1] or 0) >= self.plan.modules
            if series.unit == "second" and not has_imported and series.seconds[-1] < 2 * self.plan.set_up_seconds:
                return False
            self.ready_at = time.monotonic()
        has_worked = series.unit == "second" or series.steps[-1] > 0
        return has_worked and (self._position(series) >= self.plan.start or self._seconds() >= self.plan.warm_up)

    def _choose(self, series: Series) -> bool:
        track = growing_track(series, self.plan.label)
        member_pids = self.tree.pids_by_number
        if track and self.inspectors.reaches(member_pids.get(track.number, 0)):
            self.number, self.pid = track.number, member_pids[track.number]
            return True
        if track and series.seconds[-1] - series.seconds[track.first] > _INSPECTOR_PATIENCE:
            raise NoAnswer(remark("not python"))
        if self._seconds() > self.limits.longest + 2 * _INSPECTOR_PATIENCE:
            raise NoAnswer(remark("process did not return"))
        # A process has only just started, and its inspector connects in a moment.
        time.sleep(0.02)
        return False

    def _track(self, series: Series) -> Track:
        running = (t for t in series.processes if t.number == self.number and t.end == len(series.steps))
        if (track := next(running, None)) is None:
            raise NoAnswer(remark("process ended"))
        return track

    def _stage_is_over(self, series: Series) -> bool:
        track, stages = self._track(series), len(self.orders) - 1
        position, seconds = self._position(series), self._seconds()
        gone, spent = position - self.stage_start[0], seconds - self.stage_start[1]
        used = track.amounts(LIVE_HEAP)[-1] or track.amounts(RESIDENT)[-1]
        self.baseline = used if self.baseline is None else self.baseline
        if gone <= 0:
            return False
        self.samples += 1
        if self.plan.end is not None:
            stages_left = len(self.orders) - len(self.trace.steps)
            # The next sample may be a quarter further on, so this stops short.
            if gone >= (0.8 * self.plan.end - self.stage_start[0]) / stages_left:
                return True
        if used - self.baseline > self.limits.max_memory / 16 or spent >= self.limits.longest:
            return True
        if series.unit == "step" and gone < _FEWEST_STEPS:
            return False
        # One tick can stand for many steps, and may hold work that is done only once.
        has_lasted = spent >= self.plan.seconds / stages and self.samples >= _FEWEST_SAMPLES
        return has_lasted or used - self.baseline >= _ENOUGH_GROWTH

    def _give_next(self, series: Series) -> None:
        asked = time.monotonic()
        self.trace.answer = self.inspectors.ask(self.pid, *self.orders[len(self.trace.steps)])
        self.trace.steps.append(series.steps[-1])
        self.paused += time.monotonic() - asked
        self.stage_start, self.baseline, self.samples = (self._position(series), self._seconds()), None, 0


def trace(job: Job, environment: Environment, plan: Plan, orders: Sequence[Order], cancel: threading.Event) -> Trace:
    launch = launch_for(replace(job, variables=(*job.variables, ("_LEAKBISECT_EXPLAIN", "1"))), environment)
    # The tracer ends the run; these only catch one that never gets anywhere.
    timeout = _SLOWDOWN * job.limits.timeout
    limits = replace(job.limits, timeout=timeout, budget=timeout + _SLOWDOWN * job.limits.longest)
    with folders.in_use(environment.folder), launched(job.workload, launch, limits, cancel) as source:
        source.collection.is_always_full = True  # so that the tracer hears of each sample once
        monitor = source.monitor
        address = f"{monitor.channel.address}-explain"
        with contextlib.closing(Inspectors(address, monitor.wait, job.limits.timeout)) as inspectors:
            tracer = _Tracer(plan, orders, job, monitor.tree, inspectors)
            recording = record(source, limits.longest, tracer.on_sample, has_ended_too_soon=lambda _: plan.is_repeated)
    result = tracer.trace
    if not result.failure and len(result.steps) < len(orders):
        result.failure = recording.failure or remark("ended before the trace")
    return result
