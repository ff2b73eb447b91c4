"""A stream reader that is closed before the end leaks a chunk of its input.

Symptom: a job that reads only the head of each compressed file grows with every file.
Cause: zstandard's reader holds the chunk that it last read from the source, and does not release it when destroyed.
Fix: the destructor releases the chunk (indygreg/python-zstandard#116).
"""

import io

import zstandard

table = b"".join(b"%d,%d\n" % (row, row**3) for row in range(20_000))
archive = zstandard.ZstdCompressor().compress(table)
decompressor = zstandard.ZstdDecompressor()


def step() -> None:
    with decompressor.stream_reader(io.BytesIO(archive)) as reader:
        reader.read(100)
