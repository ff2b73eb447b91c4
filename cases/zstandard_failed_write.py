"""A decompressing writer leaks its output buffer whenever the destination fails.

Symptom: a service that decompresses into sockets or files grows with every broken pipe or full disk.
Cause: when the destination's write() raises, zstandard's stream writer returns without freeing its output buffer.
Fix: none yet.
"""

import contextlib
import sys

import zstandard

frame = zstandard.ZstdCompressor().compress(b"a line of the log\n" * 100)
decompressor = zstandard.ZstdDecompressor()


class Client:
    def write(self, data: bytes) -> int:
        if "--connected" not in sys.argv:
            raise BrokenPipeError
        return len(data)


def step() -> None:
    # Old releases ignore the failure, which Python then reports as a SystemError.
    with contextlib.suppress(BrokenPipeError, SystemError), decompressor.stream_writer(Client()) as writer:
        writer.write(frame)
