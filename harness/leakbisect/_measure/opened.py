"""The files and folders that a run really used, and whether they are still as it found them."""

import os
import stat
import time
from collections.abc import Collection, Mapping
from pathlib import Path

from .. import _cache
from .._model.results import is_results_folder
from .._sources.launched.journal import Journal
from .._workload import identify

_MISSING, _NO_FILE = "missing", "no file"
# A data set's files are told apart by size and time, or each reuse would read them all.
_MOST_HASHED = 300
_SYSTEM = ("/etc/", "/usr/", "/lib/", "/lib64/", "/bin/", "/sbin/", "/run/")


def _listing(folder: str) -> str:
    """What we and Python leave there ourselves is no change."""
    with os.scandir(folder) as entries:
        kept = (e for e in entries if e.name != "__pycache__" and not (e.is_dir() and is_results_folder(Path(e))))
        return _cache.digest(sorted(entry.name for entry in kept))


def _state(path: str, by_content: bool) -> str:
    """A path that ends in a slash stands for the folder's list of names."""
    try:
        if path.endswith("/"):
            return _listing(path)
        link = f"{os.readlink(path)!a} is " if os.path.islink(path) else ""
        is_file = stat.S_ISREG(os.stat(path).st_mode)
        return link + (identify(Path(path), by_content) if is_file else _NO_FILE)
    except OSError:
        return _MISSING


def _states(paths: Collection[str]) -> dict[str, str]:
    return {path: _state(path, by_content=len(paths) <= _MOST_HASHED) for path in sorted(paths)}


def _changed_since(path: str, moment_ns: int) -> bool:
    try:
        facts = os.stat(path)
    except OSError:
        return False
    is_read = path.endswith("/") or stat.S_ISREG(facts.st_mode)
    return is_read and moment_ns <= facts.st_ctime_ns <= time.time_ns()


def inputs_of(journal: Journal, started_ns: int, prefix: Path) -> dict[str, str] | None:
    """The state of each path, or None if we cannot say what the run saw. `prefix` is its environment's."""
    # A probe's key stands for these: packages, our environments, a node's copy of the workload, and our own code.
    covered = (f"{prefix}/lib/python3", f"{_cache.root()}/", f"{Path(__file__).parents[1]}/")
    paths = {*(path.rstrip("/") for path in journal.files), *(path.rstrip("/") + "/" for path in journal.listings)}
    states = _states([path for path in paths if path and not path.startswith(covered) and "/__pycache__" not in path])
    # Looked at after the states, so that no edit falls between the two.
    was_edited = any(_changed_since(path, started_ns) for path in states)
    return states if journal.is_complete and not was_edited else None


def are_unchanged(inputs: Mapping[str, str]) -> bool:
    return _states(inputs) == inputs


def seen_from_afar(inputs: Mapping[str, str] | None) -> dict[str, str] | None:
    """For a probe of another machine. None if it read files there besides the system's: only there can they be checked.

    The paths that it missed are kept, since the two may share a file system.
    """
    own = {path: state for path, state in (inputs or {}).items() if not path.startswith(_SYSTEM)}
    missed = {path: state for path, state in own.items() if state == _MISSING}
    has_read = any(not state.endswith((_MISSING, _NO_FILE)) for state in own.values())
    return None if inputs is None or has_read else missed
