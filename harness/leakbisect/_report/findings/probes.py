"""The blocks that show probes, whichever kind of finding they belong to."""

import functools
import shlex
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from ..._model.change import PYTHON, Change
from ..._model.findings import LabelledProbe, Threshold
from ..._model.probe import Package, Probe
from ..._model.sentences.peaks import STEADIER
from ..._model.verdict import Verdict
from ..._privacy import PLACEHOLDER, shell_line
from ..._units import format_bytes
from .. import phrases
from ..blocks import (
    Block,
    Bullets,
    Cell,
    Code,
    Column,
    Command,
    Details,
    Figure,
    Medium,
    Span,
    Table,
    bold,
    bullets,
    line,
    table,
)
from ..charts import growth

_MOST_REASONS_PRINTED = 16
_OUTPUT_LINES_PRINTED = 12


# Tables and figures


def verdict_span(verdict: Verdict) -> Span:
    return Span(verdict.kind, "verdict", is_bold=verdict.grows)


def columns(length_only: Medium | None = "page") -> list[str | Column]:
    """The headings for `cells`. A table drops those that stay empty."""
    return ["verdict", "growth", "where", "curve", Column("horizon", length_only), "peak"]


def cells(probe: Probe) -> list[Cell]:
    if probe.limits.peak:
        peak = phrases.peak(probe)
        return ["", "", "", "", "", Span(peak, "word") if peak else verdict_span(probe)]
    return [
        verdict_span(probe),
        Span(phrases.growth(probe), "word" if probe.ceiling is None else "plain"),
        phrases.where(probe),
        Span(growth.sparkline(probe.series, probe), "sparkline"),
        Span(phrases.run_length(probe) if probe.length else "", "word"),
        "",
    ]


def check_table(checks: Iterable[LabelledProbe]) -> Table:
    return table(["check", *columns()], ([check.label, *cells(check)] for check in checks))


def difference_table(
    changes: Sequence[Change], culprits: Sequence[Change], good: str, bad: str, of_peaks: bool
) -> Table:
    blame = "raises the peak" if of_peaks else "carries the leak"
    rows = (
        [change.name, change.good or "absent", change.bad or "absent", blame * (change in culprits)]
        for change in sorted(changes, key=lambda change: change not in culprits)
    )
    return table(["difference", good, bad, "blame"], rows, only="page")


def growth_figure(path: str, probes: Mapping[str, Probe]) -> Iterator[Figure]:
    if drawn := {label: probe for label, probe in probes.items() if growth.can_draw(probe)}:
        verdicts = "; ".join(f"{label}: {probe.kind}" for label, probe in drawn.items())
        description = f"Growth of each process during the run. {verdicts}."
        draw, panels = functools.partial(growth.draw, drawn, description), functools.partial(growth.places, drawn)
        yield Figure(path, description, draw, panels)


# Reasons, notes and failures


def output_tail(probes: Iterable[Probe]) -> Iterator[Code]:
    """The last lines of the first probe that failed. A page has the whole output, in `failures`."""
    if failed := next((probe for probe in probes if probe.kind == "untestable"), None):
        yield Code("\n".join(failed.output.splitlines()[-_OUTPUT_LINES_PRINTED:]), only="terminal")


def reasons(probes: Iterable[tuple[str, Probe]], with_output: bool = False) -> Iterator[Block]:
    """Each reason that a verdict gives, once, after the labels of the probes that give it."""
    by_reason: dict[str, list[tuple[str, Probe]]] = {}
    for label, probe in probes:
        if probe.reason:
            by_reason.setdefault(probe.reason, []).append((label, probe))
    for index, (reason, labelled) in enumerate(by_reason.items()):
        is_printed = index < _MOST_REASONS_PRINTED
        if with_output and is_printed:
            yield from output_tail([labelled[0][1]])
        labels = ", ".join(label for label, _ in labelled)
        yield bullets([f"{labels}: {reason}" if labels else reason], only=None if is_printed else "page")


def notes(probes: Iterable[Probe]) -> Bullets:
    """The probes' notes, for a page only. The terminal has shown them already, as progress."""
    return bullets(dict.fromkeys(note for probe in probes for note in probe.notes), only="page")


def surprise(text: str) -> Bullets:
    return bullets([Span(f"Not as expected: {text}.", "warning", is_bold=True)])


