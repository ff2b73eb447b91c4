"""dask's threaded scheduler seems to leak numpy arrays. glibc is keeping what they left.

Symptom: after a computation has ended and its arrays are gone, the process is hundreds of megabytes larger
(https://github.com/dask/dask/issues/3530).
Cause: each thread allocates from an arena of its own, and a small block that is still in use keeps the free memory
below it from going back to the system.
Fix: MALLOC_MMAP_THRESHOLD_=16384 gives each array a mapping of its own.

A step cuts one array into shards in many tasks, and joins them again.
"""

import dask.array as da


def step() -> None:
    rows = da.ones((2400, 2400), chunks=(60, 2400))
    rows.rechunk((2400, 200), threshold=10**6).sum().compute(scheduler="threads", num_workers=16)
