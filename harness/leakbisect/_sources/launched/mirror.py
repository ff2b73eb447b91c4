"""A view of the whole file system below one folder, in which only what is written is copied.

It starts empty. Each path is filled in just before the kernel looks it up, so a folder's size costs nothing. Where a
file's name is needed and its content is not, an empty stand-in takes its place. Links to the real files would be
simpler, but `resolve()` and SQLite follow a link out, `os.walk` does not enter one, and `rmtree` refuses it.

Used by the supervisor; standard library only.
"""

import errno
import os
import stat
from collections.abc import Iterator

from .relocation import KERNELS_FOLDERS, is_below

# A mode that no real file has. It outlasts a rename, and tells a stand-in from a new file with the same inode.
_STAND_IN = stat.S_IFREG | stat.S_ISVTX
_MOST_LINKS = 40
_CHUNK = 16 << 20


class _Reflection:
    """A folder of the mirror that stands for a real one, and has only those of its entries that were needed."""

    def __init__(self, original: str, facts: os.stat_result) -> None:
        self.original, self.is_changed = original, False
        self.times = (facts.st_atime_ns, facts.st_mtime_ns)
        self.settled: set[str] = set()
        """Names that were filled in. If one is absent now, the workload removed it."""
        self.listed: list[tuple[str, int, int]] = []
        """Name, inode and kind. It only grows, so that a position in it stays valid."""


class Entry:
    """Where a path leads. `facts` is None if nothing is there, and `original` holds its content if it does not."""

    def __init__(self, path: str, facts: os.stat_result | None, original: str | None = None) -> None:
        self.path, self.facts, self.original = path, facts, original
        self.is_folder = facts is not None and stat.S_ISDIR(facts.st_mode)


def _facts(path: str) -> os.stat_result | None:
    try:
        return os.lstat(path)
    except FileNotFoundError:
        return None


def _identity(facts: os.stat_result) -> tuple[int, int]:
    return facts.st_dev, facts.st_ino


def _kind(entry: os.DirEntry[str]) -> int:
    """Zero, for unknown, where it would take a call of its own."""
    return stat.S_IFLNK if entry.is_symlink() else stat.S_IFDIR if entry.is_dir() else stat.S_IFREG * entry.is_file()


