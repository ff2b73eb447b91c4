"""A CapacityLimiter keeps every task that was cancelled while it waited.

Symptom: a busy server whose requests time out in the queue for a limiter keeps growing.
Cause: a waiting task is recorded as a pending borrower, and only being woken removes the record.
Fix: cancellation removes it too (python-trio/trio#576).
"""

from typing import Callable

import trio


async def request(limiter: trio.CapacityLimiter) -> None:
    async with limiter:
        pass


async def serve(tick: Callable[[], None]) -> None:
    limiter = trio.CapacityLimiter(1)
    async with limiter:
        while True:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(request, limiter)
                await trio.sleep(0)  # the request joins the queue
                await trio.sleep(0)
                nursery.cancel_scope.cancel()
            tick()


def run(tick: Callable[[], None]) -> None:
    trio.run(serve, tick)
