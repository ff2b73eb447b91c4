"""`diff`: from two environments to the smallest difference that carries the leak."""

import threading
from collections.abc import Iterator
from dataclasses import dataclass, replace

from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version

from .._axes.releases import is_installable
from .._compare.blame import Blame, flatten
from .._compare.mixes import keyed_by_sources, mix, with_flexible_pins
from .._compare.sides import Move, Side, differences
from .._environments import interpreters, modules
from .._errors import BuildError, InputError
from .._measure.job import Job
from .._measure.pool import Pool
from .._model.contents import PYTHON
from .._model.findings import Change, Diff, DiffAnswer, Run
from .._model.probe import Probe
from .._model.verdict import RESOURCES
from .._privacy import scrub
from .._releases.index import Index
from .._report.diff_phrases import changes
from .._search.outcomes import carries
from .bisect import BisectRequest
from .run import dated
from .targets import Target, about, as_date, make_job
from .workbench import Workbench


@dataclass(frozen=True)
class Culprit:
    """A culprit whose releases can be bisected, with the environment in which it carries the leak."""

    target: Target
    question: BisectRequest


def _job(target: Target, env: str, bench: Workbench, to_vary: bool) -> Job:
    options = bench.options
    day = None if target.case and env in target.case.environments else as_date(env)
    if options.env and not day:
        raise InputError(f"--env only goes with two dates, and {env} is none. Add shared packages with --with or -r.")
    if options.as_of and day:
        raise InputError(f"--as-of would override the date {env}. Leave it out.")
    options = replace(options, as_of=day) if day else replace(options, env=env)
    job = make_job(target, options, bench.local.progress, None, to_vary=to_vary)
    if target.case and target.case.bisect and env in target.case.environments:
        job = dated(job, target.case.bisect.package, bench)
    # A pin that gave way would make it another environment than the one that the user named.
    return keyed_by_sources(replace(job, recipe=replace(job.recipe, flexible=()), label=scrub(env)))


def _check_differ(good: Job, bad: Job) -> None:
    if good == bad:
        raise InputError(f"{good.label} and {bad.label} describe the same environment. Give two that differ.")
    if good.recipe.as_of != bad.recipe.as_of and not any(
        job.recipe.requirements or job.recipe.local or job.recipe.conda or job.recipe.existing for job in (good, bad)
    ):
        raise InputError("a date needs packages to resolve. Name them with --with, -r or a PEP 723 block.")


def _without_contrast(good: Probe, bad: Probe) -> DiffAnswer:
    kinds = {good.verdict.kind, bad.verdict.kind}
    if any(carries(good.verdict, bad.verdict, resource) for resource in RESOURCES):
        return "reversed"
    return "leaks alike" if kinds == {"leak"} else "no leak" if kinds <= {"flat", "bounded"} else "could not tell"


def _side(job: Job, probe: Probe, bench: Workbench) -> Side:
    environment = bench.local.builder.build(job.recipe, threading.Event())
    return Side(job, replace(probe, contents=environment.contents), modules.by_package(environment))


def _other_files(good: Probe, bad: Probe) -> Iterator[str]:
    assert good.contents and bad.contents
    known = {(p.name, p.version): p.hash or "" for p in good.contents.packages}
    names = [
        p.name
        for p in bad.contents.packages
        if p.hash and (old := known.get((p.name, p.version))) and old != p.hash and old[:6] == p.hash[:6]
    ]
    if names and good.contents.minor == bad.contents.minor:
        yield f"Installed at one version but from different files: {', '.join(names)}. Compare those builds."


def _why_not(blame: Blame) -> str:
    if not blame.moves:
        return "Both come to the same versions, variables and arguments."
    for side, chosen, expected in (("good", frozenset(), False), ("bad", frozenset(blame.moves), True)):
        probe = blame.probe(chosen)
        if probe and blame.leaks(chosen) is not expected:
            if probe.verdict.kind == "inconclusive":
                return f"Run again, the {side} side was inconclusive: {probe.verdict.reason}."
            outcome = probe.verdict.kind + (f" ({probe.verdict.reason})" if probe.verdict.reason else "")
            return (
                f"Installed anew from its versions, the {side} side is {outcome}, so mixing the two would prove "
                "nothing. Look for edited files or builds from elsewhere, or try a longer --budget."
            )
    return "The smallest set that was found did not leak when it was run again. Try a longer --budget."


def _remarks(blame: Blame, group: list[Move]) -> Iterator[str]:
    whole = frozenset(group)
    if along := blame.brought_along(whole):
        names = ", ".join(change.package for change in along)
        yield f"That change brings in what it needs, and the leak may be in there: {names}."
    if blame.gave_up:
        yield "Too many mixes could not be tested, so a smaller set may do. Compare two closer environments."
    elif len(group) > 1:
        probes = [blame.probe(whole - {move}) for move in group]
        outcomes = [blame.leaks(whole - {move}) for move in group]
        if any(p and p.verdict.kind != "untestable" and o is None for p, o in zip(probes, outcomes, strict=True)):
            yield "Some smaller sets were inconclusive, so fewer changes may do. Try a longer --budget."
        elif all(outcome is False for outcome in outcomes):
            yield "They leak only in combination: with any one of them undone, the leak is gone."
        else:
            yield "They move together: some do not install or run without the others."


