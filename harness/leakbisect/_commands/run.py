"""`run`: a case in each of its environments, or a script in one."""

from dataclasses import replace

from packaging.version import Version

from .._axes.releases import date_for
from .._environments import dates, interpreters
from .._errors import InputError
from .._measure.job import Job
from .._model.findings import Run, Runs
from .expectations import check_run
from .targets import Target, about, make_job
from .workbench import Workbench


def dated(job: Job, package: str, bench: Workbench) -> Job:
    """An environment that pins the case's package, and names no date, gets the date that a bisection would."""
    recipe = job.recipe
    version = dates.pins(recipe).get(package)
    if recipe.as_of or not recipe.python or not version:
        return job
    minor = interpreters.minors_for(recipe.python)[0]
    releases = bench.local.builder.index(recipe).releases(package)
    days = (date_for(release, minor) for release in releases if release.version == Version(version))
    return replace(job, recipe=replace(recipe, as_of=next(days, None)))


def run_target(target: Target, bench: Workbench, command: tuple[str, ...]) -> Runs:
    options, progress = bench.options, bench.local.progress
    named = target.case.environments if target.case else {}
    if target.case and target.case.bisect and not named and not (options.env or options.requirements):
        raise InputError(
            f"{target.name} has no named environments. Run `leakbisect bisect {target.case.bisect.package} "
            f"{target.name}`, or choose packages with --with."
        )
    chosen = [name for name in named if options.env in (None, name)]
    jobs = {name: make_job(target, replace(options, env=name), progress, None, to_vary=False) for name in chosen}
    if not jobs:
        job = make_job(target, options, progress, None, to_vary=False)
        name = "custom" if options.env or not job.recipe.existing else "active"
        jobs = {name: job}
    if target.case and target.case.bisect:
        jobs = {name: dated(job, target.case.bisect.package, bench) for name, job in jobs.items()}
    labelled = [replace(job, label=f"{target.name} [{name}]") for name, job in jobs.items()]
    runs = list(map(Run, jobs, bench.pool(labelled).measure_all(labelled)))
    if chosen and not options.changes_the_experiment:
        runs = [check_run(run, named[run.env].expect) for run in runs]
    return Runs(about(target, labelled[0]), command, tuple(runs))
