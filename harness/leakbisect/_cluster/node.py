"""What runs on a node, as the body of a Ray task."""

import functools
import hashlib
import os
import platform
import threading
from dataclasses import dataclass, field, replace
from pathlib import Path

import ray

from .._errors import LeakbisectError
from .._evidence.probe import Probe
from .._jobs import machine
from .._jobs.lab import Job, Lab
from .._releases.settings import IndexSettings, local_path
from .parcel import Parcel, unpacked


@dataclass(frozen=True)
class Traits:
    """What nodes must share for their probes to be compared."""

    architecture: str
    c_library: str
    code: str = field(repr=False)

    def __str__(self) -> str:
        return ", ".join(filter(None, (self.architecture, self.c_library)))


@dataclass(frozen=True)
class Errand:
    job: Job
    settings: IndexSettings
    fresh: bool
    traits: Traits


@dataclass
class Reply:
    """Also takes the lab's progress. With neither a probe nor an error, the node does not suit."""

    node: str
    probe: Probe | None = None
    reused: bool = False
    error: LeakbisectError | None = None
    notes: list[str] = field(default_factory=list)

    def doing(self, job: Job, activity: str | None) -> None: ...

    def measured(self, job: Job, probe: Probe, reused: bool) -> None:
        self.probe, self.reused = probe, reused

    def note(self, text: str) -> None:
        self.notes.append(text)


@functools.cache
def traits() -> Traits:
    sources = sorted(path for path in Path(__file__).parents[1].rglob("*.py") if "_bundled" not in path.parts)
    code = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
    return Traits(f"{platform.system()} {platform.machine()}", " ".join(platform.libc_ver()).strip(), code)


def describe() -> Traits:
    return traits()


def _usable_here(settings: IndexSettings, reply: Reply) -> IndexSettings:
    missing = [address for address in settings.find_links if (path := local_path(address)) and not path.exists()]
    for address in missing:
        reply.note(f"A node has no find-links folder {local_path(address)}, and installs without it.")
    return replace(
        settings,
        find_links=tuple(address for address in settings.find_links if address not in missing),
        certificate=settings.certificate if os.path.exists(settings.certificate or "") else None,
    )


def measure(errand: Errand, parcel: Parcel) -> Reply:
    """Ray cancels a task by interrupting it, which ends the probe as Ctrl-C does."""
    reply, job = Reply(ray.get_runtime_context().get_node_id()), errand.job
    if traits() != errand.traits:
        return reply
    try:
        machine.check_system(job.workload.name, job.system)
        lab = Lab(reply, errand.fresh, _usable_here(errand.settings, reply))
        with unpacked(job.workload, parcel) as workload:
            lab.measure(replace(job, workload=workload), threading.Event())
    except LeakbisectError as error:
        reply.error = error
    return reply
