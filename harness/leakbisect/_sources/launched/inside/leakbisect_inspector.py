"""Takes `explain`'s orders in every Python process of a workload. An ordinary probe never imports this.

Standard library only, Python 3.6 and later. Orders and answers are the repr of a value, one to a line.
"""

import _socket
import os
import sys
from _thread import allocate_lock, start_new_thread
from time import sleep

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_ADDRESS = os.environ.get("_LEAKBISECT_SOCKET", "")
_CONNECT_DELAY = 0.05
_LONGEST_PARKING = 120


class Parking:
    """Holds the main thread between two instructions, so that the heap stands still while it is read."""

    def __init__(self) -> None:
        import ctypes

        self.gate = allocate_lock()
        self.callback = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p)(self.wait)
        self.add_pending_call = ctypes.pythonapi.Py_AddPendingCall

    def wait(self, _: object) -> int:
        # The limit ends a deadlock, should a finaliser that we set off need a lock of this thread's.
        if self.gate.acquire(True, _LONGEST_PARKING):
            self.gate.release()
        return 0

    def __enter__(self) -> None:
        self.gate.acquire()
        # Unlike a signal, this interrupts no system call: a thread that is in one parks when it returns.
        self.add_pending_call(self.callback, None)
        sleep(0.01)

    def __exit__(self, *_: object) -> None:
        self.gate.release()


_session: "list[Any]" = []


def _answer(order: bytes) -> "dict[str, Any]":
    try:
        # Most processes are never asked anything, and so import nothing more.
        import ast

        import leakbisect_study

        if not _session:
            _session.extend([Parking(), leakbisect_study.Study()])
        parking, study = _session
        name, *arguments = ast.literal_eval(order.decode())
        with parking:
            return {"answer": getattr(study, name)(*arguments)}
    except Exception as error:
        last: Any = error.__traceback__
        while last.tb_next:
            last = last.tb_next
        place = "{}:{}".format(os.path.basename(last.tb_frame.f_code.co_filename), last.tb_lineno)
        return {"error": "{}: {} ({})".format(type(error).__name__, error, place)}


def _converse(address: str) -> None:
    connection = _socket.socket(_socket.AF_UNIX, _socket.SOCK_STREAM)
    connection.setblocking(True)
    connection.connect(address + "-explain")
    # A socket object would close its number again after the workload has closed and reused it.
    fd = connection.detach()
    inode = os.fstat(fd).st_ino
    answer: object = os.getpid()
    while os.fstat(fd).st_ino == inode:
        data = ascii(answer).encode() + b"\n"
        while data:
            data = data[os.write(fd, data) :]
        if os.fstat(fd).st_ino != inode:
            break
        order = os.read(fd, 1 << 16)
        if not order:
            os.close(fd)
            break
        answer = _answer(order)


def _serve() -> None:
    # The harness may not be listening yet, and a daemonising child closes every descriptor.
    for _ in range(100):
        sleep(_CONNECT_DELAY)
        try:  # noqa: SIM105 (contextlib would be one more import in the workload)
            _converse(_ADDRESS)
        except OSError:
            pass


def _serve_in_background() -> None:
    # A call that was pending at the fork still points at the parent's Parking, so that stays alive.
    _inherited.extend(_session)
    del _session[:]
    try:  # noqa: SIM105
        start_new_thread(_serve, ())
    except RuntimeError:
        pass


_inherited: "list[Any]" = []


def serve_once(address: str) -> None:
    """For a harness that is listening already. Nothing of the trace is left behind."""

    def serve() -> None:
        import _tracemalloc

        own_frames = _tracemalloc.is_tracing() and _tracemalloc.get_traceback_limit()
        try:  # noqa: SIM105
            _converse(address)
        except OSError:
            pass
        if _session:
            _tracemalloc.stop()
            if own_frames:
                _tracemalloc.start(own_frames)
            # A call that is still pending points at the Parking.
            _inherited.append(_session[0])
            del _session[:]

    start_new_thread(serve, ())


def start() -> None:
    _serve_in_background()
    if sys.hexversion >= 0x03070000:
        os.register_at_fork(after_in_child=_serve_in_background)
        return
    plain_fork = os.fork

    def fork() -> int:
        pid = plain_fork()
        if pid == 0:
            _serve_in_background()
        return pid

    os.fork = fork
