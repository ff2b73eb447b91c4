"""Tells `watch` the heap's counters, in every Python process of a real job.

Unlike the agent of a probe it collects no garbage, visits no object and installs no hook for errors, and whatever
goes wrong only ends its thread. Standard library only, Python 3.6 and later.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import atexit
import os
from _thread import RLock, start_new_thread
from os import close, fstat, getpid, read, write
from time import CLOCK_THREAD_CPUTIME_ID, clock_gettime, sleep

from leakbisect_allocators import spare
from leakbisect_counters import in_use

_ADDRESS = os.environ["_LEAKBISECT_WATCH"]
# Processes that exec or exit at once are gone by then, and a daemon has closed its descriptors.
_CONNECT_DELAY = 0.2
_ALL_SIGNALS = _signal.valid_signals() if hasattr(_signal, "valid_signals") else range(1, 32)
# Neither a fork nor the interpreter's end may cut a reading in two.
_reading = RLock()


class _Own:
    """What belongs to this process, and not to a fork of it."""

    def __init__(self) -> None:
        self.is_ending = False
        self.fd = self.inode = -1

    def connect(self) -> None:
        connection = _socket.socket(_socket.AF_UNIX, _socket.SOCK_STREAM)
        try:
            connection.setblocking(True)
            connection.connect(_ADDRESS)
        finally:
            self.fd = connection.detach()
            self.inode = fstat(self.fd).st_ino

    def is_connected(self) -> bool:
        """The job may have closed our descriptor, and given its number to a file of its own."""
        try:
            return fstat(self.fd).st_ino == self.inode
        except OSError:
            return False

    def send(self, message: "dict[str, object]") -> None:
        if self.is_connected():
            write(self.fd, ascii(message).encode() + b"\n")

    def disconnect(self) -> None:
        if self.is_connected():
            close(self.fd)


_own = _Own()


def _answer(own: _Own) -> None:
    """Until `watch` is gone, or the job has closed the connection."""
    own.send({"event": "hello", "role": "agent", "pid": getpid(), "python": ""})
    while own.is_connected():
        serial = int(read(own.fd, 64))  # an error once there is nothing more to read
        started = clock_gettime(CLOCK_THREAD_CPUTIME_ID)
        with _reading:
            live = None if own.is_ending else in_use()
        cost = clock_gettime(CLOCK_THREAD_CPUTIME_ID) - started
        free = None if live is None else sum(spare.values())
        own.send({"event": "reading", "serial": serial, "live": live, "free": free, "cost": cost})


def _serve(own: _Own) -> None:
    try:
        for _ in range(3):
            sleep(_CONNECT_DELAY)
            own.connect()
            _answer(own)
    except BaseException:  # the job must not hear of it
        own.disconnect()


def _serve_in_background() -> None:
    # The thread inherits the mask. So it takes none of the job's signals, and a SIGPIPE of its own ends nothing.
    mask = _signal.pthread_sigmask(_signal.SIG_BLOCK, _ALL_SIGNALS)
    try:
        start_new_thread(_serve, (_own,))  # a raw thread: `threading` does not list it and never waits for it
    except RuntimeError:
        pass
    finally:
        _signal.pthread_sigmask(_signal.SIG_SETMASK, mask)


def _end() -> None:
    with _reading:
        _own.is_ending = True


def _after_fork() -> None:
    global _own
    _own.disconnect()
    _own = _Own()
    _serve_in_background()


def start() -> None:
    atexit.register(_end)
    if hasattr(os, "register_at_fork"):
        # The lock's own methods, since a hook that is written in Python may swallow the job's KeyboardInterrupt.
        os.register_at_fork(before=_reading.acquire, after_in_parent=_reading.release, after_in_child=_reading.release)
        os.register_at_fork(after_in_child=_after_fork)
    _serve_in_background()
