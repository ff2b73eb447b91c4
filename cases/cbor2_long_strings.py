"""Decoding a long text string leaks its beginning.

Symptom: a reader of CBOR grows with every string of more than 64 KiB.
Cause: cbor2's C decoder joins such a string chunk by chunk, and never releases the partial results.
Fix: each partial string is released once it has been extended (agronholm/cbor2#290).
"""

import cbor2

message = cbor2.dumps("a line of the transcript\n" * 3000)


def step() -> None:
    cbor2.loads(message)
