"""`bisect --repo`: from the two releases of an edge to the commit."""

from dataclasses import dataclass, field, replace
from typing import Literal

from packaging.version import Version

from .._compare.blame import leaks_like
from .._compare.mixes import keyed_by_sources, mix, with_flexible_pins
from .._compare.sides import Side
from .._envfiles import LocalPackage
from .._environments.recipe import name_of
from .._errors import BuildError, InputError
from .._history.repository import Repository
from .._history.search import CommitTest, Transition, earlier_start, find_transition
from .._history.wheels import BuildSettings, Wheels
from .._measure.job import Job, Progress
from .._model.contents import PYTHON
from .._model.findings import Bisection, Check, CommitSearch, Edge, Window
from .._model.probe import Probe
from .._model.verdict import Resource, Verdict
from .._verdict.rule import Depth
from .targets import Target, make_job
from .workbench import Workbench


class _NotFound(Exception):
    """Its message says why no commit can be named, and what to do."""


@dataclass
class _Trial:
    """Builds and measures commits, all among the packages that the edge's leaking release had."""

    wheels: Wheels
    base: Job
    clean: Probe
    leaking: Probe
    resource: Resource
    bench: Workbench
    checks: dict[tuple[str, Depth, int], Check] = field(default_factory=dict)
    unbuilt: dict[str, Probe] = field(default_factory=dict)

    def leaks(self, commit: str, depth: Depth, repeat: int = 0) -> bool | None:
        verdict = self.probe(commit, depth, repeat).verdict
        return leaks_like(verdict, self.clean.verdict, self.leaking.verdict, self.resource)

    def probe(self, commit: str, depth: Depth, repeat: int = 0) -> Probe:
        if commit in self.unbuilt:
            return self.unbuilt[commit]
        if (commit, depth, repeat) not in self.checks:
            label = f"commit {commit[:12]}" + ", long run" * (depth == "full") + f", run {repeat + 1}" * bool(repeat)
            job = replace(self.base, depth=depth, repeat=repeat, label=label)
            self.checks[commit, depth, repeat] = Check(label, self._measure(commit, job))
        return self.checks[commit, depth, repeat].probe

    def _measure(self, commit: str, job: Job) -> Probe:
        progress = self.bench.local.progress
        progress.doing(job, "building")
        try:
            wheel = self.wheels.of(commit)
        except BuildError as error:
            verdict = Verdict("untestable", job.workload.unit, reason=f"did not build: {error}")
            nothing = replace(self.leaking, key="", contents=None, series=None, ending=None, seconds=0, notes=())
            self.unbuilt[commit] = replace(nothing, verdict=verdict, output=error.output)
            progress.measured(job, self.unbuilt[commit], False)
            return self.unbuilt[commit]
        finally:
            progress.doing(job, None)
        package, recipe = self.wheels.package, job.recipe
        recipe = replace(
            recipe,
            requirements=tuple(text for text in recipe.requirements if name_of(text) != package),
            flexible=tuple(name for name in recipe.flexible if name != package),
            local=(*recipe.local, LocalPackage(wheel, False, package)),
        )
        job = keyed_by_sources(replace(job, recipe=recipe))
        return self.bench.pool([job]).measure_all([job])[0]


def _start(repository: Repository, old: str, new: str, search: CommitSearch, test: CommitTest) -> str:
    """An ancestor of `new` that behaves like `old`, which may be on a release branch."""
    fork = repository.branch_point(old, new)
    if fork is None:
        raise _NotFound("the two tags share no history. Give --repo the repository that both were made in.")
    state = test(fork)
    if state is False:
        return fork
    if state and search.role == "fixed":
        raise _NotFound(
            f"their branches part at {fork[:12]}, which does not leak, so the leak came in on the branch of "
            f"{search.older} and {search.newer} may never have had it. Compare the two with `git log`."
        )
    if start := earlier_start(repository, fork, test):
        return start
    raise _NotFound(f"no ancestor of {search.newer} that builds behaves like {search.older}, which is on a branch.")


