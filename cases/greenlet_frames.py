"""Every greenlet that runs leaves its frame stack behind.

Symptom: gevent servers and SQLAlchemy's asyncio layer grow quickly after a move to a newer Python.
Cause: the interpreter allocates a chunk for the frames of each new greenlet, and nothing frees it.
Fix: a greenlet frees its chunks when it finishes (python-greenlet/greenlet#329).
"""

import greenlet


def handle_request() -> str:
    return "done"


def step() -> None:
    greenlet.greenlet(handle_request).switch()
