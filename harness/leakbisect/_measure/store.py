"""The cache of probes, and when one may be reused.

A probe is kept under a key of everything that is known beforehand to affect it. The files that it read are known only
afterwards, so their states are stored with it and checked on reuse. A failure that may be transient is not reused.
"""

import functools
import hashlib
import os
import platform
import re
import signal
import stat
import time
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self
from urllib.parse import quote, unquote

from .. import _cache
from .._envs.build.builder import CHEAP_TO_RETRY
from .._model.evidence import is_results_folder
from .._model.probe import Contents, Probe, SweptTest
from .._model.records import read_cached, write_cached
from .._model.remark import Remark
from .._sandbox.journal import Journal
from .._sandbox.launch import machine_variables, real_home
from .._workload.inputs import file_fingerprint
from .job import Job
from .launching import variables_for

# The method is the code that can change a probe.
_METHOD_FOLDERS = ("_agent", "_model", "_verdict", "_sandbox", "_sampling", "_measure")
# These only word a probe, or describe what is concluded from it.
_MODEL_PARTS_OUTSIDE_THE_METHOD = frozenset(
    ("audit", "evidence", "explanation", "findings", "report", "sentences", "suite", "upgrade")
)


_MISSING, _NO_FILE = "missing", "no file"
# Past this many, as in a data set, files are compared by size and time, or each reuse would read them all.
_MAX_HASHED_FILES = 300
_SYSTEM_FOLDERS = ("/etc/", "/usr/", "/lib/", "/lib64/", "/bin/", "/sbin/", "/run/")

_STALLS = ("timed out", "hangs")
_SENT_FROM_OUTSIDE = (signal.SIGKILL, signal.SIGTERM, signal.SIGHUP, signal.SIGINT, signal.SIGXCPU)
# The exit statuses of those, as a parent process or a shell reports them.
_KILLED = {status for number in _SENT_FROM_OUTSIDE for status in (-number, 128 + number)}
# Errors by which a workload reports a timeout, or the death of a process that it started.
_SIGNS_OF_A_KILL = re.compile(
    r"time[ d-]*out|deadline|killed|SIG(KILL|TERM)|(code|status|signal|Exit):? (-9|-15|9|15|137|143)\b|\bdied\b"
    r"|terminated|exited unexpectedly|BrokenProcessPool|WorkerCrashed|EOFError|BrokenPipe|ConnectionReset"
    r"|MemoryError|Cannot allocate memory|KeyboardInterrupt",
    re.IGNORECASE,
)


@functools.cache
def method_digest(package: Path = Path(__file__).parents[1]) -> str:
    """A digest of the code that measures and judges, so that a change to it invalidates the cache."""
    sources = sorted(path for folder in _METHOD_FOLDERS for path in (package / folder).rglob("*.py"))
    excluded = {package / "_model" / name for name in _MODEL_PARTS_OUTSIDE_THE_METHOD}
    method = (path for path in sources if excluded.isdisjoint([path.with_suffix(""), path.parent]))
    return hashlib.sha256(b"\0".join(path.read_bytes() for path in method)).hexdigest()


def key_parts(job: Job) -> list[object]:
    """The part of a cache key that comes from the job and our own code, without the environment and the machine."""
    workload = [job.workload.fingerprint, job.workload.form, job.workload.arguments, job.inherited]
    return [method_digest(), *workload, job.limits, sorted(job.variables), job.depth, job.repeat]


def key_of(job: Job, contents: Contents) -> str:
    """The cache key. It is published with the probe and covers private values, so the digest is keyed."""
    return _cache.keyed_digest(
        [
            key_parts(job),
            [contents.python_build, contents.packages, machine_variables(), variables_for(job)],
            real_home() if job.limits.is_program else None,
            platform.platform(),
        ]
    )


def is_reusable(probe: Probe) -> bool:
    """Whether a later command may use the probe in place of measuring again, if it comes to the same packages."""
    return not (
        probe.contents is None
        or (probe.contents.can_change and _has_unknown_code(probe.contents, probe.inputs or ()))
        or (probe.kind == "untestable" and probe.wall_seconds < CHEAP_TO_RETRY)
        or probe.inputs is None
        or not are_unchanged(probe.inputs)
    )


def _has_unknown_code(contents: Contents, inputs: Collection[str]) -> bool:
    """Whether a local package could have changed unnoticed.

    Its hash covers what was installed, and the inputs cover the modules of an editable install. But such an install
    may compile its extensions as they are imported, from sources that Python never opens.
    """
    outside = (path for path in inputs if not path.startswith(f"{_cache.root()}/"))
    is_compiled = any(path.endswith(".so") and os.path.exists(path) for path in outside)
    return is_compiled or not all(each.hash for each in contents.packages if each.source in ("local", "url"))


