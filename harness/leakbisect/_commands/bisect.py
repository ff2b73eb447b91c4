"""`bisect PACKAGE`: finds the releases that leak and, with --repo, the commits behind them.

This module prepares the search, and `_search/bisection.py` makes it. `bisect PATH` is in `commits.py`.
"""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import replace

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from .. import _cache
from .._corpus import known_leaks
from .._corpus.cases import load_corpus, nearest
from .._corpus.indexing import advised
from .._envs.build import dates, interpreters, inventory
from .._envs.build.recipe import name_of
from .._envs.index.index import Index
from .._envs.index.releases import HOME_PAGE, links_in
from .._errors import InputError, LeakbisectError, OutsideError
from .._measure.job import Job, Progress
from .._model.change import PYTHON
from .._model.findings import Bisection, CommitSearch, Edge, Window
from .._model.probe import Probe
from .._model.remark import remark
from .._search.axes import Axis, BisectRequest, axis_for, parse_spec
from .._search.bisection import bisect_along
from .._search.blame import FollowUp
from .._search.comparison import Regression, comparison_for
from .._search.conda_builds import CondaAxis, make_axis
from .._search.history.commits import CommitBisector, PackageCommits
from .._search.history.git import Repository
from .._search.history.projects import NO_BUILD_SETTINGS, BuildSettings, WheelBuilder
from .._search.mixes import Side, mix
from .._search.plan import evenly_spaced
from .._search.stages import Premises
from .._search.upgrade import with_upgrade
from .cases import check_bisection, require_python, require_releases
from .invocation import Invocation
from .jobs import MeasuringContext, for_bisection, make_job
from .options import BisectOptions, Options
from .reproducing import try_reproducer
from .targets import Target, case_target, describe_workload, find_one_workload, is_program

_MAX_TIMED_RELEASES = 4


def request_from(options: BisectOptions) -> BisectRequest:
    return replace(
        parse_spec(options.spec),
        good=options.good,
        bad=options.bad,
        exhaustive=options.exhaustive,
        prereleases=options.prereleases,
        wheels_only=options.wheels_only,
    )


def bisect_package(request: BisectRequest, options: BisectOptions, invocation: Invocation) -> list[Bisection]:
    """Bisects a package's releases for the user's workload or, without one, for each of the package's cases."""
    context = invocation.context
    takes_cases = not (options.target or _has_own_workload(request.package, options))
    if takes_cases:
        targets, slow_cases = _cases_for(request.package, options.slow)
    else:
        targets, slow_cases = [find_one_workload(options.target, options)], []
    build = BuildSettings(options.build_requirements, options.build_variables)
    repository = _open_repository(options.repo, request.package, build, context.progress)

    found: list[Bisection] = []
    refusals: list[InputError] = []
    for target in targets:
        try:
            bisection = bisect_target(target, request, context, invocation=invocation)
        except InputError as error:  # a range or a hint that suits one case need not suit the others
            refusals.append(error)
            continue
        if takes_cases:
            bisection = replace(bisection, command=_command_for_case(target.name, bisection.command))
        if repository:
            bisection = _with_commits(bisection, target, repository, build, invocation)
        invocation.report(bisection)
        try_reproducer(bisection, target, context, invocation)
        found.append(bisection)
    if not found:
        raise refusals[0]
    for refusal in refusals:
        context.progress.note(f"A case was skipped: {refusal}")
    if slow_cases:
        context.progress.note(f"Left for --slow: {', '.join(slow_cases)}.")
    return found


def bisect_follow_ups(
    target: Target, follow_ups: list[FollowUp], context: MeasuringContext, invocation: Invocation
) -> list[Bisection]:
    """Bisects the releases of each culprit that another search has found, and reports each result at once."""
    found = []
    for follow_up in follow_ups:
        try:
            bisection = bisect_target(target, follow_up.request, context, follow_up.job, invocation)
        except LeakbisectError as error:  # the search that the user asked for has its answer already
            context.progress.note(f"The releases of {follow_up.request.package} were not bisected: {error}")
        else:
            invocation.report(bisection)
            try_reproducer(bisection, target, context, invocation, follow_up.job)
            found.append(bisection)
    return found


