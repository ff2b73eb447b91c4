"""Threads that outlive their run_in_executor jobs are no leak.

Symptom: a report that each job starts a thread, which is still there when the job has ended.
Cause: the loop's default executor is a pool. It keeps its workers for later jobs, and has a maximum size.
Fix: none is needed.
"""

import asyncio
import time


async def step() -> None:
    await asyncio.get_event_loop().run_in_executor(None, time.sleep, 0.01)
