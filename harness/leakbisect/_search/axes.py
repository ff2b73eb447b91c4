"""What a bisection ranges over: the releases of a package, or the versions of Python.

An `Axis` is a sequence of labelled points, with the job at each. Anything else that can be ordered can be bisected by
adding a subclass.
"""

import contextlib
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from itertools import groupby
from pathlib import Path

from packaging.requirements import InvalidRequirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from .._corpus.advice import exclusions
from .._envs.build import dates, interpreters
from .._envs.build.recipe import Recipe
from .._envs.files.markers import Requirement
from .._envs.index.index import Index
from .._envs.index.releases import Minor, Release, find_release, is_unavailable
from .._errors import InputError, unknown_package
from .._measure.job import Job
from .._model.change import PYTHON
from .._model.remark import Remark, remark
from .._parsing import refusing_depth

_WITH_EXTRAS = re.compile(r"(.*)\[([\w.,\s-]*)\]")
_CONDA_SPEC = re.compile(r"(\w[\w.-]*)( *(?:[=<>!~]?=|[<>]) *[\d*][\w.*+!,|=<> ]*)")


@dataclass(frozen=True)
class Point:
    label: str
    is_testable: bool = True
    series: object = None
    """What it shares with its neighbours, as releases share x.y. The first point of each series is tried early."""
    released: date | None = None
    yanked: bool = False
    """Yanked releases are measured and marked, because a first bad release is often yanked."""
    is_optional: bool = False
    """Whether it is only measured if an edge lies between its neighbours."""
    is_compiled: bool = False
    """Whether it has to be compiled, which takes long and often fails."""


class Axis(ABC):
    """Ordered points, and the job at each."""

    name: str
    """The package or variable that varies, under the name that it has in a `Change`."""
    points: Sequence[Point]
    """The oldest first."""

    @abstractmethod
    def job(self, label: str) -> Job:
        """The job at a testable point, with a label to show. The search chooses its depth and repeat."""

    def comparable_jobs(self, clean: str, leaking: str) -> tuple[Job, Job]:
        """Jobs for two points that differ in as little else as they can."""
        return self.job(clean), self.job(leaking)

    def position(self, label: str) -> int:
        """The position of a point that the user named. Raises InputError if it cannot be measured."""
        labels = [point.label for point in self.points]
        if label not in labels:
            raise InputError(f"{self.name} has no {label!r} to measure. Choose from {labels[0]} to {labels[-1]}.")
        return labels.index(label)

    def excluding(self, labels: Collection[str]) -> str:
        """A specifier that keeps these points out, where there is such a thing.

        If they reach an end of the axis, it also keeps out what lies beyond, where nobody has looked.
        """
        return ""

    def remarks(self) -> tuple[Remark, ...]:
        """What the user should know about the axis itself, whatever is measured along it."""
        return ()


# What the user asks for


@dataclass(frozen=True)
class BisectRequest:
    package: str
    specifier: SpecifierSet
    extras: tuple[str, ...] = ()
    good: str | None = None
    bad: str | None = None
    exhaustive: bool = False
    prereleases: bool = False
    wheels_only: bool = False
    folder: Path | None = None
    """Set where the commits of the user's own repository are searched. `good` and `bad` are then refs."""
    conda_range: str = ""
    """In place of `specifier`, a range that only conda reads, such as `>=1.1.1k` or `=3.9=*mkl`."""

    @property
    def hints(self) -> list[str]:
        return [hint for hint in (self.bad, self.good) if hint]


def _requirement(text: str) -> Requirement | None:
    try:
        with refusing_depth("the marker of the package to bisect"):
            return Requirement(text)
    except InvalidRequirement:
        return None


