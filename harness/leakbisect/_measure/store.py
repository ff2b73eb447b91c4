"""The cache of probes. A probe is kept under a key of everything that could change its outcome."""

import functools
import hashlib
import platform
from pathlib import Path

from .. import _cache, _records
from .._environments.builder import CHEAP_TO_RETRY
from .._model.contents import Contents
from .._model.probe import Probe
from .._model.stored.probes import StoredProbe
from .._sources.launched import sandbox
from .job import Job

_METHOD_FOLDERS = ("_model", "_sources", "_verdict", "_measure")


@functools.cache
def _method() -> str:
    """A digest of the code that measures and judges, so that changing it retires what it found."""
    package = Path(__file__).parents[1]
    sources = sorted(path for folder in _METHOD_FOLDERS for path in (package / folder).rglob("*.py"))
    return hashlib.sha256(b"\0".join(path.read_bytes() for path in sources)).hexdigest()


def own_facts(job: Job) -> list[object]:
    """What can change a job's outcome, apart from its environment and the machine."""
    workload = [job.workload.fingerprint, job.workload.form, job.workload.arguments]
    return [_method(), *workload, job.limits, sorted(job.variables), job.depth, job.repeat]


def key_of(job: Job, contents: Contents) -> str:
    return _cache.digest(
        [
            own_facts(job),
            [contents.python_build, contents.packages, sandbox.inherited_variables()],
            [platform.platform(), sandbox.switched_off("namespaces"), sandbox.switched_off("proc")],
        ]
    )


def is_reusable(job: Job, probe: Probe) -> bool:
    """By a later command."""
    return not (
        probe.contents is None
        or probe.contents.can_change
        or "PYTHONPATH" in dict(job.variables)
        or (probe.verdict.kind == "untestable" and probe.seconds < CHEAP_TO_RETRY)
    )


def path_of(key: str) -> Path:
    return _cache.root() / "evidence" / f"{key}.json"


def write_probe(path: Path, probe: Probe) -> None:
    _records.write(path, StoredProbe.of(probe))


def read_probe(path: Path) -> Probe | None:
    stored = _records.read(path, StoredProbe)
    return stored.load() if stored else None
