"""How much of this machine the probes may use, and whether it has what a case needs."""

import contextlib
import ctypes.util
import math
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

import psutil

from .._corpus.schema import Case
from .._errors import InputError
from .._probe.limits import DEFAULT_MAX_MEMORY

_CGROUPS = Path("/sys/fs/cgroup")
_MEMORY_FILES = (("memory.max", "anon"), ("memory.limit_in_bytes", "total_rss"))


def _own_cgroups() -> Iterator[Path]:
    with contextlib.suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controller, path = line.split(":", 2)
            own = _CGROUPS / controller / path.lstrip("/")
            yield from (folder for folder in (own, *own.parents) if folder.is_relative_to(_CGROUPS))


def _container_memory() -> Iterator[tuple[int, int]]:
    """Each limit that applies to us, with the part of it that is in use and cannot be reclaimed."""
    for folder in _own_cgroups():
        for limit, used in _MEMORY_FILES:
            with contextlib.suppress(OSError, ValueError, KeyError):
                statistics = dict(line.split() for line in (folder / "memory.stat").read_text().splitlines())
                yield int((folder / limit).read_text()), int(statistics[used])


def default_max_memory() -> int:
    total = min([psutil.virtual_memory().total, *(limit for limit, _ in _container_memory())])
    return min(DEFAULT_MAX_MEMORY, total // 2)


def available_memory() -> int:
    return min([psutil.virtual_memory().available, *(limit - used for limit, used in _container_memory())])


def cores() -> int:
    counts = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    for folder in _own_cgroups():
        with contextlib.suppress(OSError, ValueError):
            quota, period = (folder / "cpu.max").read_text().split()
            counts.append(math.ceil(int(quota) / int(period)))
    return min(counts)


def width(jobs: int | None, max_memory: int) -> int:
    """How many probes may run at once, so that all of them can reach their cap."""
    return max(1, min(jobs or cores(), available_memory() // max_memory))


def check_system(name: str, case: Case) -> None:
    for need in case.system:
        lacks_command = need.command and not shutil.which(need.command)
        if lacks_command or (need.library and not ctypes.util.find_library(need.library)):
            missing = need.command if lacks_command else f"lib{need.library}"
            raise InputError(f"{name} needs {missing} from the system. Install it with: {need.install}")
