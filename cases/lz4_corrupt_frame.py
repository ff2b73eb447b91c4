"""Decompressing a damaged frame leaks the output buffer.

Symptom: a consumer grows by the uncompressed size of each message that it rejects.
Cause: when the LZ4 library reports an error, lz4.frame.decompress raises without freeing its buffer.
Fix: the error path frees the buffer (python-lz4/python-lz4#255).
"""

import contextlib

import lz4.frame

frame = lz4.frame.compress(b"a line of the log\n" * 200, content_checksum=True)
damaged = frame[:-4] + bytes(4)  # a wrong checksum


def step() -> None:
    with contextlib.suppress(RuntimeError):
        lz4.frame.decompress(damaged)
