"""asyncio.wait keeps every task that has waited on a future that is still pending.

Symptom: a service that races each request against its shutdown signal keeps all the finished requests.
Cause: wait records its caller in the await graph of each future, and removes it only from those that complete.
Fix: it is removed from all of them when wait returns (python/cpython#152585).
"""

import asyncio
from typing import Callable


async def handle_request(closing: "asyncio.Future[None]") -> None:
    reply = asyncio.ensure_future(asyncio.sleep(0))
    await asyncio.wait([reply, closing], return_when=asyncio.FIRST_COMPLETED)


async def run(tick: Callable[[], None]) -> None:
    closing = asyncio.get_event_loop().create_future()
    while True:
        await asyncio.ensure_future(handle_request(closing))
        tick()
