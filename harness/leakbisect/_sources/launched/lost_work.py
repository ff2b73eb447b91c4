"""Threads and tasks that died of an exception. A rare one is survived; others take the work with them."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from ..._model.remark import Remark, remark
from .channel import Message

# So few are workers that were meant to last, and each of them matters.
_FEW = 10
# Seconds. A task's exception may yet be taken, and a first failure may be followed by many successes.
_GRACE = 2.0


class Failures(NamedTuple):
    what: str
    function: str
    failed: int
    started: int
    error: str

    @property
    def is_rare(self) -> bool:
        return self.started > _FEW and 2 * self.failed < self.started


class LostWork:
    def __init__(self) -> None:
        self._by_process: dict[int, list[Failures]] = {}
        self._since: float | None = None
        self._seconds = 0.0

    def observe(self, readings: Mapping[int, Message], seconds: float) -> None:
        for pid, reading in readings.items():
            if reading["errors"] or pid in self._by_process:
                self._by_process[pid] = [Failures(*kind) for kind in reading["errors"]]
        self._seconds = seconds
        self._since = None if self.failure is None else seconds if self._since is None else self._since

    @property
    def _all(self) -> Iterator[Failures]:
        return (kind for kinds in self._by_process.values() for kind in kinds)

    @property
    def failure(self) -> Remark | None:
        for what, function, failed, started, error in (kind for kind in self._all if not kind.is_rare):
            return remark("lost work", what=what, function=function, failed=failed, started=started, error=error)
        return None

    @property
    def is_certain(self) -> bool:
        return self._since is not None and self._seconds >= self._since + _GRACE

    @property
    def notes(self) -> list[Remark]:
        worst = {(kind.what, kind.function): kind for kind in sorted(self._all, key=lambda kind: kind.failed)}
        return [
            remark("survived errors", what=what, function=function, failed=failed, started=started, error=error)
            for what, function, failed, started, error in worst.values()
        ]
