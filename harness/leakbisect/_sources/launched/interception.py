"""Serves a workload's held calls: fills the mirror in, lends it the real files to read, and refuses stray writes.

This is the throw-away layer of a machine without namespaces. Used by the supervisor; standard library only.
"""

import _socket
import _thread
import ctypes
import errno
import os
import signal
import stat
import sys

from . import path_calls, seccomp
from .journal import FILE, LISTING
from .listings import Listings
from .mirror import Entry, Mirror
from .openings import Openings
from .path_calls import CALLS, CHANGE, CREATE, LIST, OPEN, REMOVE, REPLACE, RUN, SOURCE, STAT, Call
from .relocation import nearest_says
from .seccomp import HeldCall

_FROM_THE_CURRENT_FOLDER = -100
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_CREAT = os.O_WRONLY | os.O_CREAT | os.O_TRUNC
_UNIX_FAMILY = _socket.AF_UNIX.to_bytes(2, sys.byteorder)


def is_possible() -> bool:
    """It takes a filter of our own, which a container may withhold, and the right to read a child's memory."""
    waits, ends = os.pipe()
    if (pid := os.fork()) == 0:
        status = 1
        try:
            os.close(ends)
            seccomp.hold_calls()
            status = len(os.read(waits, 1))
        finally:
            os._exit(status)
    try:
        os.close(os.open(f"/proc/{pid}/mem", os.O_RDWR))
        can_read = True
    except OSError:
        can_read = False
    os.close(waits)
    os.close(ends)
    return os.waitpid(pid, 0)[1] == 0 and can_read


def _paths(held: HeldCall, call: Call) -> list[tuple[str, bool]]:
    """Each as an absolute path, and whether a link at its end is followed."""
    paths: list[tuple[str, bool]] = []
    start = _FROM_THE_CURRENT_FOLDER
    flags, opening = call.given("a", held.values), call.given("o", held.values)
    stops_at_link = flags & path_calls.AT_NO_FOLLOW or opening & os.O_NOFOLLOW
    stops_at_link = stops_at_link or (opening & os.O_EXCL and opening & os.O_CREAT)
    for letter, value in zip(call.arguments, held.values, strict=False):
        if letter == "d":
            start = ctypes.c_int(value).value
        if letter in "pns" or call.arguments == "d":
            if letter == "s":
                address = held.read(value, held.values[2] & 0xFF)
                if not address.startswith(_UNIX_FAMILY) or address[2:3] in (b"", b"\0"):
                    return []
                text = address[2:]
            else:
                text = held.read(value) if value and letter != "d" else b""
            path = os.fsdecode(text.partition(b"\0")[0])
            if not path.startswith("/"):
                link = "cwd" if start == _FROM_THE_CURRENT_FOLDER else f"fd/{start}"
                path = os.readlink(f"/proc/{held.pid}/{link}") + (path and f"/{path}")
            follows = not stops_at_link if letter == "p" else flags & path_calls.AT_FOLLOW and not paths
            paths.append((path, bool(follows)))
    return paths


