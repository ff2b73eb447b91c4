"""The memory that a process may use here: its container's limit, or else the machine's."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import psutil

from .._model.limits import MemoryLimit

_LIMIT_FILES = {"cgroup2": "memory.max", "cgroup": "memory.limit_in_bytes"}


def _lines(path: Path) -> list[str]:
    """None on a system without cgroups, or once the process has ended."""
    try:
        return path.read_text(errors="surrogateescape").splitlines()
    except OSError:
        return []


def _memory_mounts(proc: Path) -> Iterator[tuple[str, str, Path]]:
    """Each hierarchy's kind, the cgroup at the top of its mount, and where that is. A container sees only its own."""
    for line in _lines(proc / "self/mountinfo"):
        mount, _, filesystem = line.partition(" - ")
        kind, *_, options = filesystem.split(" ")
        if kind == "cgroup2" or (kind == "cgroup" and "memory" in options.split(",")):
            top, folder = (re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), w) for w in mount.split(" ")[3:5])
            yield kind, top, Path(folder)


def _limit_files(pid: int | None, proc: Path) -> Iterator[Path]:
    """From the process's cgroup upwards, since each one above it limits it too."""
    memberships = (line.split(":", 2) for line in _lines(proc / str(pid or "self") / "cgroup"))
    groups = {
        "cgroup" if controllers else "cgroup2": PurePosixPath(path)
        for _, controllers, path in memberships
        if not controllers or "memory" in controllers.split(",")
    }
    for kind, top, folder in _memory_mounts(proc):
        if (group := groups.get(kind)) and group.is_relative_to(top) and ".." not in group.parts:
            own = group.relative_to(top)
            yield from (folder / each / _LIMIT_FILES[kind] for each in (own, *own.parents))


def memory_limit_of(pid: int | None = None, proc: Path = Path("/proc")) -> MemoryLimit:
    """Ours without `pid`. Ask while the process lives."""
    machine = psutil.virtual_memory().total
    lowest = machine
    for path in _limit_files(pid, proc):
        with contextlib.suppress(OSError, ValueError):  # no such controller here, or `max`
            lowest = min(lowest, int(path.read_text()))
    return MemoryLimit(lowest, "container" if lowest < machine else "machine")
