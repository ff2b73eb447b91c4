"""Reads a probe's processes from the outside."""

import contextlib
import os
import signal
from dataclasses import dataclass
from pathlib import Path

import psutil

from .._verdict.series import Reading
from .sandbox import switched_off

_GPU_DEVICES = ("/dev/nvidia", "/dev/kfd", "/dev/dri/", "/dev/dxg")
_STATUS_FIELDS = {b"RssAnon", b"RssShmem", b"VmSwap", b"VmData", b"VmSize", b"Threads"}


def _status(pid: int) -> dict[bytes, int]:
    lines = (line.partition(b":") for line in Path(f"/proc/{pid}/status").read_bytes().splitlines())
    return {name: int(value.split()[0]) for name, _, value in lines if name in _STATUS_FIELDS}


def describe_exit(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    return f"was killed by signal {-status} ({signal.strsignal(-status)})"


@dataclass
class _Member:
    process: psutil.Process
    number: int
    name: str = ""


class Tree:
    def __init__(self, warden_pid: int) -> None:
        self._warden = psutil.Process(warden_pid)
        self._has_proc = not switched_off("proc") and Path("/proc/self/status").exists()
        self._main_pid = 0
        self._wardens: set[int] = set()
        self._members: dict[int, _Member] = {}
        self._next_number = 1
        self._shared_memory: Path | None = None
        self.sees_anonymous_memory = self._has_proc

    def adopt_main(self, pid: int, isolated: bool) -> None:
        self._main_pid = pid
        with contextlib.suppress(psutil.Error):
            self._wardens = {parent.pid for parent in psutil.Process(pid).parents()}
        if isolated and self._has_proc:
            self._shared_memory = Path(f"/proc/{pid}/root/dev/shm")

    def refresh(self) -> None:
        """The warden adopts orphans, so its descendants are the whole workload."""
        if not self._main_pid:
            return
        found = {p.pid: p for p in self._warden.children(recursive=True) if p.pid not in self._wardens}
        self._members = {pid: m for pid, m in self._members.items() if found.get(pid) == m.process}
        for pid in sorted(found.keys() - self._members.keys()):
            is_main = pid == self._main_pid
            self._members[pid] = _Member(found[pid], 0 if is_main else self._next_number)
            self._next_number += not is_main

    def read(self, counters: dict[int, dict[str, object]]) -> dict[int, tuple[str, Reading]]:
        """Each process's label and reading, by its number. -1 stands for the files in /dev/shm."""
        readings = {}
        for pid, member in self._members.items():
            reported = counters.get(pid, {})
            live = reported.get("live")
            with contextlib.suppress(psutil.Error, OSError):
                reading = self._read_process(member.process, live if isinstance(live, int) else None)
                if reported or not member.name:
                    member.name = str(reported.get("name") or self._program(member))
                readings[member.number] = (self._label(member), reading)
        if self._shared_memory:
            with contextlib.suppress(OSError):
                readings[-1] = ("files in /dev/shm", self._read_shared_files(self._shared_memory))
        return readings

    def exceeds(self, cap: int) -> bool:
        files = private = mapped = 0
        for member in self._members.values():
            with contextlib.suppress(psutil.Error, OSError):
                anon, shared = self._resident(member.process)
                private, mapped = private + anon, max(mapped, shared)
        if self._shared_memory:
            with contextlib.suppress(OSError):
                usage = os.statvfs(self._shared_memory)
                files = (usage.f_blocks - usage.f_bfree) * usage.f_frsize
        shared = max(files, mapped)
        # Forked children each count the pages they share, so the costly exact sum has the last word.
        return private + shared > cap and (len(self._members) == 1 or self._proportional(private) + shared > cap)

    def dead_children(self) -> dict[int, str]:
        """Children that failed and that no parent has waited for, so the workload does not know."""
        dead = {}
        for pid, member in self._members.items() if self._has_proc else ():
            with contextlib.suppress(OSError, ValueError, IndexError):
                fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
                status = os.waitstatus_to_exitcode(int(fields[49])) if fields[0] == b"Z" else 0
                if status not in (0, -signal.SIGTERM):
                    dead[pid] = f"{self._label(member)} {describe_exit(status)}"
        return dead

    def uses_gpu(self) -> bool:
        for pid in self._members:
            with contextlib.suppress(OSError):
                if any(os.readlink(fd).startswith(_GPU_DEVICES) for fd in Path(f"/proc/{pid}/fd").iterdir()):
                    return True
        return False

    def _resident(self, process: psutil.Process) -> tuple[int, int]:
        if not self._has_proc:
            memory = process.memory_info()
            return memory.rss - getattr(memory, "shared", 0), 0
        status = _status(process.pid)
        return (status.get(b"RssAnon", 0) + status.get(b"VmSwap", 0)) << 10, status.get(b"RssShmem", 0) << 10

    def _proportional(self, otherwise: int) -> int:
        total = 0
        for pid in self._members:
            with contextlib.suppress(OSError):
                for line in Path(f"/proc/{pid}/smaps_rollup").read_bytes().splitlines():
                    if line.startswith((b"Pss_Anon:", b"SwapPss:")):
                        total += int(line.split()[1]) << 10
        return total or otherwise

    def _read_process(self, process: psutil.Process, live: int | None) -> Reading:
        if not self._has_proc:
            size = process.memory_info().vms
            return Reading(self._resident(process)[0], live, size, 0, size, process.num_fds(), process.num_threads())
        status = _status(process.pid)
        anon, swapped, data, shared, size = (
            status.get(name, 0) << 10 for name in (b"RssAnon", b"VmSwap", b"VmData", b"RssShmem", b"VmSize")
        )
        if not size:  # a zombie holds a process slot and nothing else
            return Reading(0, 0, 0, 0, 0, 0, 1)
        return Reading(anon + swapped, live, data, shared, size, process.num_fds(), status[b"Threads"])

    @staticmethod
    def _read_shared_files(folder: Path) -> Reading:
        used = size = 0
        for parent, _, names in os.walk(folder):
            for name in names:
                with contextlib.suppress(OSError):
                    facts = os.lstat(os.path.join(parent, name))
                    used += facts.st_blocks * 512
                    size += max(facts.st_size, facts.st_blocks * 512)
        return Reading(0, 0, 0, used, size, 0, 0)

    def _program(self, member: _Member) -> str:
        name = "" if member.number == 0 else member.process.name()
        return "" if name.startswith("python") else name

    @staticmethod
    def _label(member: _Member) -> str:
        place = f"child {member.number}" if member.number else "main"
        return f"{place} ({member.name[:40]})" if member.name else place
