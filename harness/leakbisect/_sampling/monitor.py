"""The event loop of a launched run: waits for the workload's messages, and enforces its limits meanwhile.

Begin with `Monitor.wait`. It checks the memory cap, the machine's free memory and disk, and dead children.
`Monitor._handle` turns a crash or an exit into an `Ended` exception with the reason.
"""

import re
import shlex
import shutil
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from .._errors import Cancelled, InputError, OutsideError
from .._model.limits import Limits
from .._model.remark import Remark, remark
from .._model.series import Series
from .._sandbox.launch import Isolation, disk_full_error
from .._units import format_bytes
from .._workload import Workload
from . import cgroups
from .channel import Channel, Message
from .memory import FASTEST_GROWTH, PeakTracker
from .schedule import Collection
from .source import Ended
from .tree import LaunchedTree

AGENT_TIMEOUT = 2.0
"""Seconds to wait for an agent's answer."""
# Seconds between two checks of the memory cap, and between two searches for new processes.
_CAP_INTERVAL, _REFRESH_INTERVAL = 0.025, 0.2
# A child's last spike is lost with the child, so a run for the peak looks more often, and may spend more on it.
_PEAK_INTERVAL = 0.004
_CPU_SHARE, _CPU_SHARE_FOR_PEAKS = 1 / 50, 1 / 8
# Seconds for a parent to reap a failed child, and for a command's helper processes to exit after it.
_DEAD_CHILD_GRACE, _HELPERS_GRACE = 0.25, 2.0
_EXHAUSTION_MESSAGES = ("Too many open files", "can't start new thread", "filedescriptor out of range")
# Bytes of memory and of disk that a probe must leave free.
_RESERVE = 256 << 20

# Launchers such as torchrun put a rank before each line.
_RANK_PREFIX = re.compile(r"(?m)^\[\w+\]: ?")
_TRACEBACK = re.compile(r"(?m)^Traceback \(most recent call last\):\n(?:[ \t].*\n)+(\w[\w.]*(?::.*)?)$")
_LAUNCHER_ERRORS = re.compile(r"ChildFailedError|CalledProcessError|HaltServer|ProcessExitedException")
_MAX_LINES_AFTER_TRACEBACK = 5
_MAX_TESTS_NAMED = 4