def _has_own_workload(package: str, options: Options) -> bool:
    """Whether options other than TARGET name a workload. Words after `--` may instead be arguments for the cases."""
    if options.module is not None or options.command or options.url or options.driver:
        return True
    if not options.arguments or options.arguments[0].startswith("-"):
        return False
    has_cases = any(case.bisect and case.bisect.package == package for case in load_corpus().cases.values())
    first = options.arguments[0]
    return not has_cases or is_program(first) or first in map(name_of, options.requirements)


def _cases_for(package: str, slow: bool) -> tuple[list[Target], list[str]]:
    """The cases that bisect a package, the quick ones first, and the names of those that are left for --slow."""
    corpus = load_corpus()
    bisected = {name: case.bisect.package for name, case in corpus.cases.items() if case.bisect}
    names = sorted((name for name in bisected if bisected[name] == package), key=lambda name: corpus.cases[name].slow)
    if not names:
        raise InputError(
            f"no case bisects {package}.{nearest(package, list(bisected.values()))} Give your own script: "
            f"leakbisect bisect {package} script.py. `leakbisect list` shows the cases."
        )
    quick = [name for name in names if not corpus.cases[name].slow]
    taken = quick if quick and not slow else names
    return [case_target(corpus, name) for name in taken], names[len(taken) :]


def _command_for_case(case: str, command: tuple[str, ...]) -> tuple[str, ...]:
    """The command that repeats one case's bisection, where the user's took them all."""
    end = command.index("--") if "--" in command else len(command)
    return (*command[:end], case, *command[end:])


# One target


def bisect_target(
    target: Target,
    request: BisectRequest,
    context: MeasuringContext,
    base: Job | None = None,
    invocation: Invocation | None = None,
) -> Bisection:
    """Bisects the releases for one target. It stores nothing.

    Each release is installed into the job `base`, which by default is made from the options. A case's `bisect` entry
    fills in what the request leaves open. If the search is interrupted, `invocation` shows what it has established.
    """
    package, options = request.package, context.options
    entry = target.bisect_entry_for(package)
    follows_entry = not (str(request.specifier) or request.prereleases or options.env or options.changes_the_experiment)
    if base is None:
        base = make_job(target, options, context.progress, entry, to_vary=True)
        if entry and entry.peak:
            base = replace(base, limits=replace(base.limits, peak=True))
    base = for_bisection(base, request)
    require_python(target, base, context)
    if entry:
        request = replace(
            request,
            specifier=request.specifier if str(request.specifier) else SpecifierSet(entry.range),
            wheels_only=request.wheels_only or entry.wheels_only,
            exhaustive=request.exhaustive or entry.all,
        )
        if follows_entry:
            require_releases(target, package, base, context)
    found = _search_releases(target, request, base, context, invocation)
    if entry and follows_entry and entry.expect is not None and entry.peak == base.limits.peak:
        found = check_bisection(found, entry.expect)
    with _showing(lambda: found, context, invocation):
        return measure_upgrade(found, request, base, context, goes_past_range=bool(entry and follows_entry))


def _showing(
    established: Callable[[], Bisection | None], context: MeasuringContext, invocation: Invocation | None
) -> contextlib.AbstractContextManager[None]:
    """Shows what has been established, should the block be interrupted."""

    def with_advice() -> Bisection | None:
        found = established()
        return found and advised(found, known_leaks.load(context.options.results).bisections)

    return invocation.if_interrupted(with_advice) if invocation else contextlib.nullcontext()


def for_newer_releases(job: Job, options: Options) -> Job:
    """A case's Python, date and pins were chosen for its own releases, and would keep the newer ones out."""
    return replace(job, recipe=replace(job.recipe.with_flexible_pins(), python=options.python, as_of=None, pip=None))


def measure_upgrade(
    found: Bisection, request: BisectRequest, base: Job, context: MeasuringContext, goes_past_range: bool
) -> Bisection:
    """The bisection with its advice, and the measurement of the release which that names."""

    def axes() -> Iterator[Axis]:
        axis_of, index = axis_for(request.package), context.index(base)
        yield (in_range := axis_of(request, base, index))
        if goes_past_range:
            later = replace(request, specifier=SpecifierSet(f">{in_range.points[-1].label}"), good=None, bad=None)
            with contextlib.suppress(InputError):  # there is none
                yield axis_of(later, for_newer_releases(base, context.options), index)

    known = known_leaks.load(context.options.results).bisections
    return advised(with_upgrade(found, axes(), known, lambda job: context.pool([job]).measure_all([job])[0]), known)


