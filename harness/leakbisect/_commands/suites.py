"""Judges every test of a suite, for `run`, `diff` and `screen`.

    list the tests -> sweep them, in batches -> a probe of its own for each that gains

Each of these is an ordinary job, so it is isolated, cached, resumed and sent to a cluster as any other is.
"""

import functools
import math
import re
from binascii import crc32
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TypeVar

from .._envs.build.recipe import merge_requirements, name_of
from .._envs.files.test_tools import Declarations
from .._errors import InputError
from .._measure.job import Job
from .._measure.redaction import redactor_for
from .._model.findings import Run, Runs
from .._model.meters import MEMORY
from .._model.probe import AnyProbe, Probe, SweptTest
from .._report.next_commands import as_command, for_one_test
from .._search.run_set import at_depth
from .._verdict.thresholds import CHECK_SECONDS, CHECK_STEPS, CLEAN_STEPS, UNDECIDED_CHECK_SECONDS
from .._workload import Workload, load_entry
from .invocation import Invocation
from .jobs import MeasuringContext, packages_named_by
from .options import Options
from .run import job_in, with_rates_and_limits
from .targets import Entry, Target, describe_workload, name_of_test

AnyOptions = TypeVar("AnyOptions", bound=Options)

_BATCH = 200
"""Tests for one process. An interruption loses no more than these."""
_MISSING_MODULE = re.compile(r"(?:No module named|could not import) '([\w.]+)'")
_ROUNDS_OF_INSTALLING = 4
"""A module stops at its first missing import, so each round may find another."""


class Suite:
    """A suite in one environment."""

    def __init__(self, job: Job, context: MeasuringContext, env: str | None) -> None:
        """`env` is the environment as the user named it. One that a file or a folder describes is left as it is."""
        self.job, self._context = job, context
        self.tools: list[str] = []
        """The packages that were added for the tests."""
        self._probed: dict[str, Job] = {}
        self._load = functools.cache(self._load_file)
        self.listing = self._list(job)
        if not job.recipe.existing and (env is None or packages_named_by(env)):
            self._add_test_tools(Declarations(job.workload.cwd))

    def _list(self, job: Job) -> Probe:
        return self._measure([replace(job, label=f"{job.label}, collecting")])[0]

    def _measure(self, jobs: Sequence[Job]) -> list[Probe]:
        return self._context.pool([self.job]).measure_all(jobs)

    def _add_test_tools(self, declared: Declarations) -> None:
        """Adds to an environment that we build the packages that its tests miss."""
        wanted = declared.plugins
        for _ in range(_ROUNDS_OF_INSTALLING):
            failures = [self.listing, *(test.verdict for test in self.listing.swept if test.verdict)]
            errors = " ".join([self.listing.output, *(each.reason or "" for each in failures)])
            wanted += filter(None, map(declared.providing, _MISSING_MODULE.findall(errors)))
            recipe = self.job.recipe
            if not (new := sorted({*wanted} - {*map(name_of, recipe.requirements)})):
                return
            job = replace(self.job, recipe=replace(recipe, requirements=merge_requirements(new, recipe.requirements)))
            if not (listing := self._list(job)).contents:
                self._context.progress.note(f"The tests go without {', '.join(new)}: {listing.reason}")
                return
            self._context.progress.note(f"Added for the tests: {', '.join(new)}.")
            self.job, self.listing, self.tools = job, listing, [*self.tools, *new]

    def tests(self) -> list[str]:
        """The ids of the tests in this command's shard. Raises InputError if pytest ran, and found nothing at all."""
        if self.listing.is_clean and not self.listing.swept:
            raise InputError(
                f"pytest finds no test in {self.job.workload.name}. Check the path and the words after --."
            )
        number, count = self._context.options.shard
        listed = dict.fromkeys(test.id for test in self.listing.swept if not test.verdict)
        return [test for test in listed if crc32(ascii(test).encode()) % count == number - 1]

    def uncollected(self) -> list[Run]:
        """A run for each file that did not load, or for the whole suite if pytest did not start."""
        if self.listing.kind == "untestable":
            return [self.listing.extended(Run, workload=self.job.workload.name, env=self.job.workload.name)]
        return [self._run_of(test, self.listing) for test in self.listing.swept if test.verdict]

    def _run_of(self, test: SweptTest, batch: Probe) -> Run:
        probe = replace(batch.with_verdict(test.verdict or batch), swept=(), notes=(), output="", inputs=None)
        return probe.extended(Run, workload=self.job.workload.name, env=test.id)

    def judge(self, tests: Sequence[str]) -> list[Run]:
        """A run for each test, with its id as `env`."""
        runs, gaining = self.sweep(tests)
        return list((runs | self.probe(gaining)).values())

    def sweep(self, tests: Sequence[str]) -> tuple[dict[str, Run], list[SweptTest]]:
        """A run for each test by its id, and those that gain. These are inconclusive until they have had a probe."""
        runs: dict[str, Run] = {}
        gaining: list[SweptTest] = []
        batches = [tests[start : start + _BATCH] for start in range(0, len(tests), _BATCH)]
        jobs = [self._batch_job(batch, f"{number} of {len(batches)}") for number, batch in enumerate(batches, 1)]
        for batch, probe in zip(batches, self._measure(jobs), strict=True):
            swept = {test.id: test for test in probe.swept}
            runs |= {test: self._run_of(swept.get(test, SweptTest(test)), probe) for test in batch}
            gaining += (test for test in probe.swept if runs[test.id].kind == "inconclusive")
        return runs, gaining

    def _batch_job(self, tests: Sequence[str], which: str) -> Job:
        return replace(self.job, workload=self.job.workload.selecting(*tests), label=f"{self.job.label}, batch {which}")

    def probe(self, tests: Sequence[SweptTest]) -> dict[str, Run]:
        """Probes each test in a process of its own. It goes on for longer where the usual time does not decide."""

        def measure(tests: Iterable[SweptTest], is_patient: bool) -> dict[str, Run]:
            jobs = {test.id: self._probe_job(test, is_patient) for test in tests}
            self._probed |= jobs
            probes = zip(jobs, self._measure([*jobs.values()]), strict=True)
            return {test: probe.extended(Run, workload=self.job.workload.name, env=test) for test, probe in probes}

        probes = measure(tests, is_patient=False)
        return probes | measure((test for test in tests if probes[test.id].kind == "inconclusive"), is_patient=True)

    def _probe_job(self, test: SweptTest, is_patient: bool) -> Job:
        is_slow = test.seconds_per_call * CHECK_STEPS > UNDECIDED_CHECK_SECONDS
        budget = self.job.limits.budget or (UNDECIDED_CHECK_SECONDS if is_patient or is_slow else CHECK_SECONDS)
        job = self._plain_job(test.id)
        # Growth at the rate that the sweep saw has outlasted any warm-up by then, so the probe may end early.
        scale = _rate_class(test) if not is_patient and test.verdict and test.verdict.resource == MEMORY else None
        return at_depth(replace(job, limits=replace(job.limits, budget=budget)), "full", 0, CLEAN_STEPS, scale)

    def _load_file(self, file: str) -> Workload:
        suite = self.job.workload
        return load_entry(file, "test", f"{file}::", suite.cwd, suite.arguments)

    def target_of(self, test: str) -> Target:
        """One test as a target, for the commands that go on from it."""
        workload = self._load(test.partition("::")[0])
        start = Entry("test", (test, *workload.arguments), folder=workload.cwd, is_of_a_suite=True)
        return Target(name_of_test(test, workload.source, self.job.has_public_arguments), start)

    def options_for(self, run: Run, options: AnyOptions) -> AnyOptions:
        """The options of a command that goes on with one test, in this environment and for as long as its probe."""
        words = for_one_test(options.command_line, self.job.workload.entry, run.env)
        tools = (word for tool in self.tools for word in ("--with", tool))
        words = as_command(words[1], words, *tools, flags={"--budget": f"{run.limits.effective_budget:g}"})
        requirements = (*options.requirements, *self.tools)
        return replace(options, budget=run.limits.budget, requirements=requirements, command_line=words)

    def job_of(self, test: str) -> Job:
        """The job of one test: that of its probe, if it has had one."""
        return self._probed.get(test) or self._plain_job(test)

    def _plain_job(self, test: str) -> Job:
        name = self.target_of(test).name
        workload = replace(self._load(test.partition("::")[0]).selecting(test), name=name)
        return replace(self.job, workload=workload, label=name)


