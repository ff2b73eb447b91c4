"""Every connection of redis.asyncio is kept when hiredis is installed.

Symptom: a service that opens and closes an async client for each job grows quickly.
Cause: the parser hands one of its bound methods to a hiredis reader, and the collector cannot see that cycle.
Fix: the method is a class method, so the reader no longer refers to the parser (redis/redis-py#2694).
"""

import asyncio
from typing import Callable

from redis.asyncio import Redis


async def answer_ping(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    """Stand in for a Redis server."""
    async for line in reader:
        if line == b"PING\r\n":
            writer.write(b"+PONG\r\n")
    writer.close()


async def run(tick: Callable[[], None]) -> None:
    server = await asyncio.start_server(answer_ping, "127.0.0.1", 0)
    host, port = server.sockets[0].getsockname()
    while True:
        client = Redis(host=host, port=port)
        await client.ping()
        await client.connection_pool.disconnect()
        tick()
