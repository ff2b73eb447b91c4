"""Copying a Raw part of a message leaks the copy.

Symptom: a router that detaches each payload from its envelope grows by every payload.
Cause: Raw.copy() makes a bytes object for the new Raw, and never releases its own reference to it.
Fix: that reference is released (jcrist/msgspec#709).
"""

import msgspec


class Envelope(msgspec.Struct):
    topic: str
    payload: msgspec.Raw


decoder = msgspec.json.Decoder(Envelope)
message = msgspec.json.encode({"topic": "readings", "payload": list(range(200))})


def step() -> None:
    decoder.decode(message).payload.copy()
