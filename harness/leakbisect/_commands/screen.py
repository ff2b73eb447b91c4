"""`screen`: runs a release's own tests against its wheel, groups those that leak, and bisects each leak."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from packaging.specifiers import SpecifierSet

from .. import _cache
from .._envs import source_archive
from .._envs.build import storage
from .._envs.build.recipe import Recipe, merge_requirements
from .._envs.files import read_listing
from .._envs.files.test_tools import Declarations
from .._envs.index.index import Index
from .._envs.index.releases import Release
from .._errors import InputError, unknown_package
from .._explain.attribution import held_in_the_run
from .._explain.grouping import grouped
from .._measure.job import Job
from .._model.findings import Run
from .._model.probe import Residue
from .._model.suite import ScreenReport, SharedLeak, SkippedTest
from .._report.findings.suite import what_is_left
from .._report.headlines import with_summary
from .._search.axes import BisectRequest, parse_package, recipe_for_release
from .._search.blame import FollowUp
from .._search.history.git import Repository
from .._workload.suites import files_with_tests, is_named_as_a_test
from .bisect import bisect_follow_ups
from .explain import explain_job
from .invocation import Invocation
from .jobs import MeasuringContext, make_job
from .options import ScreenOptions
from .suites import Suite, worst_first
from .targets import Entry, Target

# The project's own settings ask for coverage and other plugins, and make each warning an error.
_PYTEST_WORDS = ("-oaddopts=", "-orequired_plugins=", "-ofilterwarnings=", "--doctest-modules", "--doctest-glob=*.md")


def screen(options: ScreenOptions, invocation: Invocation) -> Iterator[ScreenReport]:
    """Yields the leaks as soon as they are known, and then the same with their bisections."""
    context, request = invocation.context, parse_package(options.spec)
    listings = map(read_listing, options.requirement_files)
    index = context.local.builder.index(Recipe(index_options=sum((each.index_options for each in listings), ())))
    package, release = request.package, _newest(request, index)
    report = ScreenReport(package=package, version=str(release.version))
    if options.since and (released := release.released()) and released < options.since:
        yield replace(report, is_old=True)
        return
    with _cache.hold(storage.HISTORY):
        suite = _suite(request, release, _source(package, release, index, options), context)
        runs, leaks = _judge_in_groups(suite)
        skips = tuple(SkippedTest(run.env, run.reason) for run in runs if run.kind == "untestable" and run.reason)
        undecided = tuple(run for run in runs if run.kind == "inconclusive")
        report = replace(report, tested=len(runs) - len(skips), skips=skips, undecided=undecided, leaks=tuple(leaks))
        yield report
        for leak in (leak for leak in leaks if not (leak.own or options.no_bisect)):
            target, job = suite.target_of(leak.tests[0]), suite.job_of(leak.tests[0])
            invocation.store([explain_job(target, f"{package}-{release.version}", job, context)])  # for the report
            found = bisect_follow_ups(target, [_follow_up(package, release, job, leak, options)], context, invocation)
            yield (report := replace(report, bisections=(*report.bisections, *map(with_summary, found))))


def _newest(request: BisectRequest, index: Index) -> Release:
    """The newest release in the range. It is a yanked one or a pre-release only if the range has no other."""
    if not (releases := index.releases(request.package)):
        raise unknown_package(request.package)
    if not (chosen := [each for each in releases if request.specifier.contains(each.version, prereleases=True)]):
        raise InputError(
            f"no release of {request.package} matches {str(request.specifier)!r}. Its newest is {releases[-1].version}."
        )
    return max(reversed(chosen), key=lambda each: not (each.yanked or each.version.is_prerelease))


def _source(package: str, release: Release, index: Index, options: ScreenOptions) -> Path:
    if not options.repo:
        key = [file[:4] for file in release.files if not file.is_wheel]
        return source_archive.cached_source(key, lambda into: source_archive.unpack(package, release, index, into))
    repository = Repository(options.repo)
    if warning := repository.update():
        _cache.log.warning(warning)
    if not (commit := repository.tagged_commit(package, str(release.version))):
        raise InputError(f"the repository has no tag for {package} {release.version}. Name a release that has one.")
    return (
        source_archive.cached_source(commit, lambda into: repository.check_out(commit, into)) / repository.subdirectory
    )


def _suite(request: BisectRequest, release: Release, source: Path, context: MeasuringContext) -> Suite:
    """The tests of the source, with the Python and the packages that a bisection would give the release."""
    options, package, version = context.options, request.package, str(release.version)
    if not (paths := files_with_tests(source)):
        raise InputError(f"the source of {package} {version} has no tests. Give a repository that has with --repo.")
    entry = Entry("suite", (package, *_PYTEST_WORDS, *options.arguments), folder=source, paths=tuple(paths))
    target = Target(f"{package} {version}", entry)
    pin = f"{package}[{','.join(request.extras)}]=={version}" if request.extras else f"{package}=={version}"
    pinned = replace(options, requirements=merge_requirements(options.requirements, [pin]))
    job = make_job(target, pinned, context.progress, to_vary=True)
    recipe = recipe_for_release(job.recipe, package, version, context.index(job)) or job.recipe
    limits = replace(job.limits, is_compared=False)
    return Suite(
        replace(job, recipe=recipe, limits=limits, label=target.name, bisected=package, has_public_arguments=True),
        context,
        None,
    )


def _judge_in_groups(suite: Suite) -> tuple[list[Run], list[SharedLeak]]:
    """Probes one test of those that gain alike. Returns the runs of the tests that do not leak, and the leaks."""
    runs, gaining = suite.sweep(suite.tests())
    groups, leaks = grouped(gaining), []
    probed = suite.probe([group[0] for group in groups])
    for group in groups:
        run, tests = probed[group[0].id], tuple(test.id for test in group)
        if run.grows:
            holder = held_in_the_run(run)
            is_own = bool(holder and (holder.added_at or _names_a_test(holder.path)))
            summary = what_is_left(group[0].residue or Residue(), run, holder)
            leaks.append(run.extended(SharedLeak, tests=tests, summary=summary, own=is_own))
        runs |= {test: replace(run, env=test) for test in tests}
    return [*runs.values(), *suite.uncollected()], sorted(worst_first(leaks), key=lambda leak: leak.own)


def _names_a_test(expression: str) -> bool:
    return any(name == "conftest" or is_named_as_a_test(f"{name}.py") for name in expression.split(".")[:-1])


def _follow_up(package: str, release: Release, job: Job, leak: SharedLeak, options: ScreenOptions) -> FollowUp:
    """The search through all releases. Each has the Python and dependencies of its time, and the same test tools."""
    assert leak.contents
    dependencies = {package, *Declarations(job.workload.cwd).dependencies}
    tools = (f"{name}=={version}" for name, version in leak.contents.versions.items() if name not in dependencies)
    recipe = replace(job.recipe, requirements=merge_requirements(job.recipe.requirements, tools))
    recipe = replace(recipe, python=options.python, as_of=options.as_of)
    has_wheels = any(file.is_wheel for file in release.files)
    request = BisectRequest(package, SpecifierSet(), bad=str(release.version), wheels_only=has_wheels)
    limits = replace(job.limits, is_compared=True, outlast=None, scale=None)
    return FollowUp(request, replace(job, recipe=recipe.with_flexible_pins(), limits=limits))
