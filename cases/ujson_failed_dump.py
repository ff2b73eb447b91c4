"""A large dump that fails leaks its output buffer.

Symptom: each long document with a value that cannot be encoded costs what had been written of it.
Cause: once the output outgrows the stack, ujson moves it to the heap, and an error leaves without freeing it.
Fix: the error paths free the buffer.
"""

import contextlib

import ujson

record = ["a line of the log " * 4000, object()]


def step() -> None:
    with contextlib.suppress(TypeError, OverflowError):
        ujson.dumps(record)
