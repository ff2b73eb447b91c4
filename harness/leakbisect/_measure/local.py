"""Makes a measurement on this machine: builds the environment, runs and judges the workload, and caches the probe."""

import functools
import os
import threading
import time
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from .. import _cache
from .._envs.build.builder import Builder
from .._envs.build.bytecode import SharedBytecode
from .._envs.build.recipe import Environment, name_of
from .._envs.build.uv import unknown_packages
from .._envs.index.settings import IndexSettings, user_settings
from .._errors import BuildError, unknown_package
from .._model.probe import Contents, Probe, SweptTest
from .._model.remark import Remark
from .._model.series import Series
from .._model.verdict import Verdict
from .._sampling.launched import RunDetails
from .._sampling.source import Recording
from .._sandbox.journal import Journal
from .._sandbox.launch import Launch
from .._verdict.criteria import Criteria
from .._verdict.rule import judge
from .._verdict.stopping import was_brief
from . import advice, store
from .job import Job, Progress
from .launching import ShadowingCheck, launch_for
from .machine import describe_machine
from .recording import judge_peak, record_job
from .redaction import (
    ProcessRedaction,
    eraser_for,
    published_variables,
    redacted_start,
    redactor_for,
    scrubbed_for,
    with_scrubbed_names,
)
from .sweeping import sweep_job

_SETUPTOOLS = "setuptools<81"  # later ones drop pkg_resources


class LocalExecutor:
    """Measures jobs on this machine. With `fresh`, it reuses only the probes that were made since it was created."""

    def __init__(self, progress: Progress, fresh: bool, settings: IndexSettings | None = None) -> None:
        self.builder = Builder(settings or user_settings(), fresh, progress.note)
        self.progress = progress
        self._created = datetime.now(UTC)
        self._fresh = fresh
        self._bytecode = SharedBytecode()
        self._inputs_first_seen: dict[str, str] = {}

    def beside(self, job: Job) -> "LocalExecutor":
        return self

    def recall(self, job: Job) -> Probe | None:
        contents = self.builder.recall(job.recipe)
        probe = self._stored(job, contents) if contents else None
        return self.recall(_with_setuptools(job)) if probe and _lacks_setuptools(job, probe) else probe

    def may_recall(self, job: Job) -> bool:
        return self.builder.recall(job.recipe) is not None

    def prepare(self, job: Job, cancel: threading.Event) -> None:
        # The user's own projects are built anew for each probe.
        if not (cancel.is_set() or job.recipe.local or self.may_recall(job)):
            self.builder.build(job.recipe, cancel)

    def measure(self, job: Job, cancel: threading.Event) -> Probe:
        try:
            self.progress.doing(job, "building")
            probe = self.recall(job)
            reused = probe is not None
            if probe is None:
                probe, reused = self._build_and_run(job, cancel)
        finally:
            self.progress.doing(job, None)
        if _lacks_setuptools(job, probe):
            return self.measure(_with_setuptools(job), cancel)
        self.progress.measured(job, probe, reused)
        self._warn_of_edits(probe)
        if hint := advice.withheld_variables_hint(job, probe):
            # In a search, old releases fail for reasons of their own.
            (self.progress.detail if job.bisected else self.progress.note)(hint)
        return probe

    def _warn_of_edits(self, probe: Probe) -> None:
        """Warns if a file that the workload read is not as it was in an earlier probe of this command."""
        inputs = (probe.inputs or {}).items()
        if edited := [path for path, state in inputs if self._inputs_first_seen.setdefault(path, state) != state]:
            self.progress.note(
                f"{os.path.relpath(edited[0])} changed between two runs, which could pass for a difference between "
                "their environments. Run the command again to repeat the earlier ones."
            )

    def _build_and_run(self, job: Job, cancel: threading.Event) -> tuple[Probe, bool]:
        """Returns the probe, and whether it was reused: a new recipe may resolve to packages that were measured."""
        started = time.monotonic()
        try:
            environment = self.builder.build(job.recipe, cancel)
        except BuildError as error:
            if name := next((name for name in unknown_packages(error) if name in job.named_packages), None):
                raise unknown_package(name) from error
            return unbuilt_probe(job, *advice.failed_build(error), time.monotonic() - started), False
        key = store.key_of(job, environment.contents)
        # Another job or another command may be making this very measurement.
        with _cache.locked(f"probe-{key}", cancel):
            if probe := self._stored(job, environment.contents):
                return probe, True
            self.progress.doing(job, "running")
            with self._bytecode.shared_with(environment.folder):
                probe = replace(_make_probe(job, environment, self.progress, cancel), key=key)
                store.write_probe(store.path_of(key), probe)
        return probe, False

    def _stored(self, job: Job, contents: Contents) -> Probe | None:
        path = store.path_of(store.key_of(job, contents))
        probe = store.read_probe(path)
        if probe is None:
            if path.exists():
                self.progress.note("A stored probe was damaged; measuring it again.")
            return None
        probe = replace(probe, contents=contents, reused=probe.measured < self._created)
        return None if probe.reused and (self._fresh or not store.is_reusable(probe)) else probe


