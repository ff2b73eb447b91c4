"""Follows a process that goes through many tests, and records a short series of each."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from .._model.remark import Remark, remark
from .._model.series import Sample, Series
from .channel import Message
from .launched import LaunchedWorkload
from .schedule import Collection


@dataclass(frozen=True)
class RecordedTest:
    id: str
    series: Series
    trace: Message | None
    failure: Remark | None


def _failure(ended: Message) -> Remark | None:
    if ended["needs_network"]:
        return remark("test needs the network")
    if ended["error"] and ended["passed"]:
        return remark("not repeatable", passed=ended["passed"], error=ended["error"])
    return None if ended["passed"] else remark("test did not pass", error=ended["error"])


class Sweep(LaunchedWorkload):
    """Each method raises `Ended` when the process does, be that at the end of its tests or in one of them."""

    current: str | None = None
    """The test that is running."""

    def collected(self) -> tuple[list[str], dict[str, str]]:
        """The ids of the tests, and each file that could not be collected with its error."""
        self._started = time.monotonic()
        message = self._wait_for_set_up("test")
        return message["tests"], dict(message["uncollected"])

    def tests(self, next_order: Callable[[Series], tuple[str, int]], timeout: float) -> Iterator[RecordedTest]:
        """`timeout` is the most seconds that one round of a test may take."""
        monitor, series, trace = self.monitor, Series("step"), None
        monitor.channel.tell_main("begin")
        while message := monitor.poll("test", timeout):
            if message["stage"] == "started":
                self.current, series, trace = message["id"], Series("step"), None
            elif message["stage"] == "reading":
                readings = monitor.tree.read(self._counters(message, Collection.FULL), time.monotonic())
                series.add(Sample(message["step"], message["worked"], readings))
                monitor.channel.tell_main("{} {}".format(*next_order(series)))
            elif message["stage"] == "traced":
                trace = message
            elif self.current:
                yield RecordedTest(self.current, series, trace, _failure(message))
                self.current = None
                monitor.channel.tell_main("next")
