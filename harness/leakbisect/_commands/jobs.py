"""Where and how a target is measured.

`make_job` gives a target its environment, limits and variables. `MeasuringContext` holds the executors that measure
such jobs for one command.
"""

import os
import re
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from .._corpus.cases import Settings
from .._envs.build import interpreters
from .._envs.build.conda import Leeway, name_in
from .._envs.build.interpreters import active_interpreter
from .._envs.build.recipe import Recipe, merge_requirements, name_of, pinned_version
from .._envs.files import Listing, read_listing, read_script_metadata
from .._envs.files.listing import LocalPackage, archive_release, declared_name
from .._envs.index.index import Index
from .._errors import InputError
from .._measure import machine
from .._measure.job import Job, Progress
from .._measure.launching import inherited_variables, variables_named_in, withheld_variables
from .._measure.local import LocalExecutor
from .._measure.pool import Pool
from .._model.change import PYTHON
from .._model.limits import Limits
from .._model.probe import Probe
from .._sampling import cgroups
from .._search.axes import BisectRequest, with_release_date
from .._search.conda_builds import conda_supplier
from .._search.history.projects import is_buildable
from .._search.history.work_tree import is_environment
from .._units import format_bytes
from .._workload.forms import Form, decode_source
from .option_types import REQUIREMENT
from .options import Options
from .targets import Entry, Target, workload_of

if TYPE_CHECKING:  # it imports Ray
    from .._measure.cluster.executor import Cluster


RUNNERS = {"test": "pytest>=6.2", "suite": "pytest>=6.2", "notebook": "ipython"}
"""The package that runs each of these forms. It is added to any environment that we build."""
_MAX_FILES_SEARCHED = 200


