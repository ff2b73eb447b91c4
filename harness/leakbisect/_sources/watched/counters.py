"""Asks the Python processes of a job for their heap's counters, no more often than each can afford."""

import contextlib
import os
import select
import socket
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from ..._model.meters import FREE_HEAP, LIVE_HEAP
from ..._model.series import Reading
from ..launched.channel import Channel
from ..launched.launch import INSIDE
from .allowance import Allowance

# Of the time by the clock, so that it stays small for a job that gets only part of a core.
_SHARE_OF_THE_JOB = 0.002
# A process that holds the interpreter's lock for longer goes without counters in this sample.
_PATIENCE = 0.2
# A socket's path ends at about 100 bytes.
_LONGEST_TEMPORARY_PATH = 64


class Agents:
    def __init__(self, listener: socket.socket) -> None:
        self._channel = Channel(listener)
        self._listener = listener
        self._serial = 0
        self._allowances: defaultdict[int, Allowance] = defaultdict(lambda: Allowance(_SHARE_OF_THE_JOB))
        self._asked: set[int] = set()

    @property
    def pids(self) -> set[int]:
        return self._channel.agent_pids

    def added_to(self, variables: dict[bytes, bytes]) -> dict[bytes, bytes]:
        """The two variables that give each Python of a job its agent."""
        path = os.pathsep.encode().join(filter(None, [bytes(INSIDE), variables.get(b"PYTHONPATH")]))
        return {**variables, b"PYTHONPATH": path, b"_LEAKBISECT_WATCH": os.fsencode(self._channel.address)}

    def read(self) -> dict[int, Reading]:
        """By PID. One that still owes an answer is not asked again, nor waited for."""
        self._serial += 1
        readings = self._receive(0)
        while self._has_visitors():
            self._receive(0)
        self._receive(0)
        self._asked &= self.pids
        for pid in self._allowances.keys() - self.pids:
            del self._allowances[pid]
        due = {pid for pid in self.pids - self._asked if self._allowances[pid].is_due}
        self._asked |= due
        for pid in due:
            self._channel.tell(pid, str(self._serial))
        deadline = time.monotonic() + _PATIENCE
        while due & self._asked & self.pids and (left := deadline - time.monotonic()) > 0:
            readings |= self._receive(left)
        return readings

    def close(self) -> None:
        """Each agent's thread ends with its connection."""
        if self._listener.fileno() >= 0:
            self._channel.close()
            self._listener.close()

    def _has_visitors(self) -> bool:
        poll = select.poll()
        poll.register(self._listener, select.POLLIN)
        return bool(poll.poll(0))

    def _receive(self, seconds: float) -> dict[int, Reading]:
        readings: dict[int, Reading] = {}
        for message in self._channel.receive(seconds):
            if message["event"] == "reading":
                self._asked.discard(pid := message["pid"])
                self._allowances[pid].charge(message["cost"])
                if message["serial"] == self._serial:
                    readings[pid] = {LIVE_HEAP: message["live"], FREE_HEAP: message["free"]}
        return readings


@contextlib.contextmanager
def listening() -> Iterator[Agents]:
    parent = None if len(os.fsencode(tempfile.gettempdir())) <= _LONGEST_TEMPORARY_PATH else "/tmp"
    # A job that runs for days may outlast the folder, where the system tidies up.
    scratch = tempfile.TemporaryDirectory(prefix="leakbisect-", dir=parent, ignore_cleanup_errors=True)
    with scratch as folder, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(Path(folder, "socket")))
        listener.listen(socket.SOMAXCONN)
        with contextlib.closing(Agents(listener)) as agents:
            yield agents
