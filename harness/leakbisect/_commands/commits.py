"""`bisect PATH`: searches the commits of the user's own repository.

It measures both ends of the range, finds the first bad commit, and explains what accumulates there. If that commit only
changed dependencies, it goes on to their releases.
"""

import os
import threading
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.utils import canonicalize_name

from .._envs.build import inventory
from .._envs.build.recipe import name_of
from .._envs.files import read_listing
from .._envs.files.listing import declared_name
from .._errors import InputError, LeakbisectError
from .._measure.job import Job, Progress
from .._measure.launching import variables_for
from .._model.change import Change
from .._model.evidence import slug
from .._model.explanation import Explanation
from .._model.findings import Bisection, CommitSearch, Edge, ReleaseRow, Window
from .._model.remark import Remark, remark
from .._report.headlines import summarise
from .._search.axes import BisectRequest
from .._search.blame import Blame, FollowUp, find_causes, follow_ups_of
from .._search.comparison import Comparison, Regression, comparison_for
from .._search.confirmation import Classifier
from .._search.history import projects
from .._search.history.commits import CommitBisector, NoGoodEnd, Transition
from .._search.history.own_commits import CheckoutExecutor, OwnCommits, OwnProject, todays_files
from .._search.history.projects import BuildSettings, Dependencies
from .._search.history.work_tree import CommitRange, OwnRepository, is_environment, open_range
from .._search.mixes import Side, differences
from .._search.run_lengths import RUNS_PER_SIDE
from .._search.run_set import at_depth, subject_of
from .bisect import bisect_follow_ups
from .explain import explain_job
from .invocation import Invocation
from .jobs import RUNNERS, MeasuringContext, make_job
from .options import BisectOptions, Options
from .targets import Target, describe_workload, find_one_workload, workload_of


@dataclass(frozen=True)
class _Ends:
    """The outcome of measuring the ends of the range, with one choice of the workload's files."""

    source: OwnCommits
    bisector: CommitBisector
    good: tuple[str, Regression] | NoGoodEnd
    """A clean commit and how the bad end differs from it, or why there is none."""
    notes: tuple[Remark, ...] = ()


def bisect_repository(request: BisectRequest, options: BisectOptions, invocation: Invocation) -> list[Bisection]:
    """Searches the commits in `request.folder`, and then the releases of each dependency that is to blame."""
    assert request.folder
    _refuse_flags_for_releases(options)
    progress = invocation.context.progress
    build = BuildSettings(options.build_requirements, options.build_variables)
    commits = open_range(request.folder, request.good, request.bad)
    # With `env` set, an unknown name passes as a console script, which the project may install.
    target = find_one_workload(options.target, replace(options, env=options.env or str(request.folder)))
    project, base = open_project(request, target, commits, build, options, progress)
    executor = CheckoutExecutor(progress, options.fresh, commits.repository.work_tree)
    context = replace(invocation.context.without_cluster(), local=executor)
    start = f"from {commits.name(commits.good)} to" if commits.good else "back from"
    progress.note(f"{target.name}: searching the commits of {project.name} {start} {commits.name(commits.bad)}.")

    comparison = comparison_for(base.limits.peak)
    ends = _measure_ends(project, base, commits, comparison, context)
    rows = _rows(ends.bisector, commits)
    found = Bisection(
        about=describe_workload(target, base),
        command=options.command_line,
        package=project.name,
        range=f"{rows[0].version}..{rows[-1].version}",
        answer="could not tell",
        releases=rows,
        windows=(),
        plateaus=(),
        complete=False,
        specifier="",
        notes=ends.notes,
        threshold=comparison.threshold,
        of_commits=True,
    )
    if isinstance(ends.good, NoGoodEnd):
        found = replace(found, answer=ends.good.answer, notes=(ends.good.reason,))
        invocation.report(found)
        return [found]
    found, explanation, follow_ups = _search_between(ends, found, target, commits, context, invocation)
    invocation.report(found)
    if explanation:
        invocation.report(explanation)
    return [found, *bisect_follow_ups(target, follow_ups, context, invocation)]


def _refuse_flags_for_releases(options: BisectOptions) -> None:
    flags = {"--all": options.exhaustive, "--pre": options.prereleases, "--wheels-only": options.wheels_only}
    if given := [flag for flag, is_given in {**flags, "--repo": options.repo}.items() if is_given]:
        raise InputError(f"{given[0]} is for a package's releases, and a path means its commits. Leave it out.")