def _turn(trial: _Trial, old: str, new: str, search: CommitSearch, depth: Depth) -> Transition:
    repository, leaks_after = trial.wheels.repository, search.role == "introduced"

    def test(commit: str) -> bool | None:
        leaks = trial.leaks(commit, depth)
        return None if leaks is None else leaks == leaks_after

    for version, commit, state in ((search.older, old, False), (search.newer, new, True)):
        if test(commit) is not state:
            verdict = trial.probe(commit, depth).verdict
            outcome = verdict.reason or f"its verdict is {verdict.kind}, unlike the published release's"
            raise _NotFound(
                f"the tag of {version}, built here: {outcome.rstrip('.')}. Give what its build needs with "
                "--build-with and --build-setenv."
            )
    turn = find_transition(repository, _start(repository, old, new, search, test), new, test)
    leaking, clean = (turn.suspects[-1], turn.before) if leaks_after else (turn.before, turn.suspects[-1])
    if not (trial.leaks(leaking, "full", int(depth == "full")) and trial.leaks(clean, depth, 1) is False):
        raise _NotFound(f"a second run did not bear out {turn.suspects[-1][:12]}. Try a longer --budget.")
    return turn


def _follow(trial: _Trial, search: CommitSearch) -> CommitSearch:
    repository = trial.wheels.repository
    old, new = (repository.release(trial.wheels.package, version) for version in (search.older, search.newer))
    if not (old and new):
        version = search.newer if old else search.older
        return replace(
            search, reason=f"no one tag names {version}. Tag its commit v{version} in a clone, and pass that."
        )
    search = replace(search, count=repository.count(old, new))
    try:
        try:
            turn = _turn(trial, old, new, search, "scan")
        except _NotFound:
            if not any(check.probe.verdict.kind == "leak" for check in trial.checks.values()):
                raise
            # A scan takes a long warm-up for a leak.
            turn = _turn(trial, old, new, search, "full")
    except _NotFound as failure:
        return replace(search, reason=str(failure), checks=tuple(trial.checks.values()))
    commits = tuple(map(repository.describe, turn.suspects))
    search = replace(search, checks=tuple(trial.checks.values()))
    if len(commits) == 1:
        return replace(search, commit=commits[0])
    return replace(search, suspects=commits, reason="commits next to it do not build or run.")


def _witness(edge: Edge, bisection: Bisection, version: str) -> Probe:
    """The run that confirmed a release, which was on the same interpreter as the other's."""
    for check in reversed(edge.checks[: 2 * edge.runs]):
        contents = check.probe.contents
        found = contents and contents.versions.get(bisection.package)
        if found and Version(found).public == Version(version).public:
            return check.probe
    return bisection.probes[version]


def open_repository(
    location: str | None, package: str, settings: BuildSettings, progress: Progress
) -> Repository | None:
    """Fetched before any release is measured, so that a wrong address costs no time."""
    if location is None:
        if settings != BuildSettings():
            raise InputError("--build-with and --build-setenv are for building commits. Add --repo.")
        return None
    if package == PYTHON:
        raise InputError("--repo builds a package's wheels, and cannot build the interpreter. Leave it out.")
    repository = Repository(location)
    if warning := repository.update():
        progress.note(warning)
    return repository


def find_commits(
    bisection: Bisection, target: Target, repository: Repository, settings: BuildSettings, bench: Workbench
) -> Bisection:
    package, case = bisection.package, target.case
    if bench.cluster:
        bench.local.progress.note("Commits are built and measured on this machine, not on the cluster.")
        bench = replace(bench, cluster=None)
    stated = case.bisect if case and case.bisect and case.bisect.package == package else None
    job = make_job(target, bench.options, bench.local.progress, stated, to_vary=True)

    def follow(window: Window, edge: Edge) -> CommitSearch:
        role: Literal["introduced", "fixed"] = "introduced" if edge.clean == window.last_clean else "fixed"
        older, newer = sorted((edge.clean, edge.bad), key=Version)
        search = CommitSearch(role, older, newer)
        if not edge.confirmed:
            return replace(search, reason=f"changing {package} alone was not shown to carry the leak.")
        clean, leaking = (_witness(edge, bisection, version) for version in (edge.clean, edge.bad))
        side = Side(replace(job, recipe=job.recipe.pinning(package, edge.bad)), leaking)
        base = with_flexible_pins(mix(side, side, ()))
        wheels = Wheels(repository, package, settings, base.recipe, bench.local.builder)
        return _follow(_Trial(wheels, base, clean, leaking, window.resource, bench), search)

    windows = (replace(w, commits=tuple(follow(w, edge) for edge in w.edges)) for w in bisection.windows)
    return replace(bisection, windows=tuple(windows))
