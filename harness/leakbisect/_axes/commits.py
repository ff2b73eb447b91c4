"""The commits of a package between two of its releases, each built into a wheel when it is asked for."""

from dataclasses import replace
from pathlib import Path

from .._envfiles import LocalPackage
from .._environments.recipe import name_of
from .._errors import BuildError
from .._history.wheels import Wheels
from .._measure.job import Job, Progress, keyed_by_sources
from .._measure.local import unbuilt_probe
from .._model.findings import Check
from .._model.remark import remark
from .axis import Axis, Point


class Unbuildable(Exception):
    """A commit has no job, since it gives no wheel."""

    def __init__(self, check: Check) -> None:
        self.check = check


class Commits(Axis):
    """History branches, so its search picks one line of parents at a time, and may go back beyond `old`."""

    def __init__(self, wheels: Wheels, old: str, new: str, base: Job, progress: Progress) -> None:
        self.name, self.repository = wheels.package, wheels.repository
        self.old, self.new = old, new
        self.points = list(map(Point, wheels.repository.between(old, new)))
        self._wheels, self._base, self._progress = wheels, base, progress
        self._failures: dict[str, Unbuildable] = {}

    def job(self, label: str) -> Job:
        """Raises Unbuildable."""
        job, recipe = replace(self._base, label=f"commit {label[:12]}"), self._base.recipe
        recipe = replace(
            recipe,
            requirements=tuple(text for text in recipe.requirements if name_of(text) != self.name),
            flexible=tuple(name for name in recipe.flexible if name != self.name),
            local=(*recipe.local, LocalPackage(self._wheel(label, job), False, self.name)),
        )
        return keyed_by_sources(replace(job, recipe=recipe))

    def _wheel(self, commit: str, job: Job) -> Path:
        if commit in self._failures:
            raise self._failures[commit]
        self._progress.doing(job, "building")
        try:
            return self._wheels.of(commit)
        except BuildError as error:
            probe = unbuilt_probe(job, remark("did not build", error=str(error)), error.output)
            self._progress.measured(job, probe, False)
            self._failures[commit] = Unbuildable(Check(job.label, probe))
            raise self._failures[commit] from error
        finally:
            self._progress.doing(job, None)
