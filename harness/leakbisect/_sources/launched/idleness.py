"""Tells a server that nobody asked anything from one that does not leak. Both have flat memory."""

import os
from collections.abc import Mapping
from typing import NamedTuple

from ..._model.remark import Remark, remark
from ..._workload import Workload
from .channel import Message
from .listeners import Listeners, listeners
from .monitor import Monitor

# Of one core. The timers of an idle server take a few tenths of a percent.
_IDLE_SHARE = 0.02
# Seconds of a processor. No server answers a request in less, so a driver that is quicker sends none.
_CHEAPEST_REQUEST = 5e-6
_BETWEEN_LOOKS = 0.5
# These take their work from a broker, and listen nowhere.
_QUEUE_WORKERS = {"worker", "rqworker", "dramatiq", "arq", "huey_consumer", "huey_consumer.py", "run_huey"}
# These do nothing but serve, though they may be busy watching files for a reload.
_SERVERS = {"gunicorn", "uvicorn", "hypercorn", "daphne", "granian", "uwsgi", "fastapi", "flask", "runserver", "serve"}


class _Effort(NamedTuple):
    seconds: float
    steps: int
    processor_seconds: float


class Idleness:
    def __init__(self, workload: Workload, monitor: Monitor, has_network: bool) -> None:
        self._workload, self._monitor, self._has_network = workload, monitor, has_network
        self._words = {os.path.basename(word) for word in (workload.entry, *workload.arguments) if workload.entry}
        self._efforts: list[_Effort] = []
        self._agents_own: dict[int, float] = {}
        self._tasks: dict[int, int] = {}
        self._listeners: Listeners | None = None
        self._looked = self._contact = -_BETWEEN_LOOKS

    def observe(self, counters: Mapping[int, Message], seconds: float, steps: int) -> None:
        tree = self._monitor.tree
        self._agents_own |= {pid: reading["own_time"] for pid, reading in counters.items()}
        self._tasks |= {pid: reading["tasks"] for pid, reading in counters.items() if reading["tasks"] is not None}
        self._efforts.append(_Effort(seconds, steps, tree.processor_seconds() - sum(self._agents_own.values())))
        if self._may_be_unasked and seconds >= self._looked + _BETWEEN_LOOKS:
            before, now = self._listeners, listeners(tree, self._monitor.channel.scratch)
            if now.is_connected or (before and before.addresses and now.closed - before.closed):
                self._contact = seconds
            self._listeners, self._looked = now, seconds

    @property
    def _second_half(self) -> _Effort:
        last = self._efforts[-1]
        middle = next((effort for effort in self._efforts[:-1] if effort.seconds >= last.seconds / 2), self._efforts[0])
        return _Effort(*(after - before for before, after in zip(middle, last, strict=True)))  # type: ignore[arg-type]

    @property
    def _is_idle(self) -> bool:
        return bool(self._efforts) and self._second_half.processor_seconds < _IDLE_SHARE * self._second_half.seconds

    @property
    def _may_be_unasked(self) -> bool:
        return self._is_idle or bool(self._efforts and self._words & _SERVERS)

    @property
    def no_traffic(self) -> Remark | None:
        is_cut_off = self._monitor.isolation.has_namespaces and not self._has_network
        if self._tasks and self._words & _QUEUE_WORKERS:
            if any(self._tasks.values()):
                return None
            has_driver = self._workload.client
            return (
                remark("driver reached nothing", addresses=[])
                if has_driver
                else remark("no tasks", is_cut_off=is_cut_off)
            )
        if not self._may_be_unasked:
            return None
        workload, half = self._workload, self._second_half
        addresses = self._listeners.addresses if self._listeners else []
        is_unreached = bool(addresses) and self._contact < self._efforts[-1].seconds - half.seconds
        if workload.client:
            # A connection to a Unix socket leaves no trace once it is closed.
            is_unreached &= all(":" in address for address in addresses)
            is_too_quick = half.processor_seconds < _CHEAPEST_REQUEST * half.steps
            return remark("driver reached nothing", addresses=addresses) if is_unreached or is_too_quick else None
        if is_unreached:
            return remark("no traffic", addresses=addresses, is_cut_off=is_cut_off)
        return remark("no tasks", is_cut_off=is_cut_off) if self._is_idle and self._words & _QUEUE_WORKERS else None
