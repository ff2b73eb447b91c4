"""`explain`: an ordinary probe finds the process that grows, and further runs trace it.

The environment is the one that `run` would use or, with --release, the one that a bisection gives that release.
"""

from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

from .._corpus import auditing, known_leaks
from .._corpus.auditing import Dependency
from .._envs.build.recipe import name_of, pinned_version
from .._errors import InputError
from .._explain import attribution
from .._explain.study import study
from .._measure.job import Job, Progress
from .._measure.local import LocalExecutor
from .._model.change import PYTHON
from .._model.evidence import read_evidence, slug
from .._model.explanation import Explanation, KnownWindow
from .._model.findings import Bisection
from .._model.probe import Contents, Probe
from .._model.remark import Remark, remark
from .._search.axes import parse_package
from .._search.conda_builds import make_axis
from .invocation import Invocation
from .jobs import MeasuringContext, for_bisection, make_job
from .options import ExplainOptions
from .run import dated_jobs, job_in, retry_with_dated_packages
from .targets import Target, describe_workload, find_one_workload


def explain(options: ExplainOptions, invocation: Invocation) -> tuple[Explanation, Probe]:
    """Returns the explanation, and the ordinary probe behind it. Nothing is stored if the workload does not run."""
    context, target = invocation.context, find_one_workload(options.target, options)
    if options.release:
        found, probe = _explain_release(target, options.release, context)
    else:
        found, probe = _explain_environment(target, context)
    if found.verdict == "untestable":
        invocation.listener.found(found)
    else:
        invocation.report(found)
    return found, probe


def explain_job(target: Target, name: str, job: Job, context: MeasuringContext) -> Explanation:
    """Explains a job with as little work as will do, and stores nothing.

    Where its ordinary probe names the container and the one line that fills it, or a library's cache, there
    is no second run.
    """
    return _trace(target, name, job, context.measure_here(job), context, wants_details=False)


def _explain_release(target: Target, release: str, context: MeasuringContext) -> tuple[Explanation, Probe]:
    name, job = job_as_in_bisect(release, target, context)
    # The search's own job is only used for its stored probe. Without other releases to compare with, it would call
    # growth a leak too readily.
    alone = replace(job, limits=replace(job.limits, is_compared=False))
    return _probe_and_trace(target, name, job if _is_stored(job, context) else alone, context)


def _explain_environment(target: Target, context: MeasuringContext) -> tuple[Explanation, Probe]:
    """Tries the packages of a pin's date, then today's, then the dates of other pins, until the workload runs."""
    name, job = job_as_in_run(target, context)
    explained: dict[Job, tuple[Explanation, Probe]] = {}

    def measure(job: Job) -> Probe:
        if job not in explained:
            explained[job] = _probe_and_trace(target, name, job, context)
        return explained[job][1]

    def with_note(probe: Probe, note: Remark) -> tuple[Explanation, Probe]:
        found = next(found for found, own in explained.values() if own is probe)
        return replace(found, notes=(note, *found.notes)), replace(probe, notes=(note, *probe.notes))

    if not _is_stored(job, context) and (dated := job_at_pin_date(job, target, context)):
        note = remark("as bisect does", python=dated.recipe.python, day=dated.recipe.as_of and str(dated.recipe.as_of))
        context.progress.note(note)
        if (probe := measure(dated)).kind != "untestable":
            return with_note(probe, note)
        context.progress.note("It does not run with those; trying today's packages.")
    again = retry_with_dated_packages(job, measure(job), context, measure)
    return with_note(*again) if again else explained[job]


def _is_stored(job: Job, context: MeasuringContext) -> bool:
    probe = context.local.recall(job)
    return probe is not None and probe.kind != "untestable"


def _probe_and_trace(target: Target, name: str, job: Job, context: MeasuringContext) -> tuple[Explanation, Probe]:
    probe = context.measure_here(job)
    return _trace(target, name, job, probe, context, wants_details=True), probe


def _trace(
    target: Target, name: str, job: Job, probe: Probe, context: MeasuringContext, wants_details: bool
) -> Explanation:
    """Traces the growth that `probe` found. Without growth, the explanation holds only the verdict."""
    verdict, contents = attribution.verdict_of(probe), probe.contents
    python, packages = (contents.python, tuple(contents.versions.items())) if contents else (None, ())
    about, command = describe_workload(target, job), context.options.command_line
    found = Explanation(about, command, name, python, verdict, datetime.now(UTC), packages=packages)
    if probe.series and (verdict.process or verdict.cause) and verdict.kind not in ("flat", "untestable"):
        found = attribution.with_holders_of_the_run(replace(found, process=verdict.process))
        has_one_line = found.own_line and len(found.holders[0].added_at) == 1
        if (has_one_line or attribution.is_a_cache(found)) and not wants_details:
            return replace(found, answered=True)
        if found.holders:
            line = f", and {found.own_line.place} adds to it" if found.own_line else ""
            context.progress.note(f"{found.container} holds most of the growth{line}. Tracing it for the details.")
        executor = LocalExecutor(_ProgressWithoutVerdicts(context.progress), context.options.fresh)
        pool = replace(context, local=executor).pool([job])
        try:
            context.progress.doing(job, "looking inside")
            found = study(found, job, probe, context.local.builder, pool)
        finally:
            context.progress.doing(job, None)
    return replace(
        found, answered=attribution.is_answered(found), known_leaks=_known_leaks(found, context.options.results)
    )


