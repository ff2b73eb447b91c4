"""The memory that a process tree holds, with each shared page counted once."""

import contextlib
import os
import time
from collections.abc import Collection, Iterable
from pathlib import Path

import psutil

from ..._model.meters import (
    ADDRESS_SPACE,
    GARBAGE,
    LIVE_HEAP,
    OPEN_FDS,
    PRIVATE_SPACE,
    RESIDENT,
    SHARED_MEMORY,
    THREAD_COUNT,
)
from ..._model.series import Reading
from .headroom import FASTEST_GROWTH

NOTHING: Reading = dict.fromkeys(
    (LIVE_HEAP, RESIDENT, SHARED_MEMORY, OPEN_FDS, THREAD_COUNT, PRIVATE_SPACE, ADDRESS_SPACE, GARBAGE), 0
)
_STATUS_FIELDS = {b"RssAnon", b"RssShmem", b"VmSwap", b"RssFile", b"VmHWM", b"VmData", b"VmSize", b"Threads", b"PPid"}


def status(pid: int) -> dict[bytes, int]:
    lines = (line.partition(b":") for line in Path(f"/proc/{pid}/status").read_bytes().splitlines())
    return {name: int(value.split()[0]) for name, _, value in lines if name in _STATUS_FIELDS}


def resident_without_proc(process: psutil.Process) -> int:
    memory = process.memory_info()
    return int(memory.rss - getattr(memory, "shared", 0))


def read_files(paths: Iterable[str], follow_links: bool) -> Reading:
    """Files that live in memory, as if they were a process."""
    files = {}
    for path in paths:
        with contextlib.suppress(OSError):
            facts = os.stat(path, follow_symlinks=follow_links)
            # A descriptor may have been closed and its number given to a file on disk.
            if not (follow_links and facts.st_nlink):
                files[facts.st_ino] = facts.st_blocks * 512, max(facts.st_size, facts.st_blocks * 512)
    used, size = sum(used for used, _ in files.values()), sum(size for _, size in files.values())
    return {**NOTHING, SHARED_MEMORY: used, ADDRESS_SPACE: size}


def proportional(pids: Iterable[int]) -> tuple[int, int]:
    """Private and shared bytes, where each process counts its share of a page."""
    private = shared = 0
    for pid in pids:
        with contextlib.suppress(OSError):
            for line in Path(f"/proc/{pid}/smaps_rollup").read_bytes().splitlines():
                if line.startswith((b"Pss_Anon:", b"SwapPss:")):
                    private += int(line.split()[1]) << 10
                elif line.startswith(b"Pss_Shmem:"):
                    shared += int(line.split()[1]) << 10
    return private, shared


class Footprint:
    def __init__(self, has_proc: bool) -> None:
        self._has_proc = has_proc
        self._exact, self._exact_until = 0, 0.0

    def measure(self, processes: Collection[psutil.Process], in_files: int, cap: int) -> int:
        """Never too low, and exact whenever the quick figure is over `cap`."""
        private, mapped = 0, [0]
        for process in processes:
            with contextlib.suppress(psutil.Error, OSError):
                if self._has_proc:
                    fields = status(process.pid)
                    private += (fields.get(b"RssAnon", 0) + fields.get(b"VmSwap", 0)) << 10
                    mapped.append(fields.get(b"RssShmem", 0) << 10)
                else:
                    private += resident_without_proc(process)
                    mapped.append(getattr(process.memory_info(), "shared", 0))
        at_most = private + max(in_files, sum(mapped) if self._has_proc else max(mapped))
        if at_most <= cap or len(processes) == 1 or not self._has_proc:
            return at_most
        # Forked children each count the pages they share, so the costly exact sum has the last word.
        if time.monotonic() >= self._exact_until:
            own, shared = proportional(process.pid for process in processes)
            self._exact = (own or private) + max(in_files, shared, *mapped)
            self._exact_until = time.monotonic() + (cap - self._exact) / FASTEST_GROWTH
        return self._exact
