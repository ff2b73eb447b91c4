"""The Python programs that a command runs, one after another, and whether they are those of the environment."""

import contextlib
import os
import shutil
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import psutil

from ..._model.limits import Limits
from ..._model.remark import Remark, remark
from .channel import Message
from .launch import Launch
from .monitor import Monitor

# A loop in a shell script starts ever new programs, and their imports are then its work.
_MOST_SET_UPS = 4
# Seconds. A launcher of another environment, such as Poetry, may yet start the right Python.
_LAUNCHER_PATIENCE = 10.0
# A command that ends sooner may have run Python between two samples.
_TO_BE_SEEN = 2.0
# A Python that fails at once is gone before its agent has connected.
_LOOKS_FOR_AN_AGENT = 20


@dataclass
class _Stage:
    end: int
    """The index after its last sample."""
    started: float
    seconds: float = 0


class Stages:
    def __init__(self, launch: Launch, monitor: Monitor, limits: Limits) -> None:
        self._monitor, self._folders = monitor, {os.path.realpath(folder) for folder in launch.search_path}
        self._stages: list[_Stage] = []
        self._pids: set[int] = set()
        self._earlier = self._in_main = self._in_others = 0
        self._has_ours = False
        self._others: list[str] = []
        self._has_counted, self._looks_at_python = False, 0
        # A plain run in the user's own environment measures whatever their command starts.
        self._must_be_ours = launch.own_folder is not None or limits.is_compared
        self._started = time.monotonic()
        monitor.on_refresh = self._find_interpreters

    @property
    def modules(self) -> int | None:
        """Stands for the main process's count, which tells when set-up has ended. That process may be a shell."""
        return self._earlier + self._in_main + self._in_others or None

    def observe(self, counters: Mapping[int, Message], index: int, seconds: float) -> None:
        if not counters:
            return
        if self._pids.isdisjoint(counters):
            if len(self._stages) < _MOST_SET_UPS:
                self._earlier, self._in_main, self._in_others = self.modules or 0, 0, 0
            self._stages.append(_Stage(index, seconds))
        self._pids, stage = set(counters), self._stages[-1]
        stage.end, stage.seconds = index + 1, seconds - stage.started
        for pid, reading in counters.items():
            if pid == self._monitor.main_pid:
                self._in_main = max(self._in_main, reading["modules"])
            else:
                self._in_others = max(self._in_others, reading["modules"])

    def end_of_the_longest(self) -> int | None:
        """What a script does after its main program, such as plotting, would hide that program's growth."""
        longest = max(self._stages, key=lambda stage: stage.seconds, default=None)
        is_main = longest and 2 * longest.seconds >= sum(stage.seconds for stage in self._stages)
        return longest.end if longest and is_main else None

    def _programs(self) -> Iterator[tuple[str, bool]]:
        """The path of each process's program, and whether it has an agent."""
        interpreters = self._monitor.channel.interpreters
        for pid in self._monitor.tree.pids:
            if pid in interpreters:
                yield interpreters[pid], True
                continue
            with contextlib.suppress(psutil.Error, OSError, IndexError):
                process = psutil.Process(pid)
                word = (words := process.cmdline())[0]
                path = word if os.sep in word else shutil.which(word, path=process.environ().get("PATH"))
                if path and "leakbisect_runner.py" not in " ".join(words):
                    yield os.path.join(process.cwd(), path), False

    def _find_interpreters(self) -> None:
        mirror = f"{self._monitor.channel.scratch}/copy"
        programs = {path.removeprefix(mirror): has_agent for path, has_agent in self._programs()}
        ours = {path for path in programs if os.path.realpath(os.path.dirname(path)) in self._folders}
        pythons = {path for path, has_agent in programs.items() if has_agent or "python" in os.path.basename(path)}
        if ours or pythons:
            self._has_ours, self._others = bool(ours), sorted(pythons - ours)
            self._has_counted |= any(programs.values())
            self._looks_at_python += bool(pythons)

    def elsewhere(self, is_over: bool) -> Remark | None:
        """Set if nothing of the environment under test is running, and will not be."""
        if self._has_ours or not self._must_be_ours:
            return None
        seconds = time.monotonic() - self._started
        is_known = (is_over or seconds > _LAUNCHER_PATIENCE) if self._others else (is_over and seconds > _TO_BE_SEEN)
        return remark("other environment", interpreters=self._others) if is_known else None

    @property
    def is_all_ours(self) -> bool:
        """Else we do not know its packages, nor what it reads."""
        return self._has_ours and not self._others and self._has_counted

    @property
    def notes(self) -> Iterator[Remark]:
        if self._others:
            yield remark("other interpreters", interpreters=self._others)
        if self._looks_at_python > _LOOKS_FOR_AN_AGENT and not self._has_counted:
            yield remark("python without counters")
