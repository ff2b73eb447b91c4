"""`diagnose`: takes the other commands in the order in which a user would, for as long as they lead on.

    the verdict -> what holds the growth -> for a package: its newest release -> a bisection

Each finding is reported at once, and is stored with the command that makes it alone.
"""

import contextlib
import os
import shlex
import threading
from collections.abc import Callable, Iterator, Mapping
from dataclasses import fields, replace
from pathlib import Path
from typing import TypeVar

from packaging.version import Version

from .._corpus import known_leaks
from .._corpus.advice import may_leak
from .._envs.build.installer import Downloads
from .._envs.index.releases import find_release
from .._errors import InputError, LeakbisectError, OutsideError
from .._measure.job import Job
from .._measure.redaction import redacted_start
from .._model.change import PYTHON
from .._model.diagnosis import Diagnosis, Suspect
from .._model.explanation import Explanation
from .._model.findings import Run, Runs
from .._model.meters import MEMORY
from .._report.next_commands import as_command
from .._search.axes import is_installable, parse_package
from .._search.rates import leaks_faster
from .._search.run_lengths import length_to_outlast
from .._search.run_set import at_depth
from .._units import format_bytes, plural
from .bisect import bisect_target
from .explain import explain_job, job_as_in_bisect, job_as_in_run
from .explain_process import diagnose_process
from .invocation import Invocation
from .jobs import MeasuringContext
from .judge import judge
from .option_types import PID, WORDS, declared_in
from .options import DiagnoseOptions, JudgeOptions, LogOptions, Options
from .recheck import recheck
from .reproducing import try_reproducer
from .run import run_target, with_rates_and_limits
from .status import Status, status_of
from .suites import notable, run_suite
from .targets import NotAProgram, Target, find_target, is_program
from .watch import Display

T = TypeVar("T")
Confirm = Callable[[str], bool]

_MAX_UNASKED_BYTES = 1 << 30
_FOR_ANY_THING = {"thing", "as_json", "results", "verbose", "max_rate", "memory_limit", "yes"}
_FOR_A_LOG, _FOR_A_PID = set(LogOptions.__annotations__), {"seconds"}


def diagnose(
    options: DiagnoseOptions, invocation: Invocation, display: Display, confirm: Confirm
) -> Iterator[Diagnosis]:
    """Yields all that is known after each step, so that an interruption loses none of it."""
    thing = options.thing or ""
    if thing.isdigit() and not os.path.isfile(thing):
        _refuse_other_flags(options, "a running process", _FOR_A_PID)
        yield _of_process(options, invocation, display)
        return
    options = _in_its_own_environment(_with_quoted_command(options))
    invocation.context = replace(invocation.context, options=options)
    try:
        target = find_target(options.thing, options)
    except NotAProgram:
        _refuse_other_flags(options, "a log", _FOR_A_LOG)
        yield _of_log(options, invocation)
    else:
        _refuse_other_flags(options, "a program", declared_in(DiagnoseOptions).keys() - _FOR_A_LOG - _FOR_A_PID)
        steps = _of_suite if target.is_suite else _of_program
        yield from steps(target, invocation, (lambda _: True) if options.yes else confirm)


def status_of_verdict(diagnosis: Diagnosis) -> Status:
    """A case's leak is a leak here, though it is expected."""
    runs = tuple(replace(run, as_expected=None) for run in diagnosis.found.runs)
    return status_of(replace(diagnosis.found, runs=runs))


# What the thing is


def _refuse_other_flags(options: DiagnoseOptions, kind: str, allowed: set[str]) -> None:
    given = (f.name for f in fields(options) if f.metadata and getattr(options, f.name) not in (f.default, None, ()))
    flags = [declared_in(DiagnoseOptions)[name].flags[-1] for name in given if name not in allowed | _FOR_ANY_THING]
    if flags := flags + ["what follows `--`"] * bool(options.arguments and "command" not in allowed):
        raise InputError(f"{options.thing or 'this'} is {kind}, to which {flags[0]} does not apply. Leave it out.")


def _with_quoted_command(options: DiagnoseOptions) -> DiagnoseOptions:
    """Reads 'python train.py' as --command does, in the stored command line too, where its secrets are looked for."""
    thing = options.thing or ""
    if os.path.exists(thing) or len(words := thing.split()) < 2 or not is_program(words[0]) or options.command:
        return options
    try:
        command = WORDS.parse(thing)
    except ValueError as error:
        raise InputError(f"cannot start {words[0]}: {error}.") from None
    line, at = options.command_line, options.command_line.index(thing)
    return replace(options, thing=None, command=command, command_line=(*line[:at], "--command", *line[at:]))


