"""A view of the whole file system below one folder, in which only what is written is copied.

It starts empty. Each path is filled in just before the kernel looks it up, so a folder's size costs nothing. Where a
file's name is needed and its content is not, an empty stand-in takes its place. Links to the real files would be
simpler, but `resolve()` and SQLite follow a link out, `os.walk` does not enter one, and `rmtree` refuses it.

Used by the supervisor; standard library only.
"""

import errno
import os
import stat

from .relocation import KERNELS_FOLDERS, is_below

# A mode that no real file has. It outlasts a rename, and tells a stand-in from a new file with the same inode.
_STAND_IN = stat.S_IFREG | stat.S_ISVTX
_MOST_LINKS = 40
_CHUNK = 16 << 20


class _Unfilled:
    """A folder of the mirror that still lacks some entries of the real one."""

    def __init__(self, original: str, facts: os.stat_result) -> None:
        self.original, self.is_changed = original, False
        self.times = (facts.st_atime_ns, facts.st_mtime_ns)
        self.settled: set[str] = set()
        """Names that were filled in. If one is absent now, the workload removed it."""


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


class Mirror:
    def __init__(self, root: str) -> None:
        os.mkdir(root)
        self.root, self.is_closed = root, False
        self._scratch = os.path.dirname(root)
        # By inode, since the workload may rename them.
        self._folders = {os.stat(root).st_ino: _Unfilled("", os.stat("/"))}
        self._stand_ins: dict[int, str] = {}

    def is_stand_in(self, facts: os.stat_result) -> bool:
        return facts.st_mode == _STAND_IN and facts.st_ino in self._stand_ins

    def find(self, path: str, follows: bool = True, pid: int = 0, only_reads: bool = False) -> Entry:
        """Follows an absolute path as the kernel would for process `pid`, and fills it in on the way.

        With `only_reads`, a file at its end gets no stand-in: reading a large data set then leaves nothing behind.
        """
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

    def unchanged_original(self, folder: Entry) -> str | None:
        """The real folder, while it has the same names."""
        unfilled = self._unfilled(folder.path)
        return f"{unfilled.original}/" if unfilled and not unfilled.is_changed else None

    def fill(self, folder: Entry) -> str | None:
        """Gives it all its entries. Returns the real folder, if that had to be listed."""
        if not (unfilled := self._unfilled(folder.path)):
            return None
        for name in os.listdir(f"{unfilled.original}/"):
            if name not in unfilled.settled and not self.is_closed:
                self._entry(folder.path, name, only_reads=False)
        del self._folders[os.stat(folder.path).st_ino]
        return unfilled.original

    def will_change(self, entry: Entry) -> None:
        if unfilled := self._unfilled(os.path.dirname(entry.path)):
            unfilled.is_changed = True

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

    def _unfilled(self, folder: str) -> _Unfilled | None:
        return self._folders.get(os.stat(folder).st_ino) if folder.startswith(self._scratch + "/") else None

    def _entry(self, folder: str, name: str, only_reads: bool) -> Entry:
        path = f"{folder}/{name}"
        if facts := _facts(path):
            return Entry(path, facts, self._stand_ins[facts.st_ino] if self.is_stand_in(facts) else None)
        unfilled = self._unfilled(folder)
        if not unfilled or name in unfilled.settled or (original := f"{unfilled.original}/{name}") == self._scratch:
            return Entry(path, None)
        if not (facts := _facts(original)):
            return Entry(path, None)
        if stat.S_ISREG(facts.st_mode) and only_reads:
            return Entry(path, facts, original)
        self._fill_in(path, original, facts)
        unfilled.settled.add(name)
        # A program may pick the latest of its runs by their folders' times.
        if not unfilled.is_changed:
            os.utime(folder, ns=unfilled.times)
        return self._entry(folder, name, only_reads)

    def _fill_in(self, path: str, original: str, facts: os.stat_result) -> None:
        if stat.S_ISREG(facts.st_mode):
            os.mknod(path, _STAND_IN)
            self._stand_ins[os.stat(path).st_ino] = original
        elif stat.S_ISDIR(facts.st_mode):
            os.mkdir(path, facts.st_mode & 0o777 | 0o700)
            self._folders[os.stat(path).st_ino] = unfilled = _Unfilled(original, facts)
            os.utime(path, ns=unfilled.times)
        elif stat.S_ISLNK(facts.st_mode):
            target = os.readlink(original)
            is_kernels = is_below(target, KERNELS_FOLDERS) and not target.startswith("/dev/shm/")
            os.symlink(self.root + target if target.startswith("/") and not is_kernels else target, path)
        else:  # a socket, a pipe or a device
            os.symlink(original, path)
