"""A held call's paths, and how to make the call on other paths. Used by the supervisor; standard library only."""

import _socket
import ctypes
import os
import sys

from .path_calls import AT_FOLLOW, AT_NO_FOLLOW, CALLS, LIST, LOOK, OPEN, RUN, STAT
from .seccomp import HeldCall, system_call

_FROM_THE_CURRENT_FOLDER = -100
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_CREAT = os.O_WRONLY | os.O_CREAT | os.O_TRUNC
_UNIX_FAMILY = _socket.AF_UNIX.to_bytes(2, sys.byteorder)
_TWO_TIMES, _LARGEST_ATTRIBUTE = 32, 1 << 16
# These change the calling process, or one of its descriptors.
_CALLERS_OWN = ("chdir", "execve", "execveat", "inotify_add_watch", "bind")


class PathRequest:
    def __init__(self, held: HeldCall) -> None:
        self.held, self.call = held, CALLS[held.number]
        self.effect = self.call.effects[0]
        self.flags = self.call.given("o", held.values, _CREAT if self.call.name == "creat" else 0) & 0x7FFFFFFF
        """Those of an opening."""
        self.only_reads = self.effect == STAT or (self.effect == OPEN and not self.flags & _WRITING)
        self.may_write = not (self.only_reads or self.effect in (LOOK, RUN, LIST))
        self.can_be_made_here = self.call.name not in _CALLERS_OWN
        self.is_by_descriptor = False
        try:
            self.paths = self._paths()
            """Each as an absolute path, and whether a link at its end is followed."""
        except (OSError, OverflowError):  # a bad argument, or a process that hides its memory, as ssh-agent does
            self.paths = []

    def _text(self, address: int) -> bytes:
        return self.held.read(address).partition(b"\0")[0]

    def _paths(self) -> list[tuple[str, bool]]:
        held, letters = self.held, self.call.arguments
        paths: list[tuple[str, bool]] = []
        start, at = _FROM_THE_CURRENT_FOLDER, self.call.given("a", held.values)
        is_exclusive = self.flags & os.O_EXCL and self.flags & os.O_CREAT
        stops_at_link = at & AT_NO_FOLLOW or self.flags & os.O_NOFOLLOW or is_exclusive
        for letter, value in zip(letters, held.values, strict=False):
            start = ctypes.c_int(value).value if letter == "d" else start
            if letter == "s":
                address = held.read(value, held.values[2] & 0xFF)
                if not (text := address[2:].partition(b"\0")[0]) or not address.startswith(_UNIX_FAMILY):
                    return []
            elif letter in "pn" or letters == "d":
                text = self._text(value) if value and letter != "d" else b""
            else:
                continue
            self.is_by_descriptor |= not text
            if not (path := os.fsdecode(text)).startswith("/"):
                link = "cwd" if start == _FROM_THE_CURRENT_FOLDER else f"fd/{start}"
                path = os.readlink(f"/proc/{held.pid}/{link}") + (path and f"/{path}")
            if not path.startswith("/"):  # a pipe or a socket
                return []
            paths.append((path, not stops_at_link if letter == "p" else bool(at & AT_FOLLOW and not paths)))
        return paths

    def make_on(self, *paths: str) -> None:
        """Makes the call here, and gives the caller its result."""
        if self.effect == OPEN:
            return self._open(paths[0])
        held, remaining = self.held, list(map(os.fsencode, paths))
        arguments: list[int | bytes | ctypes.Array[ctypes.c_char]] = list(held.values)
        answer = ctypes.create_string_buffer(_LARGEST_ATTRIBUTE if "r" in self.call.arguments else 256)
        for position, (letter, value) in enumerate(zip(self.call.arguments, held.values, strict=False)):
            if letter in "pn":
                arguments[position] = remaining.pop(0)
            elif letter == "t":
                arguments[position] = self._text(value)
            elif letter == "i" and value:
                arguments[position] = held.read(value, _TWO_TIMES).ljust(_TWO_TIMES, b"\0")
            elif letter in "br":
                arguments[position] = answer
            if letter in "rw":
                arguments[position + 1] = size = min(held.values[position + 1], _LARGEST_ATTRIBUTE)
                arguments[position] = answer if letter == "r" else held.read(value, size).ljust(size, b"\0")
        result = system_call(held.number, *arguments)
        if address := self.call.given("b", held.values):
            held.write(address, answer.raw[: self.call.answer_size])
        elif (address := self.call.given("r", held.values)) and size:
            held.write(address, answer.raw[:result])
        held.returns(result)
        return None

    def _open(self, path: str) -> None:
        # The kernel hands over no descriptor that is only a path.
        ours = os.open(path, self.flags & ~os.O_PATH, self.call.given("m", self.held.values) & 0o7777)
        try:
            self.held.returns_descriptor(ours, self.flags & os.O_CLOEXEC)
        finally:
            os.close(ours)
