"""uvicorn keeps the socket of every connection that sends nothing.

Symptom: behind a load balancer's TCP health check, sockets pile up in CLOSE_WAIT and the server grows.
Cause: the connection handler does not close the transport when the client leaves without sending data.
Fix: the handler passes the empty read on to the protocol, which closes the connection (Kludex/uvicorn#1332).
"""

import multiprocessing
import socket
import time
from typing import Any

import uvicorn


async def app(scope: Any, receive: Any, send: Any) -> None:
    await send({"type": "http.response.start", "status": 204})
    await send({"type": "http.response.body"})


listener = socket.socket()
listener.bind(("127.0.0.1", 0))
listener.listen()
server = uvicorn.Server(uvicorn.Config(app, lifespan="off", log_level="warning"))
multiprocessing.get_context("fork").Process(target=server.run, args=([listener],), name="server", daemon=True).start()


def step() -> None:
    socket.create_connection(listener.getsockname()).close()
    time.sleep(0.01)
