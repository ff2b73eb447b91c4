"""What the command line prints: a finding, the summary table of many, and the live view of `watch`."""

from collections.abc import Iterable, Iterator, Sequence

from rich.console import Console, Group
from rich.text import Text

from .._model.evidence import Evidence
from .._model.meters import MEMORY, RESIDENT
from .._model.probe import Probe, probes_in
from .._model.sentences.observed import duration
from .._model.series import Sample, Series
from .._model.verdict import GROWING_KINDS, Verdict
from .._units import format_bytes
from . import escape, phrases, terminal
from .answers import CONFIRMED, Row, summary_rows
from .blocks import Block, Command, Line, Span, bold, line, table
from .charts.growth import bars, sparkline
from .findings import probes
from .findings.workload import blocks_of

_SPARKLINE_WIDTH, _LONGEST_LABEL = 16, 28


def print_finding(console: Console, finding: Evidence, verbose: bool = False, with_next_steps: bool = True) -> None:
    blocks = (block for block in blocks_of(finding) if with_next_steps or not isinstance(block, Command))
    terminal.print_blocks(console, [*blocks, line(_reuse_notice(finding))], verbose)


def print_ending(console: Console, blocks: Iterable[Block], verbose: bool = False) -> None:
    """Prints what several findings come to, set apart from them."""
    console.print()
    terminal.print_blocks(console, blocks, verbose)


def print_summary(console: Console, findings: Sequence[Evidence]) -> None:
    """Prints a row for each result, as in results.csv."""
    terminal.print_blocks(console, _summary(summary_rows(findings)))


def print_failure(console: Console, probe: Probe) -> None:
    """Prints the end of a probe's output, if it is untestable."""
    terminal.print_blocks(console, probes.output_tail([probe]))


def spark(console: Console, probe: Probe) -> str:
    """A probe's sparkline, in characters that this console can encode."""
    return terminal.styled(console, line(Span(sparkline(probe.series, probe), "sparkline"))).plain


# The summary table


def _where_it_holds(row: Row) -> str:
    if not row.first_bad:
        return ", ".join(row.environments) or f"{row.package}: {row.basis}"
    fixed = f", fixed in {row.fixed_in}" * bool(row.fixed_in)
    doubt = "" if row.basis == CONFIRMED else f" ({row.basis.removeprefix('bisected, ')})"
    return f"{row.package} {phrases.from_to(row.first_bad, row.last_bad)}{fixed}{doubt}"


def _summary(rows: Sequence[Row]) -> Iterator[Block]:
    def cells(row: Row) -> list[str]:
        amount = " to ".join(map(phrases.peak, row.peaks)) if row.peaks else phrases.growth(row.verdict)
        return [row.about.name + "*" * bool(row.about.stand_in), row.outcome, amount, _where_it_holds(row)]

    yield table(["case", "verdict", "growth", "in"], map(cells, rows))
    if any(row.about.stand_in for row in rows):
        yield line("* A stand-in, not an exact reproduction.")


# Runs that came from the cache


def _reuse_notice(finding: Evidence) -> str | None:
    """How much of the finding an earlier command measured."""
    distinct = {(probe.key, probe.measured): probe for probe in probes_in(finding)}.values()
    moments = sorted(probe.measured for probe in distinct if probe.reused)
    if not moments:
        return None
    first, last = (f"{moment.astimezone():%Y-%m-%d %H:%M}" for moment in (moments[0], moments[-1]))
    when = f"on {first}" if first == last else f"between {first} and {last}"
    what = "a stored run" if len(distinct) == 1 else f"{len(moments)} of {len(distinct)} runs"
    return f"Reused {what}, measured {when}. Pass --fresh to measure again."


# A watch that is under way


def status_line(sample: Sample, verdict: Verdict | None) -> str:
    count = len(sample.readings)
    state = f"{format_bytes(sample.held)} in {count} process{'es' * (count != 1)} after {duration(sample.seconds)}"
    if not verdict:
        return state
    return ", ".join(filter(None, [f"{state}; {verdict.kind} so far", phrases.growth(verdict)]))


def _live_sparkline(sizes: Sequence[int]) -> str:
    width = min(_SPARKLINE_WIDTH, len(sizes))
    levels = [sizes[index * (len(sizes) - 1) // max(width - 1, 1)] for index in range(width)]
    return bars(levels, least_range=RESIDENT.smallest_leak)


def _live_lines(series: Series, sample: Sample, verdict: Verdict | None, max_rows: int) -> Iterator[Line]:
    """A status line, and a sparkline and the verdict so far for each process.

    The columns have fixed widths, so that they stay in place from one redraw to the next. Of more than `max_rows`
    processes, those that grow are shown first, and then the largest.
    """
    rows = {row.process: row for row in verdict.processes} if verdict else {}
    tracks = {track.number: track for track in series.processes if track.number in sample.readings}
    resource = (verdict and verdict.resource) or MEMORY

    def priority(number: int) -> tuple[bool, int]:
        label, reading = sample.readings[number]
        return label in rows and rows[label].verdict in GROWING_KINDS, reading[RESIDENT] or 0

    yield line(bold(status_line(sample, verdict)))
    shown = sorted(sorted(sample.readings, key=priority, reverse=True)[:max_rows])
    width = min(max(len(sample.readings[number][0]) for number in shown), _LONGEST_LABEL)
    for number in shown:
        label, reading = sample.readings[number]
        size, row = reading[RESIDENT] or 0, rows.get(label)
        curve = _live_sparkline([*(tracks[number].amounts(RESIDENT) if number in tracks else ()), size])
        rate = resource.format_rate(row.rate, "second") if row and row.rate else ""
        yield line(
            f"{escape.one_line(label)[:width]:{width}}  {format_bytes(size):>9} ",
            Span(f"{curve:{_SPARKLINE_WIDTH}} ", "sparkline"),
            Span(f"{row.verdict if row else '':12}", "verdict"),
            f"{rate:>12} ",
            Span(escape.one_line(" ".join(sample.commands.get(number, ()))), "faint"),
        )
    if others := len(sample.readings) - len(shown):
        yield line(Span(f"and {others} more", "faint"))


def live_view(console: Console, series: Series, sample: Sample, verdict: Verdict | None, max_rows: int) -> Group:
    """One frame of `watch`."""
    rows = (terminal.styled(console, row) for row in _live_lines(series, sample, verdict, max_rows))
    return Group(*(Text.assemble("  ", row, no_wrap=True, overflow="crop") for row in rows))
