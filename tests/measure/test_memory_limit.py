"""The limit of a process, from files laid out as the kernel's are."""

import psutil
import pytest

from leakbisect._measure.memory_limit import memory_limit_of
from leakbisect._model.limits import MemoryLimit
from leakbisect._sources.launched import headroom

MIB = 1 << 20
V2, V1 = "cgroup2 cgroup2 rw", "cgroup cgroup rw,memory"


def limit_with(root, membership, filesystem, top, files):
    mount = str(root / "c group").replace(" ", r"\040")
    texts = {
        "proc/7/cgroup": f"1:cpu:/other\n{membership}\n",
        "proc/self/mountinfo": f"1 0 0:1 / / rw - ext4 /dev/a rw\n2 1 0:2 {top} {mount} rw shared:4 - {filesystem}\n",
        **{f"c group/{name}": f"{value}\n" for name, value in files.items()},
    }
    for name, text in texts.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return memory_limit_of(7, root / "proc")


@pytest.mark.parametrize(
    "layout",
    [
        ("0::/a/b/c", V2, "/", {"a/b/c/memory.max": "max", "a/b/memory.max": 99 * MIB, "a/memory.max": 64 * MIB}),
        ("0::/", V2, "/", {"memory.max": 64 * MIB, "other/memory.max": MIB}),
        ("4:memory:/a", V1, "/", {"a/memory.limit_in_bytes": 64 * MIB, "memory.limit_in_bytes": 2**63 - 4096}),
        ("4:memory:/docker/x/job", V1, "/docker/x", {"job/memory.limit_in_bytes": 64 * MIB}),
    ],
    ids=["nested", "own namespace", "version 1", "mounted from below the root"],
)
def test_the_lowest_limit_on_the_way_up_counts(tmp_path, layout):
    assert limit_with(tmp_path, *layout) == MemoryLimit(64 * MIB, "container")


@pytest.mark.parametrize(
    "layout",
    [
        ("0::/a", V2, "/", {"a/memory.max": "max"}),
        ("0::/a", V2, "/", {"a/memory.max": 1 << 60}),
        ("0::/../outside", V2, "/", {"memory.max": 64 * MIB}),
    ],
    ids=["no limit", "more than there is", "another container's"],
)
def test_otherwise_it_is_the_machines(tmp_path, layout):
    assert limit_with(tmp_path, *layout) == MemoryLimit(psutil.virtual_memory().total, "machine")


def test_our_own_is_the_one_that_probes_keep_to():
    assert memory_limit_of().size == memory_limit_of(psutil.Process().pid).size == headroom.memory()[0]
