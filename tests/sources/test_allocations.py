"""Reading large allocations from outside, on this very process."""

import ctypes
import mmap
import os
import platform

import pytest

from leakbisect._sources.launched.allocations import LargeAllocations

MIB = 1 << 20


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="it reads glibc's headers")
def test_only_writes_to_a_heap_allocation_count_against_it():
    libc = ctypes.CDLL(None)
    libc.calloc.restype = ctypes.c_void_p
    array, pool = libc.calloc(256, MIB), mmap.mmap(-1, 256 * MIB, flags=mmap.MAP_PRIVATE)
    allocations = LargeAllocations(os.getpid())
    before = allocations.untouched(256 * MIB)
    assert before >= 250 * MIB
    pool.write(b"x" * 32 * MIB)
    assert allocations.untouched(256 * MIB) == pytest.approx(before, abs=4 * MIB)
    ctypes.memset(array, 1, 32 * MIB)
    assert allocations.untouched(256 * MIB) == pytest.approx(before - 32 * MIB, abs=4 * MIB)
    libc.free(ctypes.c_void_p(array))
    assert allocations.untouched(0) == pytest.approx(before - 256 * MIB, abs=4 * MIB)
