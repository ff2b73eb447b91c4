"""An exception raised in `default` leaks its traceback.

Symptom: every value that `default` turns down stays in memory, with the frame that refused it.
Cause: orjson chains that exception to its own error, and never releases the traceback.
Fix: the traceback is released.
"""

import contextlib

import orjson


def refuse(value: object) -> None:
    raise TypeError("cannot serialise %s" % type(value).__name__)


def step() -> None:
    with contextlib.suppress(orjson.JSONEncodeError):
        orjson.dumps({"attachment": bytearray(1000)}, default=refuse)
