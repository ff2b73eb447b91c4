"""The family and the real cases as jobs with a truth, and leakbisect's answers on them."""

import shutil
import threading
import venv
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from leakbisect import _records
from leakbisect._commands.expectations import check_run
from leakbisect._commands.options import Options
from leakbisect._commands.run import dated
from leakbisect._commands.targets import case_target, make_job
from leakbisect._commands.workbench import Workbench
from leakbisect._corpus.load import load_corpus
from leakbisect._corpus.schema import Expectation
from leakbisect._environments.recipe import Recipe
from leakbisect._measure.job import Job
from leakbisect._measure.local import LocalExecutor
from leakbisect._model.findings import Run
from leakbisect._model.limits import Limits
from leakbisect._model.probe import Probe
from leakbisect._workload import load_workload

from .family import Member
from .scoring import Answer, Call, Truth

_CALLS: dict[str, Call] = {"leak": "leak", "flat": "clean", "bounded": "clean", "inconclusive": "inconclusive"}


@dataclass(frozen=True)
class Subject:
    name: str
    job: Job
    truth: Truth
    expectation: Expectation | None = None

    def clean_up(self) -> None:
        """Remove what the shared-segments shape leaves where /dev/shm is not private."""
        if not self.expectation:
            shutil.rmtree(Path("/dev/shm", "-".join(self.job.workload.script.parts[-2:])), ignore_errors=True)


def generated(members: Sequence[Member], budget: float, scratch: Path) -> Iterator[Subject]:
    venv.create(scratch / "bare", symlinks=True)
    recipe, folder = Recipe(existing=scratch / "bare" / "bin" / "python"), scratch / scratch.name
    folder.mkdir()
    for member in members:
        script = folder / f"{member.name.replace('-', '_')}.py"
        script.write_text(member.source)
        job = Job(load_workload(member.name, script, folder, ()), recipe, Limits(budget=budget))
        yield Subject(member.name, job, member.truth)


def real(cases: Sequence[str], budget: float | None, lab: LocalExecutor) -> Iterator[Subject]:
    """The named environments of these cases, set up as `leakbisect run` would."""
    corpus = load_corpus()
    for name in cases:
        case = corpus.cases[name]
        for env, named in case.environments.items():
            if not named.expect.verdicts:
                continue  # a ceiling allows a small leak, so neither answer would be wrong
            options = Options(env=env, budget=budget)
            job = make_job(case_target(corpus, name), options, lab.progress, None, to_vary=False)
            if case.bisect:
                job = dated(job, case.bisect.package, Workbench(options, lab))
            yield Subject(f"{name}.{env}", job, Truth(named.expect.verdicts == ("leak",)), named.expect)


def probe(subject: Subject, lab: LocalExecutor, repeat: int, keep: Path | None) -> Probe:
    """Probes with different values of `repeat` share no evidence."""
    try:
        made = lab.measure(replace(subject.job, repeat=repeat), threading.Event())
    finally:
        subject.clean_up()
    if keep:
        _records.write(keep, made)
    return made


def answer(subject: Subject, made: Probe) -> Answer:
    verdict = made.verdict
    checked = check_run(Run(subject.name, made), subject.expectation) if subject.expectation else None
    growth = f" at {verdict.rate:.5g} ({verdict.resource}) in {verdict.process}" if verdict.rate else ""
    reason = f": {verdict.reason}" if verdict.reason else ""
    return Answer(
        _CALLS.get(verdict.kind, "cannot run"),
        made.seconds,
        verdict.rate,
        verdict.resource,
        f"we said {verdict.kind}{growth} after {verdict.horizon:,.0f} {verdict.unit}s{reason}",
        checked.expected if checked and not checked.as_expected else None,
    )
