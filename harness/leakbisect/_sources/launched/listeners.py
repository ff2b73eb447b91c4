"""Where a tree of processes listens, and who has connected, from the kernel's tables for its own network."""

import contextlib
import ipaddress
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from .tree import Tree

_ESTABLISHED, _LISTENING, _ACCEPTS_CONNECTIONS = "01", "0A", "00010000"


class Listeners(NamedTuple):
    addresses: list[str]
    """Its ports, or else its Unix sockets. Beside a port, such a socket is only for control."""
    is_connected: bool
    closed: set[str]
    """The peers of connections that have ended. The kernel remembers each for a minute."""


def _rows(pid: int, table: str) -> Iterator[list[str]]:
    with contextlib.suppress(OSError):
        lines = Path(f"/proc/{pid}/net/{table}").read_text(errors="replace").splitlines()
        yield from (line.split(None, 7 if table == "unix" else -1) for line in lines[1:])


def _address(text: str) -> str:
    """As a client would write it."""
    digits, port = text.split(":")
    words = [int(digits[start : start + 8], 16) for start in range(0, len(digits), 8)]
    host = ipaddress.ip_address(struct.pack(f"={len(words)}I", *words))
    name = "localhost" if host.is_unspecified else f"[{host}]" if host.version == 6 else host
    return f"{name}:{int(port, 16)}"


def listeners(tree: Tree, scratch: Path) -> Listeners:
    """Unix sockets in the workload's temporary folder, or without a path, serve only its own processes."""
    inodes = tree.socket_inodes()
    if not (inodes and tree.pids):
        return Listeners([], False, set())
    pid = tree.pids[0]
    tcp = [*_rows(pid, "tcp"), *_rows(pid, "tcp6")]
    bound = [row[1] for row in tcp if row[3] == _LISTENING and row[9] in inodes]
    ports = {address[-4:] for address in bound}
    connections = [row for row in tcp if row[3] != _LISTENING and ports & {row[1][-4:], row[2][-4:]}]
    named = [row for row in _rows(pid, "unix") if len(row) > 7 and row[6] in inodes]
    named = [row for row in named if not row[7].startswith(("@", f"{scratch}/t/"))]
    paths = [Path(row[7]).name for row in named if row[3] == _ACCEPTS_CONNECTIONS]
    return Listeners(
        sorted(set(map(_address, bound))) or paths,
        any(row[3] == _ESTABLISHED for row in connections) if bound else len(named) > len(paths),
        {row[1] + row[2] for row in connections},
    )
