"""Real Ray nodes, each with a cache and processes of its own, and without the caller's files."""

import os
import secrets
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil

from .machine import wait_until

ADDRESS, CLIENT_ADDRESS = "127.0.0.1:6379", "ray://127.0.0.1:10001"
_VARIABLES = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_enable_metrics_collection": "0",
    "OPENBLAS_NUM_THREADS": "1",
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": secrets.token_hex(),
    "RAY_health_check_initial_delay_ms": "0",
    "RAY_health_check_period_ms": "300",
}
_OWN_PROCESSES = ("unshare", "--pid", "--mount-proc", "--kill-child")
_HIDE_AND_RUN = 'mount -t tmpfs none "$0" && exec "$@"'


class Node:
    def __init__(self, cluster, *flags, prefix=()):
        self.folder = Path(tempfile.mkdtemp(prefix="n", dir=cluster.scratch))
        self.cache, self._log = self.folder / "cache", self.folder / "log"
        ray = [sys.executable, "-m", "ray.scripts.scripts", "start", "--block", "--disable-usage-stats"]
        own = [
            "--node-ip-address=127.0.0.1",
            "--num-cpus=1",
            "--include-log-monitor=false",
            f"--memory={8 << 30}",
            f"--object-store-memory={80 << 20}",
        ]
        variables = {"PATH": os.environ["PATH"], "LEAKBISECT_CACHE_DIR": str(self.cache), "PYTHONUNBUFFERED": "1"}
        apart = [*cluster.enclosure.entrance(self.folder), *_OWN_PROCESSES, "sh", "-c", _HIDE_AND_RUN, cluster.hidden]
        with open(self._log, "w") as log:
            self._process = subprocess.Popen(
                [*apart, *prefix, *ray, *own, *flags],
                env={**variables, **cluster.variables, "HOME": str(self.folder)},
                stdout=log,
                stderr=log,
            )

    def ready(self):
        wait_until(lambda: "Ray runtime started" in self._log.read_text() or self._process.poll() is not None)
        assert self._process.poll() is None, self._log.read_text()
        return self

    def kill(self):
        """Every process of the node ends at once, as when a machine loses power."""
        if self._process.poll() is None:
            [unshare] = psutil.Process(self._process.pid).children()
            unshare.kill()
        self._process.wait()

    def probes(self):
        return {path.stem for path in self.cache.glob("evidence/*.json")}

    def errands(self):
        """One name for each task under way."""
        return {path.name for path in self.cache.glob("parcels/*")}


class Cluster:
    def __init__(self, enclosure, scratch, hidden):
        """`scratch` must have a short path, because Ray makes sockets in it. No node can see into `hidden`."""
        self.enclosure, self.scratch, self.hidden = enclosure, scratch, hidden
        self.variables = {**_VARIABLES, "RAY_TMPDIR": str(scratch)}

    def head(self):
        return Node(self, "--head", "--port=6379", "--ray-client-server-port=10001", "--include-dashboard=false")

    def worker(self, prefix=()):
        return Node(self, f"--address={ADDRESS}", prefix=prefix)
