"""Where the cache lives, and how files get into it whole."""

import contextlib
import hashlib
import json
import os
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path

import filelock
import platformdirs

from ._errors import Cancelled, OutsideError


def root() -> Path:
    chosen = os.environ.get("LEAKBISECT_CACHE_DIR")
    return (Path(chosen).expanduser() if chosen else platformdirs.user_cache_path("leakbisect")).resolve()


def digest(facts: object) -> str:
    return hashlib.sha256(json.dumps(facts, sort_keys=True, default=str).encode()).hexdigest()[:24]


@contextlib.contextmanager
def writing_to(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OutsideError(
            f"cannot write {path}: {error.strerror}. Free some space or choose another folder "
            "(LEAKBISECT_CACHE_DIR, --results), then run the command again; finished probes are kept."
        ) from error


def write_atomically(path: Path, content: bytes) -> None:
    """Readers see the old file or the new one, whenever we are killed."""
    with writing_to(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=".draft-")
        try:
            with open(descriptor, "wb") as file:
                file.write(content)
            os.chmod(draft, 0o644)
            os.replace(draft, path)
        finally:
            Path(draft).unlink(missing_ok=True)


@contextlib.contextmanager
def locked(name: str, cancel: threading.Event | None = None) -> Iterator[None]:
    """Excludes other threads and other runs. The kernel frees the lock of a killed run."""
    folder = root() / "locks"
    with writing_to(folder):
        folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder / name)
    while True:
        with contextlib.suppress(filelock.Timeout):
            lock.acquire(timeout=0.2, poll_interval=0.01)
            break
        if cancel and cancel.is_set():
            raise Cancelled
    try:
        yield
    finally:
        lock.release()
