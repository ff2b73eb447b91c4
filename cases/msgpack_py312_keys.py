"""Unpacking maps with ever new keys grows on Python 3.12.

Symptom: a service grows by about 110 bytes per distinct key, whichever msgpack it has.
Cause: msgpack interns map keys, and Python 3.12 makes interned strings immortal.
Fix: Python 3.13.
"""

import itertools

import msgpack

serial = itertools.count()


def step() -> None:
    msgpack.unpackb(msgpack.packb({"device-%d" % next(serial): 1}))
