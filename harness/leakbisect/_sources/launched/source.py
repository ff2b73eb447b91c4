"""One probe: start the workload, sample it until the judge has seen enough, and end it."""

import contextlib
import math
import signal
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

from ..._errors import Cancelled, InputError
from ..._model.limits import Limits
from ..._model.series import Ending, Series
from ..._units import format_bytes
from ..._workload import Workload
from . import pace, sandbox, shield
from .channel import Channel, Message
from .collection import CollectionSchedule
from .hangs import HangDetector
from .headroom import Guard
from .tree import Tree, describe_exit

_WATCH_INTERVAL = 0.025
_REFRESH_INTERVAL = 0.2
_AGENT_PATIENCE = 2.0
_DEAD_CHILD_GRACE = 0.25
# A script that has not run for this share of its time may be hung, and its flat memory proves nothing.
_MOSTLY = 0.8
_RAN_OUT = ("Too many open files", "can't start new thread", "filedescriptor out of range")


@dataclass(frozen=True)
class Recording:
    series: Series
    ending: Ending
    error: str | None
    output: str
    isolated: bool
    sees_anonymous_memory: bool
    uses_gpu: bool


class _Stop(Exception):
    def __init__(self, ending: Ending, error: str | None = None) -> None:
        self.ending, self.error = ending, error


def record(
    workload: Workload,
    launch: sandbox.Launch,
    limits: Limits,
    is_settled: Callable[[Series], bool],
    cancel: threading.Event,
) -> Recording:
    with sandbox.started(workload, launch, limits) as box, contextlib.closing(Channel(box)) as channel:
        return Recorder(workload, limits, channel, Tree(box.supervisor.pid), cancel).run(is_settled)


