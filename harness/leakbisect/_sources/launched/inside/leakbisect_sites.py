"""Where memory was allocated, from tracemalloc's and memray's records. Standard library only, Python 3.6+."""

import _tracemalloc
import os
import re
import sys
from collections import Counter

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator
    from types import FrameType
    from typing import Any

    Stack = tuple[tuple[str, int], ...]
    Traced = dict[tuple[int, Stack], list[int]]

OWN_FOLDER = os.path.dirname(__file__)
_OWN_THREADS = {os.path.join(OWN_FOLDER, name) for name in ("leakbisect_agent.py", "leakbisect_inspector.py")}
# numpy reports the data of its arrays to tracemalloc under this number (NPY_TRACE_DOMAIN).
_NUMPY_DOMAIN = 389047
_PYTHONS_ALLOCATOR = re.compile(r"_?Py(Object|Mem)_(Raw|Arena|GC_)?(Malloc|Calloc|Realloc|Alloc|Mmap|New)")
_PYTHONS_CALL = re.compile(r"_?PyEval_|_?PyObject_(Call|Vectorcall|MakeTpCall)|cfunction_|method_vectorcall")
_MOST_SITES = 12
_MOST_FRAMES = 6
_LARGEST_SMALL_OBJECT = 512


def is_ours(path: str) -> bool:
    return path.startswith(OWN_FOLDER)


def frames_from(frame: "FrameType | None") -> "Iterator[FrameType]":
    while frame is not None:
        yield frame
        frame = frame.f_back


def short_path(path: str) -> str:
    """As it would be imported, which also leaves out where this machine keeps it."""
    folders = [entry for entry in sys.path if isinstance(entry, str) and entry and path.startswith(entry + os.sep)]
    return path[len(max(folders, key=len)) + 1 :] if folders else os.path.basename(path)


def _condensed(frames: "Iterable[tuple[str, str]]") -> "list[str]":
    """Of (package, text) pairs, the first text of each run of one package."""
    kept: "list[str]" = []
    last = None
    for package, text in frames:
        if package != last:
            kept.append(text)
        last = package
    return kept if len(kept) <= _MOST_FRAMES else [*kept[: _MOST_FRAMES - 1], kept[-1]]


def _python_frame(path: str, line: int) -> "tuple[str, str]":
    short = short_path(path)
    return short.partition(os.sep)[0], "{}:{}".format(short, line)


def traced(then_stop: bool = False) -> "Traced":
    """Blocks and bytes in use, by domain and stack."""
    traces = _tracemalloc._get_traces()
    if then_stop:
        _tracemalloc.stop()
    totals: "Traced" = {}
    for trace, count in Counter(traces).items():
        domain, size, stack = trace[:3]
        if stack and not is_ours(stack[0][0]) and stack[-1][0] not in _OWN_THREADS:
            # What the allocator spends, so that its rounding is not taken for native memory.
            block = (size + (23 if size > _LARGEST_SMALL_OBJECT else 15)) // 16 * 16
            total = totals.setdefault((domain, tuple(stack)), [0, 0])
            total[0] += count
            total[1] += count * block
    return totals


def growth(before: "Traced", after: "Traced") -> "dict[str, Any]":
    lines: "dict[tuple[str, int], dict[str, Any]]" = {}
    arrays = [0, 0]
    for key in before.keys() | after.keys():
        count, size = (now - then for now, then in zip(after.get(key, (0, 0)), before.get(key, (0, 0))))
        domain, stack = key
        if domain == _NUMPY_DOMAIN:
            arrays = [arrays[0] + count, arrays[1] + size]
        line = lines.setdefault(stack[0], {"count": 0, "size": 0, "heaviest": (size, stack)})
        line.update(count=line["count"] + count, size=line["size"] + size)
        line["heaviest"] = max(line["heaviest"], (size, stack))
    sites = []
    for place, line in sorted(lines.items(), key=lambda item: -item[1]["size"])[:_MOST_SITES]:
        frames = (_python_frame(*frame) for frame in line["heaviest"][1] if not is_ours(frame[0]))
        sites.append({"stack": _condensed(frames), "count": line["count"], "size": line["size"], "place": place})
    return {"sites": sites, "python": sum(line["size"] for line in lines.values()), "arrays": arrays}


def add_source(sites: "list[dict[str, Any]]") -> None:
    import linecache

    for site in sites:
        site["source"] = linecache.getline(*site.pop("place")).strip()[:160]


def _native_frames(record: "Any") -> "list[str] | None":
    """Up to where the interpreter called out. None for Python's own memory, which tracemalloc accounts for."""
    frames: "list[str]" = []
    for function, path, line in record.native_stack_trace():
        if _PYTHONS_ALLOCATOR.match(function):
            return None
        if _PYTHONS_CALL.match(function):
            break
        name = function.replace("(anonymous namespace)::", "").partition("(")[0][:80]
        place = os.path.basename(path) + (":{}".format(line) if line > 0 else "")
        known = [text for text in (name, place) if text and not text.startswith("<unknown")]
        if known and "memray" not in path + function:
            frames.append("{} ({})".format(*known) if len(known) == 2 else known[0])
    return frames


def native(records: "Iterable[Any]") -> "list[dict[str, Any]]":
    sites: "dict[tuple[str, ...], list[int]]" = {}
    # Finding a stack's symbols is slow, and the light records are never shown.
    for record in sorted(records, key=lambda record: -record.size)[: 4 * _MOST_SITES]:
        calls = record.stack_trace()
        if calls and is_ours(calls[0][1]):
            continue
        inner = _native_frames(record)
        if inner is None:
            continue
        outer = _condensed(_python_frame(path, line) for _, path, line in calls if not is_ours(path))
        stack = tuple((inner if len(inner) <= 4 else inner[:2] + inner[-2:]) + outer) or ("unnamed native code",)
        total = sites.setdefault(stack, [0, 0])
        total[0] += record.n_allocations
        total[1] += record.size
    ranked = sorted(sites.items(), key=lambda item: -item[1][1])[:_MOST_SITES]
    return [{"stack": list(stack), "count": count, "size": size} for stack, (count, size) in ranked]