def may_be_transient(failure: Remark | None) -> bool:
    """Whether a failure, such as a timeout or a kill, may be the machine's fault and not the release's."""
    if failure is None:
        return False
    if failure.kind in _STALLS or failure.facts.get("status") in _KILLED or _SIGNS_OF_A_KILL.search(failure.error):
        return True
    return may_be_transient(failure.cause)


def path_of(key: str) -> Path:
    return _cache.root() / "evidence" / f"{key}.json"


@dataclass(frozen=True)
class CachedProbe:
    """A probe with the local paths of its inputs, which evidence in a results folder must not hold."""

    probe: Probe
    inputs: dict[str, str] | None
    """Its paths are quoted, since JSON cannot hold every file's name."""
    swept: tuple[SweptTest, ...] = ()

    @classmethod
    def of(cls, probe: Probe) -> Self:
        return cls(probe, _with_paths(probe.inputs, quote), probe.swept)

    def load(self) -> Probe:
        return replace(self.probe, inputs=_with_paths(self.inputs, unquote), swept=self.swept)


def _with_paths(inputs: Mapping[str, str] | None, convert: Callable[..., str]) -> dict[str, str] | None:
    return None if inputs is None else {convert(path, errors="surrogateescape"): s for path, s in inputs.items()}


def write_probe(path: Path, probe: Probe) -> None:
    write_cached(path, CachedProbe.of(probe))


def read_probe(path: Path) -> Probe | None:
    cached = read_cached(path, CachedProbe)
    return cached.load() if cached else None


# The files that a run read


def _listing_digest(folder: str) -> str:
    """A digest of a folder's names, without those that we and Python leave there."""
    with os.scandir(folder) as entries:
        kept = (e for e in entries if e.name != "__pycache__" and not (e.is_dir() and is_results_folder(Path(e))))
        return _cache.digest(sorted(entry.name for entry in kept))


def _state(path: str, by_content: bool) -> str:
    """A file's fingerprint. A path that ends in a slash stands for the folder's list of names."""
    try:
        if path.endswith("/"):
            return _listing_digest(path)
        link = f"{os.readlink(path)!a} is " if os.path.islink(path) else ""
        is_file = stat.S_ISREG(os.stat(path).st_mode)
        return link + (file_fingerprint(Path(path), by_content) if is_file else _NO_FILE)
    except OSError:
        return _MISSING


def _states(paths: Collection[str]) -> dict[str, str]:
    return {path: _state(path, by_content=len(paths) <= _MAX_HASHED_FILES) for path in sorted(paths)}


def _changed_since(path: str, moment_ns: int) -> bool:
    try:
        facts = os.stat(path)
    except OSError:
        return False
    has_content = path.endswith("/") or stat.S_ISREG(facts.st_mode)
    return has_content and moment_ns <= facts.st_ctime_ns <= time.time_ns()


def inputs_of(journal: Journal, started_ns: int, prefix: Path) -> dict[str, str] | None:
    """The state of each path that a run used, or None if we cannot say what it saw. `prefix` is its environment's."""
    # The cache key covers these already: packages, our environments, a node's copy of the workload, and our own code.
    covered = (f"{prefix}/lib/python3", f"{_cache.root()}/", f"{Path(__file__).parents[1]}/")
    paths = {*(path.rstrip("/") for path in journal.files), *(path.rstrip("/") + "/" for path in journal.listings)}
    checkouts = f"{_cache.root()}/checkouts/"  # which have links to the user's files
    uncovered = (path for path in paths if path.startswith(checkouts) or not path.startswith(covered))
    states = _states([path for path in uncovered if path and "/__pycache__" not in path])
    # Checked after the states were read, so that no edit can fall between the two.
    was_edited = any(_changed_since(path, started_ns) for path in states)
    return states if journal.is_complete and not was_edited else None


def are_unchanged(inputs: Mapping[str, str]) -> bool:
    return _states(inputs) == inputs


def portable_inputs(inputs: Mapping[str, str] | None) -> dict[str, str] | None:
    """The inputs to keep in the caller's cache for a probe from a cluster's node, or None if it may not be reused.

    Only the node can check files that it read outside its system folders, so it is asked again for such a probe. Paths
    that were missing there are kept, since the two machines may share a file system.
    """
    own = {path: state for path, state in (inputs or {}).items() if not path.startswith(_SYSTEM_FOLDERS)}
    missed = {path: state for path, state in own.items() if state == _MISSING}
    has_read = any(not state.endswith((_MISSING, _NO_FILE)) for state in own.values())
    return None if inputs is None or has_read else missed
