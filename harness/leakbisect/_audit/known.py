"""The measured windows, read from stored bisections. What envs.yaml expects plays no part.

These are read as plain JSON, because loading the validating readers would take most of the second that audit has.
"""

import json
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from packaging.version import Version

from .._errors import InputError

NEWEST_FORMAT = 1
_PACKAGE = Path(__file__).parents[1]


@dataclass(frozen=True)
class KnownLeak:
    package: str
    case: str
    use: str
    report: str
    resource: str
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


def _doubt(package: str, window: dict[str, Any]) -> str | None:
    edges = window.get("edges", [])
    blamed = [change["package"] for change in edges[0]["culprits"]] if edges else []
    if blamed and package not in blamed:
        return f"the bisection blamed {', '.join(blamed)}, which changed with it"
    return None if any(edge["confirmed"] for edge in edges) else "repeats did not confirm that window"


def _rate(verdict: dict[str, Any], resource: str) -> float | None:
    leaking = (growth for growth in [*verdict.get("resources", []), verdict] if growth["kind"] == "leak")
    return next((float(growth["rate"]) for growth in leaking if growth["resource"] == resource), None)


def _leaks(document: dict[str, Any]) -> Iterator[KnownLeak]:
    package, about = str(document["package"]), document["about"]
    probes = {Version(row["version"]): row["probe"] for row in document["releases"] if row.get("probe")}
    for window in document["windows"]:
        first, last = Version(window["first_bad"]), Version(window["last_bad"])
        rates = {v: _rate(probe["verdict"], window["resource"]) for v, probe in probes.items() if first <= v <= last}
        yield KnownLeak(
            package,
            str(about["name"]),
            str(about.get("title") or f"the workload {about['script_name']}"),
            str(about.get("report") or ""),
            str(window["resource"]),
            str(probes[first]["verdict"]["unit"]),
            _version(window["last_clean"]),
            first,
            last,
            _version(window["first_fixed"]),
            {version: rate for version, rate in rates.items() if rate is not None},
            tuple(Version(row["version"]) for row in document["releases"]),
            _doubt(package, window),
            frozenset(str(entry["name"]) for entry in probes[first]["contents"]["packages"]) - {package},
        )


def load(folders: Iterable[Path]) -> KnownLeaks:
    knowledge = KnownLeaks()
    for folder in dict.fromkeys(folder.resolve() for folder in folders):
        for path in sorted(folder.glob("evidence/*/bisect-*.json")):
            try:
                document = json.loads(path.read_bytes())
                if document["format"] > NEWEST_FORMAT:
                    raise InputError(
                        f"{path} has format {document['format']}, and this leakbisect reads up to {NEWEST_FORMAT}. "
                        "Upgrade leakbisect, or give --results another folder."
                    )
                knowledge.leaks += list(_leaks(document))
                knowledge.packages.add(document["package"])
            except (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
                knowledge.problems.append(f"{path} is damaged and was left out; bisect again to replace it.")
    return knowledge
