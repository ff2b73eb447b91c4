"""Findings as they are printed."""

import textwrap
from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from .._evidence.findings import Bisection, Finding, Runs
from .._evidence.probe import Probe
from . import escape, phrases
from .summary import summary_rows

STYLES = {
    "leak": "bold red",
    "bounded": "cyan",
    "flat": "green",
    "inconclusive": "yellow",
    "untestable": "magenta",
}
_MOST_ROWS = 16
_OUTPUT_LINES = 12


def make_console(stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False)


def say(console: Console, text: str, style: str = "", indent: str = "  ") -> None:
    text = escape.plain(text)
    # A pipe gets whole sentences, so that they can be searched for.
    if console.is_terminal:
        text = textwrap.fill(text, console.width - len(indent), break_long_words=False, break_on_hyphens=False)
    console.print(Text(textwrap.indent(text, indent), style), soft_wrap=True)


def print_table(console: Console, headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(box=None, pad_edge=False, header_style="dim")
    for heading in headings:
        table.add_column(Text(escape.plain(heading)), overflow="fold")
    for cells in rows:
        table.add_row(*(Text(escape.plain(cell), STYLES.get(cell, "")) for cell in cells))
    console.print(Padding(table, (1, 0, 1, 2), expand=False))


def _cells(probe: Probe) -> list[str]:
    return [probe.verdict.kind, phrases.growth(probe.verdict), phrases.where(probe.verdict)]


def _print_reasons(console: Console, probes: dict[str, Probe], with_output: bool) -> None:
    labels: dict[str, list[str]] = {}
    for label, probe in probes.items():
        if probe.verdict.reason:
            labels.setdefault(probe.verdict.reason, []).append(label)
    for reason, own in list(labels.items())[:_MOST_ROWS]:
        probe = probes[own[0]]
        if with_output and probe.verdict.kind == "untestable":
            for line in probe.output.splitlines()[-_OUTPUT_LINES:]:
                console.print(Text("  | " + escape.plain(line)[:300], "dim"), soft_wrap=True)
        say(console, f"{', '.join(own)}: {reason}")


def print_runs(console: Console, finding: Runs) -> None:
    runs = finding.runs
    wrong = [run for run in runs if run.as_expected is False]
    if all(run.as_expected is None for run in runs):
        outcome = ", ".join(dict.fromkeys(run.probe.verdict.kind for run in runs))
    else:
        outcome = f"{len(runs) - len(wrong)} of {len(runs)} environments as expected"
    say(console, f"{finding.about.name}: {outcome}.", "bold", "")
    rows = ([run.env, *_cells(run.probe), phrases.horizon(run.probe.verdict)] for run in runs)
    print_table(console, ["environment", "verdict", "growth", "where", "horizon"], rows)
    _print_reasons(console, {run.env: run.probe for run in runs}, with_output=True)
    for run in runs:
        for name, values in run.probe.series.gauges.items() if run.probe.series else ():
            if known := [value for value in values if value is not None]:
                say(console, f"{run.env}: {name} went from {known[0]:,.10g} to {known[-1]:,.10g}.")
    for run in wrong:
        say(console, f"Not as expected: {run.env} should be {run.expected}.", "bold red")
    kinds = {run.probe.verdict.kind: run.probe.verdict for run in runs}
    if "leak" in kinds and not kinds.keys() & {"flat", "bounded"} and not runs[0].probe.limits.horizon:
        say(console, phrases.buffer_caveat(kinds["leak"]))


def _telling_versions(bisection: Bisection) -> set[str]:
    windows = (*bisection.windows, *bisection.plateaus)
    if not windows:
        versions = list(bisection.probes)
        return {*versions[: _MOST_ROWS // 2], *versions[-_MOST_ROWS // 2 :]}
    edges = (v for w in windows for v in (w.last_clean, w.first_bad, w.last_bad, w.first_fixed, *w.suspects) if v)
    return {
        *edges,
        *(v for window in windows for shift in window.shifts for v in (shift.before, shift.after)),
    }


def print_bisection(console: Console, bisection: Bisection) -> None:
    say(console, f"{bisection.about.name}: {phrases.headline(bisection)}", "bold", "")
    shown = _telling_versions(bisection)
    rows = (
        [row.version + " (yanked)" * row.yanked, *_cells(row.probe)]
        for row in bisection.releases
        if row.probe and row.version in shown
    )
    print_table(console, [bisection.package, "verdict", "growth", "where"], rows)
    undecided = {v: p for v, p in bisection.probes.items() if p.verdict.kind in ("untestable", "inconclusive")}
    _print_reasons(console, undecided, with_output=bisection.answer == "could not tell")
    for sentence in phrases.explanations(bisection):
        say(console, sentence)
    if bisection.as_expected is False:
        say(console, f"Not as expected: envs.yaml says {bisection.expected}.", "bold red")
    if avoidance := phrases.avoidance(bisection):
        say(console, f"Avoid it with: {avoidance}", "bold")


def print_summary(console: Console, findings: Sequence[Finding]) -> None:
    rows = (
        [
            row.about.name,
            row.package,
            row.last_clean,
            row.first_bad,
            row.fixed_in,
            phrases.growth(row.verdict) if row.verdict else "",
        ]
        for row in summary_rows(findings)
    )
    print_table(console, ["case", "package", "clean", "first bad", "fixed", "growth"], rows)
