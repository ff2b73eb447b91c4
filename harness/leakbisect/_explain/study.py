"""Traces the process that an ordinary probe found growing, again and with memray where that tells more."""

import threading
from collections.abc import Callable
from dataclasses import fields, is_dataclass, replace
from typing import Any

from .._environments import folders, inventory
from .._environments.builder import Builder
from .._environments.recipe import Environment, Recipe
from .._errors import BuildError, InputError, OutsideError
from .._measure.job import Job, scrubbed_for
from .._model.explanation import Explanation
from .._model.meters import MEMORY
from .._model.probe import Probe
from .._model.remark import Remark, remark
from . import reading
from .plan import Plan, later, plan, untraced_growth
from .tracing import trace

TRACING_SECONDS = 6.0
_OLDEST_FOR_MEMRAY = (3, 7)
_FROM_THE_WORKLOAD = ("types", "sites", "holders", "native_sites", "handles", "notes")


def _scrubbed(value: Any, scrub: Callable[[str], str]) -> Any:
    if isinstance(value, str):
        return scrub(value)
    if isinstance(value, Remark):
        return value.scrubbed(scrub)
    if isinstance(value, tuple):
        return tuple(_scrubbed(item, scrub) for item in value)
    if is_dataclass(value) and not isinstance(value, type):
        return replace(value, **{f.name: _scrubbed(getattr(value, f.name), scrub) for f in fields(value)})
    return value


def _noting(explanation: Explanation, note: Remark) -> Explanation:
    return replace(explanation, notes=(*explanation.notes, note))


def _study(found: Explanation, job: Job, probe: Probe, builder: Builder, cancel: threading.Event) -> Explanation:
    assert probe.series
    untraced = untraced_growth(probe.series, probe.verdict) if probe.verdict.resource == MEMORY else None
    if any(track.number < 0 and track.label == found.process for track in probe.series.processes):
        found = replace(found, shares=reading.shares(untraced, 0))
        return _noting(found, remark("files of no process"))
    environment = builder.build(job.recipe, cancel)
    when = plan(probe.series, probe.verdict, probe.ending, min(TRACING_SECONDS, job.limits.longest))
    orders = [("begin",), ("mark",), ("end", reading.fills_reserved_memory(untraced))]
    traced = trace(job, environment, when, orders, cancel)
    if not traced.failure and reading.missed_growth(traced.answer, traced.steps, untraced):
        when = later(when, probe.verdict, job.limits.longest)
        traced = trace(job, environment, when, orders, cancel)
    if traced.failure:
        return _noting(found, remark("not traced", traced.failure, process=found.process))
    if reading.missed_growth(traced.answer, traced.steps, untraced):
        return _noting(found, remark("hardly grew under tracing"))
    found = reading.read(found, traced.answer, traced.steps, untraced)
    parts = reading.parts(found.shares)
    outside_python = parts.get("native", 0) + parts.get("mappings", 0)
    if outside_python >= reading.NOTABLE_SHARE and not reading.fills_reserved_memory(untraced):
        found = _with_native_sites(found, job, environment, when, builder, cancel)
    return found


def _with_native_sites(
    found: Explanation, job: Job, environment: Environment, when: Plan, builder: Builder, cancel: threading.Event
) -> Explanation:
    minor = environment.contents.minor
    python = "{}.{}".format(*minor)
    if minor < _OLDEST_FOR_MEMRAY:
        return _noting(found, remark("no memray", python=python))
    # An environment of its own. memray imports packages that only its viewers declare, so none are left out.
    recipe = Recipe(python, ("memray",), index_options=job.recipe.index_options)
    try:
        tools = builder.build(recipe, cancel)
    except (BuildError, InputError, OutsideError) as error:
        cause = str(error).splitlines()[0][:200].rstrip(". ")
        return _noting(found, remark("memray did not install", python=python, error=cause))
    with folders.in_use(tools.folder):
        orders = [("begin_native", inventory.site_folders(tools.prefix)), ("end_native",)]
        traced = trace(job, environment, replace(when, seconds=when.seconds / 2), orders, cancel)
    if traced.failure:
        return _noting(found, remark("memray failed", traced.failure))
    length = traced.answer["seconds"] if found.verdict.unit == "second" else traced.steps[1] - traced.steps[0]
    sites = reading.sites(traced.answer["sites"], found.traced / length)
    if not sites:
        return _noting(found, remark("no native allocations"))
    return replace(found, native_sites=sites)


def study(found: Explanation, job: Job, probe: Probe, builder: Builder) -> Explanation:
    found = _study(found, job, probe, builder, threading.Event())

    def scrub(text: str) -> str:
        return scrubbed_for(job, text.encode(errors="replace").decode())

    return replace(found, **{name: _scrubbed(getattr(found, name), scrub) for name in _FROM_THE_WORKLOAD})
