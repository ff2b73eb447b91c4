"""Bytes in use inside this process. Standard library only, Python 3.6 and later."""

import gc
import sys

import leakbisect_allocators
import leakbisect_journal

try:
    _counter: "leakbisect_allocators.Counter | None" = leakbisect_allocators.proven_counter()
except leakbisect_allocators.Blind as missed:
    leakbisect_journal.append(leakbisect_journal.BLIND, str(missed).encode())
    _counter = None

_NEGLIGIBLE = 2048
# Python 3.12 starts with some hundreds of frozen objects. More are the workload's, and must stay frozen.
FROZEN_BY_PYTHON = 2000
_has_collected = False


def in_use() -> "int | None":
    # The attribute cache keeps up to 4,096 name strings alive and fills slowly, like a small leak.
    (getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache)()
    return _counter() if _counter else None


def _empty_free_lists() -> bool:
    """Only a full collection does that. With everything frozen it takes no time."""
    if not hasattr(gc, "freeze") or gc.get_freeze_count() >= FROZEN_BY_PYTHON:
        return False
    gc.freeze()
    try:
        gc.collect()
    finally:
        gc.unfreeze()
    return True


def live_bytes(full: bool) -> "tuple[int | None, int]":
    """Heap bytes in use, or None where the allocators do not tell; and the old garbage that `full` freed."""
    global _has_collected
    # With the collector off, cycles really do pile up, and the user would see that.
    if not gc.isenabled():
        return in_use(), 0
    quick = None
    # The first collection finds what set-up left behind, which says nothing of the work.
    if _has_collected:
        gc.collect(1)
        is_comparable, quick = _empty_free_lists(), in_use()
        if is_comparable and not full:
            return quick, 0
    unreachable = gc.collect()
    exact, _has_collected = in_use(), True
    garbage = quick - exact if unreachable and quick and exact else 0
    return exact, garbage if garbage > _NEGLIGIBLE else 0
