"""An executor that answers from a script, at once, for testing searches without processes or clocks.

A script maps the installed versions to a behaviour, and a behaviour maps a job to its verdict.
"""

from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from leakbisect._axes.axis import Axis, Point
from leakbisect._compare.bisection import bisect_along
from leakbisect._environments.recipe import Recipe, name_of, pinned_version
from leakbisect._measure.job import Job
from leakbisect._measure.pool import Pool
from leakbisect._model.contents import Contents, Package
from leakbisect._model.findings import About
from leakbisect._model.limits import Limits
from leakbisect._model.meters import MEMORY
from leakbisect._model.probe import Probe
from leakbisect._model.remark import remark
from leakbisect._model.verdict import Growth, Verdict
from leakbisect._workload import Workload

SUBJECT = About("job.py", False, "job.py", "")
BASE = Job(Workload("job.py", Path("job.py"), Path(), (), "step", "", ""), Recipe(python="3.11"), Limits())
SCAN_STEPS, LONG_STEPS = 2048, 100_000


def verdict(kind, rate=0, horizon=LONG_STEPS, **more):
    growth = Growth(MEMORY, kind, rate, 4)
    return Verdict(kind, "step", MEMORY, rate, "main", horizon, 4, resources=(growth,), **more)


def clean(job):
    return verdict("flat", horizon=4096)


def leaking(rate=2000):
    return lambda job: verdict("leak", rate, SCAN_STEPS if job.depth == "scan" else LONG_STEPS)


def broken(job):
    return Verdict("untestable", "step", reason=remark("raised", error="ImportError"))


def by_depth(scan, long):
    return lambda job: (scan if job.depth == "scan" else long)(job)


def buffer(rate=5000, steps=4000, leak=0):
    """Fills for longer than a scan lasts."""
    full = verdict("bounded", plateau_at=steps, ceiling=rate * steps)
    return by_depth(leaking(rate + leak), leaking(leak) if leak else lambda job: full)


def job_with(**versions):
    requirements = tuple(f"{name}=={version}" for name, version in sorted(versions.items()))
    return replace(BASE, recipe=replace(BASE.recipe, requirements=requirements), label=" ".join(requirements))


class Scripted:
    def __init__(self, script):
        self._script = script
        self.jobs = []

    def recall(self, job, cancel):
        return None

    def beside(self, job):
        return self

    def measure(self, job, cancel=None):
        self.jobs.append(job)
        versions = {name_of(text): pinned_version(text) for text in job.recipe.requirements}
        packages = tuple(Package(*pair) for pair in versions.items())
        return Probe(
            key="",
            verdict=self._script(versions)(job),
            contents=Contents(f"{job.recipe.python}.0", job.recipe.python, packages, "uv"),
            series=None,
            ending="settled",
            output="",
            depth=job.depth,
            limits=job.limits,
            arguments=(),
            variables=(),
            isolated=True,
            machine="",
            measured=datetime(2026, 1, 2, tzinfo=UTC),
            seconds=0,
        )


class Tiny(Axis):
    """Releases 1.0, 1.1 and so on of a package. `beside` gives the other packages of each."""

    name = "tiny"

    def __init__(self, count, beside=lambda label: {}):
        self.points, self._beside = [Point(f"1.{minor}") for minor in range(count)], beside

    def job(self, label):
        return job_with(tiny=label, **self._beside(label))

    def excluding(self, labels):
        return ",".join(f"!={label}" for label in sorted(labels))


def bisect_scripted(axis, script, width=1, **options):
    """The bisection, and the jobs that it measured."""
    executor = Scripted(script)
    return bisect_along(axis, SUBJECT, Pool(executor, width), None, **options), executor.jobs


def bisect_releases(behaviours, **options):
    return bisect_scripted(Tiny(len(behaviours)), lambda versions: behaviours[int(versions["tiny"][2:])], **options)


def edges(window):
    return [window.last_clean, window.first_bad, window.last_bad, window.first_fixed]
