"""What the isolation kept from a workload, and what it could not."""

from collections.abc import Callable

_DOCKER_OPTIONS = " ".join(f"--security-opt {name}=unconfined" for name in ("seccomp", "apparmor", "systempaths"))


def _without_namespaces(refuses: bool, cure: str | None) -> str:
    where = "to /tmp" if refuses else "outside their folder"
    if cure == "container":
        step = f"start the container with `{_DOCKER_OPTIONS}`"
    else:
        step = f"run `sudo sysctl {cure}`" if cure else "allow user namespaces, so that `unshare -rm true` works"
    return (
        f"No Linux namespaces here: workloads can reach the network and write {where}, and files in /dev/shm are "
        f"neither measured nor removed. For full isolation, {step}."
    )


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
    "not in the copy": lambda cause: (
        f"{cause}; the workload runs in a copy of its folder, so give a full path, or pass --in-place"
    ),
    "tmp is written to": lambda: "/tmp takes no throw-away layer here, so what workloads write there stays.",
    "runs in a copy": lambda lacks_home: (
        "Workloads run in a copy of their folder"
        + (", with an empty home folder" if lacks_home else "")
        + ", since this machine cannot copy only what is written. What they reach by a full path or a link is the "
        "real file."
    ),
    "no namespaces, by a setting": _without_namespaces,
    "no namespaces": lambda: (
        "No Linux namespaces here: workloads can reach the network and write outside their folder, and files in "
        "/dev/shm are neither measured nor removed."
    ),
}