def parse_package(text: str) -> BisectRequest:
    requirement = _requirement(text)
    if requirement is None and (spec := _CONDA_SPEC.fullmatch(text)):
        return BisectRequest(canonicalize_name(spec[1]), SpecifierSet(), conda_range=spec[2])
    if requirement is None or requirement.url or text.endswith(".py"):
        raise InputError(
            f"{text!r} is not a package to bisect. Write it first, like numpy or 'numpy>=1.14,<1.22', or `.` for "
            "your own commits."
        )
    return BisectRequest(canonicalize_name(requirement.name), requirement.specifier, tuple(sorted(requirement.extras)))


def parse_spec(spec: str | os.PathLike[str]) -> BisectRequest:
    """Parses SPEC, a requirement or a folder. Whatever can be a requirement is one, even if a folder has that name."""
    text = path = os.fspath(spec)
    extras: list[str] = []
    if not os.path.isdir(text) and (match := _WITH_EXTRAS.fullmatch(text)):
        path, extras = match[1], match[2].replace(",", " ").split()
    path = os.path.expanduser(path)
    is_spelt_as_a_folder = (os.sep in path or path.startswith(".")) and not re.search(r"://|@|\.py$|::", path)
    is_folder = os.path.isdir(path) or (is_spelt_as_a_folder and not os.path.exists(path))
    if isinstance(spec, str) and (_requirement(text) or not is_folder):
        return parse_package(text)
    return BisectRequest("", SpecifierSet(), tuple(sorted(extras)), folder=Path(path))


# Axes of versions


@dataclass(frozen=True)
class _Candidate:
    version: Version
    recipes: dict[Minor, Recipe]
    """A recipe for each Python that can install it, the preferred one first."""
    released: date | None = None
    yanked: bool = False
    is_compiled: bool = False


class VersionAxis(Axis):
    """An axis of versions, each of which has a recipe for some Pythons."""

    has_commits = True
    """Whether `--repo` can build it."""

    def __init__(self, request: BisectRequest, base: Job, index: Index) -> None:
        self.name, self._base = request.package, base
        self._known, in_range = self._versions(request, base.recipe, index)
        if not in_range:
            known = self._known
            extent = f"Its releases run from {known[0]} to {known[-1]}" if known else "It has only pre-releases"
            raise InputError(
                f"no release of {self.name} matches {str(request.specifier)!r}. "
                f"{extent}; widen the range, or add --pre."
            )
        self._candidates = {str(candidate.version): candidate for candidate in in_range}
        self._in_range = [candidate.version for candidate in in_range]
        self.points = [
            Point(label, bool(c.recipes), c.version.release[:2], c.released, c.yanked, is_compiled=c.is_compiled)
            for label, c in self._candidates.items()
        ]

    @abstractmethod
    def _versions(self, request: BisectRequest, recipe: Recipe, index: Index) -> tuple[list[Version], list[_Candidate]]:
        """Every version that there is, and those in the range."""

    @classmethod
    @abstractmethod
    def between(
        cls, package: str, good: Version, bad: Version, job: Job, minor: Minor, index: Index
    ) -> tuple[BisectRequest, Job] | None:
        """What to bisect once `job`, on Python `minor`, has shown that two versions differ. None for nothing."""

    def job(self, label: str) -> Job:
        recipe = next(iter(self._candidates[label].recipes.values()))
        return replace(self._base, recipe=recipe, label=f"{self.name} {label}")

    def comparable_jobs(self, clean: str, leaking: str) -> tuple[Job, Job]:
        """Puts both on one interpreter, if there is one that both install on."""
        jobs = self.job(clean), self.job(leaking)
        shared = [minor for minor in self._candidates[leaking].recipes if minor in self._candidates[clean].recipes]
        if not shared or jobs[0].recipe.python == jobs[1].recipe.python:
            return jobs

        def moved(label: str) -> Job:
            recipe = self._candidates[label].recipes[shared[0]]
            return replace(self._base, recipe=recipe, label=f"{self.name} {label} on Python {recipe.python}")

        return moved(clean), moved(leaking)

    def position(self, label: str) -> int:
        try:
            version = Version(Version(label).public)
        except InvalidVersion:
            raise InputError(f"{label!r} is not a version. Write it like {self.points[-1].label}.") from None
        versions = self._in_range
        if version not in self._known:
            near = [*[v for v in self._known if v < version][-1:], *[v for v in self._known if v > version][:1]]
            raise InputError(f"{self.name} has no release {label}. The nearest: {', '.join(map(str, near))}.")
        if version not in versions:
            raise InputError(
                f"{self.name} {label} is outside the range {versions[0]} to {versions[-1]}. Widen the range."
            )
        if not self.points[versions.index(version)].is_testable:
            raise InputError(
                f"{self.name} {label} has nothing to install on this Python. "
                "Choose another --python, or compile it with --build-from-source."
            )
        return versions.index(version)

    def excluding(self, labels: Collection[str]) -> str:
        return specifier_excluding(set(map(Version, labels)), self._in_range, self._known)