def _causes(blame: Blame) -> tuple[list[list[Move]], list[str]]:
    """Each set that leaks on its own. Undoing the first need not mend the bad side, so the rest is tried too."""
    groups: list[list[Move]] = []
    notes: list[str] = []
    rest = blame.moves
    while rest and (group := blame.smallest(rest)):
        groups.append(group)
        notes += _remarks(blame, group)
        rest = [move for move in rest if move not in group]
        remains = blame.leaks(frozenset(rest)) and blame.leaks(frozenset(rest), "full")
        if not remains:
            undone = "; undoing it on the bad side removes the leak" if remains is False else ""
            if len(groups) > 1:
                notes.append(f"Each of these leaks on its own: {'; '.join(changes(flatten(g)) for g in groups)}.")
            return groups, [*notes, f"Confirmed: this alone makes the good side leak{undone}."]
    return groups, [*notes, "With this undone the bad side still leaks, for a cause that was not found."]


def _question(change: Change, good: Side, bad: Side) -> BisectRequest | None:
    if change.kind != "package" or not (change.good and change.bad):
        return None
    try:
        old, new = (Version(Version(text).public) for text in (change.good, change.bad))
    except InvalidVersion:
        return None  # a conda build, a checkout, or another build of one Python
    if change.package != PYTHON:
        # Open at the top, because the release that fixes it is what the user wants next.
        specifier = SpecifierSet(f">={min(old, new)}")
        return BisectRequest(change.package, specifier, good=str(old), bad=str(new)) if old != new else None
    minors = sorted((good.contents.minor, bad.contents.minor))
    if minors[0] == minors[1]:
        return BisectRequest(PYTHON, SpecifierSet(f">={min(old, new)},<={max(old, new)}"))
    has_others = any(minors[0] < minor < minors[1] for minor in interpreters.known_minors())
    return BisectRequest(PYTHON, SpecifierSet(f">=3.{minors[0][1]},<=3.{minors[1][1]}")) if has_others else None


def _for_releases(job: Job, question: BisectRequest, good: Side, index: Index) -> Job:
    """Where a side had to compile the package, so must the releases between the two."""
    ends = filter(None, (question.good, question.bad))
    compiles = not all(is_installable(index, question.package, end, good.contents.minor, False) for end in ends)
    return with_flexible_pins(replace(job, recipe=replace(job.recipe, from_source=job.recipe.from_source or compiles)))


def _leads(target: Target, groups: list[list[Move]], good: Side, bad: Side, index: Index) -> Iterator[Culprit]:
    for group in map(flatten, groups):
        job = mix(good, bad, group)
        job = replace(job, recipe=replace(job.recipe, as_of=None))
        for change in group:
            if question := _question(change, good, bad):
                own = job if change.package == PYTHON else _for_releases(job, question, good, index)
                yield Culprit(replace(target, job=own), question)


def diff_target(
    target: Target, envs: tuple[str, str], bench: Workbench, command: tuple[str, ...]
) -> tuple[Diff, list[Culprit]]:
    jobs = [_job(target, env, bench, to_vary=False) for env in envs]
    _check_differ(*jobs)
    return bench.pool(jobs).on_one_machine(jobs[1], lambda pool: _compare(target, envs, jobs, bench, pool, command))


def _compare(
    target: Target, envs: tuple[str, str], jobs: list[Job], bench: Workbench, pool: Pool, command: tuple[str, ...]
) -> tuple[Diff, list[Culprit]]:
    probes = clean, leaking = pool.measure_all(jobs)
    runs = Run(jobs[0].label, clean), Run(jobs[1].label, leaking)
    diff = Diff(about(target, jobs[0]), command, *runs, "could not tell")
    if not (clean.contents and leaking.contents):
        return diff, []
    diff = replace(diff, differences=tuple(differences(Side(jobs[0], clean), Side(jobs[1], leaking))))
    resources = sorted(RESOURCES, key=lambda resource: resource != leaking.verdict.resource)
    resource = next((r for r in resources if carries(leaking.verdict, clean.verdict, r)), None)
    if resource is None:
        return replace(diff, answer=_without_contrast(clean, leaking)), []
    try:
        # The user's own folders were measured as they are; only copies of them are mixed.
        good, bad = (_side(_job(target, e, bench, to_vary=True), p, bench) for e, p in zip(envs, probes, strict=True))
    except BuildError as error:
        note = f"The leak is real, but the environments cannot be copied to mix them: {error} Mend that conflict."
        return replace(diff, notes=(note, *_other_files(clean, leaking))), []
    blame = Blame(good, bad, resource, pool, bench.local.builder.index(bad.job.recipe))
    bench.local.progress.note(f"{target.name}: differences between the two: {len(flatten(blame.moves))}.")
    groups, notes = _causes(blame)
    if not groups:
        notes = [_why_not(blame), *_other_files(clean, leaking)]
        return replace(diff, notes=tuple(notes), checks=tuple(blame.checks.values())), []
    diff = replace(
        diff,
        answer="culprits",
        differences=tuple(flatten(blame.moves)),
        culprits=tuple(change for group in groups for change in flatten(group)),
        checks=tuple(blame.checks.values()),
        notes=tuple(notes),
    )
    return diff, list(_leads(target, groups, good, bad, blame.index))
