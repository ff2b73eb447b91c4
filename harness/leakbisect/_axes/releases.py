"""The releases that a bisection ranges over, each with the recipe that would test it."""

from dataclasses import dataclass, replace
from datetime import date, timedelta

from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version

from .._environments import dates, interpreters
from .._environments.recipe import Recipe
from .._errors import InputError, unknown_package
from .._model.contents import PYTHON
from .._releases.index import Index
from .._releases.release import Minor, Release
from .._search.plan import SearchSpace


@dataclass(frozen=True)
class Candidate:
    version: Version
    recipes: dict[Minor, Recipe]
    """For each Python that can install it, the preferred one first."""
    released: date | None = None
    yanked: bool = False

    @property
    def recipe(self) -> Recipe:
        return next(iter(self.recipes.values()))


@dataclass(frozen=True)
class Candidates:
    package: str
    in_range: list[Candidate]
    known: list[Version]
    """Every release, in range or not."""

    def field(self, hints: list[str], exhaustive: bool) -> SearchSpace:
        testable = [position for position, candidate in enumerate(self.in_range) if candidate.recipes]
        first_of_series = {self.in_range[p].version.release[:2]: p for p in reversed(testable)}
        positions = tuple(dict.fromkeys(map(self.position, hints)))
        return SearchSpace(
            len(self.in_range), tuple(testable), frozenset(first_of_series.values()), positions, exhaustive
        )

    def position(self, text: str) -> int:
        try:
            version = Version(text)
        except InvalidVersion:
            raise InputError(f"{text!r} is not a version. Write it like {self.in_range[-1].version}.") from None
        versions = [candidate.version for candidate in self.in_range]
        if version not in self.known:
            near = [*[v for v in self.known if v < version][-1:], *[v for v in self.known if v > version][:1]]
            raise InputError(f"{self.package} has no release {text}. The nearest: {', '.join(map(str, near))}.")
        if version not in versions:
            raise InputError(
                f"{self.package} {text} is outside the range {versions[0]} to {versions[-1]}. Widen the range."
            )
        if not self.in_range[versions.index(version)].recipes:
            raise InputError(
                f"{self.package} {text} has nothing to install on this Python. "
                "Choose another --python, or compile it with --build-from-source."
            )
        return versions.index(version)


def is_installable(index: Index, package: str, version: str, minor: Minor, from_source: bool) -> bool:
    wanted = Version(Version(version).public)
    found = [release for release in index.releases(package) if release.version == wanted]
    # What the index does not list is left to the installer to explain.
    return not found or bool(found[0].installable(minor, from_source))


def _usable_minors(recipe: Recipe, package: str, index: Index) -> list[Minor]:
    minors = interpreters.minors_for(recipe.python)
    pins = {name: version for name, version in dates.pins(recipe).items() if name not in (package, *recipe.flexible)}
    if len(minors) == 1:
        return minors
    suited = [m for m in minors if all(is_installable(index, *pin, m, recipe.from_source) for pin in pins.items())]
    return suited or minors


def date_for(release: Release, minor: Minor) -> date | None:
    """The day after it arrived, since packages that are released together can straddle midnight."""
    arrived = release.released(minor)
    return arrived and arrived + timedelta(1)


def _candidate(release: Release, package: str, recipe: Recipe, minors: list[Minor]) -> Candidate:
    day = release.released()

    def preference(minor: Minor) -> tuple[int, int]:
        # A Python of the release's time first, and among those the nearest to ours, which needs no download.
        years_late = (interpreters.released(minor) - day).days // 365 if day and minor > (3, 7) else 0
        return max(years_late, 0), abs(minor[1] - interpreters.RUNNING[1])

    pinned, recipes = recipe.pinning(package, str(release.version)), {}
    for minor in sorted(minors, key=preference):
        if release.installable(minor, recipe.from_source):
            as_of = recipe.as_of or date_for(release, minor)
            is_chosen = recipe.python and len(interpreters.minors_for(recipe.python)) == 1
            recipes[minor] = replace(pinned, python=recipe.python if is_chosen else f"3.{minor[1]}", as_of=as_of)
    return Candidate(release.version, recipes, day, release.yanked)


def _empty(package: str, specifier: SpecifierSet, known: list[Version]) -> InputError:
    extent = f"Its releases run from {known[0]} to {known[-1]}" if known else "It has only pre-releases"
    return InputError(f"no release of {package} matches {str(specifier)!r}. {extent}; widen the range, or add --pre.")


def _pythons(specifier: SpecifierSet, recipe: Recipe, index: Index, hints: list[str]) -> Candidates:
    texts = [*(clause.version for clause in specifier), *hints]
    by_patch = any(text.count(".") >= 2 for text in texts)
    known = interpreters.available_versions()
    if not by_patch:
        known = sorted({Version(f"3.{version.minor}") for version in known})
    usable = _usable_minors(replace(recipe, python=None), PYTHON, index)
    in_range = [
        Candidate(version, {minor: replace(recipe, python=str(version))} if minor in usable else {})
        for version in specifier.filter(known)
        for minor in [(3, version.minor)]
    ]
    if not in_range:
        raise _empty(PYTHON, specifier, known)
    return Candidates(PYTHON, in_range, known)


def find_candidates(
    package: str, specifier: SpecifierSet, recipe: Recipe, index: Index, hints: list[str], prereleases: bool
) -> Candidates:
    if package == PYTHON:
        return _pythons(specifier, recipe, index, hints)
    releases = index.releases(package)
    if not releases:
        raise unknown_package(package)
    # `<2.0rc1` names a pre-release only to leave it out.
    asked = prereleases or any(clause.prereleases for clause in specifier if clause.operator != "<")
    releases = [r for r in releases if asked or not r.version.is_prerelease or str(r.version) in hints]
    known = [release.version for release in releases]
    minors = _usable_minors(recipe, package, index)
    in_range = [_candidate(r, package, recipe, minors) for r in releases if specifier.contains(r.version, True)]
    if not in_range:
        raise _empty(package, specifier, known)
    if not any(candidate.recipes for candidate in in_range):
        raise InputError(
            f"no release of {package}{specifier} has a wheel for Python {recipe.python or '3.6 or later'} on this "
            "machine. Choose another --python, or compile them with --build-from-source."
        )
    return Candidates(package, in_range, known)