def _search_releases(
    target: Target, request: BisectRequest, base: Job, context: MeasuringContext, invocation: Invocation | None
) -> Bisection:
    package, index = request.package, context.index(base)
    index.wanted |= {package}
    axis = make_axis(request, base, index)
    if isinstance(axis, CondaAxis) and getattr(context.options, "repo", None):
        raise InputError(f"--repo builds wheels, and the environment takes {package} from conda. Leave it out.")
    if len(set(map(axis.position, request.hints))) < len(request.hints):
        raise InputError(f"--good and --bad are both {request.good}. Give two different releases.")
    testable, version_range = sum(point.is_testable for point in axis.points), _lower_bound_first(request.specifier)
    context.progress.note(f"{target.name}: {testable} testable releases of {package}{version_range}.")
    context.local.builder.downloads.expect(package, testable)

    pool, comparison = context.pool([base]), comparison_for(base.limits.peak)
    # Peaks can only be compared over the same amount of work, which a few timed runs choose.
    if (horizon := comparison.fixed_horizon(_jobs_to_time(axis, request), pool)) is not None:
        base = replace(base, limits=base.limits.with_horizon(horizon))
        axis = make_axis(request, base, index)

    def on_edge(edge: Edge) -> None:
        outcome = "confirmed" if edge.confirmed else "not confirmed"
        context.progress.note(f"  {target.name}: the edge from {edge.older} to {edge.newer} is {outcome}")

    def named(found: Bisection | None) -> Bisection | None:
        of_conda = axis.kind if isinstance(axis, CondaAxis) else None
        return found and replace(found, command=context.options.command_line, range=version_range, of_conda=of_conda)

    def showing(established: Callable[[], Bisection | None]) -> contextlib.AbstractContextManager[None]:
        return _showing(lambda: named(established()), context, invocation)

    installed = None if target.case else _installed_release(axis, base, context.options)
    premises = Premises(request.good, request.bad, installed)
    about = describe_workload(target, base)
    found = bisect_along(axis, comparison, about, pool, index, premises, request.exhaustive, on_edge, showing)
    if isinstance(axis, CondaAxis):
        found = axis.finish(found, lambda other: bisect_along(other, comparison, about, pool, index, Premises(), True))
        return replace(found, command=context.options.command_line)
    return replace(found, command=context.options.command_line, range=version_range, links=project_links(found, index))


def _installed_release(axis: Axis, base: Job, options: Options) -> str | None:
    """The point that the user's environment has: the one that they named, or else the active one."""
    if isinstance(axis, CondaAxis):
        return axis.current
    version = base.recipe.python if axis.name == PYTHON else dates.pins(base.recipe).get(axis.name)
    if not (version or options.env) and (active := interpreters.inspect(interpreters.active_interpreter())):
        packages = {package.name: package.version for package in inventory.installed(active.search_path)}
        version = active.version if axis.name == PYTHON else packages.get(axis.name)
    with contextlib.suppress(InputError):  # it is outside the range, or cannot be installed on this Python
        return version and axis.points[axis.position(version)].label
    return None


def _lower_bound_first(specifier: SpecifierSet) -> str:
    return ",".join(sorted(map(str, specifier), key=lambda clause: (not clause.startswith(">"), clause)))


def _jobs_to_time(axis: Axis, request: BisectRequest) -> Iterator[Job]:
    """A few jobs from all over the axis, the likeliest to run first."""
    testable = [position for position, point in enumerate(axis.points) if point.is_testable]
    positions = [*map(axis.position, reversed(request.hints)), *evenly_spaced(testable, _MAX_TIMED_RELEASES)]
    for position in dict.fromkeys(positions):
        yield axis.job(axis.points[position].label)


def project_links(bisection: Bisection, index: Index) -> tuple[tuple[str, str], ...]:
    """The package's source and changelog, from the newest release whose metadata can be read, since projects move."""
    if (package := bisection.package) == PYTHON or not bisection.windows:
        return ()
    built = (probe.contents.versions for probe in reversed(bisection.by_version.values()) if probe.contents)
    metadata = _installed_metadata(package, [installed[package] for installed in built if package in installed])
    links = links_in(metadata or "")
    # After a search on a cluster no environment is at hand, and old releases name only a home page.
    if metadata is None or [label for label, _ in links] == [HOME_PAGE]:
        return links_in(_metadata_from_index(package, index)) or links
    return links


