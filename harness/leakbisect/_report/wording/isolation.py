"""What the isolation kept from a workload, and what it could not."""

from collections.abc import Callable

SENTENCES: dict[str, Callable[..., str]] = {
    "needs the network": lambda cause: f"{cause}; workloads have no network unless you pass --network",
    "needs to write in place": lambda cause: (
        f"{cause}; the layer that discards its writes may be the cause, so try --in-place"
    ),
    "needs the home folder": lambda cause: (
        f"{cause}; a workload's home folder is empty, so give a full path, or pass yours with --setenv HOME"
    ),
    "wrote outside its folder": lambda cause: (
        f"{cause}; a workload can write only below its own folder and /tmp, unless you pass --in-place"
    ),
    "no namespaces": lambda: (
        "No Linux namespaces here: workloads can reach the network and write outside their folder, and files in "
        "/dev/shm are neither measured nor removed."
    ),
}