class Interception:
    """`writable` says of folders outside the mirror whether the workload may write there."""

    def __init__(self, mirror: Mirror, writable: dict[str, bool], openings: Openings) -> None:
        self._mirror, self._writable, self._openings = mirror, writable, openings
        self._scratch = os.path.dirname(mirror.root) + "/"
        self._listings = Listings(mirror)
        self._busy = _thread.allocate_lock()
        self._ours, self._theirs = _socket.socketpair()

    def hold_this_process(self) -> None:
        """For the child that becomes the workload."""
        descriptor = seccomp.hold_calls().to_bytes(4, sys.byteorder)
        self._theirs.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, descriptor)])

    def serve_in_background(self) -> None:
        self._theirs.close()
        for _, _, descriptor in self._ours.recvmsg(1, _socket.CMSG_SPACE(4))[1]:
            _thread.start_new_thread(self._serve, (seccomp.Listener(int.from_bytes(descriptor, sys.byteorder)),))

    def stop(self) -> None:
        """Afterwards the mirror no longer changes, and can be removed."""
        self._mirror.is_closed = True
        self._busy.acquire()

    def _serve(self, listener: seccomp.Listener) -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])
        while held := listener.next_call():
            with self._busy:
                try:
                    self._answer(held, CALLS[held.number])
                except OSError as error:
                    held.fails(error.errno or errno.EIO)
                except Exception:  # a fault of ours, which must not leave the workload waiting
                    sys.excepthook(*sys.exc_info())
                    held.fails(errno.EIO)

    def _answer(self, held: HeldCall, call: Call) -> None:
        try:
            paths = _paths(held, call)
        except (OSError, OverflowError):  # a bad argument, or a process that hides its memory, as ssh-agent does
            paths = []
        if paths and call.effects[0] == LIST:
            return self._list(held, call, paths[0][0])
        flags = call.given("o", held.values, _CREAT if call.name == "creat" else 0)
        only_reads = call.effects[0] == STAT or (call.effects[0] == OPEN and not flags & _WRITING)
        if not paths or (only_reads and self._is_plain(*paths[0])):
            return held.proceed()
        try:
            # What is not an absolute path is a pipe or a socket.
            entries = [self._mirror.find(p, follows, held.pid, only_reads) for p, follows in paths if p[0] == "/"]
        except FileNotFoundError:  # the kernel will say so, unless it is an open file whose folder has gone
            return held.proceed()
        if only_reads and entries:
            return self._read(held, call, entries[0], flags)
        if len(entries) == 2 and all(map(self._is_writable, entries)) and self._leaves_the_mirror(*entries):
            raise OSError(errno.EXDEV, "")
        for effect, entry in zip(call.effects, entries, strict=False):
            self._prepare(effect, entry, flags, call)
        return held.proceed()

    def _is_plain(self, path: str, follows: bool) -> bool:
        """Whether the kernel can be left to read it, as with most of what a program imports."""
        try:
            facts = os.stat(path, follow_symlinks=follows)
        except OSError:
            return False
        return not self._mirror.is_stand_in(facts)

    def _leaves_the_mirror(self, source: Entry, target: Entry) -> bool:
        """What is moved out would lose the content that it does not hold itself."""
        is_partial = source.original is not None or source.is_folder
        return is_partial and source.path.startswith(self._scratch) and not target.path.startswith(self._scratch)

    def _list(self, held: HeldCall, call: Call, folder: str) -> None:
        if folder.endswith(" (deleted)") or (original := self._mirror.original_of(folder)) is None:
            return held.proceed()
        self._openings.note(LISTING, original)
        return self._listings.answer(held, folder, is_old_form=call.name == "getdents")

    def _read(self, held: HeldCall, call: Call, entry: Entry, flags: int) -> None:
        if not (original := entry.original):
            return held.proceed()
        if call.effects[0] == STAT:
            return self._stat(held, call, original)
        self._openings.note(FILE, original)
        # The kernel hands over no descriptor that is only a path.
        ours = os.open(original, flags & ~os.O_PATH & 0x7FFFFFFF)
        try:
            return held.returns_descriptor(ours, flags & os.O_CLOEXEC)
        finally:
            os.close(ours)

    def _stat(self, held: HeldCall, call: Call, original: str) -> None:
        """Makes the same call on the real file."""
        answer, path = ctypes.create_string_buffer(call.answer_size), os.fsencode(original)
        letters = zip(call.arguments.ljust(len(held.values)), held.values, strict=True)
        arguments = (path if letter in "pn" else answer if letter == "b" else value for letter, value in letters)
        result = seccomp.system_call(held.number, *arguments)
        if "b" in call.arguments:
            held.write(call.given("b", held.values), answer.raw)
        held.returns(result)

    def _is_writable(self, entry: Entry) -> bool:
        return entry.path.startswith(self._scratch) or nearest_says(entry.path, self._writable)

    def _prepare(self, effect: str, entry: Entry, flags: int, call: Call) -> None:
        # A call that would fail anyway is left to do so, for its usual reason.
        if effect == OPEN:
            is_special = entry.facts is not None and not (stat.S_ISREG(entry.facts.st_mode) or entry.is_folder)
            writes = not is_special and not (flags & os.O_EXCL and flags & os.O_CREAT and entry.facts)
            writes = writes and bool(entry.facts or flags & os.O_CREAT)
        elif effect == CREATE:
            writes = entry.facts is None
        else:
            writes = effect == REPLACE or (effect in (CHANGE, REMOVE, SOURCE) and entry.facts is not None)
        if writes and not self._is_writable(entry):
            # Told that a link would cross devices, a program copies the file.
            raise OSError(errno.EXDEV if effect == SOURCE and "link" in call.name else errno.EROFS, "")
        if writes:
            self._mirror.will_change(entry)
        if entry.original and (effect == RUN or (writes and effect in (OPEN, CHANGE))):
            self._mirror.copy_in(entry, with_content=not flags & os.O_TRUNC)
            if not flags & os.O_TRUNC:
                self._openings.note(FILE, entry.original)
        elif entry.is_folder and effect in (REMOVE, REPLACE):
            self._mirror.will_remove(entry)
