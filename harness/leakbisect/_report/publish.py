"""Brings a results folder's pages up to date, without loading the renderer when they are."""

import contextlib
import hashlib
from collections.abc import Iterable
from pathlib import Path

from .. import _cache
from .._model.findings import Bisection
from .._model.results import Results
from . import generated, paths


def report_path(results: Results, bisection: Bisection) -> Path:
    """Where `publish` puts the report to file upstream."""
    return results.folder / paths.report(bisection)


def _digest(files: Iterable[Path]) -> bytes:
    digest = hashlib.sha256()
    for path in sorted(files):
        with contextlib.suppress(OSError):
            digest.update(str(path).encode(errors="replace") + path.read_bytes())
    return digest.hexdigest().encode()


def _inputs(folder: Path) -> bytes:
    package = Path(__file__).parents[1]
    code = (path for part in ("_model", "_report") for path in (package / part).rglob("*.*") if path.suffix != ".pyc")
    return _digest([*folder.glob("evidence/**/*.json"), *code])


def _outputs(folder: Path) -> bytes:
    pages = (folder / name for name in (paths.TABLE, paths.CSV, paths.PAGE))
    return _digest([*pages, *generated.per_finding(folder)])


def publish(results: Results) -> list[str]:
    """Returns a sentence on each piece of evidence that could not be read, and each file that was in the way."""
    folder = results.folder.resolve()
    stamp = _cache.root() / "rendered" / _cache.digest(folder)
    # Taken first, so that evidence which another run adds meanwhile does not count as rendered.
    inputs = _inputs(folder)
    if stamp.exists() and stamp.read_bytes() == inputs + _outputs(folder):
        return []
    from .render import render

    problems = render(results)
    if not problems:
        _cache.write_atomically(stamp, inputs + _outputs(folder))
    return problems
