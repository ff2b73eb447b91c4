"""A tag that is part of a cycle is never freed.

Symptom: a program grows with every tagged value that refers to itself. Decoding such a message leaks too.
Cause: cbor2's CBORTag, now written in Rust, does not show its value to the garbage collector, so the cycle stays.
Fix: none yet.
"""

import cbor2


def step() -> None:
    node = {"payload": bytes(1000)}
    node["root"] = cbor2.CBORTag(4000, node)
    cbor2.dumps(node, value_sharing=True)
