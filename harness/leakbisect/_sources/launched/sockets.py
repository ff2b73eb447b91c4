"""Finds the Unix sockets that a throw-away layer would hide. Used by the supervisor; standard library only."""

import os
import stat
from itertools import islice

from .openings import MOST_ENTRIES, nearest_folders
from .relocation import is_below

# Each takes a descriptor and a mount.
_MOST = 200


def _bound_here() -> set[str]:
    """The names that the sockets of this network namespace were given, relative ones too."""
    try:
        with open("/proc/net/unix", "rb") as table:
            rows = [line.rstrip(b"\n").split(maxsplit=7) for line in islice(table, 1, None)]
    except OSError:
        return set()
    return {os.fsdecode(row[7]) for row in rows if len(row) == 8 and not row[7].startswith(b"@")}


def _socket_owner(path: str) -> int | None:
    try:
        facts = os.lstat(path)
    except OSError:
        return None
    return facts.st_uid if stat.S_ISSOCK(facts.st_mode) else None


def _special_files(folder: str) -> list[str]:
    try:
        with os.scandir(folder) as scan:
            return [e.path for e in islice(scan, MOST_ENTRIES) if not (e.is_symlink() or e.is_file() or e.is_dir())]
    except OSError:
        return []


def in_use(folders: list[str], hidden: list[str]) -> list[str]:
    """To be called before the network namespace is left. Those below `hidden`; `folders` are searched."""
    bound = _bound_here()
    paths = {name for name in bound if name.startswith("/") and "/leakbisect-" not in name}
    if relative := [name for name in bound if not name.startswith("/")]:
        paths |= {f"{folder}/{name}" for folder in nearest_folders(folders, []) for name in relative}
    # A server in another container is not listed. An unlisted socket of our own is stale, and may be replaced.
    unlisted = (path for folder in [*folders, "/tmp/.X11-unix"] for path in _special_files(folder))
    paths |= {path for path in unlisted if _socket_owner(path) != os.geteuid()}
    found = {os.path.realpath(path) for path in paths if _socket_owner(path) is not None}
    return sorted((path for path in found if is_below(path, hidden)), key=lambda path: path.count("/"))[:_MOST]
