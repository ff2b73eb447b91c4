"""Every object that is hashed with hash_from_buffer stays alive.

Symptom: a job that hashes blocks of data grows by all that it has hashed.
Cause: mmh3 takes a buffer view of the argument and never releases it.
Fix: the view is released after hashing (hajimes/mmh3#75).
"""

import mmh3


def step() -> None:
    block = bytearray(1024)
    mmh3.hash_from_buffer(block)
