"""Has Linux hold each call that takes a path until the supervisor has seen it: see seccomp_unotify(2).

Standard library only; failures are OSError.
"""

import contextlib
import ctypes
import errno
import fcntl
import os
import select
import struct

from .path_calls import ARCHITECTURE, AT_EMPTY_PATH, CALLS, SECCOMP, STAT, WITHHELD

_LOAD, _IF_EQUAL, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x45, 0x06
_NUMBER_AT, _ARCHITECTURE_AT, _ARGUMENTS_AT = 0, 4, 16
_ALLOW, _NOTIFY, _FAIL = 0x7FFF0000, 0x7FC00000, 0x50000
_NO_NEW_PRIVILEGES, _SET_FILTER = 38, 1
# Without the second, kernels before 5.16 slow the workload down with defences against speculation.
_NEW_LISTENER, _ALLOW_SPECULATION, _WAIT_KILLABLY = 8, 4, 32
_RECEIVE, _SEND, _ADD_DESCRIPTOR, _SET_FLAGS = 0xC0502100, 0xC0182101, 0x40182103, 0x40082104
_CONTINUE, _REPLACE, _ADD_AND_SEND, _WAKE_ON_THE_SAME_CORE = 1, 1, 2, 1
_REQUEST, _RESPONSE, _ADDITION = struct.Struct("QIIiIQ6Q"), struct.Struct("QqiI"), struct.Struct("QIIII")
_LONGEST_PATH = 4096

_libc = ctypes.CDLL(None, use_errno=True)


def system_call(number: int, *arguments: "int | bytes | ctypes.Array[ctypes.c_char]") -> int:
    result = _libc.syscall(*(ctypes.c_long(a) if isinstance(a, int) else a for a in (number, *arguments)))
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return int(result)


def give_up_new_privileges() -> None:
    """An ordinary user can restrict a process only after this."""
    _libc.prctl(_NO_NEW_PRIVILEGES, *map(ctypes.c_ulong, (1, 0, 0, 0)))


def _filter() -> list[tuple[int, int, int, int]]:
    """Each instruction is an operation, how many to skip if true and if false, and a value."""
    allow, notify = (_RETURN, 0, 0, _ALLOW), (_RETURN, 0, 0, _NOTIFY)
    program = [(_LOAD, 0, 0, _ARCHITECTURE_AT), (_IF_EQUAL, 1, 0, ARCHITECTURE), allow, (_LOAD, 0, 0, _NUMBER_AT)]
    for number in WITHHELD:
        program += [(_IF_EQUAL, 0, 1, number), (_RETURN, 0, 0, _FAIL | errno.ENOSYS)]
    for number, call in CALLS.items():
        body = [notify]
        if call.effects == (STAT,) and "a" in call.arguments:  # with an empty path, this is fstat
            flags_at = _ARGUMENTS_AT + 8 * call.arguments.index("a")
            body = [(_LOAD, 0, 0, flags_at), (_IF_ANY_BIT, 0, 1, AT_EMPTY_PATH), allow, notify]
        program += [(_IF_EQUAL, 0, len(body), number), *body]
    return [*program, allow]


def _kernel() -> tuple[int, ...]:
    return tuple(int("".join(filter(str.isdigit, part[:2]))) for part in os.uname().release.split(".")[:2])


def hold_calls() -> int:
    """Of this process and all that it starts. Returns the descriptor on which they are announced."""
    if not ARCHITECTURE or _kernel() < (5, 14):
        raise OSError(errno.ENOSYS, "needs Linux 5.14 on x86-64 or ARM64")
    instructions = _filter()
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *instruction) for instruction in instructions))
    flags = _NEW_LISTENER | _ALLOW_SPECULATION | (_WAIT_KILLABLY if _kernel() >= (5, 19) else 0)
    give_up_new_privileges()
    return system_call(SECCOMP, _SET_FILTER, flags, struct.pack("HP", len(instructions), ctypes.addressof(code)))


class HeldCall:
    """It waits until it gets one answer: `proceed`, `returns`, `returns_descriptor` or `fails`."""

    def __init__(self, listener: int, request: bytearray) -> None:
        self._listener = listener
        self._id, self.pid, _, self.number, _, _, *self.values = _REQUEST.unpack(request)

    def read(self, address: int, size: int = _LONGEST_PATH) -> bytes:
        """May give less, where the caller's memory ends."""
        memory = os.open(f"/proc/{self.pid}/mem", os.O_RDONLY)
        try:
            return os.pread(memory, size, address)
        finally:
            os.close(memory)

    def write(self, address: int, data: bytes) -> None:
        with open(f"/proc/{self.pid}/mem", "r+b", buffering=0) as memory:
            os.pwrite(memory.fileno(), data, address)

    def proceed(self) -> None:
        self._send(0, 0, _CONTINUE)

    def returns(self, value: int) -> bool:
        """Whether the caller was still waiting."""
        return self._send(value, 0, 0)

    def fails(self, error: int) -> None:
        self._send(0, -error, 0)

    def returns_descriptor(self, ours: int, flags: int) -> None:
        fcntl.ioctl(self._listener, _ADD_DESCRIPTOR, _ADDITION.pack(self._id, _ADD_AND_SEND, ours, 0, flags))

    def replace_descriptor(self, theirs: int, ours: int, flags: int) -> None:
        fcntl.ioctl(self._listener, _ADD_DESCRIPTOR, _ADDITION.pack(self._id, _REPLACE, ours, theirs, flags))

    def _send(self, value: int, error: int, flags: int) -> bool:
        try:
            fcntl.ioctl(self._listener, _SEND, _RESPONSE.pack(self._id, value, error, flags))
        except FileNotFoundError:  # the caller was killed or interrupted
            return False
        return True


class CallListener:
    def __init__(self, descriptor: int) -> None:
        self._descriptor, self._poll = descriptor, select.poll()
        self._poll.register(descriptor)
        with contextlib.suppress(OSError):  # since Linux 6.6
            fcntl.ioctl(descriptor, _SET_FLAGS, _WAKE_ON_THE_SAME_CORE)

    def next_call(self) -> HeldCall | None:
        """None once all the processes have ended."""
        while True:
            try:
                fcntl.ioctl(self._descriptor, _RECEIVE, request := bytearray(_REQUEST.size))
            except (FileNotFoundError, InterruptedError):
                if any(events & select.POLLHUP for _, events in self._poll.poll(0)):
                    return None
            else:
                return HeldCall(self._descriptor, request)
