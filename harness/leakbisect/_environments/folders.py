"""Environment folders in the cache: made once, under a lock, and trusted only when complete."""

import contextlib
import json
import os
import shutil
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO

from .. import _cache
from . import upkeep
from .upkeep import READY


def _files(folder: Path) -> dict[str, int]:
    """Sizes by relative path, without bytecode, which comes and goes."""
    skipped = len(str(folder)) + 1
    return {path[skipped:]: facts.st_size for path, facts in upkeep.walk(folder) if "__pycache__" not in path}


def is_ready(folder: Path) -> bool:
    """Whether it was built to the end and still has every file, which a crash or a cleaner may have changed."""
    try:
        listed = json.loads((folder / READY).read_bytes() or "{}")
        is_whole = all(os.lstat(f"{folder}/{name}").st_size == size for name, size in listed.items())
    except (OSError, ValueError, AttributeError):
        return False
    return is_whole and (folder / "bin/python").exists()


def hold(folder: Path) -> BinaryIO:
    """Marks the folder as just used, and keeps it from being pruned until the returned file is closed."""
    held = _cache.hold(upkeep.lock_name(folder))
    with contextlib.suppress(OSError):
        os.utime(folder / READY)
    return held


def provide(folder: Path, make: Callable[[Path], object], cancel: threading.Event) -> Path:
    """The caller must hold the folder."""
    with _cache.locked(upkeep.lock_name(folder), cancel):
        if is_ready(folder):
            return folder
        if folder.exists():
            _cache.log.warning("An environment in the cache was half-built or damaged; building it again.")
        shutil.rmtree(folder, ignore_errors=True)
        with _cache.writing_to(folder):
            folder.parent.mkdir(parents=True, exist_ok=True)
        try:
            with _cache.hold(upkeep.DOWNLOADS):
                make(folder)
            files = _files(folder)
            _cache.write_atomically(folder / READY, json.dumps(files).encode())
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)
            raise
    upkeep.count_in(sum(size + upkeep.BLOCK for size in files.values()))
    return folder


@contextlib.contextmanager
def in_use(folder: Path | None) -> Iterator[None]:
    with hold(folder) if folder else contextlib.nullcontext():
        yield