def open_project(
    request: BisectRequest,
    target: Target,
    commits: CommitRange,
    build: BuildSettings,
    options: Options,
    progress: Progress,
) -> tuple[OwnProject, Job]:
    """The project that the workload belongs to, and the job that all its commits start from."""
    assert request.folder
    repository, workload = commits.repository, workload_of(target, options)
    top = repository.work_tree.top
    own = [path.relative_to(top) for path in workload.own_files if path.is_relative_to(top)]
    folder = projects.find_project(request.folder.resolve().relative_to(top), own, repository.files(commits.bad))
    project = top / folder
    dependencies, options = _split_dependencies(options, repository, for_tests=workload.form == "test")
    base = make_job(target, options, progress, to_vary=True)
    files = [str(file.relative_to(top)) for file in dependencies.files(project, top)]
    has_requirements = (
        files or options.env or {*map(name_of, base.recipe.requirements)} - {*map(name_of, RUNNERS.values())}
    )
    if files:
        progress.note(f"Dependencies follow each commit's {' and '.join(files)}.")
    if not (has_requirements or target.case) and (environment := _users_environment(project)):
        progress.note(f"All commits get the packages of {os.path.relpath(environment)}; --env chooses others.")
        base = make_job(target, replace(options, env=str(environment)), progress, to_vary=True)
    if lock := projects.unsupported_lock(project, top):
        progress.note(f"{lock.name} is not read, so its versions are not followed. Name the packages with --env.")
    name = slug(declared_name(project) or canonicalize_name(project.name))
    entries = variables_for(base).get("PYTHONPATH", "").split(os.pathsep)
    today = todays_files(base.workload, repository, folder, [Path(entry).resolve() for entry in entries if entry])
    base = replace(base, needs_console_script=False)
    return OwnProject(name, repository, folder, request.extras, dependencies, build, today), base


def _split_dependencies(options: Options, repository: OwnRepository, for_tests: bool) -> tuple[Dependencies, Options]:
    """Takes the committed files out of the options, since each commit has its own copy of those."""
    top, committed = repository.work_tree.top, repository.files(repository.work_tree.head)

    def tracked(path: Path) -> Path | None:
        name = os.path.relpath(path.resolve(), top)
        return Path(name) if name in committed else None

    env = tracked(Path(options.env)) if options.env else None
    others = tuple(path for path in options.requirement_files if not tracked(path))
    overrides = (*(text for path in others for text in read_listing(path).requirements), *options.requirements)
    dependencies = Dependencies(env, tuple(filter(None, map(tracked, options.requirement_files))), overrides, for_tests)
    return dependencies, replace(options, env=None if env else options.env, requirement_files=others)


def _users_environment(project: Path) -> Path | None:
    active = map(Path, filter(None, map(os.environ.get, ("VIRTUAL_ENV", "CONDA_PREFIX"))))
    return next(filter(is_environment, (project / ".venv", *active, project / "venv")), None)


def _measure_ends(
    project: OwnProject, base: Job, commits: CommitRange, comparison: Comparison, context: MeasuringContext
) -> _Ends:
    """Measures with today's workload, and then with each commit's own, in case the leak is in the workload itself."""

    def attempt(project: OwnProject) -> _Ends:
        source = OwnCommits(project, context.local.builder, context.progress)
        bisector = CommitBisector(source, base, context.pool([base]), context.progress)
        bisector.fix_horizon(commits.bad, comparison)
        return _Ends(source, bisector, bisector.find_good_end(commits.good, commits.bad, comparison, commits.name))

    first = attempt(project)
    if not isinstance(first.good, NoGoodEnd) or first.good.answer == "no leak":
        return first
    edited = commits.repository.edited(commits.good, commits.bad)
    unchanged = tuple(name for name in project.today.workload if name not in edited)
    if unchanged == project.today.workload:
        return first
    context.progress.note("Today's workload tells no two commits apart. It has changed too: trying each commit's own.")
    second = attempt(replace(project, today=replace(project.today, workload=unchanged)))
    return first if isinstance(second.good, NoGoodEnd) else replace(second, notes=(remark("own workloads"),))


