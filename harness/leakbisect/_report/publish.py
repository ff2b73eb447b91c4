"""Brings a results folder's pages up to date, without loading the renderer when they are."""

import contextlib
import hashlib
from pathlib import Path

from .. import _cache
from .._evidence.results import Results


def _state(results: Results) -> bytes:
    """The folder's files and the code that renders them."""
    digest = hashlib.sha256()
    for path in sorted([*results.folder.rglob("*"), *Path(__file__).parent.rglob("*")]):
        if path.is_file() and path.suffix != ".pyc":
            with contextlib.suppress(OSError):
                digest.update(str(path).encode(errors="replace") + path.read_bytes())
    return digest.hexdigest().encode()


def publish(results: Results) -> list[str]:
    """Returns a sentence on each piece of evidence that could not be read."""
    stamp = _cache.root() / "rendered" / _cache.digest(results.folder.resolve())
    if stamp.exists() and stamp.read_bytes() == _state(results):
        return []
    from .render import render

    problems = render(results)
    if not problems:
        _cache.write_atomically(stamp, _state(results))
    return problems
