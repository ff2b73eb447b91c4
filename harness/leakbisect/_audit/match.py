"""Places an environment's versions among the known windows. Pure."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from packaging.version import Version

from .._model.contents import PYTHON
from .coverage import Unmeasured
from .known import KnownLeak
from .standing import is_by_minor, nearest_edge, placement
from .wants import Want

_MOST_CONDITIONS = 3


@dataclass(frozen=True)
class Hit:
    leak: KnownLeak
    version: str
    rate: float | None
    """None where this release was not measured, and lies between releases that were."""
    condition: str
    """When the environment has that version, in words; empty for always."""


@dataclass(frozen=True)
class Doubt:
    leak: KnownLeak
    reason: str


@dataclass
class Audit:
    hits: list[Hit] = field(default_factory=list)
    doubts: list[Doubt] = field(default_factory=list)
    """The environment may or may not have these."""
    notes: list[str] = field(default_factory=list)


def window_text(leak: KnownLeak) -> str:
    return str(leak.first_bad) if leak.first_bad == leak.last_bad else f"{leak.first_bad} to {leak.last_bad}"


def _stated(want: Want, leak: KnownLeak) -> tuple[str, Version] | None:
    """The one version that is wanted: as it is written, and as the window counts."""
    if minor := want.minor:
        if is_by_minor(leak):
            return minor
        # A minor version leaks if all of its patches do.
        patches = [version for version in leak.releases if version.release[:2] == minor[1].release]
        if not want.pin and patches and leak.first_bad <= patches[0] and patches[-1] <= leak.last_bad:
            return minor[0], patches[-1]
    # A local version, like 1.16.0+mkl, is a build of that release.
    return (str(want.pin), Version(want.pin.public)) if want.pin else None


def _with_condition(name: str, want: Want) -> str:
    return f"{name} ({want.condition})" if want.condition else name


def _check_range(want: Want, leak: KnownLeak, audit: Audit) -> None:
    inside = [version for version in leak.releases if leak.first_bad <= version <= leak.last_bad]
    if is_by_minor(leak):
        inside += [Version(f"{version}.99") for version in inside]
    if not any(want.specifier.contains(version, prereleases=True) for version in inside):
        return
    name = _with_condition(f"{want.package}{want.specifier}", want)
    allows = f"{name} is not pinned, and allows a release that leaks ({window_text(leak)})"
    # Nearly every lock allows many Pythons, and a constraint may never come into play.
    if want.package == PYTHON or want.is_constraint:
        audit.notes.append(f"{allows} in {leak.case}.")
    else:
        audit.doubts.append(Doubt(leak, f"{allows}; audit the installed environment or a lock to be sure"))


def _check_pin(want: Want, leak: KnownLeak, text: str, version: Version, audit: Audit) -> None:
    name = _with_condition(f"{want.package} {text}", want)
    place = placement(leak, version)
    if place == "inside":
        if leak.doubt:
            audit.doubts.append(Doubt(leak, f"{name} is inside a window, but {leak.doubt}"))
        elif want.is_constraint:
            audit.doubts.append(Doubt(leak, f"{name} leaks, but is only a constraint: it may not be installed"))
        else:
            audit.hits.append(Hit(leak, text, leak.rates.get(version), want.condition))
        return
    bad, clean = nearest_edge(leak, version)
    if place == "past an open end":
        side, end = ("older", "oldest") if version < bad else ("newer", "newest")
        audit.notes.append(f"{name} is {side} than {bad}, the {end} release tested in {leak.case}, which leaks.")
    elif place == "at an edge":
        audit.doubts.append(Doubt(leak, f"{name} was not measured, and lies between {clean} (clean) and {bad} (leaks)"))


def _any_of(conditions: list[str]) -> str:
    if "" in conditions:
        return ""
    more = len(conditions) - _MOST_CONDITIONS
    return ", or ".join(conditions[:_MOST_CONDITIONS]) + (f", and {more} more" if more > 0 else "")


def audit(wants: Sequence[Want], leaks: Sequence[KnownLeak]) -> Audit:
    result = Audit()
    present = {want.package for want in wants if not want.is_constraint}
    for leak in leaks:
        for want in (want for want in wants if want.package == leak.package):
            stated = _stated(want, leak)
            if leak.package == PYTHON and leak.companions and not leak.companions & present:
                # Else every user of that Python would be told of a leak that takes a package they lack.
                if stated and leak.first_bad <= stated[1] <= leak.last_bad:
                    needs = ", ".join(sorted(leak.companions))
                    result.notes.append(f"python {stated[0]} leaks in {leak.case}, with {needs}, which is not listed.")
            elif stated:
                _check_pin(want, leak, *stated, result)
            else:
                _check_range(want, leak, result)
    # A case that the user bisected again is in two folders. A measurement outranks an inference.
    hits: dict[tuple[str, ...], Hit] = {}
    conditions: dict[tuple[str, ...], dict[str, None]] = {}
    for hit in sorted(result.hits, key=lambda hit: hit.rate is None):
        key = (hit.leak.package, hit.version, hit.leak.case, hit.leak.resource.name)
        conditions.setdefault(key, {})[hit.condition] = None
        hits[key] = replace(hits.get(key, hit), condition=_any_of(list(conditions[key])))
    found = {(hit.leak.package, hit.leak.case) for hit in hits.values()}
    doubts = {(d.leak.case, d.reason): d for d in result.doubts if (d.leak.package, d.leak.case) not in found}
    return Audit([hits[key] for key in sorted(hits)], list(doubts.values()), list(dict.fromkeys(result.notes)))


@dataclass(frozen=True)
class AuditResult:
    name: str
    audit: Audit
    listed: int
    covered: tuple[str, ...]
    """The listed packages that any bisection is about."""
    unmeasured: tuple[Unmeasured, ...]
    remarks: tuple[str, ...]
    """On the files that were read, not on leaks."""
