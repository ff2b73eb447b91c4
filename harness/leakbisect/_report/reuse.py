"""Says how much of an answer an earlier command measured."""

from collections.abc import Iterator
from dataclasses import fields, is_dataclass

from .._model.probe import Probe
from .._model.stored.files import Evidence


def _probes_in(value: object) -> Iterator[Probe]:
    if isinstance(value, Probe):
        yield value
    elif is_dataclass(value):
        yield from _probes_in(tuple(getattr(value, field.name) for field in fields(value)))
    elif isinstance(value, tuple):
        for item in value:
            yield from _probes_in(item)


def sentence_on_reuse(evidence: Evidence) -> str | None:
    probes = {(probe.key, probe.measured): probe for probe in _probes_in(evidence)}.values()
    moments = sorted(probe.measured for probe in probes if probe.reused)
    if not moments:
        return None
    first, last = (f"{moment.astimezone():%Y-%m-%d %H:%M}" for moment in (moments[0], moments[-1]))
    when = f"on {first}" if first == last else f"between {first} and {last}"
    what = "a stored run" if len(probes) == 1 else f"{len(moments)} of {len(probes)} runs"
    return f"Reused {what}, measured {when}. Pass --fresh to measure again."
