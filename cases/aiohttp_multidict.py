"""An aiohttp client and server grow with every request.

Symptom: a long-running aiohttp service grows by about 1.7 kB per request.
Cause: multidict 6.3.0, which holds aiohttp's headers, leaks references in its C extension.
Fix: multidict 6.3.2 removes most of it, and 6.4.0 the rest.
"""

import asyncio

import aiohttp
from aiohttp import web


async def status(request: web.Request) -> web.Response:
    return web.Response(text="ok")


async def start() -> "tuple[aiohttp.ClientSession, str]":
    app = web.Application()
    app.router.add_get("/status", status)
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    return aiohttp.ClientSession(), "http://127.0.0.1:%d/status" % runner.addresses[0][1]


async def fetch() -> None:
    async with session.get(url, headers={"X-Job": "nightly"}) as reply:
        await reply.read()


loop = asyncio.new_event_loop()
asyncio.set_event_loop(loop)
session, url = loop.run_until_complete(start())


def step() -> None:
    loop.run_until_complete(fetch())
