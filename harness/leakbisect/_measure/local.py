"""Makes one measurement: environment, probe, verdict, evidence."""

import platform
import threading
import time
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from .. import _cache, _records
from .._environments import folders, modules
from .._environments.builder import CHEAP_TO_RETRY, Builder, unknown_packages
from .._environments.bytecode import SharedBytecode
from .._environments.recipe import Environment, name_of
from .._errors import BuildError, InputError, unknown_package
from .._model.contents import Contents
from .._model.probe import Probe
from .._model.verdict import Verdict
from .._releases.settings import IndexSettings, user_settings
from .._sources.launched import sandbox
from .._sources.launched.source import record
from .._verdict import rule
from . import advice
from .job import Job, Progress, launch_for, scrubbed_for
from .machine import describe_machine

_METHOD = 3
"""Raise this when the probe or the rule changes what it would find, so that older evidence is not reused."""
_SETUPTOOLS = "setuptools<81"  # later ones drop pkg_resources


class LocalExecutor:
    def __init__(self, progress: Progress, fresh: bool, settings: IndexSettings | None = None) -> None:
        self.builder = Builder(settings or user_settings(), fresh)
        self.progress = progress
        self._trusted_since = datetime.now(UTC)
        self._fresh = fresh
        self._bytecode = SharedBytecode()

    def beside(self, job: Job) -> "LocalExecutor":
        return self

    def recall(self, job: Job, cancel: threading.Event) -> Probe | None:
        contents = self.builder.recall(job.recipe, cancel)
        probe = self._stored(job, contents) if contents else None
        return self.recall(_with_setuptools(job), cancel) if probe and _wants_setuptools(job, probe) else probe

    def measure(self, job: Job, cancel: threading.Event) -> Probe:
        try:
            self.progress.doing(job, "building")
            probe = self.recall(job, cancel)
            reused = probe is not None
            if probe is None:
                probe, reused = self._build_and_run(job, cancel)
        finally:
            self.progress.doing(job, None)
        if _wants_setuptools(job, probe):
            return self.measure(_with_setuptools(job), cancel)
        self.progress.measured(job, probe, reused)
        return probe

    def _build_and_run(self, job: Job, cancel: threading.Event) -> tuple[Probe, bool]:
        started = time.monotonic()
        try:
            environment = self.builder.build(job.recipe, cancel)
        except BuildError as error:
            if name := next((name for name in unknown_packages(error) if name in job.typed), None):
                raise unknown_package(name) from error
            reason = f"did not build: {error}{advice.after_failed_build(error)}"
            verdict = Verdict("untestable", job.workload.unit, reason=reason)
            return replace(_blank(job, verdict, time.monotonic() - started), output=error.output), False
        key = _key(job, environment.contents)
        # Another job or another run may be making this very measurement.
        with _cache.locked(f"probe-{key}", cancel):
            if probe := self._stored(job, environment.contents):
                return probe, True
            self.progress.doing(job, "running")
            with self._bytecode.shared_with(environment.folder):
                probe = replace(_run(job, environment, cancel), key=key)
                _records.write(_path(key), probe)
        return probe, False

    def _stored(self, job: Job, contents: Contents) -> Probe | None:
        path = _path(_key(job, contents))
        probe = _records.read(path, Probe)
        if probe is None:
            if path.exists():
                self.progress.note("A stored probe was damaged; measuring it again.")
            return None
        probe = replace(probe, contents=contents)
        is_stale = self._fresh or not lasts(job, probe)
        return None if is_stale and probe.measured < self._trusted_since else probe


def lasts(job: Job, probe: Probe) -> bool:
    """Whether a later run may reuse it."""
    return not (
        probe.contents is None
        or probe.contents.can_change
        or "PYTHONPATH" in dict(job.variables)
        or (probe.verdict.kind == "untestable" and probe.seconds < CHEAP_TO_RETRY)
    )


def _wants_setuptools(job: Job, probe: Probe) -> bool:
    """Every environment used to come with setuptools, so old releases import it without declaring it."""
    is_missing = "No module named 'pkg_resources'" in (probe.verdict.reason or "")
    can_add = not job.recipe.existing and "setuptools" not in (
        *job.recipe.without,
        *map(name_of, job.recipe.requirements),
    )
    return is_missing and can_add


def _with_setuptools(job: Job) -> Job:
    return replace(job, recipe=replace(job.recipe, requirements=(*job.recipe.requirements, _SETUPTOOLS)))


def _path(key: str) -> Path:
    return _cache.root() / "evidence" / f"{key}.json"


def own_facts(job: Job) -> list[object]:
    """What can change a job's outcome, apart from its environment and the machine."""
    workload = [job.workload.fingerprint, job.workload.form, job.workload.arguments]
    return [_METHOD, *workload, job.limits, sorted(job.variables), job.depth, job.repeat]


def _key(job: Job, contents: Contents) -> str:
    return _cache.digest(
        [
            own_facts(job),
            [contents.python_build, contents.packages, sandbox.inherited_variables()],
            [platform.platform(), sandbox.switched_off("namespaces"), sandbox.switched_off("proc")],
        ]
    )


def _blank(job: Job, verdict: Verdict, seconds: float) -> Probe:
    return Probe(
        key="",
        verdict=verdict,
        contents=None,
        series=None,
        ending=None,
        output="",
        depth=job.depth,
        limits=job.limits,
        arguments=tuple(scrubbed_for(job, argument) for argument in job.workload.arguments),
        variables=tuple(name for name, _ in job.variables),
        isolated=False,
        machine=describe_machine(),
        measured=datetime.now(UTC),
        seconds=round(seconds, 2),
    )


def _shadowing(job: Job, environment: Environment) -> tuple[str, ...]:
    """A checkout beside the script is imported in place of every release, and would make them all look alike."""
    hidden = modules.hidden_by(job.workload.script.parent, environment)
    notes = {
        package: f"the script's folder has its own `{module}`, which is imported in place of the installed {package}"
        for package, module in hidden.items()
    }
    if job.bisected in notes:
        raise InputError(f"{notes[job.bisected]}. Move the script to another folder, or rename that module.")
    return tuple(f"{note[0].upper()}{note[1:]}." for note in notes.values())


def _run(job: Job, environment: Environment, cancel: threading.Event) -> Probe:
    started, demands = time.monotonic(), job.demands
    launch, shadowing = launch_for(job, environment), _shadowing(job, environment)
    with folders.in_use(environment.folder):
        recording = record(job.workload, launch, job.limits, lambda s: rule.is_settled(s, demands), cancel)
    job.workload.check_unchanged()
    error = recording.error and scrubbed_for(job, recording.error) + advice.after_failed_run(recording, job.limits)
    verdict = rule.judge(recording.series, demands, recording.ending, error)
    return replace(
        _blank(job, verdict, time.monotonic() - started),
        contents=environment.contents,
        series=recording.series,
        ending=recording.ending,
        output=scrubbed_for(job, recording.output),
        isolated=recording.isolated,
        notes=(*shadowing, *advice.blind_spots(recording)),
    )