def failures(probes: Mapping[str, Probe]) -> Iterator[Details]:
    by_output: dict[str, list[str]] = {}
    for label, probe in probes.items():
        if probe.kind == "untestable" and probe.output.strip():
            by_output.setdefault(probe.output, []).append(label)
    if by_output:
        pairs = ((line(bold(", ".join(labels))), Code(output)) for output, labels in by_output.items())
        yield Details("Output of the probes that failed", [block for pair in pairs for block in pair])


# Peaks


def peak_method(threshold: Threshold, probes: Iterable[Probe]) -> Iterator[str]:
    """The threshold, and how much work the peaks were measured over."""
    stated = f"A peak counts as higher when it is up by both {phrases.peak_threshold(threshold)}."
    if threshold.share > Threshold().share:
        stated += f" That is more than the usual {Threshold().share:.0%}, because repeats differed. {STEADIER}"
    yield stated
    ran = [probe for probe in probes if probe.kind == "bounded"]
    if stopped := [probe.length for probe in ran if probe.peak_ending == "levelled off"]:
        flag = "--horizon" if ran[0].limits.horizon else "--budget"
        yield f"The script was stopped after {min(stopped):.0f} s. A peak that comes later needs a longer {flag}."
    elif steps := next((probe.limits.horizon for probe in ran if probe.ending == "settled"), None):
        yield f"Each run did {steps:,} steps. For a peak that comes later, pass --horizon {10 * steps}."


PEAK_INSTEAD = (
    "Compared runs have their garbage collected, so cycles that pile up between Python's own collections do not show. "
    "If you saw memory climb, compare the peaks with --peak."
)


def peak_may_be_a_leak(name: str, low: Probe, high: Probe) -> Iterator[str]:
    if high.ending in ("settled", "budget") and high.peak_is_climbing and not low.peak_is_climbing:
        yield (
            f"With {name}, the last half of the run still added {format_bytes(high.grown or 0)} to the peak. "
            "That may be a leak: run this again without --peak."
        )


# How to measure it again


def release_in(probe: Probe, package: str) -> Package | None:
    """The package as it was installed, or else a part or a build of it, such as `name-cpu`."""
    if not probe.contents:
        return None
    if package == PYTHON:
        return Package(PYTHON, probe.contents.python)
    found = (each for each in probe.contents.packages if f"{each.name}-".startswith(f"{package}-"))
    return min(found, key=lambda each: len(each.name), default=None)


def _inventory(probe: Probe) -> dict[str, str]:
    contents = probe.contents
    assert contents
    return {
        "Python": contents.python,
        "installed by": contents.installer,
        "resolved as of": contents.as_of.isoformat() if contents.as_of else "",
        "workload arguments": shlex.join(probe.arguments),
        "variables set": " ".join(probe.variables),
        "from the shell": " ".join(probe.inherited),
        **{p.name + (f" ({p.source})" if p.source != "index" else ""): p.version for p in contents.packages},
    }


def packages(probes: Mapping[str, Probe]) -> Iterator[Details]:
    """What differs between the environments as a table, and what they share as a list."""
    built = {label: _inventory(probe) for label, probe in probes.items() if probe.contents}
    names = dict.fromkeys(name for inventory in built.values() for name in inventory)
    rows = [[name, *(inventory.get(name, "") for inventory in built.values())] for name in names]
    differing = [row for row in rows if len(set(row[1:])) > 1]
    shared = ", ".join(f"{row[0]} {row[1]}" for row in rows if row[1] and len(set(row[1:])) == 1)
    blocks: list[Block] = [table(["differs", *built], differing)] if differing else []
    if shared:
        blocks.append(line("The same in all:" * (len(built) > 1), f"{shared}."))
    if blocks:
        yield Details("Exact packages", blocks)


def rerun(when: str, command: Sequence[str]) -> Command:
    has_placeholders = any(map(PLACEHOLDER.search, command))
    how = ", with your own values in place of those in angle brackets" * has_placeholders
    return Command(f"{when} To run it again{how}:", shell_line(command), only="page")


def provenance(command: Sequence[str], probes: Collection[Probe]) -> Command:
    """When and where the probes were measured, and the command that does it again."""
    days = sorted(probe.measured.date().isoformat() for probe in probes)
    when = f"on {days[0]}" if days[0] == days[-1] else f"from {days[0]} to {days[-1]}"
    machines = "; ".join(sorted({probe.machine for probe in probes}))  # a log does not name its machine
    return rerun(f"Measured {when} ({machines})." if machines else f"Judged {when}.", command)