def _rows(bisector: CommitBisector, commits: CommitRange) -> tuple[ReleaseRow, ...]:
    """A row for each commit that was measured, parents first."""
    repository, probes = commits.repository, bisector.probes
    return tuple(
        ReleaseRow(commits.label(commit), "measured", repository.describe(commit).date, probe=probes[commit])
        for commit in repository.between(None, commits.bad)
        if commit in probes
    )


def _search_between(
    ends: _Ends,
    found: Bisection,
    target: Target,
    commits: CommitRange,
    context: MeasuringContext,
    invocation: Invocation,
) -> tuple[Bisection, Explanation | None, list[FollowUp]]:
    """Completes `found` with the first bad commit, the dependencies that it changed, and what accumulates there."""
    assert not isinstance(ends.good, NoGoodEnd)
    (good, regression), bisector = ends.good, ends.bisector
    search = CommitSearch("introduced", commits.label(good), commits.label(commits.bad))
    found = replace(found, range=f"{search.older}..{search.newer}", threshold=regression.comparison.threshold)

    def without_a_commit(search: CommitSearch) -> Bisection:
        return replace(
            found, releases=_rows(bisector, commits), notes=(remark("no commit", search.reason), *found.notes)
        )

    with invocation.if_interrupted(lambda: without_a_commit(bisector.so_far(search))):
        result = bisector.find_commit(search, good, commits.bad, regression)
    search, transition = result.search, result.transition
    if not transition:
        return without_a_commit(search), None, []
    before, *untestable, after = map(commits.label, (transition.before, *transition.suspects))

    contents, job = bisector.probes[transition.after].contents, bisector.job(transition.after)
    python, own_change = contents.python if contents else None, Change(found.package, before, after)
    edge = Edge("introduced", before, after, True, RUNS_PER_SIDE, RUNS_PER_SIDE, python, (), (own_change,), ())
    found = replace(found, about=describe_workload(target, job), answer="windows", releases=_rows(bisector, commits))

    def with_the_commit(*notes: Remark) -> Bisection:
        window = Window(
            regression.resource, before, after, search.newer, None, tuple(untestable), edges=(edge,), commits=(search,)
        )
        return replace(found, windows=(window,), notes=(*found.notes, *notes))

    follow_ups = []
    with invocation.if_interrupted(lambda: with_the_commit(remark("dependencies interrupted"))):
        context.progress.note(f"The change is confirmed between {before} and {after}.")
        if blame := _blame_dependencies(ends, transition, result.classifier, context):
            causes, _ = find_causes(blame)
            follow_ups = follow_ups_of(causes, blame)
            edge = replace(
                edge,
                differences=tuple(differences(blame.good, blame.bad)),
                culprits=tuple(change for cause in causes for change in cause) or edge.culprits,
                checks=(*blame.checks, *blame.repeats),
            )
    with invocation.if_interrupted(with_the_commit):
        explanation = _explain(target, after, job, context) if regression.comparison.can_be_explained else None
    search = replace(search, explanation=summarise(explanation) if explanation else None)
    return with_the_commit(), explanation, follow_ups


def _blame_dependencies(
    ends: _Ends, transition: Transition, classifier: Classifier, context: MeasuringContext
) -> Blame | None:
    """A search among the dependencies that the commit changed. None if it changed none, or leaks without them too."""

    def side(job: Job) -> Side:
        environment = context.local.builder.build(job.recipe, threading.Event())
        return Side(job, classifier.probe(job), inventory.by_package(environment))

    before, after = ends.bisector.job(transition.before), ends.bisector.job(transition.after)
    changes = differences(Side(before, classifier.probe(before)), Side(after, classifier.probe(after)))
    if all(change.kind != "package" or change.name in ends.source.packages for change in changes):
        return None
    undone = ends.source.with_dependencies_of(before, after)
    if classifier.is_bad(classifier.probe(undone)) is not False:
        return None
    return Blame(side(undone), side(after), classifier.regression, classifier.pool, context.index(after))


def _explain(target: Target, label: str, job: Job, context: MeasuringContext) -> Explanation | None:
    context.progress.note(f"Looking at what accumulates in {subject_of(job)}.")
    try:
        found = explain_job(target, label, at_depth(job, "full"), context)
    except LeakbisectError as error:
        # The question that was asked has its answer already.
        context.progress.note(f"It was not explained: {error}")
        return None
    return None if found.verdict == "untestable" else found
