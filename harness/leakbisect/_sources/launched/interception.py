"""Serves a workload's held calls: fills the mirror in, lends it the real files to read, and refuses stray writes.

This is the throw-away layer of a machine without namespaces. Used by the supervisor; standard library only.
"""

import _socket
import _thread
import errno
import os
import signal
import stat
import sys

from . import seccomp
from .diversion import Diversion
from .journal import FILE, LISTING
from .listings import Listings
from .mirror import Entry, Mirror
from .openings import Openings
from .path_calls import CHANGE, CREATE, LIST, OPEN, REMOVE, REPLACE, RUN, SOURCE
from .path_request import PathRequest
from .relocation import nearest_says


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


def _is_special(entry: Entry) -> bool:
    """A device, a pipe or a socket, or a link that is not followed."""
    return entry.facts is not None and not (stat.S_ISREG(entry.facts.st_mode) or entry.is_folder)


def _would_write(effect: str, entry: Entry, flags: int) -> bool:
    """A call that would fail anyway is left to do so, for its usual reason."""
    if effect == CREATE or (effect == OPEN and flags & os.O_EXCL and flags & os.O_CREAT):
        return entry.facts is None
    if effect == OPEN:
        return not _is_special(entry) and bool(entry.facts or flags & os.O_CREAT)
    return effect == REPLACE or (effect in (CHANGE, REMOVE, SOURCE) and entry.facts is not None)


class Interception:
    """`writable` says of folders outside the mirror whether the workload may write there."""

    def __init__(self, mirror: Mirror, diversion: Diversion, writable: dict[str, bool], openings: Openings) -> None:
        self._mirror, self._diversion, self._writable, self._openings = mirror, diversion, writable, openings
        self._scratch = os.path.dirname(mirror.root) + "/"
        self._journal = self._scratch + "journal"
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
            _thread.start_new_thread(self._serve, (seccomp.CallListener(int.from_bytes(descriptor, sys.byteorder)),))

    def stop(self) -> None:
        """Afterwards the mirror no longer changes, and can be removed."""
        self._mirror.is_closed = True
        self._busy.acquire()

    def _serve(self, listener: seccomp.CallListener) -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])
        while held := listener.next_call():
            with self._busy:
                try:
                    self._answer(PathRequest(held))
                except OSError as error:
                    held.fails(error.errno or errno.EIO)
                except Exception:  # a fault of ours, which must not leave the workload waiting
                    sys.excepthook(*sys.exc_info())
                    held.fails(errno.EIO)

    def _answer(self, request: PathRequest) -> None:
        held, paths = request.held, request.paths
        if not paths or paths[0][0] == self._journal:
            return held.proceed()
        if request.effect == LIST:
            return self._list(request, paths[0][0])
        if not request.is_by_descriptor:
            paths = [(self._diversion.of(path, follows, request.may_write), follows) for path, follows in paths]
        is_diverted = paths != request.paths
        if request.only_reads and not is_diverted and self._is_plain(*paths[0]):
            return held.proceed()
        try:
            entries = [self._mirror.find(path, follows, held.pid, request.only_reads) for path, follows in paths]
        except FileNotFoundError:
            if request.is_by_descriptor:  # an open file whose folder has gone
                return held.proceed()
            raise
        if request.only_reads and (original := entries[0].original):
            if request.effect == OPEN:
                self._openings.note(FILE, original)
            return request.make_on(original)
        if len(entries) == 2 and all(map(self._is_writable, entries)) and self._leaves_the_mirror(*entries):
            raise OSError(errno.EXDEV, "")
        if is_diverted and not request.can_be_made_here:
            return self._leave_to_the_caller(request, entries[0])
        for effect, entry, (path, _) in zip(request.call.effects, entries, paths, strict=True):
            if not request.only_reads and self._prepare(effect, entry, request):
                self._diversion.note_change(path)
                self._diversion.note_change(entry.path)
        # What lies outside the scratch folder is the same for the caller, and to open a pipe could keep us waiting.
        is_pipe = request.effect == OPEN and entries[0].facts and stat.S_ISFIFO(entries[0].facts.st_mode)
        is_ours = not is_pipe and any(entry.path.startswith(self._scratch) for entry in entries)
        return request.make_on(*(entry.path for entry in entries)) if is_diverted and is_ours else held.proceed()

    def _leave_to_the_caller(self, request: PathRequest, entry: Entry) -> None:
        """Its real path will do for a folder that exists there, and for a file that has not changed."""
        path = request.paths[0][0]
        if entry.facts is None and not request.may_write:
            raise OSError(errno.ENOENT, "")
        if request.may_write or not (entry.original or (entry.is_folder and os.path.isdir(path))):
            raise OSError(errno.EROFS, "")
        request.held.proceed()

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

    def _list(self, request: PathRequest, folder: str) -> None:
        if folder.endswith(" (deleted)") or (original := self._mirror.original_of(folder)) is None:
            return request.held.proceed()
        self._openings.note(LISTING, original)
        return self._listings.answer(request.held, folder, is_old_form=request.call.name == "getdents")

    def _is_writable(self, entry: Entry) -> bool:
        return entry.path.startswith(self._scratch) or nearest_says(entry.path, self._writable)

    def _prepare(self, effect: str, entry: Entry, request: PathRequest) -> bool:
        """Returns whether the call will change the entry."""
        writes = _would_write(effect, entry, request.flags)
        if writes and not self._is_writable(entry):
            # Told that a link would cross devices, a program copies the file.
            raise OSError(errno.EXDEV if effect == SOURCE and "link" in request.call.name else errno.EROFS, "")
        if writes:
            self._mirror.will_change(entry)
        if entry.original and (effect == RUN or (writes and effect in (OPEN, CHANGE))):
            self._mirror.copy_in(entry, with_content=not request.flags & os.O_TRUNC)
            if not request.flags & os.O_TRUNC:
                self._openings.note(FILE, entry.original)
        elif entry.is_folder and effect in (REMOVE, REPLACE):
            self._mirror.will_remove(entry)
        return writes
