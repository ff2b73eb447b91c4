"""Adds --max-rate and the memory limit to finished runs. Neither has a say in a measurement, so probes are reused."""

from dataclasses import replace

from .._errors import InputError
from .._model.findings import Run, Runs
from .._model.limits import MemoryLimit
from .._model.meters import Unit
from .options import Options


def max_rate_in(unit: Unit, options: Options) -> float | None:
    """In bytes per unit. Refuses a rate that was given in the other unit."""
    rate, stated = options.max_rate or (None, None)
    if stated not in (None, unit):
        example = "'64 B/step'" if unit == "step" else "'2 KiB/s'"
        raise InputError(
            f"--max-rate is per {stated}, but this growth is measured per {unit}. Write it like {example}."
        )
    return rate


def appraised(found: Runs, options: Options, own_limit: MemoryLimit) -> Runs:
    """`own_limit` is that of the samples' source, or UNKNOWN_LIMIT. --limit outranks it."""
    limit = MemoryLimit(options.memory_limit, "given") if options.memory_limit else own_limit

    def appraise(run: Run) -> Run:
        verdict = replace(run.probe.verdict, max_rate=max_rate_in(run.probe.verdict.unit, options))
        return replace(run, probe=replace(run.probe, verdict=verdict, memory_limit=limit))

    return replace(found, runs=tuple(map(appraise, found.runs)))
