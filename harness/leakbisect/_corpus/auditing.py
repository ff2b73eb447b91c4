"""Compares the versions that an environment has or allows with the known leaks. Nothing here does I/O.

`dependencies_of` reduces a listing to versions and ranges. `audit` matches those against the leaking windows, and
`coverage` finds the versions that no bisection has measured.
"""

import contextlib
import functools
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from packaging.markers import Marker
from packaging.requirements import Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from .._envs.files import Listing
from .._envs.files.listing import archive_release
from .._envs.files.markers import SAMPLE_PYTHONS, evaluate, python_variables
from .._model.audit import AuditReport, LeakMatch, PossibleLeak, Unmeasured
from .._model.change import PYTHON
from .advice import Advice, advice_for
from .known_leaks import (
    KnownBisection,
    KnownLeak,
    KnownStatus,
    is_by_minor,
    known_status,
    nearest_edge,
    placement,
)

# Projects that conda and the Python package index name differently.
_CONDA_NAMES = {"msgpack-python": "msgpack", "pytorch": "torch", "mujoco-python": "mujoco", "numpy-base": "numpy"}


@dataclass(frozen=True)
class Dependency:
    """A version, or a range of versions, that the environment may have of one package."""

    package: str
    specifier: SpecifierSet
    marker: Marker | None = None
    """The marker, if it applies on only some of the platforms and Pythons that the environment allows."""
    is_constraint: bool = False
    """Whether it only limits the version, in case something else needs the package."""
    when: str = ""
    """The condition of a package that is not installed by default, such as "with the extra gpu"."""

    @property
    def condition(self) -> str:
        return " ".join(filter(None, (self.when, f"where {self.marker}" if self.marker else "")))

    @property
    def pin(self) -> Version | None:
        for clause in self.specifier:
            if clause.operator in ("==", "==="):
                with contextlib.suppress(InvalidVersion):
                    return Version(clause.version)
        return None

    @property
    def minor(self) -> tuple[str, Version] | None:
        """The version as written and its minor version, if this is one Python such as 3.12.4 or 3.12.*."""
        exact = [clause.version.removesuffix(".*") for clause in self.specifier if clause.operator == "=="]
        if self.package == PYTHON and exact and len(release := Version(exact[0]).release) >= 2:
            return exact[0], Version(f"{release[0]}.{release[1]}")
        return None


def _python_specifier(listing: Listing) -> SpecifierSet | None:
    if listing.python is None:
        return None
    if re.fullmatch(r"\d+\.\d+(\.\d+)?", listing.python):
        return SpecifierSet(f"=={listing.python}.*" if listing.python.count(".") == 1 else f"=={listing.python}")
    return SpecifierSet(listing.python)


def _from_file_name(package: str, location: str) -> SpecifierSet | None:
    """The version in the name of a wheel or a source archive."""
    release = archive_release(location)
    return SpecifierSet(f"=={release[1]}") if release and release[0] == package else None


def _from_conda(spec: str) -> Dependency:
    name, version, *_ = *spec.split(), ""
    # conda reads numpy=1.16.0 as 1.16.0.*, which is how its exports pin.
    version = re.sub(r"^(\d+\.\d+\.\d+)\.\*$", r"\1", version)
    try:
        specifier = SpecifierSet(re.sub(r"(^|,)(?=\d)", r"\1==", version))
    except InvalidSpecifier:  # `*`, or alternatives: nothing that can be relied on
        specifier = SpecifierSet()
    return Dependency(_CONDA_NAMES.get(name, canonicalize_name(name)), specifier)


def _dependencies_as_written(listing: Listing, python: SpecifierSet | None) -> Iterator[Dependency]:
    for texts, is_constraint in ((listing.requirements, False), (listing.constraints, True)):
        for requirement in map(Requirement, texts):
            name = canonicalize_name(requirement.name)
            specifier = _from_file_name(name, requirement.url or "") or requirement.specifier
            is_always = _targets(python, requirement.marker) == _targets(python)
            yield Dependency(name, specifier, None if is_always else requirement.marker, is_constraint)
    for package in listing.local:
        if package.name:
            name = canonicalize_name(package.name)
            yield Dependency(name, _from_file_name(name, package.path.name) or SpecifierSet())
    # pip installs over what conda did.
    from_pip = {canonicalize_name(Requirement(text).name) for text in listing.requirements} if listing.conda else ()
    yield from (dependency for dependency in map(_from_conda, listing.conda) if dependency.package not in from_pip)
    if listing.python is not None and python is not None:
        yield Dependency(PYTHON, python)


