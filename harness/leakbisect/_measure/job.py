"""A job is one measurement that is wanted. `Progress` is how its executor reports on it."""

from dataclasses import dataclass, field, replace

from .. import _cache
from .._corpus.cases import SystemNeed
from .._envs.build.recipe import Recipe
from .._model.limits import Depth, Limits
from .._model.probe import Probe
from .._model.verdict import Verdict
from .._workload import Workload


@dataclass(frozen=True)
class Job:
    """A workload, the recipe of its environment, and its limits. Jobs that are equal share a probe."""

    workload: Workload
    recipe: Recipe
    limits: Limits
    variables: tuple[tuple[str, str], ...] = ()
    """The environment variables that the case or --setenv gives."""
    depth: Depth = "full"
    repeat: int = 0
    """Tells apart independent runs of the same job, each of which is cached."""
    inherited: tuple[tuple[str, str], ...] = ()
    """The variables that it gets from the caller's shell. A case gets none."""

    # The rest only shapes messages, checks and redaction, so it does not make two jobs differ.
    label: str = field(default="", compare=False)
    """Its name in the progress display."""
    withheld: tuple[str, ...] = field(default=(), compare=False)
    """The names of the shell's variables that it does not get, for hints after a failure."""
    private_variables: tuple[str, ...] = field(default=(), compare=False)
    """The names given to --setenv, whose values must not be stored."""
    has_public_arguments: bool = field(default=False, compare=False)
    """Whether the arguments and a test's parameters are a case's or a published suite's, and so need no redaction."""
    named_packages: tuple[str, ...] = field(default=(), compare=False)
    """The packages given to --with. If no index has one of them, that is bad input and not a failed build."""
    system: tuple[SystemNeed, ...] = field(default=(), compare=False)
    """The programs and libraries that a case needs from the machine."""
    needs_console_script: bool = field(default=False, compare=False)
    """Whether its program must be in the environment. A bare name that is not there is taken for a misspelt case."""
    bisected: str | None = field(default=None, compare=False)
    """The package whose releases are being searched."""


class Progress:
    """Receives the progress of measurements. This base class ignores it all."""

    def doing(self, job: Job, activity: str | None) -> None:
        """Reports the job's activity, such as `building`, or None when it is no longer under way."""

    def so_far(self, job: Job, verdict: Verdict, seconds: float) -> None:
        """Reports the verdict that a run under way would get if it ended now."""

    def measured(self, job: Job, probe: Probe, reused: bool) -> None:
        """Reports the job's probe, which was either just made or `reused`."""

    def note(self, text: str) -> None:
        """Tells the user something. The same text is shown only once."""

    def detail(self, text: str) -> None:
        """Like `note`, for what only --verbose shows."""


def keyed_by_sources(job: Job) -> Job:
    """Adds local sources to the fingerprint, since two checkouts can carry one name and version."""
    sources = [*job.recipe.local, *job.recipe.by_url, *filter(None, [job.recipe.existing])]
    if not sources:
        return job
    return replace(job, workload=replace(job.workload, fingerprint=_cache.digest([job.workload.fingerprint, sources])))
