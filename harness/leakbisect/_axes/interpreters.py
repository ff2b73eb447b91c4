"""Versions of Python: minor ones, or patches where the range or a hint names one."""

from collections.abc import Collection
from dataclasses import replace

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from .._environments import interpreters
from .._environments.recipe import Recipe
from .._measure.job import Job
from .._releases.index import Index
from .._releases.release import Minor
from .._search.specifier import excluding
from .versions import BisectRequest, Candidate, VersionAxis, usable_minors


class Interpreters(VersionAxis):
    has_commits = False

    def _versions(self, request: BisectRequest, recipe: Recipe, index: Index) -> tuple[list[Version], list[Candidate]]:
        texts = [*(clause.version for clause in request.specifier), *request.hints]
        self._is_by_minor = not any(text.count(".") >= 2 for text in texts)
        known = interpreters.available_versions()
        if self._is_by_minor:
            known = sorted({Version(f"3.{version.minor}") for version in known})
        usable = usable_minors(replace(recipe, python=None), self.name, index)
        in_range = [
            Candidate(version, {minor: replace(recipe, python=str(version))} if minor in usable else {})
            for version in request.specifier.filter(known)
            for minor in [(3, version.minor)]
        ]
        return known, in_range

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
        return excluding(set(map(Version, labels)), self._known, whole_series=self._is_by_minor)