def _is_satisfiable(specifier: SpecifierSet) -> bool:
    """Whether any version matches. If one does, so does one at a bound, just above a bound, or the lowest of all."""
    tries = ["0.dev0"]
    for clause in specifier:
        with contextlib.suppress(InvalidVersion):
            bound = Version(clause.version.removesuffix(".*"))
            following = re.sub(r"\d+$", lambda last: str(int(last[0]) + 1), bound.public)
            tries += [str(bound), following, bound.base_version, f"{bound.base_version}.0.0.0.1"]
    return any(specifier.contains(version, prereleases=True) for version in tries)


def _intersect(lines: tuple[Dependency, ...]) -> list[Dependency]:
    """Merge lines on one package that apply at once. If they contradict each other, keep all: any may be in use."""
    specifier = SpecifierSet(",".join(filter(None, (str(line.specifier) for line in lines))))
    if not _is_satisfiable(specifier):
        return list(lines)
    markers = list(dict.fromkeys(line.marker for line in lines if line.marker))
    marker = Marker(" and ".join(f"({marker})" for marker in markers)) if markers else None
    return [Dependency(lines[0].package, specifier, marker, all(line.is_constraint for line in lines))]


def _merged_dependencies(listing: Listing, python: SpecifierSet | None) -> Iterator[Dependency]:
    by_package: dict[str, list[Dependency]] = {}
    for line in _dependencies_as_written(listing, python):
        by_package.setdefault(line.package, []).append(line)
    for lines in by_package.values():
        holds_in = [_targets(python, line.marker) for line in lines]
        if len(lines) == 1:
            yield from lines if holds_in[0] else ()
            continue
        for applying in dict.fromkeys(tuple(at in held for held in holds_in) for at in sorted(_targets(python))):
            if any(applying):
                yield from _intersect(tuple(itertools.compress(lines, applying)))


def dependencies_of(listing: Listing) -> list[Dependency]:
    """List each version or range that the environment may have, by default or in one of its alternatives."""
    python = _python_specifier(listing)
    found = dict.fromkeys(_merged_dependencies(listing, python))
    by_default = set(found)
    for when, alternative in listing.alternatives:
        for dependency in _merged_dependencies(alternative, _python_specifier(alternative) or python):
            if not {dependency, replace(dependency, marker=None)} & by_default:
                found[replace(dependency, when=when)] = None
    return list(found)


# Evaluating markers on every platform and Python that an environment may be made for


# A file is judged alike on every machine: people audit on a laptop what they deploy elsewhere.
_PLATFORMS = [
    {"sys_platform": platform, "platform_system": system, "os_name": family, "platform_machine": machine}
    for platform, system, family, machines in (
        ("linux", "Linux", "posix", ("x86_64", "aarch64", "ppc64le", "s390x", "armv7l", "i686")),
        ("darwin", "Darwin", "posix", ("x86_64", "arm64")),
        ("win32", "Windows", "nt", ("AMD64", "ARM64")),
    )
    for machine in machines
]

_Target = tuple[int, str]
"""An index into _PLATFORMS, and a Python version."""


@functools.cache
def _targets(python: SpecifierSet | None, marker: Marker | None = None) -> frozenset[_Target]:
    """The targets that `python` allows, and on which the marker holds."""
    named = re.findall(r"\b3\.\d+\.\d+\b", str(python))
    pythons = list((python or SpecifierSet()).filter([*SAMPLE_PYTHONS, *named])) or SAMPLE_PYTHONS
    text = str(marker)
    on_platform, on_python = re.search("platform|os_name", text), "version" in text

    @functools.cache  # A lock has hundreds of markers, and most look at only one of the two.
    def holds(platform: int, version: str) -> bool:
        return marker is None or evaluate(marker, _PLATFORMS[platform] | python_variables(version))

    return frozenset(
        (platform, version)
        for platform in range(len(_PLATFORMS))
        for version in pythons
        if holds(platform if on_platform else 0, version if on_python else pythons[0])
    )


# Matching against the known windows


_MAX_CONDITIONS = 3


@dataclass
class AuditFindings:
    hits: list[LeakMatch] = field(default_factory=list)
    doubts: list[PossibleLeak] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def add_doubt(self, leak: KnownLeak, reason: str) -> None:
        self.doubts.append(PossibleLeak(leak.package, leak.case, reason))


