"""One measurement that is wanted, and how its progress is told."""

from dataclasses import dataclass, field, replace
from typing import Protocol

from .. import _cache
from .._corpus.schema import SystemNeed
from .._environments.recipe import Environment, Recipe
from .._model.limits import Depth, Limits
from .._model.probe import Probe
from .._model.verdict import Verdict
from .._privacy import scrub, secrets_among
from .._sources.launched.launch import Launch
from .._workload import Workload

_SHORTEST_SECRET = 8


@dataclass(frozen=True)
class Job:
    workload: Workload
    recipe: Recipe
    limits: Limits
    variables: tuple[tuple[str, str], ...] = ()
    depth: Depth = "full"
    repeat: int = 0
    label: str = field(default="", compare=False)
    private: tuple[str, ...] = field(default=(), compare=False)
    """Variables that the user passed, whose values must not be stored."""
    typed: tuple[str, ...] = field(default=(), compare=False)
    """Packages that the user named on the command line."""
    system: tuple[SystemNeed, ...] = field(default=(), compare=False)
    bisected: str | None = field(default=None, compare=False)


class Progress(Protocol):
    def doing(self, job: Job, activity: str | None) -> None:
        """None when the job is no longer under way."""

    def so_far(self, job: Job, verdict: Verdict, seconds: float) -> None:
        """What a run that is under way would come to if it ended now."""

    def measured(self, job: Job, probe: Probe, reused: bool) -> None: ...

    def note(self, text: str) -> None:
        """Something that the user should hear once."""


def scrubbed_for(job: Job, text: str) -> str:
    secrets = {v: f"<{name}>" for name, v in job.variables if name in job.private and len(v) >= _SHORTEST_SECRET}
    private = {str(job.workload.script.parent): ".", **secrets_among(job.workload.arguments), **secrets}
    return scrub(text, private, job.workload.source)


def launch_for(job: Job, environment: Environment) -> Launch:
    return Launch(
        environment.python,
        (environment.python.parent, environment.prefix / "bin"),
        tuple((name, value.replace("{prefix}", str(environment.prefix))) for name, value in job.variables),
        environment.folder,
    )


def keyed_by_sources(job: Job) -> Job:
    """Two checkouts can carry one name and version, and must not be given each other's evidence."""
    sources = [*job.recipe.local, *job.recipe.by_url, *filter(None, [job.recipe.existing])]
    if not sources:
        return job
    return replace(job, workload=replace(job.workload, fingerprint=_cache.digest([job.workload.fingerprint, sources])))
