"""`diff`: from two environments to the smallest difference that causes a leak or a higher peak."""

import functools
import threading
from dataclasses import replace

from .._envs.build import inventory
from .._errors import BuildError, InputError
from .._measure.job import Job, keyed_by_sources
from .._measure.local import unbuilt_probe
from .._measure.pool import Pool
from .._model.findings import Bisection, Diff, Run
from .._model.probe import Probe
from .._model.remark import remark
from .._privacy import scrub
from .._search.blame import Blame, FollowUp, changes_in, find_causes, follow_ups_of, remarks_on_rebuilt_files
from .._search.comparison import comparison_for
from .._search.mixes import Side, differences
from .bisect import bisect_follow_ups
from .invocation import Invocation
from .jobs import MeasuringContext, as_date, make_job
from .options import DiffOptions
from .targets import Target, describe_workload


def diff(target: Target, options: DiffOptions, invocation: Invocation) -> tuple[Diff, list[Bisection]]:
    """Compares the two environments, and then bisects the releases of each culprit."""
    context, envs = invocation.context, (options.good, options.bad)
    jobs = [job_of_side(target, env, context) for env in envs]
    refuse_equal_sides(*jobs)
    pool = context.pool(jobs)
    # Peaks can only be compared over the same amount of work, which timed runs choose.
    if (horizon := comparison_for(bool(options.peak)).fixed_horizon(jobs, pool)) is not None:
        budget = jobs[1].limits.with_horizon(horizon).budget
        context = replace(context, options=replace(options, horizon=horizon, budget=budget))
        jobs = [job_of_side(target, env, context) for env in envs]
        pool = context.pool(jobs)
    found, follow_ups = pool.on_one_machine(
        jobs[1], functools.partial(_compare, target, envs, jobs, context, invocation)
    )
    invocation.report(found)
    return found, [] if options.no_bisect else bisect_follow_ups(target, follow_ups, invocation.context, invocation)


def job_of_side(target: Target, env: str, context: MeasuringContext, to_vary: bool = False) -> Job:
    """The job of one side. `env` is any value that --env takes."""
    options = context.options
    is_of_case = env in target.environments
    day = None if is_of_case else as_date(env)
    if options.env and not day:
        raise InputError(f"--env only goes with two dates, and {env} is none. Add shared packages with --with or -r.")
    if options.as_of and day:
        raise InputError(f"--as-of would override the date {env}. Leave it out.")
    options = replace(options, as_of=day) if day else replace(options, env=env)
    job = make_job(target, options, context.progress, to_vary=to_vary)
    job = replace(job, limits=replace(job.limits, is_compared=job.limits.is_program))
    if is_of_case:
        job = context.with_case_date(job, target)
    # No pin may be flexible, or this would not be the environment that the user named.
    return keyed_by_sources(replace(job, recipe=replace(job.recipe, flexible=()), label=scrub(env)))


def refuse_equal_sides(good: Job, bad: Job) -> None:
    if good == bad:
        raise InputError(f"{good.label} and {bad.label} describe the same environment. Give two that differ.")
    if good.recipe.as_of != bad.recipe.as_of and not any(
        job.recipe.requirements or job.recipe.local or job.recipe.conda or job.recipe.existing for job in (good, bad)
    ):
        raise InputError("a date needs packages to resolve. Name them with --with, -r or a PEP 723 block.")


def _measure_sides(jobs: list[Job], pool: Pool) -> list[Probe]:
    """Measures both sides. If one does not run there is nothing to compare, so the other is stopped."""

    def failed() -> list[Job]:
        return [job for job in jobs if job in pool.done and pool.done[job].kind == "untestable"]

    def not_measured(job: Job) -> Probe:
        reason = remark("other side does not run", other=failed()[0].label)
        return replace(unbuilt_probe(job, reason, ""), kind="inconclusive")

    pool.measure_while_wanted(lambda: [] if failed() else jobs)
    return [pool.done[job] if job in pool.done else not_measured(job) for job in jobs]


def _compare(
    target: Target,
    envs: tuple[str, str],
    jobs: list[Job],
    context: MeasuringContext,
    invocation: Invocation,
    pool: Pool,
) -> tuple[Diff, list[FollowUp]]:
    """Measures the good and the bad side and, if the bad one is worse, mixes them to find the differences to blame."""
    comparison, command = comparison_for(bool(context.options.peak)), context.options.command_line
    good, bad = map(Side, jobs, _measure_sides(jobs, pool))
    about = describe_workload(target, good.job)
    runs = [side.probe.extended(Run, workload=about.name, env=side.job.label) for side in (good, bad)]
    found = Diff(
        about=about, command=command, good=runs[0], bad=runs[1], answer="could not tell", threshold=comparison.threshold
    )
    if not (good.probe.contents and bad.probe.contents):
        return found, []
    found = replace(found, differences=tuple(differences(good, bad)))
    compared = comparison.compare_sides(good, bad, pool)
    found = replace(found, threshold=compared.threshold, repeats=compared.repeats)
    if not compared.regression:
        return replace(found, answer=compared.answer, notes=compared.notes), []

    def copy_of(side: Side, env: str) -> Side:
        """The user's own folders were measured as they are, but only copies of them can be mixed."""
        job = job_of_side(target, env, context, to_vary=True)
        environment = context.local.builder.build(job.recipe, threading.Event())
        return Side(job, replace(side.probe, contents=environment.contents), inventory.by_package(environment))

    blame: Blame | None = None

    def established() -> Diff:
        checks = blame.checks if blame else ()
        mix = next((check.label for check in reversed(checks) if blame and blame.classifier.is_bad(check)), "")
        note = remark("mixes interrupted", good=runs[0].env, bad=runs[1].env, count=len(found.differences), mix=mix)
        return replace(found, notes=(note,), probes=checks)

    with invocation.if_interrupted(established):
        try:
            good, bad = copy_of(good, envs[0]), copy_of(bad, envs[1])
        except BuildError as error:
            notes = remark("cannot be mixed", error=str(error)), *remarks_on_rebuilt_files(good, bad)
            return replace(found, notes=notes), []
        blame = Blame(good, bad, compared.regression, pool, context.index(bad.job))
        context.progress.note(f"{target.name}: differences between the two: {len(changes_in(blame.moves))}.")
        causes, remarks = find_causes(blame)
    found = replace(found, notes=tuple(remarks), probes=blame.checks, repeats=(*found.repeats, *blame.repeats))
    if causes:
        culprits = tuple(change for cause in causes for change in cause)
        found = replace(found, answer="culprits", differences=tuple(changes_in(blame.moves)), culprits=culprits)
    return found, follow_ups_of(causes, blame)
