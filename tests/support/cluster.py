"""Real Ray nodes, each with a cache and processes of its own, and without the caller's files."""

import json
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
_HEAD_ID = "f" * 51 + "00000"  # the one that the fake provider expects
_PROVIDER_FLAGS = ("use_node_id_as_ip", "disable_node_updaters", "disable_launch_config_check", "launch_multiple")
_COMMAND_LISTS = (
    "cluster_synced_files",
    "initialization_commands",
    "setup_commands",
    "head_setup_commands",
    "worker_setup_commands",
    "head_start_ray_commands",
    "worker_start_ray_commands",
)
_OWN_PROCESSES = ("unshare", "--pid", "--mount-proc", "--kill-child")
_HIDE_AND_RUN = 'mount -t tmpfs none "$0" && exec "$@"'


class Node:
    def __init__(self, cluster, *flags, prefix=(), variables=None):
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
        basics = {"PATH": os.environ["PATH"], "LEAKBISECT_CACHE_DIR": str(self.cache), "PYTHONUNBUFFERED": "1"}
        apart = [*cluster.enclosure.entrance(self.folder), *_OWN_PROCESSES, "sh", "-c", _HIDE_AND_RUN, cluster.hidden]
        with open(self._log, "w") as log:
            self._process = subprocess.Popen(
                [*apart, *prefix, *ray, *own, *flags],
                env={**basics, **cluster.variables, **(variables or {}), "HOME": str(self.folder)},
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

    def nodes_started(self):
        """By its autoscaler, and still there."""
        started = {process.pid for process in psutil.Process(self._process.pid).children(recursive=True)}
        return sum(p.pid in started and p.info["name"] == "raylet" for p in psutil.process_iter(["name"])) - 1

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

    def head(self, *flags, variables=None):
        ports = ("--port=6379", "--ray-client-server-port=10001")
        return Node(self, "--head", *ports, "--include-dashboard=false", *flags, variables=variables)

    def autoscaling_head(self, workers, *, version=2, idle_minutes=10):
        """One without CPUs, whose real autoscaler starts up to that many workers of each kind, on this machine.

        It is what ray.cluster_utils.AutoscalingCluster starts. That class, and the provider under its own name, need a
        file which Ray's wheel lacks.
        """
        types = {
            f"worker{number}": {"resources": {**resources, "object_store_memory": 80 << 20}, "max_workers": count}
            for number, (resources, count) in enumerate(workers)
        }
        types["ray.head.default"] = {"resources": {"CPU": 0}, "max_workers": 0}
        provider = {
            "type": "external",
            "module": "ray.autoscaler._private.fake_multi_node.node_provider.FakeMultiNodeProvider",
            "head_node_id": _HEAD_ID,
            **dict.fromkeys(_PROVIDER_FLAGS, True),
        }
        config = {
            "cluster_name": "test",
            "max_workers": sum(count for _, count in workers),
            "provider": provider,
            "available_node_types": {name: {**kind, "node_config": {}} for name, kind in types.items()},
            "head_node_type": "ray.head.default",
            "idle_timeout_minutes": idle_minutes,
            "upscaling_speed": 1,
            **{key: {} for key in ("auth", "docker", "file_mounts")},
            **{key: [] for key in _COMMAND_LISTS},
        }
        path = Path(self.scratch, "autoscaler.json")
        path.write_text(json.dumps(config))
        variables = {"RAY_FAKE_CLUSTER": "1", "AUTOSCALER_UPDATE_INTERVAL_S": "1"}
        variables["RAY_enable_autoscaler_v2"] = str(int(version == 2))
        if version == 2:
            variables |= {"RAY_CLOUD_INSTANCE_ID": _HEAD_ID, "RAY_OVERRIDE_NODE_ID_FOR_TESTING": _HEAD_ID}
            variables["RAY_NODE_TYPE_NAME"] = "ray.head.default"
        return self.head("--num-cpus=0", f"--autoscaling-config={path}", variables=variables)

    def worker(self, prefix=()):
        return Node(self, f"--address={ADDRESS}", prefix=prefix)
