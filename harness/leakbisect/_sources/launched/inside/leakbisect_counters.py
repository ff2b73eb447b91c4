"""Bytes in use inside this process. Standard library only, Python 3.6 and later."""

import ctypes
import gc
import sys

_MALLINFO_FIELDS = "arena ordblks smblks hblks hblkhd usmblks fsmblks uordblks fordblks keepcost"


class _Heap:
    """glibc's and CPython's own allocation statistics."""

    def __init__(self) -> None:
        # PyDLL keeps the GIL, so no Python thread allocates between the two readings.
        self.libc = ctypes.PyDLL(None)
        wide = hasattr(self.libc, "mallinfo2")
        field_type = ctypes.c_size_t if wide else ctypes.c_uint

        class Mallinfo(ctypes.Structure):
            _fields_ = [(name, field_type) for name in _MALLINFO_FIELDS.split()]

        self.mallinfo = self.libc.mallinfo2 if wide else self.libc.mallinfo
        self.mallinfo.restype = Mallinfo
        self.c_stderr = ctypes.c_void_p.in_dll(self.libc, "stderr")
        self.text = ctypes.create_string_buffer(32768)
        self.libc.fmemopen.restype = ctypes.c_void_p
        self.stream = ctypes.c_void_p(self.libc.fmemopen(self.text, ctypes.c_size_t(32767), b"w"))

    def small_object_bytes(self) -> int:
        # CPython only ever prints this figure, to C's stderr, so that is pointed at a buffer meanwhile.
        self.libc.rewind(self.stream)
        original = self.c_stderr.value
        self.c_stderr.value = self.stream.value
        try:
            sys._debugmallocstats()
        finally:
            self.c_stderr.value = original
        self.libc.fflush(self.stream)
        line = self.text.value.partition(b"# bytes in allocated blocks")[2].partition(b"\n")[0]
        return int(line.partition(b"=")[2].replace(b",", b"") or 0)

    def in_use(self) -> int:
        small = self.small_object_bytes()
        info = self.mallinfo()
        return int(small + info.uordblks + info.hblkhd)


try:
    _heap: "_Heap | None" = _Heap()
except (AttributeError, OSError, ValueError):
    _heap = None


_NEGLIGIBLE = 2048
# Python 3.12 starts with some hundreds of frozen objects. More are the workload's, and must stay frozen.
_FROZEN_BY_PYTHON = 2000
_has_collected = False


def _in_use() -> "int | None":
    # The attribute cache keeps up to 4,096 name strings alive and fills slowly, like a small leak.
    (getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache)()
    return _heap.in_use() if _heap else None


def _empty_free_lists() -> bool:
    """Only a full collection does that. With everything frozen it takes no time."""
    if not hasattr(gc, "freeze") or gc.get_freeze_count() >= _FROZEN_BY_PYTHON:
        return False
    gc.freeze()
    try:
        gc.collect()
    finally:
        gc.unfreeze()
    return True


def live_bytes(full: bool) -> "tuple[int | None, int]":
    """Heap bytes in use, or None where the C library does not tell; and the old garbage that `full` freed."""
    global _has_collected
    # With the collector off, cycles really do pile up, and the user would see that.
    if not gc.isenabled():
        return _in_use(), 0
    quick = None
    # The first collection finds what set-up left behind, which says nothing of the work.
    if _has_collected:
        gc.collect(1)
        is_comparable, quick = _empty_free_lists(), _in_use()
        if is_comparable and not full:
            return quick, 0
    unreachable = gc.collect()
    exact, _has_collected = _in_use(), True
    garbage = quick - exact if unreachable and quick and exact else 0
    return exact, garbage if garbage > _NEGLIGIBLE else 0
