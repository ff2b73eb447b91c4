"""An asyncio service whose sessions expire after 15 s, under its own clients on the loopback interface.

With --leak, the set that protects background tasks from collection never lets go of the finished ones.
"""

import asyncio
import hashlib
import json
import secrets
import sys

LEAK = "--leak" in sys.argv
SESSION_SECONDS = 15
sessions: dict[str, dict[str, object]] = {}
background: set[asyncio.Task[str]] = set()


async def audit(line: bytes) -> str:
    await asyncio.sleep(0.05)
    return hashlib.sha256(line).hexdigest()


async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    while line := await reader.readline():
        token = secrets.token_hex(16)
        sessions[token] = json.loads(line)
        asyncio.get_running_loop().call_later(SESSION_SECONDS, sessions.pop, token)
        task = asyncio.create_task(audit(line))
        background.add(task)
        if not LEAK:
            task.add_done_callback(background.discard)
        writer.write(f"{token}\n".encode())
        await writer.drain()
    writer.close()


async def client(port: int, name: str) -> None:
    while True:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for _ in range(50):
            writer.write(json.dumps({"user": name, "profile": secrets.token_hex(500)}).encode() + b"\n")
            await reader.readline()
            await asyncio.sleep(0.02)
        writer.close()
        await writer.wait_closed()


async def main() -> None:
    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        port = server.sockets[0].getsockname()[1]
        await asyncio.gather(*(client(port, f"user-{number}") for number in range(10)))


if __name__ == "__main__":
    asyncio.run(main())
