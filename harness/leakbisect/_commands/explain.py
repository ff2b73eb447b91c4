"""`explain`: an ordinary probe finds the process that grows, and further runs trace it."""

import threading
from dataclasses import replace
from datetime import UTC, datetime

from .._errors import InputError
from .._explain import reading
from .._explain.study import study
from .._measure.job import Job
from .._model.explanation import Explanation
from .._model.probe import Probe
from .session import Session
from .targets import Target, about, find_target, make_job
from .workbench import Workbench


def _environment_name(target: Target, bench: Workbench) -> str | None:
    """Unless the user chose, a case's first environment that is meant to grow. It is measured all the same."""
    named = target.case.environments if target.case else {}
    if bench.options.env or not named:
        return bench.options.env
    growing = (name for name, env in named.items() if env.expect.verdicts and "flat" not in env.expect.verdicts)
    return next(growing, next(iter(named)))


def _job(target: Target, bench: Workbench) -> tuple[str, Job]:
    case, env = target.case, _environment_name(target, bench)
    if case and case.bisect and not (env or bench.options.requirements):
        raise InputError(f"{target.name} has no named environments. Choose its packages with --with or --env.")
    job = bench.with_case_date(
        make_job(target, replace(bench.options, env=env), bench.progress, None, to_vary=False), target
    )
    if env and case and env in case.environments and not bench.options.changes_the_experiment:
        name = env
    else:
        name = "custom" if env or not job.recipe.existing else "active"
    return name, replace(job, label=f"{target.name} [{name}]")


def explain(target: str, session: Session) -> tuple[Explanation, Probe]:
    """With the ordinary probe. An explanation of a workload that does not run is not stored."""
    bench, found_target = session.bench, find_target(target)
    name, job = _job(found_target, bench)
    probe = bench.local.measure(job, threading.Event())
    verdict, python = probe.verdict, probe.contents.python if probe.contents else None
    found = Explanation(about(found_target, job), session.command, name, python, verdict, datetime.now(UTC))
    found = replace(found, packages=tuple(probe.contents.versions.items()) if probe.contents else ())
    if probe.series and verdict.process and verdict.kind not in ("flat", "untestable"):
        try:
            bench.progress.doing(job, "tracing")
            found = study(replace(found, process=verdict.process), job, probe, bench.local.builder)
        finally:
            bench.progress.doing(job, None)
    found = replace(found, answered=reading.is_answered(found))
    with session.publishing():
        (session.listener.found if verdict.kind == "untestable" else session.keep)(found)
    return found, probe