def window_text(leak: KnownLeak) -> str:
    return str(leak.first_bad) if leak.first_bad == leak.last_bad else f"{leak.first_bad} to {leak.last_bad}"


def _match(leak: KnownLeak, version: str, rate: float | None, condition: str, advice: Advice) -> LeakMatch:
    return LeakMatch(
        package=leak.package,
        version=version,
        case=leak.case,
        use=leak.use,
        resource=leak.resource,
        rate=rate,
        unit=leak.unit,
        condition=condition or None,
        window=window_text(leak),
        last_bad=str(leak.last_bad),
        first_fixed=str(leak.first_fixed) if leak.first_fixed else None,
        upgrade_to=advice.upgrade_to,
        go_back_to=advice.go_back_to,
        pin=advice.pin,
        cause=leak.entry.cause,
        fix=leak.entry.fix,
        advice=leak.entry.advice,
        report=leak.entry.report,
    )


def _exact_version(dependency: Dependency, leak: KnownLeak) -> tuple[str, Version] | None:
    """The version as it is written and as the window counts it, or None if a range is allowed."""
    if minor := dependency.minor:
        if is_by_minor(leak):
            return minor
        # A minor version leaks if all of its patches do.
        patches = [version for version in leak.releases if version.release[:2] == minor[1].release]
        if not dependency.pin and patches and leak.first_bad <= patches[0] and patches[-1] <= leak.last_bad:
            return minor[0], patches[-1]
    # A local version, like 1.16.0+mkl, is a build of that release.
    return (str(dependency.pin), Version(dependency.pin.public)) if dependency.pin else None


def _with_condition(name: str, dependency: Dependency) -> str:
    return f"{name} ({dependency.condition})" if dependency.condition else name


def _check_range(dependency: Dependency, leak: KnownLeak, audit: AuditFindings) -> None:
    inside = [version for version in leak.releases if leak.first_bad <= version <= leak.last_bad]
    if is_by_minor(leak):
        inside += [Version(f"{version}.99") for version in inside]
    if not any(dependency.specifier.contains(version, prereleases=True) for version in inside):
        return
    name = _with_condition(f"{dependency.package}{dependency.specifier}", dependency)
    allows = f"{name} is not pinned, and allows a release that leaks ({window_text(leak)})"
    # Nearly every lock allows many Pythons, and a constraint may never come into play.
    if dependency.package == PYTHON or dependency.is_constraint:
        audit.notes.append(f"{allows} in {leak.case}.")
    else:
        audit.add_doubt(leak, f"{allows}; audit the installed environment or a lock to be sure")


def _check_pin(
    dependency: Dependency,
    leak: KnownLeak,
    text: str,
    version: Version,
    known: Sequence[KnownBisection],
    audit: AuditFindings,
) -> None:
    name = _with_condition(f"{dependency.package} {text}", dependency)
    place = placement(leak, version)
    if place == "inside":
        if leak.doubt:
            audit.add_doubt(leak, f"{name} is inside a window, but {leak.doubt}")
        elif dependency.is_constraint:
            audit.add_doubt(leak, f"{name} leaks, but is only a constraint: it may not be installed")
        else:
            advice = advice_for(leak.package, version, known, leak.case)
            assert advice
            audit.hits.append(_match(leak, text, leak.rates.get(version), dependency.condition, advice))
        return
    bad, clean = nearest_edge(leak, version)
    if place == "past an open end":
        side, end = ("older", "oldest") if version < bad else ("newer", "newest")
        audit.notes.append(f"{name} is {side} than {bad}, the {end} release tested in {leak.case}, which leaks.")
    elif place == "at an edge":
        audit.add_doubt(leak, f"{name} was not measured, and lies between {clean} (clean) and {bad} (leaks)")


def _join_conditions(conditions: list[str]) -> str:
    if "" in conditions:
        return ""
    more = len(conditions) - _MAX_CONDITIONS
    return ", or ".join(conditions[:_MAX_CONDITIONS]) + (f", and {more} more" if more > 0 else "")


