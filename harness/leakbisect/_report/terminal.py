"""Findings as they are printed."""

import textwrap
from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from .._model.findings import Bisection, Runs
from .._model.probe import Probe
from .._model.stored.files import Evidence
from . import bisection_phrases, curves, escape, phrases
from .summary import CONFIRMED, Row, summary_rows
from .wording import words_or_none

STYLES = {
    "leak": "bold red",
    "bounded": "cyan",
    "flat": "green",
    "inconclusive": "yellow",
    "untestable": "magenta",
}
_MOST_ROWS = 16
_OUTPUT_LINES = 12
_SHORT_CELL = 12


def make_console(stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False)


def say(console: Console, text: str, style: str = "", indent: str = "  ") -> None:
    text = escape.plain(text)
    # A pipe gets whole sentences, so that they can be searched for.
    if console.is_terminal:
        text = textwrap.fill(text, console.width - len(indent), break_long_words=False, break_on_hyphens=False)
    console.print(Text(textwrap.indent(text, indent), style), soft_wrap=True)


def print_table(console: Console, headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Columns with nothing in them are left out."""
    lines = [list(map(escape.one_line, cells)) for cells in rows]
    filled = [column for column in range(len(headings)) if any(cells[column] for cells in lines)]
    table = Table(box=None, pad_edge=False, header_style="dim")
    for column in filled:
        # Short words are kept whole, so that the long cells are the ones to wrap.
        is_short = all(len(cells[column]) <= _SHORT_CELL for cells in lines) and console.width >= 80
        table.add_column(Text(escape.one_line(headings[column])), overflow="fold", no_wrap=is_short)
    for cells in lines:
        table.add_row(*(Text(cells[column], STYLES.get(cells[column], "")) for column in filled))
    for segments in console.render_lines(Padding(table, (1, 0, 1, 2), expand=False), pad=False):
        text = Text.assemble(*((segment.text, segment.style or "") for segment in segments))
        text.rstrip()  # so that a pasted table has no trailing blanks
        console.print(text, soft_wrap=True)


def spark(console: Console, probe: Probe) -> str:
    return curves.spark(probe, curves.ASCII_BARS if console.options.ascii_only else curves.BARS)


def _cells(console: Console, probe: Probe) -> list[str]:
    return [probe.verdict.kind, phrases.growth(probe.verdict), phrases.where(probe.verdict), spark(console, probe)]


def print_failure(console: Console, probe: Probe) -> None:
    """The end of its output, if it is untestable."""
    for line in probe.output.splitlines()[-_OUTPUT_LINES:] if probe.verdict.kind == "untestable" else ():
        console.print(Text("  | " + escape.plain(line)[:300], "dim"), soft_wrap=True)


def _print_reasons(console: Console, probes: dict[str, Probe], with_output: bool) -> None:
    for reason, own in list(phrases.reasons(probes).items())[:_MOST_ROWS]:
        if with_output:
            print_failure(console, probes[own[0]])
        say(console, f"{', '.join(own)}: {reason}")


def print_runs(console: Console, finding: Runs) -> None:
    runs = finding.runs
    wrong = [run for run in runs if run.as_expected is False]
    if all(run.as_expected is None for run in runs):
        outcome = ", ".join(dict.fromkeys(run.probe.verdict.kind for run in runs))
    else:
        outcome = f"{len(runs) - len(wrong)} of {len(runs)} environments as expected"
    say(console, f"{finding.about.name}: {outcome}.", "bold", "")
    rows = ([run.env, *_cells(console, run.probe), phrases.horizon(run.probe.verdict)] for run in runs)
    print_table(console, ["environment", "verdict", "growth", "where", "curve", "horizon"], rows)
    _print_reasons(console, {run.env: run.probe for run in runs}, with_output=True)
    for sentence in phrases.gauges(finding):
        say(console, sentence)
    for run in wrong:
        say(console, f"Not as expected: {run.env} should be {words_or_none(run.expected)}.", "bold red")
    for sentence in (*phrases.reach({run.env: run.probe for run in runs}), *phrases.caveats(finding)):
        say(console, sentence)


def print_bisection(console: Console, bisection: Bisection) -> None:
    say(console, f"{bisection.about.name}: {bisection_phrases.headline(bisection)}", "bold", "")
    shown = bisection_phrases.telling_versions(bisection)
    rows = (
        [row.version + " (yanked)" * row.yanked, *_cells(console, row.probe)]
        for row in bisection.releases
        if row.probe and row.version in shown
    )
    print_table(console, [bisection.package, "verdict", "growth", "where", "curve"], rows)
    undecided = {v: p for v, p in bisection.probes.items() if p.verdict.kind in ("untestable", "inconclusive")}
    _print_reasons(console, undecided, with_output=bisection.answer == "could not tell")
    for sentence in bisection_phrases.explanations(bisection):
        say(console, sentence)
    if bisection.as_expected is False:
        say(console, f"Not as expected: envs.yaml says {words_or_none(bisection.expected)}.", "bold red")
    if avoidance := bisection_phrases.avoidance(bisection):
        say(console, f"Avoid it with: {avoidance}", "bold")


def _where_it_holds(row: Row) -> str:
    if row.first_bad:
        last = f" to {row.last_bad}" * (row.last_bad != row.first_bad)
        doubt = "" if row.basis == CONFIRMED else f" ({row.basis.removeprefix('bisected, ')})"
        return f"{row.package} {row.first_bad}{last}" + f", fixed in {row.fixed_in}" * bool(row.fixed_in) + doubt
    return ", ".join(row.environments) or f"{row.package}: {row.basis}"


def print_summary(console: Console, findings: Sequence[Evidence]) -> None:
    rows = summary_rows(findings)
    cells = (
        [r.about.name + "*" * bool(r.about.stand_in), r.verdict.kind, phrases.growth(r.verdict), _where_it_holds(r)]
        for r in rows
    )
    print_table(console, ["case", "verdict", "growth", "in"], cells)
    if any(row.about.stand_in for row in rows):
        say(console, "* A stand-in, not an exact reproduction.")
