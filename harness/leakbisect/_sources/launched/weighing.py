"""Has the processes that grew weigh their buffers, once the run is over. That is the last that they do."""

import threading
import time
from collections.abc import Iterator

from ..._model.buffer import Buffer
from ..._model.limits import Limits
from ..._model.meters import LIVE_HEAP, RESIDENT
from ..._model.series import Series, Track
from . import headroom
from .filling import Filling
from .monitor import Monitor

_LEAST_GROWTH = 16 << 10
_MOST_PROCESSES = 16
_MOST_BUFFERS, _MOST_TO_NAME = 12, 2
# A process that reached the memory cap goes on until it reads the order, and needs a little room to carry it out.
_PAST_THE_CAP = 1.25


def _growth(series: Series, track: Track) -> int:
    track = track.between(len(series.steps) - len(series.after_set_up().steps), track.end)
    meters = ([size for size in track.readings(meter) if size] for meter in (LIVE_HEAP, RESIDENT))
    return max((sizes[-1] - min(sizes) for sizes in meters if sizes), default=0)


def weigh(
    series: Series, monitor: Monitor, filling: Filling, limits: Limits, is_growing: bool, cancel: threading.Event
) -> Iterator[Buffer]:
    """Unless it `is_growing`, the buffers are only wanted for their names."""
    pids, channel = monitor.tree.pids_by_number, monitor.channel
    running = [t for t in series.processes if t.end == len(series.steps) and t.number in pids]
    growths = {t.number: _growth(series, t) for t in running if filling.has_searched(t)}
    grown = sorted((t for t in running if growths.get(t.number, 0) >= _LEAST_GROWTH), key=lambda t: -growths[t.number])
    asked = {pids[track.number]: track for track in grown[: _MOST_PROCESSES if is_growing else 1]}
    most, is_contained = _MOST_BUFFERS if is_growing else _MOST_TO_NAME, not (limits.in_place or limits.network)
    for pid, track in asked.items():
        channel.tell(pid, f"weigh {most} {filling.first_late_search(series, track)} {is_contained:d}")
    deadline, cap = time.monotonic() + limits.timeout, round(_PAST_THE_CAP * limits.max_memory)
    while asked and time.monotonic() < deadline and not cancel.is_set() and monitor.tree.memory(cap) <= cap:
        if headroom.is_short_of_memory():
            return
        for message in channel.receive(0.025):
            if message["event"] in ("exit", "supervisor gone"):
                return
            if message["event"] == "weighed" and message["pid"] in asked:
                track = asked.pop(message["pid"])
                yield from filter(None, (filling.buffer(series, track, each) for each in message["buffers"]))
        asked = {pid: track for pid, track in asked.items() if pid in channel.agent_pids or pid == monitor.main_pid}
