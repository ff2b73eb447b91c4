"""anyio.run keeps its event loop and its result once a worker thread was used.

Symptom: a synchronous wrapper that calls anyio.run for each job grows by a loop and a result each time.
Cause: the root task is cached in a mapping whose weak key is the loop, and the task refers to that loop.
Fix: the cached task is dropped when it is done (agronholm/anyio#1211).
"""

import anyio
import anyio.to_thread


async def read_document() -> bytearray:
    return await anyio.to_thread.run_sync(bytearray, 10000)


def step() -> None:
    anyio.run(read_document)