def spare_memory(room: cgroups.SystemMemory) -> int:
    """The bytes that are free beyond a reserve. Negative if the machine is short of memory."""
    return room.available - min(_RESERVE, room.total // 8)


class _MachineGuard:
    """Stops a probe before the machine runs out of memory or disk. That is an error, and no verdict."""

    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        self._disk_reserve = min(_RESERVE, shutil.disk_usage(scratch).free // 4)
        self._next_check = 0.0

    def check(self, in_use: int) -> None:
        """`in_use` is the probe's own memory."""
        if time.monotonic() < self._next_check:
            return
        room = cgroups.system_memory()
        spare = spare_memory(room)
        # A probe that holds next to nothing is not the cause, and ending it would not help.
        if spare < 0 and in_use > room.available / 4:
            raise OutsideError(
                f"the machine is down to {format_bytes(room.available)} of free memory, so a probe that used "
                f"{format_bytes(in_use)} was stopped. Free some, or lower --max-memory or --jobs; finished "
                "probes are kept."
            )
        spare_disk = shutil.disk_usage(self._scratch).free - self._disk_reserve
        if spare_disk <= 0:
            raise disk_full_error(self._scratch)
        self._next_check = time.monotonic() + min(1.0, min(spare, spare_disk) / FASTEST_GROWTH)


def last_error(output: str, near_the_end: bool = False) -> str:
    """The exception of the last traceback, or of the one before if that is only a launcher's report of it."""
    output = _RANK_PREFIX.sub("", output)
    found = list(_TRACEBACK.finditer(output))
    if not found or (near_the_end and output.count("\n", found[-1].end()) > _MAX_LINES_AFTER_TRACEBACK):
        return ""
    errors = [match[1] for match in reversed(found)]
    return next((error for error in errors if not _LAUNCHER_ERRORS.search(error)), errors[0])[:2000]


def _test_selection_error(entry: str, count: int, tests: list[str]) -> InputError:
    path = entry.partition("::")[0]
    if not count:
        listing = shlex.join(["pytest", "--collect-only", "-q", path])
        return InputError(f"pytest finds no test {entry}. `{listing}` lists them.")
    named = ", ".join(shlex.quote(f"{path}::{test.partition('::')[2]}") for test in tests[:_MAX_TESTS_NAMED])
    return InputError(f"{entry} is {count} tests, each with fixtures of its own. Choose one, such as {named}.")


class Monitor:
    """The event loop of one run. Any method that waits raises `Ended` when the workload ends or fails."""

    def __init__(
        self, channel: Channel, tree: LaunchedTree, workload: Workload, limits: Limits, cancel: threading.Event
    ) -> None:
        self.channel, self.tree = channel, tree
        self.workload, self.limits, self.cancel = workload, limits, cancel
        self.series = Series(workload.unit)
        """What has been recorded so far."""
        self.isolation = Isolation()
        self.has_raised = False
        """Whether the run ended with an exception in the workload."""
        self.main_pid = 0
        self.final_message: Message = {}
        """What the main process text as the workload finished."""
        self.has_finished = False
        """Whether the workload has finished, so that its main thread is idle and waits for an order."""
        self.on_own_network: Callable[[], None] = lambda: None
        """Called once the workload is known to have a network namespace of its own."""
        self.on_refresh: Callable[[], None] = lambda: None
        self._has_command_ended = False
        self._guard = _MachineGuard(channel.scratch)
        self._interval = _PEAK_INTERVAL if limits.peak else _CAP_INTERVAL
        self._peak = PeakTracker(_CPU_SHARE_FOR_PEAKS if limits.peak else _CPU_SHARE)
        self._inbox: list[Message] = []
        self._serial = 0
        self._cap_checked = self._refreshed = self._peak_polled = 0.0
        self._dead: dict[int, tuple[float, Remark]] = {}
        """The failed children that their parents have not reaped, each with the time when it was first seen."""

    @property
    def has_dead_children(self) -> bool:
        return bool(self._dead)

    def dead_child(self, grace: float = 0) -> Remark | None:
        """The failure of a child that its parent has left unreaped for more than `grace` seconds."""
        before = self._refreshed - max(grace, _DEAD_CHILD_GRACE)
        return next((failure for since, failure in self._dead.values() if since < before), None)

    def timed_out(self) -> Ended:
        dead = [list(child) for child in self.tree.dead_children().values()]
        in_step = any(self.series.steps)
        return Ended("failed", remark("timed out", in_step=in_step, timeout=self.limits.timeout, dead_children=dead))

    def expect(self, event: str, seconds: float) -> Message:
        """The next message of a kind. The run fails if none comes in time."""
        if message := self.poll(event, seconds):
            return message
        raise self.timed_out()

    def poll(self, event: str, seconds: float) -> Message | None:
        """The next message of a kind, or None if none comes in time."""
        deadline = time.monotonic() + seconds
        while True:
            for message in self._inbox:
                if message["event"] == event:
                    self._inbox.remove(message)
                    return message
            if time.monotonic() >= deadline:
                return None
            self.wait(deadline)

    def resume(self, until_step: int, seconds: float, collection: Collection, searches: int = 0) -> None:
        """Lets a paused workload go on until that step or for those seconds. With 0 seconds, it resamples at once."""
        self.channel.tell_main(f"{until_step} {seconds} {collection:d} {searches}")

    def repeat(self) -> None:
        """Tells a finished script to run again, in an endless loop."""
        self.has_finished = False
        self.channel.tell_main("again")

    def take(self, event: str) -> list[Message]:
        """Removes the messages of a kind from the inbox, without waiting."""
        taken = [message for message in self._inbox if message["event"] == event]
        self._inbox = [message for message in self._inbox if message["event"] != event]
        return taken

    def ask_agents(self, collection: Collection, keeps_polling: bool = False, searches: int = 0) -> set[int]:
        """Asks each agent for its heap counters, and returns their PIDs for `answers`.

        With `keeps_polling` an agent tracks its lowest heap until the next request. `searches` is the number of
        searches for containers that it should have made by now.
        """
        self._serial += 1
        for pid in self.channel.agent_pids:
            self.channel.tell(pid, f"{self._serial} {collection:d} {keeps_polling:d} {searches}")
        return self.channel.agent_pids

    def answers(self, pids: set[int], deadline: float) -> Iterator[Message]:
        """The counters of these agents, until each has answered or gone, or the deadline has passed."""
        while pids & self.channel.agent_pids and time.monotonic() < deadline:
            self.wait(deadline)
            # A late answer to an earlier question is dropped.
            arrived = [message for message in self.take("reading") if message["serial"] == self._serial]
            pids = pids - {message["pid"] for message in arrived}
            yield from arrived

    def wait(self, deadline: float) -> None:
        """Handles messages for one polling interval, and checks the memory cap and the machine."""
        for message in self.channel.receive(min(deadline - time.monotonic(), self._interval)):
            self._handle(message)
        if self.cancel.is_set():
            raise Cancelled
        now = time.monotonic()
        if now - self._refreshed >= _REFRESH_INTERVAL:
            self.refresh()
            if self._has_command_ended and not self.tree.pids:
                raise self._command_ending(0)
        if now - self._cap_checked >= _CAP_INTERVAL:
            self._cap_checked = now
            self._check_memory()
        if now - self._peak_polled >= self._interval:
            self.update_peak(at_once=False)

    def run_until(self, deadline: float) -> None:
        """Lets the workload run, and keeps monitoring it."""
        while time.monotonic() < deadline:
            self.wait(deadline)

    def _check_memory(self) -> None:
        tree, cap = self.tree, self.limits.max_memory
        if tree.may_have_grown():
            self.refresh()
        in_use = tree.memory(cap)
        # Below the cap, that figure counts a shared page once per process, which is too high for a peak.
        if in_use > cap or (len(tree.pids) == 1 and tree.sees_anonymous_memory) or not tree.has_proc:
            self._peak.note(in_use)
        if in_use > cap:
            self.update_peak()
            raise Ended("exhausted", remark("memory cap", cap=cap))
        self._guard.check(in_use)

    def update_peak(self, at_once: bool = True) -> int | None:
        """Brings the series' peak up to date."""
        self._peak_polled = time.monotonic()
        if self.main_pid and self.tree.has_proc:
            self._peak.poll([self.main_pid, *self.tree.pids], at_once)
        elif self.main_pid and at_once:
            self.tree.refresh(self.channel.agent_pids)
            self._peak.note(self.tree.memory(self.limits.max_memory))
        self.series.peak = None if self.tree.unread else self._peak.peak or None
        return self.series.peak

    def refresh(self) -> None:
        """Updates the tree's members, and fails the run for a child that died unnoticed."""
        self._refreshed = now = time.monotonic()
        self.tree.refresh(self.channel.agent_pids)
        self.on_refresh()
        self._dead = {
            pid: (self._dead[pid][0] if pid in self._dead else now, remark("child died", process=label, status=status))
            for pid, (label, status) in self.tree.dead_children().items()
        }
        # A parent that is busy with a long step may still come to wait for its child.
        if self._dead and (failure := self.dead_child(self.series.measured_seconds() / 2)):
            raise Ended("failed", failure)

    def _drain_output(self) -> None:
        """A server may log its error only after it has answered."""
        deadline = time.monotonic() + _DEAD_CHILD_GRACE
        while (left := deadline - time.monotonic()) > 0:
            self.channel.receive(left)

    def _has_daemonized(self) -> bool:
        """Whether the command has left its work running in the background, and not just a helper."""
        deadline = time.monotonic() + _HELPERS_GRACE
        self.refresh()
        while self.tree.pids and time.monotonic() < deadline:
            self.wait(deadline)
        return bool(self.tree.pids and (self.channel.agent_pids or self.workload.client))

    def _command_ending(self, status: int) -> Ended:
        self.update_peak()
        self.channel.receive(0)
        # A shell script goes on after its Python has raised, and then reports success.
        error = last_error(self.channel.output, near_the_end=status == 0)
        if status == 0 and not error:
            if self.workload.client:
                return Ended("failed", remark("server ended"))
            return Ended("finished", spoils_last_sample=True)
        self._raise_if_disk_is_full(error)
        return self._ending_for_error(remark("command failed", status=status, error=error), error)

    def _raise_if_disk_is_full(self, error: str) -> None:
        """A workload that failed for lack of space is not at fault, since its writes go to our scratch folder."""
        if "No space left on device" in error or "Disk quota exceeded" in error:
            raise disk_full_error(self.channel.scratch)

    def _ending_for_error(self, failure: Remark, text: str) -> Ended:
        """A workload that says it ran out of descriptors or threads has met a limit, and may have leaked them."""
        self.has_raised = True
        return Ended("exhausted" if any(sign in text for sign in _EXHAUSTION_MESSAGES) else "failed", failure)

    def _handle(self, message: Message) -> None:
        match message["event"]:
            case "isolation":
                self.isolation = Isolation.reported(message, self.limits)
                if self.isolation.has_namespaces and not self.limits.network:
                    self.on_own_network()
            case "hello" if message["role"] == "client":
                self.tree.client_pid = message["pid"]
            case "hello" if message["role"] == "main":
                self.main_pid = message["pid"]
                shared = self.isolation.shared_files(self.main_pid, self.channel.scratch)
                self.tree.adopt_main(self.main_pid, shared)
                self._peak.shared_folder = shared
                self._inbox.append(message)
            case "ended" if message["pid"] == self.tree.client_pid and message["error"]:
                self._drain_output()
                failure = remark("request failed", after=message["step"], error=message["error"])
                raise self._ending_for_error(failure, self.channel.output)
            case "ended" if message["error"] is None and self.workload.client and message["pid"] == self.main_pid:
                raise Ended("failed", remark("server ended"))
            case "ended" if message["error"] is None:
                self.final_message, self.has_finished = message, message["pid"] == self.main_pid
                self.update_peak()
                # The last sample of a plain script may have caught it letting go of everything.
                raise Ended("finished", spoils_last_sample=self.series.unit == "second")
            case "ended":
                error = message["error"]
                self.update_peak()
                self._raise_if_disk_is_full(error)
                raise self._ending_for_error(remark("raised", error=error), error)
            case "exit" if self.workload.form == "command":
                if message["status"] or not self._has_daemonized():
                    raise self._command_ending(message["status"])
                self._has_command_ended = True
            case "refused":
                raise Ended("failed", remark("was about to overwrite", path=message["path"]))
            case "client gone":
                raise Ended("failed", remark("client died"))
            case "address taken":
                assert self.workload.client
                raise InputError(
                    f"something already answers on port {self.workload.client.port}, and would get the requests. "
                    "leakbisect starts the server itself: stop that one, or give yours another port."
                )
            case "not one test":
                raise _test_selection_error(self.workload.entry, message["count"], message["tests"])
            case "not repeatable":
                self.has_raised = True
                raise Ended("failed", remark("not repeatable", passed=message["passed"], error=message["error"]))
            case "exit":
                raise Ended("failed", remark("main process died", status=message["status"]))
            case "supervisor gone":
                self.channel.receive(0)
                self._raise_if_disk_is_full(self.channel.output)
                raise RuntimeError(f"the probe's supervisor ended early:\n{self.channel.output}")
            case "sample" | "reading" | "waiting" | "thawed" | "test":
                self._inbox.append(message)