def is_installable(index: Index, package: str, version: str, minor: Minor, from_source: bool) -> bool:
    release = find_release(index.releases(package), version)
    # What the index does not list is left to the installer to explain.
    return release is None or bool(release.installable(minor, from_source))


def _usable_minors(recipe: Recipe, package: str, index: Index) -> list[Minor]:
    """The Pythons that the recipe allows, narrowed to those that can install its other pins if there are any."""
    minors = interpreters.minors_for(recipe.python)
    minors = [minor for minor in minors if not is_unavailable(minor)] or minors
    pins = {name: version for name, version in dates.pins(recipe).items() if name not in (package, *recipe.flexible)}
    if len(minors) == 1:
        return minors
    suited = [m for m in minors if all(is_installable(index, *pin, m, recipe.from_source) for pin in pins.items())]
    return suited or minors


def specifier_excluding(
    bad: Collection[Version], in_range: Sequence[Version], known: Sequence[Version], whole_series: bool = False
) -> str:
    """A version specifier that keeps `bad` out. `known` is every release in order, and `in_range` those searched.

    With `whole_series`, x.y stands for all of x.y.*.
    """
    if not (allowed := [version for version in in_range if version not in bad]):
        return ""
    # Beyond an end that leaks, the next release is as likely to.
    lower = [f">={allowed[0]}"] if in_range[0] in bad else []
    upper = [f"<{in_range[in_range.index(allowed[-1]) + 1]}"] if in_range[-1] in bad else []
    inside = {version for version in bad if allowed[0] < version < allowed[-1]}
    return ",".join([*lower, *exclusions(inside, known, whole_series), *upper])


# Releases


def _resolution_date(release: Release, minor: Minor) -> date | None:
    """The day after the release, since packages that are released together can straddle midnight."""
    arrived = release.released(minor)
    return arrived and arrived + timedelta(1)


def _candidate_for(release: Release, package: str, recipe: Recipe, minors: list[Minor]) -> _Candidate:
    day = release.released()

    def preference(minor: Minor) -> tuple[int, int]:
        # A Python of the release's time first, and among those the nearest to ours, which needs no download.
        years_late = (interpreters.released(minor) - day).days // 365 if day and minor > (3, 7) else 0
        return max(years_late, 0), abs(minor[1] - interpreters.RUNNING[1])

    pinned, recipes = recipe.pinning(package, str(release.version)), {}
    for minor in sorted(minors, key=preference):
        if release.installable(minor, recipe.from_source):
            as_of = recipe.as_of or _resolution_date(release, minor)
            is_chosen = recipe.python and len(interpreters.minors_for(recipe.python)) == 1
            recipes[minor] = replace(pinned, python=recipe.python if is_chosen else f"3.{minor[1]}", as_of=as_of)
    return _Candidate(Version(release.version.public), recipes, day, release.yanked)


def _lacks_wheel(release: Release, candidate: _Candidate) -> bool:
    minor = next(iter(candidate.recipes), None)
    return minor is not None and not any(file.is_wheel for file in release.installable(minor))


