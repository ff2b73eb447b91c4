"""The measured windows, read from the indexes of the corpus and of the user's results."""

import contextlib
import functools
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from packaging.version import InvalidVersion, Version

from .._model.meters import Resource, resource_named
from . import index
from .index import IndexEntry

_PACKAGE = Path(__file__).parents[1]


@dataclass(frozen=True)
class KnownLeak:
    """One window."""

    entry: IndexEntry
    resource: Resource
    unit: str
    last_clean: Version | None
    first_bad: Version
    last_bad: Version
    first_fixed: Version | None
    rates: dict[Version, float]
    releases: tuple[Version, ...]
    doubt: str | None
    companions: frozenset[str]

    @property
    def package(self) -> str:
        return self.entry.package

    @property
    def case(self) -> str:
        return self.entry.case

    @property
    def use(self) -> str:
        return self.entry.use


@dataclass(frozen=True)
class KnownBisection:
    """An entry of the index, with versions that can be compared."""

    entry: IndexEntry
    releases: tuple[Version, ...]
    clean: frozenset[Version]
    unblamed: frozenset[Version]
    leaks: tuple[KnownLeak, ...]


@dataclass
class KnownLeaks:
    bisections: list[KnownBisection] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)

    @property
    def leaks(self) -> list[KnownLeak]:
        return [leak for bisection in self.bisections for leak in bisection.leaks]

    @property
    def packages(self) -> set[str]:
        """Every package that was bisected, with or without a window."""
        return {bisection.entry.package for bisection in self.bisections}


def corpus_results() -> Path:
    """Beside the corpus: in a checkout, in the wheel, or where LEAKBISECT_CORPUS points."""
    if chosen := os.environ.get("LEAKBISECT_CORPUS"):
        path = Path(chosen).expanduser()
        return (path if path.is_dir() else path.parent) / "results"
    is_checkout = _PACKAGE.parent.name == "harness" and (_PACKAGE.parents[1] / "envs.yaml").exists()
    return (_PACKAGE.parents[1] if is_checkout else _PACKAGE / "_bundled") / "results"


@functools.cache
def _release(text: str) -> Version:
    """A build such as 2.5.1+cpu counts as its release."""
    return Version(text.partition("+")[0])


def parsed(entry: IndexEntry) -> KnownBisection:
    releases = tuple(sorted(set(map(_release, entry.releases))))
    leaks = tuple(
        KnownLeak(
            entry,
            resource_named(window.resource),
            window.unit,
            _release(window.last_clean) if window.last_clean else None,
            _release(window.first_bad),
            _release(window.last_bad),
            _release(window.first_fixed) if window.first_fixed else None,
            {_release(version): rate for version, rate in window.rates.items()},
            releases,
            window.doubt,
            frozenset(window.companions),
        )
        for window in entry.windows
    )
    clean, unblamed = (frozenset(map(_release, versions)) for versions in (entry.clean, entry.unblamed))
    return KnownBisection(entry, releases, clean, unblamed, leaks)


def _indexed(folder: Path) -> list[KnownBisection] | None:
    entries = index.read_index(folder / index.FILE)
    try:
        return None if entries is None else list(map(parsed, entries))
    except (InvalidVersion, KeyError):
        return None


def _from_evidence(folder: Path, indexed: Iterable[KnownBisection]) -> Iterator[KnownBisection | str]:
    """Only the files that the index does not match are parsed. Yields a sentence for one that is damaged."""
    by_file = {(found.entry.evidence, found.entry.crc32): found for found in indexed}
    for path in sorted(folder.glob("evidence/*/bisect-*.json")):
        found = None
        with contextlib.suppress(OSError, InvalidVersion):
            if not (found := by_file.get((path.relative_to(folder).as_posix(), index.checksum(path.read_bytes())))):
                from .indexing import entry_from_file  # the types of evidence are slow to import

                entry = entry_from_file(folder, path)
                found = parsed(entry) if entry else None
        yield found or f"{path} is damaged and was left out; bisect again to replace it."


def load(results: Path) -> KnownLeaks:
    """The user's `results` and the corpus's.

    The user's index may lag behind its evidence, after a killed run or one of an earlier version, so it is checked.
    """
    known, own = KnownLeaks(), results.resolve()
    for folder in dict.fromkeys([own, corpus_results().resolve()]):
        indexed, has_evidence = _indexed(folder), os.path.isdir(folder / "evidence")
        if has_evidence and (folder == own or indexed is None):
            found = list(_from_evidence(folder, indexed or ()))
            known.bisections += [one for one in found if not isinstance(one, str)]
            known.problems += [one for one in found if isinstance(one, str)]
        elif indexed is not None:
            known.bisections += indexed
        elif os.path.exists(folder / index.FILE):
            known.problems.append(f"{folder / index.FILE} is damaged and was left out; get a new copy of it.")
    return known
