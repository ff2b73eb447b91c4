"""The measured windows, read from stored bisections. What envs.yaml expects plays no part."""

import contextlib
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from packaging.version import InvalidVersion, Version

from .._model.findings import Bisection, Window
from .._model.meters import Resource
from .._model.stored.files import read_evidence
from .._model.verdict import Verdict

_PACKAGE = Path(__file__).parents[1]


@dataclass(frozen=True)
class KnownLeak:
    package: str
    case: str
    use: str
    report: str
    resource: Resource
    unit: str
    last_clean: Version | None
    first_bad: Version
    last_bad: Version
    first_fixed: Version | None
    rates: dict[Version, float]
    """Of the releases inside the window that were measured to leak."""
    releases: tuple[Version, ...]
    doubt: str | None
    """Why the package cannot be blamed, where the bisection did not confirm that."""
    companions: frozenset[str]
    """The other packages that it was measured with."""


@dataclass
class KnownLeaks:
    leaks: list[KnownLeak] = field(default_factory=list)
    packages: set[str] = field(default_factory=set)
    """Every package that was bisected, with or without a window."""
    problems: list[str] = field(default_factory=list)


def corpus_results() -> Path:
    """Beside the corpus: in a checkout, in the wheel, or where LEAKBISECT_CORPUS points."""
    if chosen := os.environ.get("LEAKBISECT_CORPUS"):
        path = Path(chosen).expanduser()
        return (path if path.is_dir() else path.parent) / "results"
    is_checkout = _PACKAGE.parent.name == "harness" and (_PACKAGE.parents[1] / "envs.yaml").exists()
    return (_PACKAGE.parents[1] if is_checkout else _PACKAGE / "_bundled") / "results"


def _version(text: str | None) -> Version | None:
    return None if text is None else Version(text)


def _doubt(package: str, window: Window) -> str | None:
    if counted := window.intermittent:
        return f"it leaked in only {counted.leaking} of {counted.runs} runs"
    edge = window.edge("introduced") or window.edge("fixed")
    if edge and edge.culprits and package not in (blamed := [change.package for change in edge.culprits]):
        if edge.role == "fixed":
            return f"the fix came with a change of {', '.join(blamed)}, which you may have"
        return f"the bisection blamed {', '.join(blamed)}, which changed with it"
    return None if any(edge.confirmed for edge in window.edges) else "repeats did not confirm that window"


def _rate(verdict: Verdict, resource: Resource) -> float | None:
    growth = verdict.growth(resource) or verdict
    return growth.rate if growth.kind == "leak" and growth.resource == resource else None


def _leaks(bisection: Bisection) -> Iterator[KnownLeak]:
    package, about = bisection.package, bisection.about
    probes = {Version(version): probe for version, probe in bisection.probes.items()}
    for window in bisection.windows:
        first, last = Version(window.first_bad), Version(window.last_bad)
        rates = {v: _rate(probe.verdict, window.resource) for v, probe in probes.items() if first <= v <= last}
        contents = probes[first].contents
        yield KnownLeak(
            package,
            about.name,
            about.title or f"the workload {about.script_name}",
            about.report,
            window.resource,
            probes[first].verdict.unit,
            _version(window.last_clean),
            first,
            last,
            _version(window.first_fixed),
            {version: rate for version, rate in rates.items() if rate is not None},
            tuple(Version(row.version) for row in bisection.releases),
            _doubt(package, window),
            frozenset(entry.name for entry in (contents.packages if contents else ())) - {package},
        )


def load(folders: Iterable[Path]) -> KnownLeaks:
    known = KnownLeaks()
    for folder in dict.fromkeys(folder.resolve() for folder in folders):
        for path in sorted(folder.glob("evidence/*/bisect-*.json")):
            bisection = read_evidence(path)
            with contextlib.suppress(InvalidVersion, KeyError):  # a window with no measured release at its edge
                if isinstance(bisection, Bisection):
                    known.leaks += list(_leaks(bisection))
                    known.packages.add(bisection.package)
                    continue
            known.problems.append(f"{path} is damaged and was left out; bisect again to replace it.")
    return known