def with_release_date(job: Job, package: str, index: Index) -> Job:
    """Gives an environment that pins the package, and names no date, the date that a bisection would."""
    recipe = job.recipe
    version = dates.pins(recipe).get(package)
    if recipe.as_of or not recipe.python or not version:
        return job
    minor = interpreters.minors_for(recipe.python)[0]
    release = find_release(index.releases(package), version)
    return replace(job, recipe=replace(recipe, as_of=_resolution_date(release, minor) if release else None))


def recipe_for_release(recipe: Recipe, package: str, version: str, index: Index) -> Recipe | None:
    """The recipe with the Python and the date that a bisection would give the release, or None without a date."""
    release = find_release(index.releases(package), version)
    if not release:
        return None
    candidate = _candidate_for(release, package, recipe, _usable_minors(recipe, package, index))
    chosen = next(iter(candidate.recipes.values()), None)
    return replace(recipe, python=chosen.python, as_of=chosen.as_of) if chosen and chosen.as_of else None


def _is_prerelease(text: str) -> bool:
    """Whether a clause names a pre-release. Versions of `packaging` disagree on whether `>2.0rc1` asks for those."""
    try:
        return Version(text).is_prerelease
    except InvalidVersion:  # as in `==2.*`
        return False


def _named_builds(request: BisectRequest, recipe: Recipe) -> list[Version]:
    """The versions such as 2.5.1+cpu that the user has named, in order of precedence."""
    clauses = (clause.version for clause in request.specifier if clause.operator in ("==", "==="))
    named = []
    for text in (*request.hints, *clauses, dates.pins(recipe).get(request.package, "")):
        with contextlib.suppress(InvalidVersion):
            named.append(Version(text))
    return [version for version in named if version.local]


class Releases(VersionAxis):
    """The releases of a package, each with its dependencies resolved as of its own date."""

    def _versions(self, request: BisectRequest, recipe: Recipe, index: Index) -> tuple[list[Version], list[_Candidate]]:
        package, specifier = request.package, request.specifier
        releases = index.releases(package)
        if not releases:
            error = unknown_package(package)
            hint = f" For the commits of the folder, write ./{package}."
            raise InputError(f"{error}{hint}") if os.path.isdir(package) else error
        # `<2.0rc1` names a pre-release only to leave it out.
        bounds = (clause.version for clause in specifier if clause.operator not in ("<", "!="))
        with_prereleases = request.prereleases or any(map(_is_prerelease, bounds))
        hinted = {hint.partition("+")[0] for hint in request.hints}
        releases = [r for r in releases if with_prereleases or not r.version.is_prerelease or str(r.version) in hinted]
        minors = _usable_minors(recipe, package, index)
        # The search keeps to the build that the user has, or a change of build could pass for one of release.
        named = _named_builds(request, recipe)
        self._build = (named[0].local or "") if named else ""
        hinted_builds = {
            Version(version.public): version.local or "" for version in reversed(named[: len(request.hints)])
        }
        builds = [release.of_build(hinted_builds.get(release.version, self._build)) or release for release in releases]
        chosen = [release for release in builds if specifier.contains(release.version, True)]
        self._of_other_builds = [r.version.public for r in chosen if self._build and r.version.local != self._build]
        in_range = [_candidate_for(release, package, recipe, minors) for release in chosen]
        if any(file.is_wheel and not file.is_pure_wheel for release in releases for file in release.files):
            in_range = [replace(c, is_compiled=_lacks_wheel(r, c)) for c, r in zip(in_range, chosen, strict=True)]
        if request.wheels_only:
            has_wheels = (any(file.is_wheel for file in release.files) for release in chosen)
            in_range = [c if has else replace(c, recipes={}) for c, has in zip(in_range, has_wheels, strict=True)]
        if in_range and not any(candidate.recipes for candidate in in_range):
            raise InputError(
                f"no release of {package}{specifier} has a wheel for Python {recipe.python or '3.6 or later'} on this "
                "machine. Choose another --python, or compile them with --build-from-source."
            )
        return [release.version for release in releases], in_range

    @classmethod
    def between(
        cls, package: str, good: Version, bad: Version, job: Job, minor: Minor, index: Index
    ) -> tuple[BisectRequest, Job] | None:
        if good == bad:
            return None
        # Open at the top, because the release that fixes it is what the user wants next.
        request = BisectRequest(package, SpecifierSet(f">={min(good, bad)}"), good=str(good), bad=str(bad))
        # Where a side had to compile the package, so must the releases between the two.
        compiles = not all(is_installable(index, package, end, minor, False) for end in request.hints)
        recipe = replace(job.recipe, from_source=job.recipe.from_source or compiles)
        return request, replace(job, recipe=recipe.with_flexible_pins())

    def remarks(self) -> tuple[Remark, ...]:
        undated = [] if any(point.released for point in self.points) else [remark("no dates")]
        others = remark("other builds", build=self._build, versions=self._of_other_builds)
        return (*undated, *([others] if self._of_other_builds else []))


