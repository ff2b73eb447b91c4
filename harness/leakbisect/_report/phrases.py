"""The words for verdicts, shared by the terminal and the pages. All plain text."""

import re
from collections.abc import Iterator, Mapping

from .._model.findings import Runs
from .._model.meters import MEMORY
from .._model.probe import Probe
from .._model.verdict import Verdict
from .wording import words


def growth(verdict: Verdict) -> str:
    if verdict.rate is None:
        return ""
    if verdict.kind == "flat":
        return f"< {MEMORY.format_rate(verdict.detection_limit or 0, verdict.unit)}"
    resource = verdict.resource or MEMORY
    rate = resource.format_rate(verdict.rate, verdict.unit)
    if verdict.ceiling is None:
        return rate
    ceiling = resource.format(verdict.ceiling)
    if verdict.plateau_at is not None:
        at = f"step {verdict.plateau_at:,.0f}" if verdict.unit == "step" else f"{verdict.plateau_at:.1f} s"
        return f"{ceiling} by {at}"
    return f"{rate}, projects to {ceiling}"


def process(label: str) -> str:
    """A process may name itself after its path, cut too short for anything to recognise a home folder in it."""
    return re.sub(r" \((?:/|[A-Za-z]:\\).*\)$", "", label)


def where(verdict: Verdict) -> str:
    others = len(verdict.growing) - 1
    return process(verdict.process or "") + (f" and {others} more" if others > 0 else "")


def horizon(verdict: Verdict) -> str:
    return f"{verdict.horizon:,.0f} steps" if verdict.unit == "step" else f"{verdict.horizon:.1f} s"


def buffer_caveat(verdict: Verdict) -> str:
    holder = "buffer" if verdict.resource and verdict.resource.in_bytes else "pool"
    size = "of N steps" if verdict.unit == "step" else "that takes N seconds to fill"
    return (
        f"It grew for all {horizon(verdict)}, but a larger {holder} would look the same. "
        f"If you keep a {holder} {size}, rerun with --horizon 3N."
    )


def reasons(probes: Mapping[str, Probe]) -> dict[str, list[str]]:
    """Each reason that a verdict gives, with the labels of the probes that give it."""
    labels: dict[str, list[str]] = {}
    for label, probe in probes.items():
        if probe.verdict.reason:
            labels.setdefault(words(probe.verdict.reason), []).append(label)
    return labels


def gauges(finding: Runs) -> Iterator[str]:
    for run in finding.runs:
        for name, values in run.probe.series.gauges.items() if run.probe.series else ():
            if known := [value for value in values if value is not None]:
                first, last = f"{known[0]:,.10g}", f"{known[-1]:,.10g}"
                course = f"stayed at {first}" if len(set(known)) == 1 else f"went from {first} to {last}"
                yield f"{run.env}: {name} {course}."


def caveats(finding: Runs) -> Iterator[str]:
    """A leak with no clean control, and no horizon from the user, may be a buffer."""
    kinds = {run.probe.verdict.kind: run.probe.verdict for run in finding.runs}
    if "leak" in kinds and not kinds.keys() & {"flat", "bounded"} and not finding.runs[0].probe.limits.horizon:
        yield buffer_caveat(kinds["leak"])
