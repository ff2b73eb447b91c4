"""known-leaks.json, the index of measured windows: its format, loading it, and looking up a release in it.

It holds what `audit` needs of each bisection, without the probes. Fields may be added, with defaults; any other change
needs a new FORMAT.
"""

import contextlib
import functools
import json
import os
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import msgspec
from packaging.version import InvalidVersion, Version

from .._errors import InputError
from .._model.change import PYTHON
from .._model.meters import Resource, Unit, resource_named
from . import corpus_path

FORMAT = 1
FILE = "known-leaks.json"


@dataclass(frozen=True, kw_only=True)
class IndexedWindow:
    resource: str
    unit: Unit
    last_clean: str | None
    first_bad: str
    last_bad: str
    first_fixed: str | None
    rates: dict[str, float]
    """The rate of each release inside the window that was measured to leak."""
    doubt: str | None
    """Why the package cannot be blamed, if the bisection did not confirm that it is the cause."""
    companions: tuple[str, ...]
    """The packages that the window was measured with, if it is one of Python itself."""


@dataclass(frozen=True, kw_only=True)
class IndexEntry:
    """One bisection."""

    case: str
    package: str
    use: str
    report: str
    cause: str | None = None
    fix: str | None = None
    advice: str | None = None
    verified: str
    releases: tuple[str, ...]
    """Every release in the range or on the way to the advised one, measured or not, the oldest first."""
    clean: tuple[str, ...]
    yanked: tuple[str, ...] = ()
    unblamed: tuple[str, ...]
    """Releases that leaked but are in no window: they leak less, or all releases leak alike."""
    windows: tuple[IndexedWindow, ...]
    specifier: str = ""
    upgrade_to: str | None = None
    go_back_to: str | None = None
    pin: str | None = None
    """These four are the bisection's. For one release, ask `advice_for`."""
    evidence: str
    """The path of the bisection's file, relative to the results folder."""
    crc32: int
    """The checksum of that file, which shows whether the entry is stale."""


@dataclass(frozen=True)
class _IndexFile:
    bisections: tuple[IndexEntry, ...]


def checksum(content: bytes) -> int:
    """CRC-32 without trailing whitespace, since git may change a file's last line end."""
    return zlib.crc32(content.rstrip())


def index_text(entries: Iterable[IndexEntry], comment: str) -> str:
    """Serialise the index with one bisection per line, so that a change to one case is one line of a diff."""
    lines = ",\n".join(msgspec.json.encode(entry).decode() for entry in entries)
    return f'{{"format":{FORMAT},"comment":{json.dumps(comment)},"bisections":[\n{lines}\n]}}\n'


def read_index(path: Path) -> tuple[IndexEntry, ...] | None:
    """Return None if the file is missing or damaged. Raise if it has a newer format."""
    try:
        document = json.loads(path.read_bytes())
        if document["format"] > FORMAT:
            raise InputError(
                f"{path} has format {document['format']}, and this leakbisect reads up to {FORMAT}. "
                "Upgrade leakbisect, or give --results another folder."
            )
        return msgspec.convert(document, _IndexFile).bisections
    except (OSError, ValueError, LookupError, TypeError, RecursionError, msgspec.ValidationError):
        return None


# Loading, with versions parsed for comparison


@dataclass(frozen=True)
class KnownLeak:
    """One window of leaking releases."""

    entry: IndexEntry
    resource: Resource
    unit: Unit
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


@functools.cache
def _public_version(text: str) -> Version:
    """Parse a version, counting a local build such as 2.5.1+cpu as its release."""
    return Version(text.partition("+")[0])


def parsed(entry: IndexEntry) -> KnownBisection:
    releases = tuple(sorted(set(map(_public_version, entry.releases))))
    leaks = tuple(
        KnownLeak(
            entry,
            resource_named(window.resource),
            window.unit,
            _public_version(window.last_clean) if window.last_clean else None,
            _public_version(window.first_bad),
            _public_version(window.last_bad),
            _public_version(window.first_fixed) if window.first_fixed else None,
            {_public_version(version): rate for version, rate in window.rates.items()},
            releases,
            window.doubt,
            frozenset(window.companions),
        )
        for window in entry.windows
    )
    clean, unblamed = (frozenset(map(_public_version, versions)) for versions in (entry.clean, entry.unblamed))
    return KnownBisection(entry, releases, clean, unblamed, leaks)


