"""Waits for a server's first answer, and for its workers to finish starting."""

import time

from ..._model.limits import Limits
from ..._model.remark import Remark, remark
from ..._workload import Traffic
from ..source import Ended
from .channel import Message
from .failures import last_error
from .listeners import listeners
from .monitor import Monitor

_BETWEEN_LOOKS = 0.3
_STILL_BYTES, _STILL_SHARE = 256 << 10, 0.1
_LONGEST_SETTLING = 20.0
# Fewer may be those of its start.
_FEWEST_TRACEBACKS = 10
# Seconds for which a server may rest while it listens on another port, before that is taken for a mistake.
_AT_THE_WRONG_ADDRESS = 8.0


class _Stillness:
    def __init__(self, monitor: Monitor, cap: int) -> None:
        self._monitor, self._cap = monitor, cap
        self._state: tuple[list[int], int, float] = ([], 0, 0.0)

    def lasts_a_moment(self) -> bool:
        monitor, deadline = self._monitor, time.monotonic() + _BETWEEN_LOOKS
        while time.monotonic() < deadline:
            monitor.wait(deadline)
        pids, size, used = self._state
        self._state = now = monitor.tree.pids, monitor.tree.memory(self._cap), monitor.tree.processor_seconds()
        return now[0] == pids and abs(now[1] - size) < _STILL_BYTES and now[2] - used < _STILL_SHARE * _BETWEEN_LOOKS


def first_sample(client: Traffic, monitor: Monitor, limits: Limits) -> Message:
    stillness, started = _Stillness(monitor, limits.max_memory), time.monotonic()
    restless_at, error = started, ""
    while not (answers := monitor.take("sample")):
        is_still = stillness.lasts_a_moment()
        addresses = listeners(monitor.tree, monitor.channel.scratch).addresses
        error = next((message["error"] for message in reversed(monitor.take("waiting"))), error)
        is_elsewhere = bool(client.url and addresses) and not any(a.endswith(f":{client.port}") for a in addresses)
        now = time.monotonic()
        restless_at = restless_at if is_still and is_elsewhere else now
        if now - started > limits.timeout or now - restless_at > min(_AT_THE_WRONG_ADDRESS, limits.timeout / 2):
            why = remark(
                "never answered", seconds=now - started, addresses=addresses, is_elsewhere=is_elsewhere, error=error
            )
            raise Ended("failed", why)
    # One worker may answer while the others are still importing.
    deadline = time.monotonic() + min(_LONGEST_SETTLING, limits.longest / 3)
    while not stillness.lasts_a_moment() and time.monotonic() < deadline:
        continue
    return answers[0]


def failure_behind_answers(monitor: Monitor) -> Remark | None:
    """A task or a background job fails after its request has been accepted, and only the server's log tells."""
    tracebacks, steps = monitor.channel.tracebacks, max(monitor.series.steps, default=0)
    if tracebacks < max(_FEWEST_TRACEBACKS, steps / 2):
        return None
    return remark("requests raise", tracebacks=tracebacks, steps=steps, error=last_error(monitor.channel.output))
