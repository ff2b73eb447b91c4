"""Closing a compressing writer leaks an integer.

Symptom: a job that writes many small compressed files grows slowly.
Cause: zstandard's close() never releases the count of bytes that its last flush returns. Counts up to 256 are shared
objects, so only a larger final block leaks.
Fix: none yet.
"""

import io
import sys

import zstandard

rows = 3 if "--tiny" in sys.argv else 200
table = b"".join(b"%d,%d\n" % (row, row**3) for row in range(rows))
compressor = zstandard.ZstdCompressor()


def step() -> None:
    with compressor.stream_writer(io.BytesIO()) as writer:
        writer.write(table)
