"""Which of an environment's releases were never measured, so that their silence is not taken for health. Pure."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from packaging.version import Version

from .._model.contents import PYTHON
from .known import KnownBisection
from .standing import ReleaseStanding, is_by_minor, standing
from .wants import Want


@dataclass(frozen=True)
class Unmeasured:
    package: str
    version: str
    cases: tuple[str, ...]
    """Those that bisected the package, and did not measure this release."""
    out_of: int


def _standing(want: Want, bisection: KnownBisection) -> tuple[str, ReleaseStanding] | None:
    """The one version that is wanted, as it is written."""
    if is_by_minor(bisection) and (minor := want.minor):
        return minor[0], standing(bisection, minor[1])[0]
    return (str(want.pin), standing(bisection, Version(want.pin.public))[0]) if want.pin else None


def _is_relevant(bisection: KnownBisection, present: set[str]) -> bool:
    """Every environment has an interpreter, but few have the package that its leak takes."""
    return bisection.entry.package != PYTHON or any(
        not leak.companions or leak.companions & present for leak in bisection.leaks
    )


def coverage(wants: Sequence[Want], bisections: Iterable[KnownBisection]) -> tuple[list[Unmeasured], list[str]]:
    """The releases that were not measured, and a note on each that leaked without being blamed."""
    present = {want.package for want in wants if not want.is_constraint}
    found: dict[tuple[str, str], dict[str, set[ReleaseStanding]]] = {}
    notes: dict[str, None] = {}
    for bisection in (bisection for bisection in bisections if _is_relevant(bisection, present)):
        package, case = bisection.entry.package, bisection.entry.case
        for want in (want for want in wants if want.package == package and not want.is_constraint):
            if stated := _standing(want, bisection):
                version, state = stated
                found.setdefault((package, version), {}).setdefault(case, set()).add(state)
                if state == "unblamed" and not bisection.leaks:
                    notes[f"{package} {version} leaked in {case}, but no release was found to be the cause."] = None
    unmeasured = []
    for (package, version), by_case in sorted(found.items()):
        # A case that the user bisected again is in two folders, and either may have measured the release.
        if cases := [case for case, states in by_case.items() if states <= {"unmeasured", "past an open end"}]:
            unmeasured.append(Unmeasured(package, version, tuple(sorted(cases)), len(by_case)))
    return unmeasured, list(notes)
