"""What the last rendering of a results folder made of each workload, so that the next can skip it.

It is kept in the cache. Without it everything is rendered, to the same bytes.
"""

import functools
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from ... import _cache
from ..._corpus.known_leaks import IndexEntry
from ..._model.records import read_cached, write_cached
from ..answers import Answer
from ..charts.windows import Lane
from .lookup import History

Stamps = dict[str, str]
"""For each path inside the folder, a value that changes whenever that file does."""
CsvRecord = dict[str, str | int | float | None]


@dataclass(frozen=True)
class Contribution:
    """One workload's share of the files that cover them all."""

    answer: Answer
    csv: list[CsvRecord]
    entries: list[IndexEntry]
    lanes: list[Lane]
    histories: list[History]
    began: str
    """The day of its oldest measurement."""


@dataclass(frozen=True)
class Rendered:
    """One workload, with the evidence that was read and the files that were written for it."""

    contribution: Contribution
    read: Stamps
    written: Stamps
    advised: dict[str, str]
    """For each package that it bisects, a stamp of the known leaks that its advice heeded."""


@dataclass(frozen=True)
class RenderingMemo:
    code: str = ""
    workloads: dict[str, Rendered] = field(default_factory=dict)
    written: Stamps = field(default_factory=dict)
    """The files that cover all workloads."""
    had_problems: bool = True


def _stamp(path: Path) -> str:
    try:
        status = path.stat()
    except OSError:
        return ""
    # Unlike mtime, ctime cannot be set back by tools such as `cp -p`.
    return f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def stamps(folder: Path, names: Iterable[str]) -> Stamps:
    return {name: _stamp(folder / name) for name in names}


def are_unchanged(folder: Path, earlier: Stamps) -> bool:
    return stamps(folder, earlier) == earlier


@functools.cache
def code() -> str:
    """A digest that changes whenever leakbisect's own code does."""
    sources = (path for path in Path(__file__).parents[2].rglob("*.*") if path.suffix in (".py", ".css", ".js"))
    return _cache.digest(sorted(map(_stamp, sources)))


def _path(folder: Path) -> Path:
    return _cache.root() / "rendered" / _cache.digest(folder.resolve())


def load(folder: Path) -> RenderingMemo:
    memo = read_cached(_path(folder), RenderingMemo)
    return memo if memo and memo.code == code() else RenderingMemo()


def save(folder: Path, memo: RenderingMemo) -> None:
    write_cached(_path(folder), memo)
