"""`explain`: an ordinary probe finds the process that grows, and further runs trace it."""

import threading
from collections.abc import Callable
from dataclasses import fields, is_dataclass, replace
from datetime import UTC, datetime
from typing import Any

from .._environments import folders, inventory
from .._environments.recipe import Environment, Recipe
from .._errors import BuildError, InputError, OutsideError
from .._explain import reading
from .._explain.plan import Plan, UntracedGrowth, course, later, plan
from .._explain.tracing import trace
from .._measure.job import Job, scrubbed_for
from .._model.explanation import Explanation
from .._model.probe import Probe
from .._report.explanation import summarise
from .run import dated
from .targets import Target, about, make_job
from .workbench import Workbench

TRACING_SECONDS = 6.0
_OLDEST_FOR_MEMRAY = (3, 7)
_FROM_THE_WORKLOAD = ("types", "sites", "holders", "native_sites", "handles", "notes")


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
    job = make_job(target, replace(bench.options, env=env), bench.local.progress, None, to_vary=False)
    if case and case.bisect:
        job = dated(job, case.bisect.package, bench)
    if env and case and env in case.environments and not bench.options.changes_the_experiment:
        name = env
    else:
        name = "custom" if env or not job.recipe.existing else "active"
    return name, replace(job, label=f"{target.name} [{name}]")


def explain_target(target: Target, bench: Workbench, command: tuple[str, ...]) -> tuple[Explanation, Probe]:
    name, job = _job(target, bench)
    cancel = threading.Event()
    probe = bench.local.measure(job, cancel)
    python = probe.contents.python if probe.contents else None
    blank = Explanation(about(target, job), command, name, python, probe.verdict, datetime.now(UTC))
    found = blank
    if probe.series and probe.verdict.process and probe.verdict.kind not in ("flat", "untestable"):
        try:
            bench.local.progress.doing(job, "tracing")
            found = _study(replace(blank, process=probe.verdict.process), job, probe, bench, cancel)
        finally:
            bench.local.progress.doing(job, None)
    traced = {
        name: _scrubbed(getattr(found, name), lambda text: scrubbed_for(job, text)) for name in _FROM_THE_WORKLOAD
    }
    return summarise(replace(found, **traced)), probe


def _scrubbed(value: Any, scrub: Callable[[str], str]) -> Any:
    if isinstance(value, str):
        return scrub(value.encode(errors="replace").decode())
    if isinstance(value, tuple):
        return tuple(_scrubbed(item, scrub) for item in value)
    if is_dataclass(value) and not isinstance(value, type):
        return replace(value, **{f.name: _scrubbed(getattr(value, f.name), scrub) for f in fields(value)})
    return value


def _noting(explanation: Explanation, note: str) -> Explanation:
    return replace(explanation, notes=(*explanation.notes, note))


def _study(found: Explanation, job: Job, probe: Probe, bench: Workbench, cancel: threading.Event) -> Explanation:
    assert probe.series
    untraced: UntracedGrowth | None = (
        course(probe.series, probe.verdict) if probe.verdict.resource == "memory" else None
    )
    if any(track.number < 0 and track.label == found.process for track in probe.series.processes):
        found = replace(found, shares=reading.shares(untraced, 0))
        return _noting(found, "These belong to no process. Look for shared memory that is made and never unlinked.")
    environment = bench.local.builder.build(job.recipe, cancel)
    when = plan(probe.series, probe.verdict, probe.ending, min(TRACING_SECONDS, job.limits.longest))
    orders = [("begin",), ("mark",), ("end", reading.fills_reserved_memory(untraced))]
    traced = trace(job, environment, when, orders, cancel)
    if not traced.failure and reading.missed_growth(traced.answer, traced.steps, untraced):
        when = later(when, probe.verdict, job.limits.longest)
        traced = trace(job, environment, when, orders, cancel)
    if traced.failure:
        return _noting(found, f"Could not look inside {found.process}: {traced.failure}.")
    if reading.missed_growth(traced.answer, traced.steps, untraced):
        return _noting(found, "It hardly grew while it was traced. Make it grow sooner or faster, and try again.")
    found = reading.read(found, traced.answer, traced.steps, untraced)
    parts = reading.parts(found.shares)
    outside_python = parts.get("native", 0) + parts.get("mappings", 0)
    if outside_python >= reading.NOTABLE_SHARE and not reading.fills_reserved_memory(untraced):
        found = _with_native_sites(found, job, environment, when, bench, cancel)
    return found


def _with_native_sites(
    found: Explanation, job: Job, environment: Environment, when: Plan, bench: Workbench, cancel: threading.Event
) -> Explanation:
    minor = environment.contents.minor
    python = "{}.{}".format(*minor)
    if minor < _OLDEST_FOR_MEMRAY:
        return _noting(found, f"No native stacks: memray does not exist for Python {python}.")
    # An environment of its own. memray imports packages that only its viewers declare, so none are left out.
    recipe = Recipe(python, ("memray",), index_options=job.recipe.index_options)
    try:
        tools = bench.local.builder.build(recipe, cancel)
    except (BuildError, InputError, OutsideError) as error:
        cause = str(error).splitlines()[0][:200].rstrip(". ")
        return _noting(found, f"No native stacks: memray did not install for Python {python} ({cause}).")
    with folders.in_use(tools.folder):
        orders = [("begin_native", inventory.site_folders(tools.prefix)), ("end_native",)]
        traced = trace(job, environment, replace(when, seconds=when.seconds / 2), orders, cancel)
    if traced.failure:
        return _noting(found, f"No native stacks: under memray, {traced.failure}.")
    length = traced.answer["seconds"] if found.verdict.unit == "second" else traced.steps[1] - traced.steps[0]
    sites = reading.sites(traced.answer["sites"], found.traced / length)
    if not sites:
        return _noting(found, "memray saw no native allocation that stayed; the heap may be fragmenting.")
    return replace(found, native_sites=sites)