def audit(dependencies: Sequence[Dependency], known: Sequence[KnownBisection]) -> AuditFindings:
    """Match each dependency against each known leak of its package."""
    result = AuditFindings()
    present = {dependency.package for dependency in dependencies if not dependency.is_constraint}
    for leak in (leak for bisection in known for leak in bisection.leaks):
        for dependency in (dependency for dependency in dependencies if dependency.package == leak.package):
            exact = _exact_version(dependency, leak)
            if leak.package == PYTHON and leak.companions and not leak.companions & present:
                # Else every user of that Python would be told of a leak that takes a package they lack.
                if exact and leak.first_bad <= exact[1] <= leak.last_bad:
                    needs = ", ".join(sorted(leak.companions))
                    result.notes.append(f"python {exact[0]} leaks in {leak.case}, with {needs}, which is not listed.")
            elif exact:
                _check_pin(dependency, leak, *exact, known, result)
            else:
                _check_range(dependency, leak, result)
    return _deduplicated(result)


def _deduplicated(result: AuditFindings) -> AuditFindings:
    """Merge the findings of a case that is in two results folders. A measured rate outranks an inferred one."""
    hits: dict[tuple[str, ...], LeakMatch] = {}
    conditions: dict[tuple[str, ...], dict[str, None]] = {}
    for hit in sorted(result.hits, key=lambda hit: hit.rate is None):
        key = (hit.package, hit.version, hit.case, hit.resource)
        conditions.setdefault(key, {})[hit.condition or ""] = None
        hits[key] = replace(hits.get(key, hit), condition=_join_conditions(list(conditions[key])) or None)
    found = {(hit.package, hit.case) for hit in hits.values()}
    doubts = {(d.case, d.reason): d for d in result.doubts if (d.package, d.case) not in found}
    return AuditFindings([hits[key] for key in sorted(hits)], list(doubts.values()), list(dict.fromkeys(result.notes)))


# Coverage: releases that were never measured must not pass for clean


def _pinned_status(dependency: Dependency, bisection: KnownBisection) -> tuple[str, KnownStatus] | None:
    """The pinned version as it is written, and its status in the bisection. None if a range is allowed."""
    if is_by_minor(bisection) and (minor := dependency.minor):
        return minor[0], known_status(bisection, minor[1])[0]
    return (str(dependency.pin), known_status(bisection, Version(dependency.pin.public))[0]) if dependency.pin else None


def _is_relevant(bisection: KnownBisection, present: set[str]) -> bool:
    """Skip a bisection of Python unless the environment has a package that its leak needs."""
    return bisection.entry.package != PYTHON or any(
        not leak.companions or leak.companions & present for leak in bisection.leaks
    )


def coverage(
    dependencies: Sequence[Dependency], bisections: Iterable[KnownBisection]
) -> tuple[list[Unmeasured], list[str]]:
    """Return the releases that were not measured, and a note on each that leaked without being blamed."""
    required = [dependency for dependency in dependencies if not dependency.is_constraint]
    present = {dependency.package for dependency in required}
    found: dict[tuple[str, str], dict[str, set[KnownStatus]]] = {}
    notes: dict[str, None] = {}
    for bisection in (bisection for bisection in bisections if _is_relevant(bisection, present)):
        package, case = bisection.entry.package, bisection.entry.case
        for dependency in (each for each in required if each.package == package):
            if exact := _pinned_status(dependency, bisection):
                version, state = exact
                found.setdefault((package, version), {}).setdefault(case, set()).add(state)
                if state == "unblamed" and not bisection.leaks:
                    notes[f"{package} {version} leaked in {case}, but no release was found to be the cause."] = None
    unmeasured = []
    for (package, version), by_case in sorted(found.items()):
        # A case that the user bisected again is in two folders, and either may have measured the release.
        if cases := [case for case, states in by_case.items() if states <= {"unmeasured", "past an open end"}]:
            unmeasured.append(Unmeasured(package, version, tuple(sorted(cases)), len(by_case)))
    return unmeasured, list(notes)


@dataclass(frozen=True)
class AuditResult:
    """The audit of one file or environment."""

    name: str
    audit: AuditFindings
    listed: int
    covered: tuple[str, ...]
    """The listed packages that any bisection is about."""
    unmeasured: tuple[Unmeasured, ...]
    remarks: tuple[str, ...]
    """Notes on reading the file, as opposed to notes on leaks."""


def report_of(results: Sequence[AuditResult]) -> AuditReport:
    return AuditReport(
        findings=tuple(replace(hit, source=each.name) for each in results for hit in each.audit.hits),
        undecided=tuple(replace(doubt, source=each.name) for each in results for doubt in each.audit.doubts),
        unmeasured=tuple(replace(one, source=each.name) for each in results for one in each.unmeasured),
        notes=tuple(dict.fromkeys(note for each in results for note in each.audit.notes)),
    )