@dataclass(frozen=True)
class MeasuringContext:
    """The user's options, with the executors that measure jobs: this machine's, and a Ray cluster's if one is used."""

    options: Options
    local: LocalExecutor
    cluster: "Cluster | None" = None

    @property
    def progress(self) -> Progress:
        return self.local.progress

    def index(self, job: Job) -> Index:
        """The package index that the job installs from."""
        return self.local.builder.index(job.recipe)

    def with_case_date(self, job: Job, target: Target) -> Job:
        """Gives a case's environment that pins the bisected package the date that a bisection would give it."""
        entry = target.bisect_entry
        return with_release_date(job, entry.package, self.index(job)) if entry else job

    def without_cluster(self) -> "MeasuringContext":
        """The context for searching commits."""
        if self.cluster:
            self.progress.note("Commits are built and measured on this machine, not on the cluster.")
        return replace(self, cluster=None)

    def measure_here(self, job: Job) -> Probe:
        return self.local.measure(job, threading.Event())

    def pool(self, jobs: Sequence[Job]) -> Pool:
        """A pool that is as wide as the machine, or the cluster, allows for jobs like these."""
        if self.cluster:
            capacity = self.cluster.capacity(jobs)  # which also refuses jobs that it cannot run
            return Pool(self.cluster, self.options.jobs or capacity)
        cap, free = max(job.limits.max_memory for job in jobs), cgroups.system_memory().available
        # Probes that write in place would read each other's half-written files.
        asked = self.options.jobs or (1 if self.options.in_place else None)
        width = max(1, min(asked or machine.cores(), free // cap))  # so that all of them can reach their cap
        if asked and width < asked:
            self.progress.note(
                f"Running {width} at a time, not {asked}: each may use {format_bytes(cap)}, and "
                f"{format_bytes(free)} is free. Lower --max-memory to run more."
            )
        return Pool(self.local, width)


def make_job(
    target: Target, options: Options, progress: Progress, variant: Settings | None = None, *, to_vary: bool = False
) -> Job:
    """The job for a target.

    Its settings come in layers, and later ones win: the script's PEP 723 block, the case, a `variant` of the case (its
    `bisect` entry), the case's environment that --env names, and the user's options.

    A search sets `to_vary`. It will swap packages, so an existing environment is copied and not used as it is.
    """
    case = target.case
    system = tuple(case.system) if case else ()
    if not options.ray:  # on a cluster, each node checks for itself
        machine.check_system(target.name, system)
    layers = [layer for layer in (case, variant, target.environments.get(options.env or "")) if layer]
    case_arguments = next((layer.args for layer in reversed(layers) if layer.args is not None), ())
    workload = workload_of(target, options, case_arguments)
    pep_723 = read_script_metadata(workload.source, os.path.relpath(workload.script)) if workload.script else None
    inherited = {} if case else inherited_variables(options.shell, options.network, options.ray is not None)
    given = dict(options.variables)
    job = Job(
        workload,
        _with_listing(Recipe(), pep_723 or Listing(), progress),
        Limits(
            max_memory=machine.default_max_memory(),
            needs_isolation=bool(case and case.needs_isolation),
            is_program=not case,
            is_server=workload.client is not None,
            is_compared=to_vary and not case,
        ),
        inherited=tuple(inherited.items()),
        withheld=() if case else withheld_variables(options.shell, [*inherited, *given]),
        private_variables=tuple(given),
        has_public_arguments=bool(case and not options.arguments),
        named_packages=tuple(map(name_of, options.requirements)),
        system=system,
        needs_console_script=isinstance(target.start, Entry) and target.start.is_bare_name,
    )
    for layer in layers:
        job = _with_settings(job, layer)

    recipe, keeps_packages = job.recipe, not (to_vary or options.changes_packages)
    if options.env and options.env not in target.environments:
        recipe = _with_env(recipe, options.env, target, progress, exact=keeps_packages)
    elif keeps_packages and not (case or pep_723):
        recipe = Recipe(existing=active_interpreter())
    job = replace(
        job,
        recipe=_with_package_options(recipe, options, workload.form, progress),
        limits=replace(job.limits, **options.given_limits()),
        variables=tuple((dict(job.variables) | given).items()),
    )
    if not case:
        for warning in _warnings(job):
            progress.note(warning)
    if names := [name for name, _ in job.inherited if name not in dict(job.variables)]:
        progress.detail(f"From your shell: {', '.join(names)}.")
    return job


def for_bisection(job: Job, request: BisectRequest) -> Job:
    """Marks the package that is bisected, and adds the extras that the request names."""
    job, recipe = replace(job, bisected=request.package), job.recipe
    if request.package == PYTHON:  # conda's builds are each for one Python
        specs = tuple(spec for spec in recipe.conda if name_in(spec) != PYTHON)
        leeway = replace(recipe.conda_leeway, flexible=tuple(map(name_in, specs)), usual=specs)
        job = replace(job, recipe=replace(recipe, conda=specs, conda_leeway=leeway))
    if not request.extras:
        return job
    if conda_supplier(request.package, recipe):
        raise InputError(f"conda supplies {request.package}, and has no extras. Add what they stand for to the file.")
    requirements = merge_requirements(job.recipe.requirements, [f"{request.package}[{','.join(request.extras)}]"])
    return replace(job, recipe=replace(job.recipe, requirements=requirements))


def _with_package_options(recipe: Recipe, options: Options, form: Form, progress: Progress) -> Recipe:
    """Applies -r, --python, --with, --as-of and --build-from-source, and adds the runner that the form needs."""
    for path in options.requirement_files:
        recipe = _with_listing(recipe, read_listing(path), progress)
    recipe = _with_listing(recipe, Listing(options.python, options.requirements), progress)
    recipe = replace(recipe, as_of=options.as_of or recipe.as_of, from_source=options.from_source or recipe.from_source)
    if recipe.conda and (day := options.as_of or as_date(options.env or "")):
        recipe = replace(recipe, conda_leeway=Leeway(day))
    if (runner := RUNNERS.get(form)) and not recipe.existing:
        recipe = replace(recipe, requirements=merge_requirements([runner], recipe.requirements))
    interpreters.minors_for(recipe.python)  # refuses a Python that does not exist, before any work is done
    return recipe


def _with_settings(job: Job, settings: Settings) -> Job:
    """Applies one layer of a case's entry in the corpus."""
    recipe = job.recipe
    recipe = replace(
        recipe,
        python=settings.python or recipe.python,
        as_of=settings.as_of or recipe.as_of,
        pip=settings.pip or recipe.pip,
        from_source=settings.from_source or recipe.from_source,
        requirements=merge_requirements(recipe.requirements, settings.requirements),
        without=(*recipe.without, *settings.without),
        conda=(*recipe.conda, *settings.conda),
    )
    stated = {name: getattr(settings, name) for name in ("budget", "horizon", "timeout", "max_memory")}
    limits = {name: value for name, value in stated.items() if value is not None}
    variables = tuple((dict(job.variables) | settings.variables).items())
    return replace(job, recipe=recipe, limits=replace(job.limits, **limits), variables=variables)


def _with_listing(recipe: Recipe, listing: Listing, progress: Progress, flexible: bool = False) -> Recipe:
    """Adds the packages of a file. With `flexible`, its pins may give way to a release that is bisected."""
    for note in listing.notes:
        progress.note(note)
    pinned = tuple(name_of(r) for r in listing.requirements if pinned_version(r))
    return replace(
        recipe,
        python=listing.python or recipe.python,
        requirements=merge_requirements(recipe.requirements, listing.requirements),
        constraints=(*recipe.constraints, *listing.constraints),
        flexible=pinned if flexible else tuple(name for name in recipe.flexible if name not in pinned),
        conda=(*recipe.conda, *listing.conda),
        local=(*recipe.local, *listing.local),
        index_options=(*recipe.index_options, *listing.index_options),
    )


def as_date(text: str) -> date | None:
    """The day that a value of --env names, unless a file has that name."""
    if os.path.exists(text):
        return None
    try:
        return datetime.now(UTC).date() if text == "today" else date.fromisoformat(text)
    except ValueError:
        return None


def packages_named_by(env: str) -> Listing | None:
    """What a value of --env asks for if it is pins, a wheel, a source archive or the folder of a project to build."""
    path = Path(env)
    if os.path.isdir(env) and not is_environment(path) and is_buildable(path):
        return Listing(local=(LocalPackage(path.resolve(), False, declared_name(path)),))
    if os.path.isfile(env) and (release := archive_release(env)):
        return Listing(local=(LocalPackage(path.resolve(), False, release[0]),))
    if os.path.exists(env) or "==" not in env:
        return None
    try:
        return Listing(
            requirements=tuple(REQUIREMENT.parse(pin) for pin in re.split(r"[\s,]+(?=[A-Za-z][^\]]*?[=\[])", env))
        )
    except ValueError as error:
        raise InputError(f"{error}.") from None


def _with_env(recipe: Recipe, env: str, target: Target, progress: Progress, exact: bool) -> Recipe:
    """Applies --env. With `exact`, an existing environment is used as it is, and a file's pins are binding."""
    if day := as_date(env):
        return replace(recipe, as_of=day)
    if packages := packages_named_by(env):
        return _with_listing(recipe, packages, progress)
    if not os.path.exists(env):
        named = f", or one of {', '.join(target.environments)}" if target.environments else ""
        raise InputError(
            f"there is no environment {env!r}. Give a requirements or lock file, an environment's folder, "
            f"a wheel, pins like numpy==1.26.4, a date like 2024-03-01{named}."
        )
    listing = read_listing(Path(env))
    if listing.interpreter and exact:
        return Recipe(existing=listing.interpreter.absolute())
    # The user's pins stand where they can, but must not make most of a bisection untestable.
    recipe = _with_listing(recipe, listing, progress, flexible=not exact)
    if listing.interpreter and not listing.conda:
        return replace(recipe, python=str(listing.interpreter.resolve()))
    return recipe


def _warnings(job: Job) -> Iterator[str]:
    """The ways in which a program will not run as it does for its user."""
    workload = job.workload
    if workload.skips_main_block:
        yield (
            f"{workload.name}: only its `{workload.form.split()[-1]}` function is measured, and its main block does "
            "not run. To measure the whole script, pass --as-script."
        )
    files = [*workload.own_files[1:], *(path for path, _ in workload.code if path.suffix == ".py")]
    sources = [
        workload.source,
        *(decode_source(path.read_bytes()) for path in files[:_MAX_FILES_SEARCHED] if os.access(path, os.R_OK)),
    ]
    if names := variables_named_in(job.withheld, sources, as_code=True):
        flags = " ".join(f"--setenv {name}" for name in names)
        yield f"{workload.name} may read {', '.join(names)}, which it does not get from your shell. Pass {flags}."