class Recorder:
    def __init__(
        self, workload: Workload, limits: Limits, channel: Channel, tree: Tree, cancel: threading.Event
    ) -> None:
        self.limits, self.channel, self.tree, self.cancel = limits, channel, tree, cancel
        self.guard, self.hangs = Guard(channel.scratch), HangDetector()
        self.series = Series(unit=workload.unit)
        self.inbox: list[Message] = []
        self.isolated = False
        self.main_pid = self.serial = 0
        self.collection = CollectionSchedule(limits.longest)
        self.watched = self.refreshed = 0.0
        self.dead_since: dict[int, float] = {}
        self.causes: dict[int, str] = {}

    def run(self, is_settled: Callable[[Series], bool]) -> Recording:
        try:
            self.expect("hello", self.limits.timeout)
            (self.follow_steps if self.series.unit == "step" else self.follow_clock)(is_settled)
        except _Stop as stop:
            ending, error = stop.ending, stop.error
        self.guard.blame_disk(error or "")
        if error and "Read-only file system" in error and self.isolated and not self.limits.in_place:
            error += "; a workload can write only below its own folder and /tmp, unless you pass --in-place"
        if self.series.unit == "second" and ending == "finished":
            self.series.drop_last()  # it may have caught the script letting go of everything
        self.channel.receive(0)
        return Recording(
            self.series,
            ending,
            error,
            self.channel.output,
            self.isolated,
            self.tree.sees_anonymous_memory,
            self.tree.uses_gpu(),
        )

    def follow_steps(self, is_settled: Callable[[Series], bool]) -> None:
        message, worked = self.expect("sample", self.limits.timeout), 0.0
        while True:
            paused = time.monotonic() - message["spent"]
            self.sample(message["step"], worked, message)
            self.stop_if_sure(is_settled)
            cost = time.monotonic() - paused
            step, seconds = pace.next_sample(self.series, cost, self.limits.longest - worked)
            self.collection.plan(worked, cost)
            self.channel.tell_main(f"{step} {seconds} {self.collection.is_full:d}")
            resumed = time.monotonic()
            message = self.expect("sample", seconds + self.limits.timeout)
            worked += max(time.monotonic() - resumed - message["spent"], 1e-6)

    def follow_clock(self, is_settled: Callable[[Series], bool]) -> None:
        started = time.monotonic()
        while True:
            now = time.monotonic()
            self.sample(0, now - started, None)
            if self.tree.sees_anonymous_memory:
                self.hangs.observe(self.tree.pids, self.channel.agent_pids, now - started)
            self.stop_if_sure(is_settled)
            cost = time.monotonic() - now
            self.collection.plan(now - started, cost)
            # Until its imports end, a script is setting up, which the timeout limits and not the budget.
            if self.series.set_up_seconds() > self.limits.timeout:
                raise _Stop("failed", self.silence())
            left = self.limits.longest - self.series.measured_seconds()
            seconds = pace.next_sample(self.series.after_set_up(), cost, left)[1]
            deadline = time.monotonic() + max(seconds, 0.02)
            while time.monotonic() < deadline:
                self.wait(deadline)

    def stop_if_sure(self, is_settled: Callable[[Series], bool]) -> None:
        """No verdict rests on garbage: the last sample is taken again, after a full collection."""
        try:
            self.stop_if_done(is_settled)
        except _Stop as stop:
            if self.collection.is_full or stop.ending == "failed":
                raise
            step, seconds, main = self.series.steps[-1], self.series.seconds[-1], None
            self.collection.is_full = True
            self.series.drop_last()
            if self.series.unit == "step":
                self.channel.tell_main("0 0 1")
                main = self.expect("sample", self.limits.timeout)
            self.sample(main["step"] if main else step, seconds, main)
            self.stop_if_done(is_settled)

    def stop_if_done(self, is_settled: Callable[[Series], bool]) -> None:
        still, measured = self.hangs.seconds, self.series.measured_seconds()
        may_hang, is_over = still > _MOSTLY * measured, measured >= self.limits.longest
        if still > self.limits.timeout or (may_hang and is_over):
            flag = "--timeout" if still > self.limits.timeout else "--budget"
            raise _Stop("failed", f"it hangs: nothing ran for {still:.0f} s; if that is normal, raise {flag}")
        is_doubted = self.dead_since or may_hang or self.series.seconds[-1] < self.collection.doubted_until
        if not is_doubted and is_settled(self.series):
            raise _Stop("settled")
        if is_over:
            dead = [
                self.causes[p] for p, since in self.dead_since.items() if self.refreshed - since > _DEAD_CHILD_GRACE
            ]
            raise _Stop("failed", dead[0]) if dead else _Stop("budget")

    def sample(self, step: int, seconds: float, main: Message | None) -> None:
        self.serial = serial = self.serial + 1
        self.channel.ask_agents(serial, self.collection.is_full)
        # Children collect about as slowly as the main process, and all at once on cores that may be busy.
        asked = self.channel.agent_pids
        deadline = time.monotonic() + _AGENT_PATIENCE + (3 * len(asked) * main["spent"] if main else 0)
        counters = {self.main_pid: main} if main else {}
        self.refresh()
        while (asked & self.channel.agent_pids) - counters.keys() and time.monotonic() < deadline:
            self.wait(deadline)
            counters |= {m["pid"]: m for m in self.inbox if m["event"] == "reading" and m["serial"] == serial}
            self.inbox = [message for message in self.inbox if message["event"] != "reading"]
        if any(reading["garbage"] for reading in counters.values()):
            self.collection.found_garbage(seconds)
        gauges = {name: float(text) for name, text in (main or {}).get("gauges", {}).items()}
        self.series.add(
            step,
            seconds,
            self.tree.read(counters),
            {name: value for name, value in gauges.items() if math.isfinite(value)},
            counters.get(self.main_pid, {}).get("modules"),
        )

    def expect(self, event: str, seconds: float) -> Message:
        deadline = time.monotonic() + seconds
        while True:
            for message in self.inbox:
                if message["event"] == event:
                    self.inbox.remove(message)
                    return message
            if time.monotonic() >= deadline:
                raise _Stop("failed", self.silence())
            self.wait(deadline)

    def silence(self) -> str:
        what = "a step" if any(self.series.steps) else "set-up or the first step"
        causes = "".join(f"; {cause}" for cause in self.tree.dead_children().values())
        return f"{what} took over {self.limits.timeout:g} s{causes}; if that is normal, raise --timeout"

    def wait(self, deadline: float) -> None:
        """Take in messages for a moment, and guard the machine meanwhile."""
        for message in self.channel.receive(min(deadline - time.monotonic(), _WATCH_INTERVAL)):
            self.handle(message)
        if self.cancel.is_set():
            raise Cancelled
        now = time.monotonic()
        if now - self.refreshed >= _REFRESH_INTERVAL:
            self.refresh()
        if now - self.watched >= _WATCH_INTERVAL:
            self.watched = now
            if self.tree.may_have_grown():
                self.refresh()
            if (in_use := self.tree.memory(self.limits.max_memory)) > self.limits.max_memory:
                cap = format_bytes(self.limits.max_memory)
                raise _Stop("exhausted", f"it reached the memory cap of {cap}; raise --max-memory")
            self.guard.check(in_use)

    def refresh(self) -> None:
        self.refreshed = now = time.monotonic()
        self.tree.refresh(self.channel.agent_pids)
        dead = self.causes = self.tree.dead_children()
        self.dead_since = {pid: self.dead_since.get(pid, now) for pid in dead}
        for pid, since in self.dead_since.items():
            # A parent that is busy with a long step may still come to wait for its child.
            if now - since > max(_DEAD_CHILD_GRACE, self.series.measured_seconds() / 2):
                raise _Stop("failed", dead[pid])

    def handle(self, message: Message) -> None:
        match message["event"]:
            case "isolation":
                self.isolated = message["namespaces"]
                if self.limits.needs_isolation and not self.limits.network and not self.isolated:
                    raise InputError(
                        "this workload starts servers, and this machine cannot give it a network of its own "
                        "(no Linux namespaces). Pass --network to run it on the machine's network anyway."
                    )
            case "too large":
                raise InputError(
                    f"{message['folder']} is over {format_bytes(shield.COPY_LIMIT)}, too large to copy for each "
                    "probe. Run from a smaller folder, or pass --in-place to let the workload write there."
                )
            case "hello" if message["role"] == "main":
                self.main_pid = message["pid"]
                self.tree.adopt_main(self.main_pid, self.isolated)
                self.inbox.append(message)
            case "ended" if message["error"] is None:
                raise _Stop("finished")
            case "ended":
                ran_out = any(sign in message["error"] for sign in _RAN_OUT)
                raise _Stop("exhausted" if ran_out else "failed", message["error"])
            case "exit":
                by_kernel = ", perhaps for lack of memory" if message["status"] == -signal.SIGKILL else ""
                raise _Stop("failed", f"the main process {describe_exit(message['status'])}{by_kernel}")
            case "supervisor gone":
                self.channel.receive(0)
                self.guard.blame_disk(self.channel.output)
                raise RuntimeError(f"the probe's supervisor ended early:\n{self.channel.output}")
            case "sample" | "reading":
                self.inbox.append(message)
