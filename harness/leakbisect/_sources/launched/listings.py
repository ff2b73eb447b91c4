"""Answers getdents(2) for a folder of the mirror, most of whose entries exist only in the real one.

The descriptor's position says how far its listing has come. We cannot move another process's position, so each answer
replaces the descriptor with one that stands at the next name. Used by the supervisor; standard library only.
"""

import errno
import os
import stat
import struct

from .mirror import Mirror
from .seccomp import HeldCall

_HEAD = struct.Struct("=QqH")


def _record(name: str, inode: int, mode: int, following: int, is_old_form: bool) -> bytes:
    text, kind = os.fsencode(name), bytes([stat.S_IFMT(mode) >> 12])
    length = (_HEAD.size + len(text) + 2 + 7) & ~7
    padded = text.ljust(length - _HEAD.size - 1, b"\0")
    return _HEAD.pack(inode, following, length) + (padded + kind if is_old_form else kind + padded)


class Listings:
    def __init__(self, mirror: Mirror) -> None:
        self._mirror = mirror
        self._undelivered: dict[tuple[int, int], int] = {}
        """Before Linux 5.19 a signal can take a call away after its descriptor has moved on. It then comes again."""

    def answer(self, held: HeldCall, folder: str, is_old_form: bool) -> None:
        descriptor, address, room = held.values[0] & 0xFFFFFFFF, held.values[1], held.values[2] & 0xFFFFFFFF
        with open(f"/proc/{held.pid}/fdinfo/{descriptor}", "rb") as facts:
            _, position, _, flags, *_ = facts.read().split()
        start = end = self._undelivered.pop((held.pid, descriptor), int(position))
        records = bytearray()
        for following, name, inode, mode in self._mirror.entries(folder, start):
            if len(records) + len(record := _record(name, inode, mode, following, is_old_form)) > room:
                if not records:
                    raise OSError(errno.EINVAL, "")
                break
            records += record
            end = following
        if records:
            held.write(address, bytes(records))
            advanced = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
            try:
                os.lseek(advanced, end, os.SEEK_SET)
                held.replace_descriptor(descriptor, advanced, int(flags, 8) & os.O_CLOEXEC)
            finally:
                os.close(advanced)
        if not held.returns(len(records)):
            self._undelivered[held.pid, descriptor] = start