def _in_its_own_environment(options: DiagnoseOptions) -> DiagnoseOptions:
    """Reads `.venv/bin/python` as `python` with `--env .venv`, since a search must know its packages and swap them."""
    words = options.command or options.arguments
    if options.thing or options.module or options.env or options.changes_packages or not words:
        return options
    program = Path(words[0])
    folder = program.parent.parent
    is_environment = any((folder / mark).exists() for mark in ("pyvenv.cfg", "conda-meta"))
    if not (program.parent.name == "bin" and is_environment and program.exists()):
        return options
    words, flags = (program.name, *words[1:]), {"--env": str(folder)}
    if options.command:
        line = as_command("diagnose", options.command_line, flags={"--command": shlex.join(words), **flags})
        return replace(options, env=str(folder), command=words, command_line=line)
    line = as_command("diagnose", (*options.command_line[: -len(words)], *words), flags=flags)
    return replace(options, env=str(folder), arguments=words, command_line=line)


def _of_process(options: DiagnoseOptions, invocation: Invocation, display: Display) -> Diagnosis:
    try:
        pid = PID.parse(options.thing or "")
    except ValueError as error:
        raise InputError(f"{error}.") from None
    found, explanation = diagnose_process(pid, options.seconds, invocation, display)
    invocation.report(found)
    if found.runs[0].is_clean:
        return Diagnosis(found)
    invocation.report(explanation)
    return Diagnosis(found, explanation=explanation)


def _of_log(options: DiagnoseOptions, invocation: Invocation) -> Diagnosis:
    shared = {field.name: getattr(options, field.name) for field in fields(LogOptions)}
    shared["command_line"] = as_command("judge", options.command_line)
    return Diagnosis(judge(JudgeOptions(log=Path(options.thing or ""), **shared), invocation))


# A program that we start


def _step(context: MeasuringContext, command: str, *first: str, **flags: str) -> MeasuringContext:
    """The context of one step, with the command line that makes it alone. Each of `flags` is an option."""
    line = as_command(command, context.options.command_line, *first, flags={f"--{k}": v for k, v in flags.items()})
    options: Options = replace(context.options, command_line=line)
    return replace(context, options=replace(options, env=flags.get("env", options.env)))


def _of_suite(target: Target, invocation: Invocation, confirm: Confirm) -> Iterator[Diagnosis]:
    """Judges every test, and goes on with the one that leaks fastest."""
    context = invocation.context
    invocation.context = _step(context, "run")
    suite, found = run_suite(target, invocation)
    worst, leaking = notable(found.runs)[0], sum(run.grows for run in found.runs)
    context.progress.note(
        f"{target.name}: {leaking:,} of {plural(len(found.runs), 'test')} leak{'s' * (leaking == 1)}."
    )
    if not worst.grows:
        yield Diagnosis(replace(found, runs=(worst,)))
        return
    invocation.context = replace(context, options=suite.options_for(worst, context.options))
    yield from _of_program(suite.target_of(worst.env), invocation, confirm)


def _of_program(target: Target, invocation: Invocation, confirm: Confirm) -> Iterator[Diagnosis]:
    context = invocation.context
    name, job = job_as_in_run(target, context)
    chosen = {"env": name} if name in target.environments else {}
    earlier = _earlier_run(target, name, job, invocation)
    running = _step(context, "run", **chosen)
    found = (earlier and recheck(target, name, job, earlier, running)) or run_target(target, running)
    invocation.report(found := with_rates_and_limits(found, running))
    yield (known := Diagnosis(found, earlier))
    if not _is_worth_explaining(run := known.run):
        return

    if run.contents and any(note.kind == "of its time" for note in run.notes):  # it ran only with older packages
        job = replace(job, recipe=replace(job.recipe, python=run.contents.python, as_of=run.contents.as_of))
    explanation = explain_job(target, name, job, context)
    invocation.report(explanation)
    yield (known := replace(known, explanation=explanation))

    context.local.builder.downloads = downloads = _Allowance(context.progress.note, confirm)
    cleared: tuple[Suspect, ...] = ()
    for suspect in _suspects(explanation, run) if run.grows else ():
        for state in _search(suspect, target, job, run, invocation, downloads):
            yield replace(known, suspects=(*cleared, state))
        if not state.bisection or state.window or state.fixed_by_newest:
            return
        cleared += (state,)


def _earlier_run(target: Target, name: str, job: Job, invocation: Invocation) -> Run | None:
    """The stored run of the same work. Its code and its packages may have changed since."""
    runs = (run for each in invocation.results.of(target.name) if isinstance(each, Runs) for run in each.runs)
    work = job.workload.unit, redacted_start(job).arguments
    alike = (run for run in runs if (run.unit, run.arguments) == work and (run.env == name or not target.case))
    return next(alike, None)


def _is_worth_explaining(run: Run) -> bool:
    """Whether there is growth that the run has not accounted for, or that a setting of the allocator may stop."""
    if run.tolerated or run.library_cache:
        return False
    is_in_doubt = run.kind == "inconclusive" and bool(run.process and run.rate) and not run.cause
    return run.grows or is_in_doubt or run.cause == "fragmentation"