def _load_index(folder: Path) -> list[KnownBisection] | None:
    entries = read_index(folder / FILE)
    try:
        return None if entries is None else list(map(parsed, entries))
    except (InvalidVersion, KeyError):
        return None


def _from_evidence(
    folder: Path, indexed: Iterable[KnownBisection], unchanged: Iterable[IndexEntry]
) -> Iterator[KnownBisection | str]:
    """Yield each stored bisection, or a message if it is damaged. Only files with a stale entry are parsed."""
    by_file = {(found.entry.evidence, found.entry.crc32): found for found in indexed}
    trusted = {folder / entry.evidence: entry for entry in unchanged}
    for path in sorted(folder.glob("evidence/*/bisect-*.json")):
        if path in trusted:
            yield parsed(trusted[path])
            continue
        found = None
        with contextlib.suppress(OSError, InvalidVersion):
            if not (found := by_file.get((path.relative_to(folder).as_posix(), checksum(path.read_bytes())))):
                from .indexing import entry_from_file  # the types of evidence are slow to import

                entry = entry_from_file(folder, path)
                found = parsed(entry) if entry else None
        yield found or f"{path} is damaged and was left out; bisect again to replace it."


def load(results: Path, unchanged: Iterable[IndexEntry] = ()) -> KnownLeaks:
    """Load the bisections in the user's `results` and in the corpus's.

    The user's index may lag behind its evidence, as after a killed run, so it is checked against the files.
    Those of `unchanged` entries are not read.
    """
    known, own = KnownLeaks(), results.resolve()
    for folder in dict.fromkeys([own, (corpus_path().parent / "results").resolve()]):
        indexed, has_evidence = _load_index(folder), os.path.isdir(folder / "evidence")
        if has_evidence and (folder == own or indexed is None):
            found = list(_from_evidence(folder, indexed or (), unchanged if folder == own else ()))
            known.bisections += [one for one in found if not isinstance(one, str)]
            known.problems += [one for one in found if isinstance(one, str)]
        elif indexed is not None:
            known.bisections += indexed
        elif os.path.exists(folder / FILE):
            known.problems.append(f"{folder / FILE} is damaged and was left out; get a new copy of it.")
    return known


# What a bisection says of one release. `audit` and the results page's version lookup both use this.


Placement = Literal["inside", "at an edge", "past an open end"]
KnownStatus = Literal[
    "leaks", "inferred", "doubted", "at an edge", "unblamed", "clean", "past an open end", "unmeasured"
]


def is_by_minor(known: KnownBisection | KnownLeak) -> bool:
    """Whether its releases are interpreters such as 3.12, each of which stands for all of its patches."""
    return known.entry.package == PYTHON and all(len(version.release) == 2 for version in known.releases)


def nearest_edge(leak: KnownLeak, version: Version) -> tuple[Version, Version | None]:
    """The leaking and the clean release at the window's edge that is nearest to a version outside it."""
    return (leak.first_bad, leak.last_clean) if version < leak.first_bad else (leak.last_bad, leak.first_fixed)


def placement(leak: KnownLeak, version: Version) -> Placement | None:
    """Locate a version relative to the window. None means that a clean release lies between them."""
    if leak.first_bad <= version <= leak.last_bad:
        return "inside"
    bad, clean = nearest_edge(leak, version)
    if clean is None:
        return "past an open end"
    return "at an edge" if min(bad, clean) < version < max(bad, clean) else None


def known_status(bisection: KnownBisection, version: Version) -> tuple[KnownStatus, KnownLeak | None]:
    """Classify a release, and return the window that decides it. Only a measured release is ever clean."""
    placed = [(placement(leak, version), leak) for leak in bisection.leaks]
    # Windows of two resources can overlap, and a certain one counts first.
    for leak in sorted((leak for place, leak in placed if place == "inside"), key=lambda leak: bool(leak.doubt)):
        return "doubted" if leak.doubt else "leaks" if version in leak.rates else "inferred", leak
    windows = dict(placed)
    if "at an edge" in windows:
        return "at an edge", windows["at an edge"]
    if version in bisection.unblamed:
        return "unblamed", None
    if version in bisection.clean:
        return "clean", None
    if "past an open end" in windows:
        return "past an open end", windows["past an open end"]
    return "unmeasured", None
