"""One measurement that is wanted, and how its progress is told."""

from dataclasses import dataclass, field, replace
from typing import Protocol

from .. import _cache
from .._corpus.schema import SystemNeed
from .._environments.recipe import Environment, Recipe
from .._model.limits import Depth, Limits
from .._model.probe import Probe
from .._model.remark import Remark
from .._model.verdict import Verdict
from .._privacy import scrub, secrets_among
from .._sources.launched.launch import Launch
from .._sources.launched.variables import DEVICES, of_this_machine
from .._workload import Workload
from .search_paths import behind_the_packages, needed_to_start

_SHORTEST_SECRET = 8


@dataclass(frozen=True)
class Job:
    workload: Workload
    recipe: Recipe
    limits: Limits
    variables: tuple[tuple[str, str], ...] = ()
    depth: Depth = "full"
    repeat: int = 0
    inherited: tuple[tuple[str, str], ...] = ()
    """Variables of the caller's shell. A case gets none."""
    withheld: tuple[str, ...] = field(default=(), compare=False)
    """The names of the others, for a program."""
    label: str = field(default="", compare=False)
    private: tuple[str, ...] = field(default=(), compare=False)
    """Variables that the user passed, whose values must not be stored."""
    typed: tuple[str, ...] = field(default=(), compare=False)
    """Packages that the user named on the command line."""
    system: tuple[SystemNeed, ...] = field(default=(), compare=False)
    needs_console_script: bool = field(default=False, compare=False)
    """Whether its program was a bare name, which may as well be a misspelt case."""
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
    workload = job.workload
    words = (*workload.arguments, workload.client.url if workload.client else "")
    private = {str(workload.folder): ".", **secrets_among(words), **secrets}
    return scrub(text, private, job.workload.source)


def variables_for(job: Job) -> dict[str, str]:
    """All that it is given, besides those that every workload gets."""
    return dict(job.inherited) | of_this_machine(DEVICES * job.limits.is_program) | dict(job.variables)


def tests_the_packages(job: Job, environment: Environment) -> bool:
    """Then nothing may hide them. The user's own environment, measured alone, runs as they run it."""
    return job.limits.is_program and bool(environment.folder or job.limits.is_compared)


def variables_in(job: Job, environment: Environment) -> tuple[dict[str, str], list[Remark]]:
    """With notes on what was changed."""
    stated = {name: value.replace("{prefix}", str(environment.prefix)) for name, value in job.variables}
    variables = variables_for(job) | stated
    if job.workload.form == "command" and (environment.python.parents[1] / "pyvenv.cfg").exists():
        variables.setdefault("VIRTUAL_ENV", str(environment.python.parents[1]))  # for launchers such as Poetry
    if tests_the_packages(job, environment):
        return behind_the_packages(variables, environment, job.workload.cwd)
    return {**needed_to_start(environment), **variables}, []


def launch_for(job: Job, environment: Environment) -> Launch:
    search_path = environment.python.parent, environment.prefix / "bin"
    return Launch(environment.python, search_path, tuple(variables_in(job, environment)[0].items()), environment.folder)


def keyed_by_sources(job: Job) -> Job:
    """Two checkouts can carry one name and version, and must not be given each other's evidence."""
    sources = [*job.recipe.local, *job.recipe.by_url, *filter(None, [job.recipe.existing])]
    if not sources:
        return job
    return replace(job, workload=replace(job.workload, fingerprint=_cache.digest([job.workload.fingerprint, sources])))
