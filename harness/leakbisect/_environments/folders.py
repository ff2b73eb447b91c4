"""Environment folders in the cache: made once, under a lock, and trusted only when complete."""

import contextlib
import fcntl
import os
import shutil
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

from .. import _cache

READY = ".leakbisect-ready"


def is_ready(folder: Path) -> bool:
    return (folder / READY).exists() and (folder / "bin/python").exists()


def provide(kind: str, key: str, make: Callable[[Path], None], cancel: threading.Event) -> Path:
    folder = _cache.root() / kind / key
    with _cache.locked(f"{kind}-{key}", cancel):
        if not is_ready(folder):
            shutil.rmtree(folder, ignore_errors=True)
            with _cache.writing_to(folder):
                folder.parent.mkdir(parents=True, exist_ok=True)
            try:
                make(folder)
            except BaseException:
                shutil.rmtree(folder, ignore_errors=True)
                raise
        with _cache.writing_to(folder):
            (folder / READY).touch()
    return folder


@contextlib.contextmanager
def in_use(folder: Path | None) -> Iterator[None]:
    """Marks the folder as just used, and keeps it from being pruned meanwhile."""
    with contextlib.ExitStack() as stack:
        if folder:
            marker = stack.enter_context(open(folder / READY, "rb"))
            fcntl.flock(marker, fcntl.LOCK_SH)
            os.utime(marker.fileno())
        yield
