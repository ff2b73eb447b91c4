"""What `explain` can order a process to do. Standard library only, Python 3.6 and later."""

import _tracemalloc
import gc
import os
import re
import sys
from collections import Counter
from contextlib import closing, contextmanager
from time import monotonic

import leakbisect_agent
import leakbisect_holders
import leakbisect_sites
from leakbisect_census import Census, Summary

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

# Deep enough to get from inside a framework out to its caller.
_FRAMES = 32


def _descriptors() -> "Counter[str]":
    kinds: "Counter[str]" = Counter()
    for name in os.listdir("/proc/self/fd") if os.path.isdir("/proc/self/fd") else ():
        try:
            target = os.readlink("/proc/self/fd/" + name)
        except OSError:
            continue
        kinds[re.sub(r":\[\d+\]$", "", target)] += 1
    # Files that are open once each, like temporary ones, say more by their folder.
    grouped: "Counter[str]" = Counter()
    for kind, count in kinds.items():
        grouped[os.path.dirname(kind) + "/*" if count == 1 and kind.startswith("/") else kind] += count
    return grouped


def _threads() -> "Counter[str]":
    kinds: "Counter[str]" = Counter()
    frames = sys._current_frames()
    for top in frames.values():
        stack = [(frame.f_code.co_filename, frame.f_code.co_name) for frame in leakbisect_sites.frames_from(top)]
        path, name = next((call for call in reversed(stack) if not call[0].endswith("threading.py")), stack[-1])
        kinds["{}() in {}".format(name, leakbisect_sites.short_path(path))] += 1
    if os.path.isdir("/proc/self/task"):
        kinds["native code"] = len(os.listdir("/proc/self/task")) - len(frames)
    return kinds


def _live_bytes() -> "int | None":
    live: "Any" = leakbisect_agent.reading(full=True)["live"]
    return None if live is None else int(live)


def _collect() -> None:
    if gc.isenabled():
        gc.collect()


@contextmanager
def _importing_from(folders: "list[str]") -> "Iterator[None]":
    # Last on the path and only for a moment, so that the workload's own packages stay what they are.
    sys.path.extend(folders)
    try:
        yield
    finally:
        del sys.path[-len(folders) :]


class Study:
    """The orders come as begin, mark, end; or as begin_native, end_native."""

    def begin(self) -> None:
        _tracemalloc.stop()  # the workload may be tracing, with too few frames
        leakbisect_sites.traced()  # its first call fills caches, which would count as growth
        self.handles = {"fds": _descriptors(), "threads": _threads()}
        _collect()
        with closing(Census()) as census:
            self.census = Summary(census)
        self.live = _live_bytes()
        self.began = monotonic()
        _tracemalloc.start(_FRAMES)

    def mark(self) -> None:
        """Objects that replace older, untraced ones look like growth at first, so lines count from here."""
        paused = monotonic()
        _collect()
        self.marked = leakbisect_sites.traced()
        self.first_seconds = paused - self.began
        self.began = monotonic()

    def end(self, with_largest: bool) -> "dict[str, Any]":
        seconds = monotonic() - self.began
        _collect()
        if not _tracemalloc.is_tracing():
            raise RuntimeError("the workload stopped tracemalloc")
        answer = leakbisect_sites.growth(self.marked, leakbisect_sites.traced(then_stop=True))
        del self.marked
        # Between these two readings, tracemalloc's own tables have come and gone.
        live = _live_bytes()
        answer["live"] = None if live is None or self.live is None else live - self.live
        self.answer = answer  # the census leaves out what it can reach from here
        with closing(Census()) as census:
            answer.update(
                seconds=(self.first_seconds, seconds),
                types=census.types_since(self.census),
                holders=leakbisect_holders.growing(census, self.census),
                largest=leakbisect_holders.largest(census) if with_largest else [],
                fds=(_descriptors() - self.handles["fds"]).most_common(5),
                threads=(_threads() - self.handles["threads"]).most_common(5),
                collects=gc.isenabled(),
            )
        leakbisect_sites.add_source(answer["sites"])
        return answer

    def begin_native(self, folders: "list[str]") -> None:
        self.folders = folders
        self.capture = os.path.join(os.path.dirname(os.environ["_LEAKBISECT_SOCKET"]), "capture")
        with _importing_from(folders):
            self.memray: Any = __import__("memray")
            formats = getattr(self.memray, "FileFormat", None)
            compact = {"file_format": formats.AGGREGATED_ALLOCATIONS} if formats else {}
            self.tracker = self.memray.Tracker(self.capture, native_traces=True, **compact)
            self.tracker.__enter__()
        self.began = monotonic()

    def end_native(self) -> "dict[str, Any]":
        seconds = monotonic() - self.began
        _collect()
        with _importing_from(self.folders):
            self.tracker.__exit__(None, None, None)
            records = self.memray.FileReader(self.capture).get_leaked_allocation_records(merge_threads=True)
            return {"sites": leakbisect_sites.native(records), "seconds": seconds}