def _suspects(explanation: Explanation, run: Run) -> Iterator[Suspect]:
    """The suspects that have releases. One with a known leak in the installed release comes first."""
    packages = run.contents.packages if run.contents else ()
    versions = {each.name: each.version for each in packages if each.source in ("index", "conda")}
    known = [leak.package for leak in explanation.known_leaks]
    # The standard library is on most stacks, and what its containers keep, such as a logger's handlers, it was given.
    if PYTHON in known or (explanation.suspects[:1] == (PYTHON,) and not explanation.container):
        versions[PYTHON] = run.python or ""
    for name in dict.fromkeys([*known, *explanation.suspects]):
        if name in versions:
            yield Suspect(name, versions[name])


# The releases of a suspect


def _search(
    suspect: Suspect, target: Target, job: Job, run: Run, invocation: Invocation, downloads: "_Allowance"
) -> Iterator[Suspect]:
    """Tries the newest release, and then bisects, among the packages that the run had."""
    context, package = invocation.context, suspect.package
    flags = {"bad": suspect.version}
    if job.recipe.existing and not context.options.env:
        flags["env"] = _short_path(job.recipe.existing.parents[1])
    # Old releases compile for minutes, and seldom decide what to do.
    wheels_only = _has_wheels(suspect, job, context)
    context = _step(context, "bisect", package, *["--wheels-only"] * wheels_only, **flags)
    yield (suspect := replace(suspect, command=context.options.command_line))
    request = replace(parse_package(package), bad=suspect.version, wheels_only=wheels_only)
    try:
        if package != PYTHON:
            fixed = downloads.asking(lambda: _newest_if_clean(suspect, target, job, run, context))
            yield (suspect := replace(suspect, fixed_by_newest=fixed))
        bisection = downloads.asking(lambda: bisect_target(target, request, context, invocation=invocation))
    except LeakbisectError as error:  # the verdict and the explanation stand
        yield replace(suspect, obstacle=str(error))
    else:
        invocation.report(bisection)
        yield replace(suspect, bisection=bisection)
        try_reproducer(bisection, target, context, invocation)


def _has_wheels(suspect: Suspect, job: Job, context: MeasuringContext) -> bool:
    with contextlib.suppress(LeakbisectError):  # the search will meet it again, and say so
        releases = context.index(job).releases(suspect.package) if suspect.package != PYTHON else []
        release = find_release(releases, suspect.version)
        return bool(release and any(file.is_wheel for file in release.files))
    return False


def _short_path(folder: Path) -> str:
    return os.path.relpath(folder) if folder.is_relative_to(Path.cwd()) else str(folder)


def _newest_if_clean(suspect: Suspect, target: Target, job: Job, leak: Run, context: MeasuringContext) -> str | None:
    """Measures the newest release that the user's Python can install, as a bisection would."""
    assert leak.contents
    package, index, minor = suspect.package, context.index(job), leak.contents.minor
    offered = (r.version for r in reversed(index.releases(package)) if not (r.yanked or r.version.is_prerelease))
    later = (version.public for version in offered if version > Version(suspect.version))
    if not (newest := next((v for v in later if is_installable(index, package, v, minor, False)), None)):
        context.progress.note(f"{package} has no release after {suspect.version} to upgrade to.")
        return None
    _, newest_job = job_as_in_bisect(f"{package}=={newest}", target, context)
    scan = at_depth(replace(newest_job, label=f"{package} {newest}"), "scan", outlast=length_to_outlast(leak))
    [probe] = context.pool([scan]).measure_all([scan])
    is_fixed = probe.is_clean and leaks_faster(leak, probe, leak.resource or MEMORY)
    outcome = "Upgrading fixes it" if is_fixed else "Upgrading is not seen to fix it"
    context.progress.note(f"{outcome}. The newest release is {package} {newest}: {probe}.")
    known = known_leaks.load(context.options.results).bisections
    others = (each for each in known if each.entry.package == package and each.entry.case != target.name)
    return newest if is_fixed and not may_leak(Version(newest), others) else None


# Asking before a large download


class _LargeDownload(OutsideError):
    """Raised in the thread that builds, so that the main thread can ask."""


class _Allowance(Downloads):
    """Stops at the download that would take the searches past what needs no asking, until the user agrees."""

    def __init__(self, note: Callable[[str], None], confirm: Confirm) -> None:
        super().__init__(note)
        self._confirm, self._is_granted = confirm, False
        self._total, self._counting = 0, threading.Lock()

    def is_worth_a_note(self, sizes: Mapping[str, int]) -> bool:
        if self._is_granted:
            return super().is_worth_a_note(sizes)
        return self._total + sum(sizes.values()) > _MAX_UNASKED_BYTES

    def announce(self, sizes: Mapping[str, int]) -> None:
        if self._is_granted:
            return super().announce(sizes)
        with self._counting:
            if self.is_worth_a_note(sizes):
                total = format_bytes(self._total + sum(sizes.values()))
                raise _LargeDownload(f"it needs to download {total} or more")
            self._total += sum(sizes.values())

    def asking(self, work: Callable[[], T]) -> T:
        """Does the work, and starts it again if the user had to be asked. That costs little, since probes are kept."""
        try:
            return work()
        except _LargeDownload as refusal:
            if not self._confirm(f"To search on, {refusal}. Go ahead?"):
                raise
        self._is_granted = True
        return work()
