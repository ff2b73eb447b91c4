"""Workloads that misbehave, and what was stored of them."""

import json

from .machine import in_private_mounts
from .user import COMMAND


def stored_probe(user):
    [path] = user.results.glob("evidence/*/runs.json")
    return json.loads(path.read_text())["runs"][0]["probe"]


def cause(user, script, *words):
    user.write("faulty.py", script)
    assert user.measure("faulty.py", *words, status=125)["verdict"] == "untestable"
    return stored_probe(user)["verdict"]["reason"]


def in_container(user, limit, used, *words):
    """With the files that cgroups version 2 shows to a container."""
    script = """
        mount -t tmpfs none /sys/fs/cgroup
        echo "$1" > /sys/fs/cgroup/memory.max
        printf 'anon %s\\nfile 999999999999\\nshmem 0\\n' "$2" > /sys/fs/cgroup/memory.stat
        shift 2
        exec "$@"
    """
    return in_private_mounts(user, script, limit, used, *COMMAND, *words)