# Interpreters


class Interpreters(VersionAxis):
    """The versions of Python. Unless the range or a hint names a patch, each minor's first and last stand for it."""

    has_commits = False

    def __init__(self, request: BisectRequest, base: Job, index: Index) -> None:
        texts = [*(clause.version for clause in request.specifier), *request.hints]
        self._range_is_in_minors = not any(text.count(".") >= 2 and not text.endswith("*") for text in texts)
        # A case states its edges as minor versions, and its author has seen that any patch will do.
        self._is_by_minor = self._range_is_in_minors and not base.limits.is_program
        super().__init__(request, base, index)
        if self._range_is_in_minors:
            minors = (list(patches) for _, patches in groupby(self.points, lambda point: point.series))
            self.points = [
                replace(point, is_optional=point not in (patches[0], patches[-1]))
                for patches in minors
                for point in patches
            ]

    def _versions(self, request: BisectRequest, recipe: Recipe, index: Index) -> tuple[list[Version], list[_Candidate]]:
        known = interpreters.available_versions()
        if self._is_by_minor:
            known = sorted({Version(f"3.{version.minor}") for version in known})
        usable = _usable_minors(replace(recipe, python=None), self.name, index)
        in_range = []
        for version in known:
            minor, compared = (3, version.minor), f"3.{version.minor}" if self._range_is_in_minors else version
            if request.specifier.contains(compared, prereleases=True):
                recipes = {minor: replace(recipe, python=str(version))} if minor in usable else {}
                in_range.append(_Candidate(version, recipes))
        return known, in_range

    def comparable_jobs(self, clean: str, leaking: str) -> tuple[Job, Job]:
        return self.job(clean), self.job(leaking)

    def position(self, label: str) -> int:
        """A minor version stands for its last patch."""
        patches = [point.label for point in self.points if point.label.startswith(f"{label}.")]
        return super().position(patches[-1] if patches and self._range_is_in_minors else label)

    def remarks(self) -> tuple[Remark, ...]:
        if self._is_by_minor:
            return (remark("one patch of each"),)
        firsts = (Version(next(own).label) for _, own in groupby(self.points, lambda point: point.series))
        late = [str(version) for version in firsts if version.micro and self._range_is_in_minors]
        return (remark("no earlier patches", versions=late),) if late else ()

    @classmethod
    def between(
        cls, package: str, good: Version, bad: Version, job: Job, minor: Minor, index: Index
    ) -> tuple[BisectRequest, Job] | None:
        old, new = sorted((good, bad))
        if old.minor == new.minor:
            return BisectRequest(package, SpecifierSet(f">={old},<={new}")), job
        if any(old.minor < other < new.minor for _, other in interpreters.known_minors()):
            return BisectRequest(package, SpecifierSet(f">=3.{old.minor},<=3.{new.minor}")), job
        return None

    def excluding(self, labels: Collection[str]) -> str:
        return specifier_excluding(set(map(Version, labels)), self._in_range, self._known, self._is_by_minor)


def axis_for(package: str) -> type[VersionAxis]:
    return Interpreters if package == PYTHON else Releases
