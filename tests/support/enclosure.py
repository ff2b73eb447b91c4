"""Namespaces with no network but loopback, for Ray, which looks for outside addresses.

Run as a script, this is their first process. It ends when its parent does, and the kernel then ends all the others.
"""

import fcntl
import socket
import struct
import subprocess
import sys

import psutil

_UNSHARE = ("unshare", "--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child")
_ENTER = ("nsenter", "--user", "--preserve-credentials", "--net", "--pid", "--mount")
_SET_FLAGS, _UP = 0x8914, 0x49


class Enclosure:
    def __init__(self):
        self._line, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen([*_UNSHARE, sys.executable, "-P", __file__], stdin=theirs)
        assert self._line.recv(1), "the namespaces could not be made"
        [self._first] = psutil.Process(self._process.pid).children()

    def entrance(self, folder):
        """The words that make a command run inside, in `folder`."""
        return [*_ENTER, f"--target={self._first.pid}", "env", f"--chdir={folder}"]

    def listener(self):
        """A socket on the loopback inside, for a server of this process."""
        self._line.send(b".")
        [descriptor] = socket.recv_fds(self._line, 1, 1)[1]
        return socket.socket(fileno=descriptor)

    def close(self):
        self._line.close()
        self._process.wait()


def _serve(line):
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "Ray must run in a loopback-only network namespace"
    with socket.socket() as handle:
        fcntl.ioctl(handle, _SET_FLAGS, struct.pack("16sH22x", b"lo", _UP))
    line.send(b".")
    while line.recv(1):
        with socket.create_server(("127.0.0.1", 0)) as listener:
            socket.send_fds(line, [b"."], [listener.fileno()])


if __name__ == "__main__":
    _serve(socket.socket(fileno=0))