def _make_probe(job: Job, environment: Environment, progress: Progress, cancel: threading.Event) -> Probe:
    """Runs the workload in an environment that is built, and judges it."""
    started, started_ns = time.monotonic(), time.time_ns()
    journal, shadowing = Journal(), ShadowingCheck(job, environment)
    launch = launch_for(job, environment)
    launch = replace(launch, journal=journal, variables=(*launch.variables, *shadowing.variables))
    if failure := advice.missing_program(job, launch):
        return replace(unbuilt_probe(job, failure, ""), contents=environment.contents)

    scrub, swept = functools.partial(scrubbed_for, job), list[SweptTest]()
    if job.workload.form == "suite":
        swept, failure, run_details = sweep_job(job, environment, launch, cancel)
        recording = Recording(Series("step"), "failed" if failure else "finished", failure)
        series, verdict = None, Verdict("untestable" if failure else "flat", "step", reason=failure)
        swept = [replace(test, verdict=test.verdict and _with_scrubbed_reason(test.verdict, job)) for test in swept]
        verdict = _with_scrubbed_reason(verdict, job)
    else:
        recording, run_details = record_job(job, environment, launch, progress, cancel)
        series, verdict = _judge(job, launch, recording, run_details)
    job.workload.check_unchanged()

    if not job.limits.is_program:
        # Libraries list the import path to find plug-ins, and a new case in that folder must not invalidate this probe.
        journal.listings -= {path for path in journal.listings if Path(path) == job.workload.folder}
    inputs = store.inputs_of(journal, started_ns, environment.prefix)
    # `had_agent_thread` is false where `ulimit -v` kept the agent's thread out. The cache key does not cover ulimits.
    is_reusable = (
        run_details.are_inputs_known and journal.had_agent_thread and not store.may_be_transient(recording.failure)
    )
    is_brief = series and recording.ending == "settled" and was_brief(series, Criteria.of(job.depth, job.limits))
    return replace(
        _bare_probe(job, verdict, time.monotonic() - started),
        limits=job.limits if is_brief else replace(job.limits, scale=None),
        contents=environment.contents,
        series=series,
        ending=recording.ending,
        output=scrub(run_details.output),
        isolated=run_details.isolation.has_namespaces,
        notes=(
            *shadowing.notes(run_details.foreign_modules),
            *(note.scrubbed(scrub) for note in run_details.notes),
            *advice.blind_spots(run_details, journal),
        ),
        inputs=inputs if is_reusable else None,
        swept=tuple(swept),
    )


def _with_scrubbed_reason(verdict: Verdict, job: Job) -> Verdict:
    return replace(verdict, reason=verdict.reason and verdict.reason.scrubbed(functools.partial(scrubbed_for, job)))


def _judge(job: Job, launch: Launch, recording: Recording, run_details: RunDetails) -> tuple[Series, Verdict]:
    """The series and its verdict, both without secrets."""
    processes = ProcessRedaction(lambda: redactor_for(job, launch.search_path), eraser_for(job))
    series, failure = processes.redact_labels(with_scrubbed_names(job, recording.series)), recording.failure
    if failure:
        failure = advice.with_likely_cause(failure.scrubbed(functools.partial(scrubbed_for, job)), run_details, job)
    if job.limits.peak:
        verdict = judge_peak(series, recording.ending, failure, job.limits)
    else:
        verdict = judge(series, recording.ending, failure, Criteria.of(job.depth, job.limits))
    return processes.redact_commands(series, verdict)


def unbuilt_probe(job: Job, reason: Remark, output: str, seconds: float = 0) -> Probe:
    """The untestable probe of a job that could not be started."""
    return replace(_bare_probe(job, Verdict("untestable", job.workload.unit, reason=reason), seconds), output=output)


def _bare_probe(job: Job, verdict: Verdict, seconds: float) -> Probe:
    """A probe with only what is known without a run."""
    return Probe(
        **verdict.verdict_fields(),
        depth=job.depth,
        limits=job.limits,
        arguments=redacted_start(job).arguments,
        variables=tuple(name for name, _ in job.variables),
        inherited=published_variables(job),
        machine=describe_machine(),
        measured=datetime.now(UTC),
        wall_seconds=round(seconds, 2),
    )


def _lacks_setuptools(job: Job, probe: Probe) -> bool:
    """Every environment used to come with setuptools, so old releases import it without declaring it."""
    recipe = job.recipe
    if recipe.existing or "setuptools" in (*recipe.without, *map(name_of, recipe.requirements)):
        return False
    return probe.reason is not None and "No module named 'pkg_resources'" in probe.reason.error


def _with_setuptools(job: Job) -> Job:
    return replace(job, recipe=replace(job.recipe, requirements=(*job.recipe.requirements, _SETUPTOOLS)))
