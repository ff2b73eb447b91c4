"""Runs a job whose workload is a suite: lists its tests, or sweeps some of them in one process.

A test that crashes or hangs takes that process with it, so the rest go on in another.
"""

import functools
import re
import threading
from dataclasses import replace

from .._envs.build import storage
from .._envs.build.recipe import Environment
from .._model.limits import DEFAULT_TIMEOUT
from .._model.probe import Residue, SweptTest
from .._model.remark import Remark, remark
from .._model.verdict import Verdict
from .._sampling.launched import RunDetails, launched
from .._sampling.source import Ended
from .._sampling.sweep import RecordedTest, Sweep
from .._sandbox.launch import Launch
from .._verdict.sweep import judge_sweep, next_order, seconds_per_call
from .._verdict.thresholds import SHORTEST_HANG, SMALL_SHARE, UNDECIDED_CHECK_SECONDS
from .job import Job

_NETWORK_IS_ALLOWED = ("_LEAKBISECT_NETWORK", "1")
_RUNNERS = ("unittest", "doctest", "_pytest", "pluggy")
_PYTEST_ERROR = re.compile(r"(?m)(?:^ERROR: +(?!usage:)|^E   |: error: |^(?=[\w.]+Error: ))(.+)")


def _skipped(test: str, reason: Remark) -> SweptTest:
    return SweptTest(test, Verdict("untestable", "step", reason=reason))


def _judged(test: RecordedTest, budget: float) -> SweptTest:
    verdict, trace, residue = judge_sweep(test.series, budget), test.trace, None
    if trace:
        # Built-in types and pytest's say least. A class that a test defines goes by its own name, as another's may.
        types = sorted(trace["types"], key=lambda name: (name.startswith(_RUNNERS), "." not in name, name))
        residue = Residue(tuple(name.rpartition("<locals>.")[2] for name in types))
        if trace["size"] > SMALL_SHARE * (verdict.rate or 0):
            place, source = trace["line"]
            calls = tuple(sorted({*re.findall(r"(\w+)\(", source)})) if trace["is_own"] else None
            # A line of the test runner, such as that of `assertRaises`, may call anything.
            residue = replace(residue, place=place, calls=() if place.startswith(_RUNNERS) else calls)
    return SweptTest(test.id, verdict, seconds_per_call(test.series), residue)


def sweep_job(
    job: Job, environment: Environment, launch: Launch, cancel: threading.Event
) -> tuple[list[SweptTest], Remark | None, RunDetails]:
    """Returns the tests, and the failure of a pytest that did not get as far as collecting them."""
    variables = dict(launch.variables) | dict([_NETWORK_IS_ALLOWED] * job.limits.network)
    # glibc counts the freed blocks in a thread's cache as in use, so the heap of a test at rest would come and go.
    variables["GLIBC_TUNABLES"] = f"{variables.get('GLIBC_TUNABLES', '')}:glibc.malloc.tcache_count=0".lstrip(":")
    launch = replace(launch, variables=tuple(variables.items()))
    found: dict[str, SweptTest] = {}
    left = job.workload.tests
    while True:
        workload = replace(job.workload, tests=left)
        with storage.in_use(environment.folder), launched(workload, launch, job.limits, cancel) as source:
            sweep = Sweep(source.monitor)
            try:
                tests, uncollected = sweep.collected()
            except Ended as end:
                details = sweep.run_details()
                errors = _PYTEST_ERROR.findall(details.output)
                return [*found.values()], end.failure or remark("no tests", error="".join(errors[-1:])), details
            if not workload.selected:
                failed = (
                    _skipped(path, remark("test did not pass", error=error)) for path, error in uncollected.items()
                )
                return [*map(SweptTest, tests), *failed], None, sweep.run_details()
            found |= _sweep_until_it_ends(sweep, job)
            details = sweep.run_details()
        found |= {test: _skipped(test, remark("test not collected again")) for test in {*left} - {*tests}}
        if not (left := tuple(test for test in left if test not in found)):
            return [found[test] for test in job.workload.tests], None, details


def _sweep_until_it_ends(sweep: Sweep, job: Job) -> dict[str, SweptTest]:
    """What one process finds. That is at least one test, so that the sweep as a whole comes to an end."""
    budget, found = job.limits.budget or UNDECIDED_CHECK_SECONDS, {}
    timeout = max(SHORTEST_HANG, budget) if job.limits.timeout == DEFAULT_TIMEOUT else job.limits.timeout
    failure = remark("timed out", in_step=True, timeout=timeout, dead_children=[])
    try:
        for test in sweep.tests(functools.partial(next_order, budget=budget), timeout):
            found[test.id] = _skipped(test.id, test.failure) if test.failure else _judged(test, budget)
    except Ended as end:
        if found:  # An earlier test may be to blame, so this one is tried first in the next process.
            return found
        if end.ending == "exhausted" and sweep.current:  # perhaps by a fast leak, which its probe will tell
            return {sweep.current: SweptTest(sweep.current, Verdict("inconclusive", "step"))}
        failure = end.failure or remark("test did not pass", error="pytest ended without it")
    if sweep.current or not found:
        stuck = sweep.current or sweep.monitor.workload.tests[0]
        found[stuck] = _skipped(stuck, failure)
    return found