def _installed_metadata(package: str, versions: list[str]) -> str | None:
    folders = (site for prefix in _cache.root().glob("environments/*") for site in inventory.site_folders(prefix))
    with contextlib.suppress(OSError, ValueError):  # another command may be pruning the cache
        found = dict(inventory.metadata_of(package, folders))
        return next((found[version] for version in versions if version in found), None)
    return None


def _metadata_from_index(package: str, index: Index) -> str:
    with contextlib.suppress(OutsideError):
        releases = reversed(index.releases(package))
        wheel = next((file for release in releases for file in release.files if file.is_wheel), None)
        if wheel and not index.is_offline:
            return index.client(patient=False).metadata(wheel).decode(errors="replace")
    return ""


# --repo: from the edges of a window to the commits between their tags


def _open_repository(location: str | None, package: str, build: BuildSettings, progress: Progress) -> Repository | None:
    """Fetches the repository before any release is measured, so that a wrong address costs no time."""
    if location is None:
        if build != NO_BUILD_SETTINGS:
            raise InputError("--build-with and --build-setenv are for building commits. Add --repo.")
        return None
    if not axis_for(package).has_commits:
        raise InputError("--repo builds a package's wheels, and cannot build the interpreter. Leave it out.")
    repository = Repository(location)
    if warning := repository.update():
        progress.note(warning)
    return repository


def _with_commits(
    bisection: Bisection, target: Target, repository: Repository, build: BuildSettings, invocation: Invocation
) -> Bisection:
    """The bisection, with a search for the commit behind each edge."""
    context, package = invocation.context.without_cluster(), bisection.package
    comparison = comparison_for(bisection.threshold is not None, bisection.threshold)
    job = make_job(target, context.options, context.progress, target.bisect_entry_for(package), to_vary=True)
    if bisection.threshold:  # peaks only compare if the commits do the work that the releases did
        job = replace(job, limits=next(iter(bisection.by_version.values())).limits)

    bisectors: dict[tuple[str, str], CommitBisector] = {}
    finished: dict[tuple[str, str], CommitSearch] = {}

    def search_edge(edge: Edge, window: Window) -> CommitSearch:
        search = CommitSearch(edge.role, edge.older, edge.newer)
        if not edge.confirmed:
            return replace(search, reason=remark("edge not confirmed", package=package))
        old, new = (repository.tagged_commit(package, version) for version in (edge.older, edge.newer))
        if not (old and new):
            return replace(search, reason=remark("no tag", version=edge.newer if old else edge.older))
        good, bad = (_confirming_run(edge, bisection, version) for version in (edge.clean, edge.bad))
        # Every commit runs among the packages that the bad release had.
        side = Side(replace(job, recipe=job.recipe.pinning(package, edge.bad)), bad)
        base = mix(side, side, ())
        base = replace(base, recipe=base.recipe.with_flexible_pins())
        source = PackageCommits(package, repository, WheelBuilder(build, base.recipe, context.local.builder))
        regression = Regression(comparison, good, bad, window.resource, comparison.depths[0])
        bisector = CommitBisector(source, base, context.pool([base]), context.progress)
        bisectors[edge.bad, edge.clean] = bisector
        return bisector.find_commit(search, old, new, regression).search

    def search_so_far(edge: Edge) -> CommitSearch:
        ends = edge.bad, edge.clean
        search = CommitSearch(edge.role, edge.older, edge.newer, reason=remark("commits interrupted"))
        return finished.get(ends) or (bisectors[ends].so_far(search) if ends in bisectors else search)

    def established() -> Bisection:
        windows = (replace(w, commits=tuple(map(search_so_far, w.edges))) for w in bisection.windows)
        return replace(bisection, windows=tuple(windows))

    with invocation.if_interrupted(established):
        for window in bisection.windows:
            for edge in window.edges:
                finished[edge.bad, edge.clean] = search_edge(edge, window)
    return established()


def _confirming_run(edge: Edge, bisection: Bisection, version: str) -> Probe:
    """A run that confirmed one side of the edge, and so had the same interpreter as the other side."""
    for check in reversed(edge.checks[: 2 * edge.runs]):
        contents = check.contents
        found = contents and contents.versions.get(bisection.package)
        if found and Version(found).public == Version(version).public:
            return check
    return bisection.by_version[version]