class _ProgressWithoutVerdicts(Progress):
    """Hides the verdicts of the runs that try remedies, which are too short for a verdict to be right."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress

    def doing(self, job: Job, activity: str | None) -> None:
        self._progress.doing(job, activity)

    def note(self, text: str) -> None:
        self._progress.note(text)


def _known_leaks(found: Explanation, results: Path) -> tuple[KnownWindow, ...]:
    """The known leaks of the packages that the explanation suspects, in the order of the suspects."""
    versions = {**dict(found.packages), PYTHON: found.python}
    try:
        suspects = [
            Dependency(name, SpecifierSet(f"=={versions[name]}")) for name in found.suspects if name in versions
        ]
    except InvalidSpecifier:
        return ()
    if not suspects:
        return ()
    # A leak in Python itself may need a certain package, so the audit must know of all that are installed.
    others = [Dependency(name, SpecifierSet()) for name in versions if name not in found.suspects]
    hits = auditing.audit([*suspects, *others], known_leaks.load(results).bisections).hits
    return tuple(
        KnownWindow(hit.package, hit.version, hit.first_fixed, hit.case, hit.use, hit.upgrade_to)
        for hit in sorted(hits, key=lambda hit: found.suspects.index(hit.package))
        if hit.resource == found.resource
    )


# Choosing the environment


def job_as_in_run(target: Target, context: MeasuringContext) -> tuple[str, Job]:
    """The name and the job of the environment that `run` would use. Of a case's, it takes one that should grow."""
    options, env = context.options, context.options.env
    if not env and target.environments:
        expected = {name: each.expect.verdicts for name, each in target.environments.items()}
        growing = [name for name, verdicts in expected.items() if verdicts and "flat" not in verdicts]
        env = (growing or list(expected))[0]
    if target.bisect_entry and not (env or options.requirements):
        raise InputError(
            f"{target.name} has no named environments. Choose its packages with --release, --with or --env."
        )
    name, job = job_in(env, target, context)
    if env and options.changes_the_experiment:
        return "custom", replace(job, label=f"{target.name} [custom]")
    return name, job


def job_as_in_bisect(release: str, target: Target, context: MeasuringContext) -> tuple[str, Job]:
    """The name and the job of a release such as `numpy==1.16.0`. It is the bisection's job, so its runs are reused."""
    request = parse_package(release)
    package = request.package
    if not (version := request.conda_range.lstrip("=") if request.conda_range else pinned_version(release)):
        raise InputError(f"--release takes one release, and {release!r} is none. Write it like {package}==1.2.3.")
    base = make_job(target, context.options, context.progress, target.bisect_entry_for(package), to_vary=True)
    axis = make_axis(request, for_bisection(base, request), context.index(base))
    job, name = axis.job(axis.points[axis.position(version)].label), f"{package}-{version}"
    return name, replace(job, label=f"{target.name} [{name}]")


def job_at_pin_date(job: Job, target: Target, context: MeasuringContext) -> Job | None:
    """The job in the environment that a bisection gave, or would give, a release that --with pins.

    None if nothing is pinned, or if the user has chosen a date or an environment.
    """
    options = context.options
    pins = [text for text in options.requirements if pinned_version(text)]
    if not pins or options.env or options.requirement_files or job.recipe.as_of:
        return None
    if measured := _job_from_stored_bisection(job, pins, target, options.results):
        return measured
    named = set(map(name_of, pins))
    return next((each.job for each in dated_jobs(job, context) if name_of(each.pin) in named), None)


def _job_from_stored_bisection(job: Job, pins: list[str], target: Target, results: Path) -> Job | None:
    """The job in the very environment in which a stored bisection measured one of its pins."""
    folder = results / "evidence" / slug(target.name)
    for bisection in (read_evidence(folder / f"bisect-{name_of(pin)}.json") for pin in pins):
        for probe in bisection.by_version.values() if isinstance(bisection, Bisection) else ():
            if (contents := probe.contents) and probe.kind != "untestable" and _satisfies(contents, job):
                measured = (f"{name}=={version}" for name, version in contents.versions.items())
                requirements = (*job.recipe.requirements, *measured)
                recipe = replace(job.recipe, python=contents.python, as_of=contents.as_of, requirements=requirements)
                return replace(job, recipe=recipe)
    return None


def _satisfies(contents: Contents, job: Job) -> bool:
    """Whether a measured environment has the Python and the packages that the job asks for."""
    versions, python = contents.versions, job.recipe.python
    wanted = map(Requirement, job.recipe.requirements)
    return (
        len(versions) == len(contents.packages)
        and (python is None or f"{contents.python}.".startswith(f"{python}."))
        and all(
            (version := versions.get(canonicalize_name(want.name))) and want.specifier.contains(version, True)
            for want in wanted
        )
    )
