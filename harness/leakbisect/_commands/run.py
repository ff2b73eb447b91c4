"""`run`: measures a case in each of its environments, or any other target in one.

An old pin often fails beside today's dependencies. It is then tried again with the packages of its release date.
"""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from packaging.requirements import Requirement

from .._envs.build.recipe import name_of, pinned_version
from .._envs.files.markers import outcomes_here
from .._errors import InputError
from .._measure.job import Job
from .._model.findings import Run, Runs
from .._model.limits import UNKNOWN_LIMIT, MemoryLimit
from .._model.probe import Probe
from .._model.remark import Remark, remark
from .._sampling import cgroups
from .._search.axes import recipe_for_release
from .cases import check_run, require_python
from .invocation import Invocation
from .jobs import MeasuringContext, make_job
from .options import Options
from .targets import Target, describe_workload

# Other packages are no cure for these, and each try would take as long again.
_RESOURCE_FAILURES = ("timed out", "hangs", "memory cap")


def run(target: Target, invocation: Invocation) -> Runs:
    context = invocation.context
    found = with_rates_and_limits(run_target(target, context), context)
    invocation.report(found)
    return found


def run_target(target: Target, context: MeasuringContext) -> Runs:
    """Measures the target in each chosen environment, and checks a case's expectations. It stores nothing."""
    options = context.options
    if target.bisect_entry and not (target.environments or options.env or options.requirements):
        raise InputError(
            f"{target.name} has no named environments. Run `leakbisect bisect {target.bisect_entry.package} "
            f"{target.name}`, or choose packages with --with."
        )
    case_environments: list[str | None] = [name for name in target.environments if options.env in (None, name)]
    jobs = dict(job_in(env, target, context) for env in case_environments or [options.env])
    for job in jobs.values():  # refuses what it can before the work, not after it
        require_python(target, job, context)
        options.max_rate_in(job.workload.unit)
    probes = context.pool([*jobs.values()]).measure_all([*jobs.values()])

    has_expectations = bool(case_environments) and not options.changes_the_experiment
    runs = []
    for (env, job), probe in zip(jobs.items(), probes, strict=True):
        if has_expectations:
            runs.append(check_run(probe.extended(Run, workload=target.name, env=env), target.environments[env].expect))
        else:
            runs.append(_retried_if_untestable(job, probe, context).extended(Run, workload=target.name, env=env))
    about = describe_workload(target, next(iter(jobs.values())))
    return Runs(about, options.command_line, tuple(runs), (*target.environments, "custom") if target.case else ())


def job_in(env: str | None, target: Target, context: MeasuringContext) -> tuple[str, Job]:
    """The name that an environment has in the results, and the target's job in it. `env` is a value of --env."""
    job = make_job(target, replace(context.options, env=env), context.progress)
    name = "active" if job.recipe.existing and not env else "custom"
    if env and env in target.environments:
        name = env
    return name, replace(context.with_case_date(job, target), label=f"{target.name} [{name}]")


def with_rates_and_limits(found: Runs, context: MeasuringContext) -> Runs:
    limit = UNKNOWN_LIMIT if context.cluster else cgroups.memory_limit()
    return replace(found, runs=tuple(with_rate_and_limit(each, context.options, limit) for each in found.runs))


def with_rate_and_limit(run: Run, options: Options, own_limit: MemoryLimit) -> Run:
    """Adds --max-rate and the memory limit to a finished run.

    `own_limit` is that of the machine or container where the samples were taken. --limit outranks it.
    """
    limit = MemoryLimit(options.memory_limit, "given") if options.memory_limit else own_limit
    return replace(run, max_rate=options.max_rate_in(run.unit), memory_limit=limit)


# Retrying with the packages of a pin's release date


class DatedJob(NamedTuple):
    """A job whose packages are resolved as of the release date of one of its pins."""

    pin: str
    job: Job


def dated_jobs(job: Job, context: MeasuringContext) -> list[DatedJob]:
    """For each pin, the job with the Python and the date that a bisection would give it, the newest first."""
    recipe, found = job.recipe, []
    if recipe.as_of or recipe.existing:
        return []
    for text in recipe.requirements:
        version, marker = pinned_version(text), Requirement(text).marker
        applies = marker is None or True in outcomes_here(marker)
        if version and applies and (dated := recipe_for_release(recipe, name_of(text), version, context.index(job))):
            found.append(DatedJob(f"{name_of(text)}=={version}", replace(job, recipe=dated)))
    return sorted(found, key=lambda each: str(each.job.recipe.as_of), reverse=True)


def _is_worth_retrying(job: Job, probe: Probe) -> bool:
    reason = probe.reason
    if probe.kind != "untestable" or reason is None or (reason.cause or reason).kind in _RESOURCE_FAILURES:
        return False
    pinned = {name_of(text) for text in job.recipe.requirements if pinned_version(text)}
    # Where everything is pinned, a date changes nothing.
    return not (probe.contents and probe.contents.versions.keys() <= pinned)


def _likeliest(candidates: list[DatedJob], failed: Probe) -> list[DatedJob]:
    """Chooses at most three to try: a pin that the failure names, then the newest and the oldest."""
    text = failed.output + (failed.reason.error if failed.reason else "")
    named = set(re.findall(r"[a-z0-9-]+", text.lower().replace("_", "-")))
    blamed = [each for each in candidates if name_of(each.pin) in named]
    chosen: dict[Job, DatedJob] = {}
    for each in (*blamed[:1], *candidates[:1], *candidates[-1:]):
        chosen.setdefault(each.job, each)
    return list(chosen.values())


def retry_with_dated_packages(
    job: Job, failed: Probe, context: MeasuringContext, measure: Callable[[Job], Probe]
) -> tuple[Probe, Remark] | None:
    """Tries a job that failed at the dates of its pins. Returns the first probe that works, with a remark on why."""
    if not _is_worth_retrying(job, failed):
        return None
    for each in _likeliest(dated_jobs(job, context), failed):
        day = each.job.recipe.as_of
        context.progress.note(f"Trying again with the packages of {day}, the time of {each.pin}.")
        probe = measure(each.job)
        if probe.contents and probe.kind != "untestable":
            used = str(probe.contents.as_of or "today")
            note = remark("of its time", failed.reason, pin=each.pin, day=used, python=probe.contents.python)
            context.progress.note(note)
            return probe, note
    return None


def _retried_if_untestable(job: Job, probe: Probe, context: MeasuringContext) -> Probe:
    def measure(dated: Job) -> Probe:
        return context.pool([dated]).measure_all([dated])[0]

    if retried := retry_with_dated_packages(job, probe, context, measure):
        probe, note = retried
        return replace(probe, notes=(note, *probe.notes))
    return probe
