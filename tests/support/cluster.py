"""Real Ray nodes, each with a cache and processes of its own, and without the caller's files."""

import fcntl
import os
import secrets
import socket
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

from .machine import wait_until

ADDRESS, CLIENT_ADDRESS = "127.0.0.1:6379", "ray://127.0.0.1:10001"
VARIABLES = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": secrets.token_hex(),
    "RAY_health_check_initial_delay_ms": "0",
    "RAY_health_check_period_ms": "300",
}
_SET_FLAGS, _UP = 0x8914, 0x49
_OWN_PROCESSES = ("unshare", "--pid", "--mount-proc", "--kill-child")
_HIDE_AND_RUN = 'mount -t tmpfs none "$0" && exec "$@"'


def raise_loopback():
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "Ray must run in a loopback-only network namespace"
    with socket.socket() as handle:
        fcntl.ioctl(handle, _SET_FLAGS, struct.pack("16sH22x", b"lo", _UP))


class Node:
    def __init__(self, hidden, *flags, prefix=()):
        # Short, because Ray makes sockets in it.
        self.folder = Path(tempfile.mkdtemp(prefix="n"))
        self.cache, self._log = self.folder / "cache", self.folder / "log"
        ray = [sys.executable, "-m", "ray.scripts.scripts", "start", "--block", "--disable-usage-stats"]
        own = [
            "--node-ip-address=127.0.0.1",
            "--num-cpus=1",
            f"--memory={8 << 30}",
            f"--object-store-memory={80 << 20}",
        ]
        variables = {"PATH": os.environ["PATH"], "LEAKBISECT_CACHE_DIR": str(self.cache), "PYTHONUNBUFFERED": "1"}
        with open(self._log, "w") as log:
            self._process = subprocess.Popen(
                [*_OWN_PROCESSES, "sh", "-c", _HIDE_AND_RUN, hidden, *prefix, *ray, *own, *flags],
                env={**variables, **VARIABLES, "HOME": str(self.folder), "RAY_TMPDIR": tempfile.gettempdir()},
                cwd=self.folder,
                stdout=log,
                stderr=log,
            )

    def ready(self):
        wait_until(lambda: "Ray runtime started" in self._log.read_text() or self._process.poll() is not None)
        assert self._process.poll() is None, self._log.read_text()
        return self

    def kill(self):
        """Every process of the node ends at once, as when a machine loses power."""
        self._process.kill()
        self._process.wait()

    def probes(self):
        return {path.stem for path in self.cache.glob("evidence/*.json")}

    def errands(self):
        """One name for each task under way."""
        return {path.name for path in self.cache.glob("parcels/*")}


def head(hidden):
    return Node(hidden, "--head", "--port=6379", "--ray-client-server-port=10001", "--include-dashboard=false").ready()


def worker(hidden, prefix=()):
    return Node(hidden, f"--address={ADDRESS}", prefix=prefix)