def _rate_class(test: SweptTest) -> float | None:
    """Its rate in the sweep as a power of two, so that a second sweep is likely to ask for the same probe."""
    rate = test.verdict and test.verdict.rate
    return 2.0 ** math.floor(math.log2(rate)) if rate else None


def worst_first(runs: Iterable[AnyProbe]) -> list[AnyProbe]:
    """Descriptors and threads come before memory, and then the fastest."""
    return sorted(runs, key=lambda run: (run.resource == MEMORY, -run.whole_rate))


# `run`

_MOST_STORED = 12


def run_suite(target: Target, invocation: Invocation) -> tuple[Suite, Runs]:
    """Returns a run for each test, and stores the notable ones."""
    context = invocation.context
    context.options.max_rate_in("step")
    suite = Suite(job_in(context.options.env, target, context)[1], context, context.options.env)
    runs = (*suite.judge(suite.tests()), *suite.uncollected())
    found = Runs(describe_workload(target, suite.job), context.options.command_line, runs)
    found = with_rates_and_limits(found, context)
    if stored := [replace(run, env=_redacted(run.env, suite)) for run in notable(found.runs)]:
        invocation.store([replace(found, runs=tuple(stored))])
    return suite, found


def notable(runs: Sequence[Run]) -> list[Run]:
    """The tests that leak fastest, and then those in doubt. With neither, the clean one that could have missed most."""
    leaking, in_doubt = (run for run in runs if run.grows), (run for run in runs if run.kind == "inconclusive")
    coarsest = sorted(runs, key=lambda run: (not run.is_clean, -(run.detection_limit or 0)))[:1]
    return [*worst_first(leaking), *in_doubt][:_MOST_STORED] or coarsest


def _redacted(test: str, suite: Suite) -> str:
    return redactor_for(suite.job_of(test)).test(test) if "::" in test else test
