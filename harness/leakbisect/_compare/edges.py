"""Confirms an edge: by repeats, on one interpreter and machine, and by changing the suspect alone."""

from dataclasses import dataclass, replace

from .._axes.releases import Candidate
from .._measure.job import Job
from .._measure.pool import Pool
from .._model.contents import PYTHON
from .._model.findings import Check, Edge
from .._model.verdict import Resource
from .._releases.index import Index
from .._search.outcomes import carries
from .._verdict.rule import Depth
from .blame import Blame
from .sides import Side, differences

RUNS = 3


@dataclass(frozen=True)
class Boundary:
    """Two neighbouring releases, one clean and one bad, with the jobs that measured them."""

    package: str
    resource: Resource
    clean: Candidate
    bad: Candidate
    clean_job: Job
    bad_job: Job
    depth: Depth
    """What it takes to tell the two apart."""

    def on_one_interpreter(self) -> "Boundary":
        shared = [minor for minor in self.bad.recipes if minor in self.clean.recipes]
        if not shared or self.clean_job.recipe.python == self.bad_job.recipe.python:
            return self

        def moved(job: Job, candidate: Candidate) -> Job:
            recipe = candidate.recipes[shared[0]]
            return replace(job, recipe=recipe, label=f"{job.label} on Python {recipe.python}")

        return replace(self, clean_job=moved(self.clean_job, self.clean), bad_job=moved(self.bad_job, self.bad))

    def repeats(self) -> tuple[list[Job], list[Job]]:
        """RUNS jobs for each side. At least one of the bad side's has the long horizon."""

        def numbered(job: Job, repeat: int) -> Job:
            return replace(job, depth=self.depth, repeat=repeat, label=f"{job.label}, run {repeat + 1}")

        long = replace(self.bad_job, depth="full", label=f"{self.bad_job.label}, long run")
        clean = [numbered(self.clean_job, repeat) for repeat in range(RUNS)]
        bad = [job for repeat in range(RUNS) if (job := numbered(self.bad_job, repeat)) != long]
        return clean, [long, *bad[: RUNS - 1]]


def _repeat(border: Boundary, pool: Pool) -> tuple[int, list[Check], Side, Side]:
    clean, bad = border.repeats()
    pool.measure_all([*bad, *clean])
    pairs = zip(bad, clean, strict=True)
    agreeing = sum(carries(pool.done[b].verdict, pool.done[c].verdict, border.resource) for b, c in pairs)
    checks = [Check(job.label, pool.done[job]) for job in (*clean, *bad)]
    return agreeing, checks, Side(clean[0], pool.done[clean[0]]), Side(bad[0], pool.done[bad[0]])


def confirm(border: Boundary, pool: Pool, index: Index) -> Edge:
    long_run = replace(border.bad_job, depth="full")
    return pool.on_one_machine(long_run, lambda local: _confirm(border, local, index))


def _confirm(border: Boundary, pool: Pool, index: Index) -> Edge:
    aligned = border.on_one_interpreter()
    agreeing, checks, good, bad = _repeat(aligned, pool)
    if not agreeing and aligned != border:
        # On one interpreter the edge is gone, so the interpreter is among the suspects.
        agreeing, more, good, bad = _repeat(border, pool)
        checks += more
    edge = Edge(str(border.clean.version), str(border.bad.version), False, agreeing, RUNS, None, (), (), tuple(checks))
    if not (good.probe.contents and bad.probe.contents):
        return edge
    python = bad.contents.python if good.contents.python == bad.contents.python else None
    edge = replace(edge, python=python, differences=tuple(differences(good, bad)))
    if agreeing < RUNS:
        return edge
    blame = Blame(good, bad, border.resource, pool, index, depth=border.depth)
    culprits = blame.culprits(border.package)
    names = {change.package for change in culprits}
    return replace(
        edge,
        confirmed=border.package in names and (border.package == PYTHON or PYTHON not in names),
        culprits=tuple(culprits),
        checks=(*checks, *blame.checks.values()),
    )