class Mirror:
    def __init__(self, root: str) -> None:
        os.mkdir(root)
        self.root, self.is_closed = root, False
        self._scratch = os.path.dirname(root)
        # By inode, since the workload may rename them.
        self._folders = {_identity(os.stat(root)): _Reflection("", os.stat("/"))}
        self._stand_ins: dict[tuple[int, int], str] = {}

    def is_stand_in(self, facts: os.stat_result) -> bool:
        return facts.st_mode == _STAND_IN and _identity(facts) in self._stand_ins

    def find(self, path: str, follows: bool = True, pid: int = 0, only_reads: bool = False) -> Entry:
        """Follows an absolute path as the kernel would for process `pid`, and fills it in on the way.

        With `only_reads`, a file at its end gets no stand-in: reading a large data set then leaves nothing behind.
        """
        folder, _, name = path.rpartition("/")
        # Most reads are from a folder that is filled in already, and need no walk.
        if only_reads and name and folder.startswith(self.root) and os.path.isdir(folder):
            entry = self._entry(folder, name, only_reads)
            if not (entry.facts and stat.S_ISLNK(entry.facts.st_mode)):
                return entry
        pending, folder, links = path.split("/")[::-1], "", 0
        while pending:
            name = pending.pop()
            if name in ("", ".", ".."):
                folder = folder.rpartition("/")[0] if name == ".." else folder
                continue
            if folder == "/proc" and name in ("self", "thread-self"):
                name = str(pid)
            entry = self._entry(folder, name, only_reads and not pending)
            if entry.facts is None and any(pending):
                raise FileNotFoundError(errno.ENOENT, path)
            if entry.facts and stat.S_ISLNK(entry.facts.st_mode) and (follows or pending):
                if (links := links + 1) > _MOST_LINKS:
                    raise OSError(errno.ELOOP, path)
                target = os.readlink(entry.path)
                if folder.startswith("/proc/") and target.endswith(" (deleted)"):  # as a memfd is
                    return entry
                pending += target.split("/")[::-1]
                folder = "" if target.startswith("/") else folder
            elif any(pending):
                folder = entry.path
            else:
                return entry
        return Entry(folder or "/", os.lstat(folder or "/"))

    def original_of(self, folder: str) -> str | None:
        reflection = self._reflection(folder)
        return reflection.original if reflection else None

    def entries(self, folder: str, start: int) -> Iterator[tuple[int, str, int, int]]:
        """From position `start` on: the next position, and the entry's name, inode and mode."""
        reflection = self._reflection(folder)
        assert reflection
        listed = reflection.listed
        if not listed:
            real = [(entry.name, entry.inode(), _kind(entry)) for entry in self._real_entries(reflection)]
            listed += [*((name, os.stat(f"{folder}/{name}").st_ino, stat.S_IFDIR) for name in (".", "..")), *real]
        if start == 0:
            known = {name for name, _, _ in listed}
            reflection.settled.update(present := os.listdir(folder))
            listed += ((name, 0, 0) for name in present if name not in known)
        for position in range(start, len(listed)):
            name, inode, mode = listed[position]
            if name not in reflection.settled:
                yield position + 1, name, inode, mode
            elif facts := _facts(f"{folder}/{name}"):
                yield position + 1, name, facts.st_ino, facts.st_mode
        # Or a walk through a large data set would leave all its names here.
        if start >= len(listed) and not reflection.is_changed:
            listed.clear()

    def will_remove(self, folder: Entry) -> None:
        """The kernel must find it empty exactly if the workload would."""
        if reflection := self._reflection(folder.path):
            if left := next((e.name for e in self._real_entries(reflection) if e.name not in reflection.settled), None):
                self._entry(folder.path, left, only_reads=False)
            elif not os.listdir(folder.path):
                del self._folders[_identity(os.stat(folder.path))]

    def will_change(self, entry: Entry) -> None:
        if reflection := self._reflection(os.path.dirname(entry.path)):
            reflection.is_changed = True

    def copy_in(self, entry: Entry, with_content: bool) -> None:
        """Turns a stand-in into a file of its own."""
        assert entry.original
        facts = os.stat(entry.original)
        os.chmod(entry.path, 0o600)
        try:
            if with_content:
                with open(entry.original, "rb") as source, open(entry.path, "wb") as target:
                    while not self.is_closed and os.sendfile(target.fileno(), source.fileno(), None, _CHUNK):
                        pass
        except OSError:
            os.truncate(entry.path, 0)
            os.chmod(entry.path, stat.S_IMODE(_STAND_IN))
            raise
        os.chmod(entry.path, facts.st_mode & 0o777)
        os.utime(entry.path, ns=(facts.st_atime_ns, facts.st_mtime_ns))

    def _real_entries(self, reflection: _Reflection) -> Iterator[os.DirEntry[str]]:
        with os.scandir(f"{reflection.original}/") as entries:
            yield from (entry for entry in entries if entry.path != self._scratch)

    def _reflection(self, folder: str) -> _Reflection | None:
        return self._folders.get(_identity(os.stat(folder))) if folder.startswith(self._scratch + "/") else None

    def _entry(self, folder: str, name: str, only_reads: bool) -> Entry:
        path = f"{folder}/{name}"
        if facts := _facts(path):
            return Entry(path, facts, self._stand_ins[_identity(facts)] if self.is_stand_in(facts) else None)
        reflection = self._reflection(folder)
        if (
            not reflection
            or name in reflection.settled
            or (original := f"{reflection.original}/{name}") == self._scratch
        ):
            return Entry(path, None)
        if not (facts := _facts(original)):
            return Entry(path, None)
        if stat.S_ISREG(facts.st_mode) and only_reads:
            return Entry(path, facts, original)
        self._fill_in(path, original, facts)
        reflection.settled.add(name)
        # A program may pick the latest of its runs by their folders' times.
        if not reflection.is_changed:
            os.utime(folder, ns=reflection.times)
        return self._entry(folder, name, only_reads)

    def _fill_in(self, path: str, original: str, facts: os.stat_result) -> None:
        if stat.S_ISREG(facts.st_mode):
            os.mknod(path, _STAND_IN)
            self._stand_ins[_identity(os.stat(path))] = original
        elif stat.S_ISDIR(facts.st_mode):
            os.mkdir(path, facts.st_mode & 0o777 | 0o700)
            self._folders[_identity(os.stat(path))] = reflection = _Reflection(original, facts)
            os.utime(path, ns=reflection.times)
        elif stat.S_ISLNK(facts.st_mode):
            target = os.readlink(original)
            is_kernels = is_below(target, KERNELS_FOLDERS) and not target.startswith("/dev/shm/")
            os.symlink(self.root + target if target.startswith("/") and not is_kernels else target, path)
        else:  # a socket, a pipe or a device
            os.symlink(original, path)
