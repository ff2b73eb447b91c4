"""The tree for what `run`, `watch` and `judge` find: a verdict for each environment or series."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ..._model.change import PYTHON
from ..._model.findings import Run, Runs
from ..._model.meters import MEMORY
from ..._model.probe import Probe
from ..._model.sentences.observed import duration
from ..._model.verdict import Verdict
from ..._privacy import shell_line
from ..._units import per_hour
from .. import conclusions, outputs, phrases
from ..blocks import (
    Block,
    Column,
    Command,
    Heading,
    Headline,
    Line,
    Span,
    Table,
    bold,
    brief,
    bullets,
    detail,
    line,
    table,
)
from ..next_commands import as_command, diagnose_observed, settling_command
from ..phrases import account_sentences
from . import probes

_MOST_PROCESSES, _LONGEST_COMMAND = 24, 48
_LONGER_RUN_FACTOR = 10
_SUGGESTED_RUN = "`leakbisect run -- "


def blocks(finding: Runs) -> Iterator[Block]:
    runs, is_observed = finding.runs, conclusions.is_observed(finding.about)
    by_env = {run.env: run for run in runs}
    yield Heading(3, "Series" if is_observed else "Environments" if len(runs) > 1 else "Run")
    yield Headline(finding.about.name, _headline(runs))
    yield from probes.growth_figure(outputs.plot(finding.about, "runs"), by_env)
    # One environment needs no name, unless it is a case's. A log's series says which column was read.
    is_named = len(runs) > 1 or finding.about.is_case or bool(is_observed and not runs[0].machine)
    name = detail(Column("series" if is_observed else "environment"), when=not is_named)
    yield table(
        [name, Column("run with", "page"), *probes.columns(length_only=None), Column("expected", "page")],
        ([Span(run.env, "word"), _set_up(finding, run), *probes.cells(run), _expectation(run)] for run in runs),
    )
    yield bullets(_accounts(finding))
    yield from probes.reasons(((env * is_named, run) for env, run in by_env.items()), with_output=True)
    yield from _process_tables(runs)
    yield bullets(_gauges(runs))
    for run in runs:
        if run.as_expected is False:
            yield probes.surprise(f"{run.env} should be {run.expected}")
    if is_observed:
        sentences, (command, path) = list(_observed_caveats(runs)), diagnose_observed(finding)
        yield bullets(_with_real_command(text, finding.next_run, path) for text in sentences)
        is_advised = any(_SUGGESTED_RUN in text for text in sentences)
        if command and not is_advised and any(run.grows and not run.tolerated for run in runs):
            yield Command(f"To find the line{path}:", command, only="terminal")
    else:
        yield bullets([*_detection_limits(finding), *_caveat_lines(finding)])
        yield from _next_steps(finding)
        yield probes.notes(by_env.values())
    yield from probes.packages(by_env)
    yield from probes.failures(by_env)
    yield probes.provenance(finding.command, by_env.values())


def _headline(runs: Sequence[Run]) -> str:
    if all(run.as_expected is None for run in runs):
        return ", ".join(dict.fromkeys(phrases.kind_and_cause(run) for run in runs)) + "."
    return f"{sum(run.as_expected is not False for run in runs)} of {len(runs)} environments as expected."


def _set_up(finding: Runs, run: Run) -> Line:
    """What is behind an environment's name: its release, and what else sets it apart from the others."""
    package, others = finding.about.library or finding.about.package or "", finding.runs
    release, python = probes.release_in(run, package), f"Python {run.python}" if run.python else ""
    apart = [f"{name} {version}" for name, version in (run.packages or {}).items() if name.endswith(f"-{package}")]
    if run.arguments and any(other.arguments != run.arguments for other in others):
        apart.append(f"arguments: {shell_line(run.arguments)}")
    apart += [f"{name} set" for name in run.variables if any(name not in other.variables for other in others)]
    if not release or release.name == PYTHON:
        return line(python, Span("; ".join(apart), "aside"))
    version, _, build = release.version.partition("=")
    apart = [python, *[f"conda's build {build}"] * bool(build), *apart]
    return line(f"{release.name} {version}", Span("; ".join(apart), "aside"))


def _expectation(run: Run) -> Line:
    unmet = bold("not met:") if run.as_expected is False else None
    return line(unmet, run.expected, Span(run.expected_because or "", "aside"))


def _label(finding: Runs, run: Run) -> str:
    return f"{run.env}: " if len(finding.runs) > 1 else ""


def _noun(verdict: Verdict) -> str:
    return "leak" if verdict.kind == "leak" else "growth"


def _accounts(finding: Runs) -> Iterator[str]:
    for run in finding.runs:
        if account := run.account:
            yield _label(finding, run) + account_sentences(account)


def _gauges(runs: Sequence[Run]) -> Iterator[str]:
    for run in runs:
        for name, values in run.series.gauges.items() if run.series else ():
            if known := [value for value in values if value is not None]:
                first, last = f"{known[0]:,.10g}", f"{known[-1]:,.10g}"
                course = f"stayed at {first}" if len(set(known)) == 1 else f"went from {first} to {last}"
                yield f"{run.env}: {name} {course}."


def _process_rows(verdict: Verdict, folds: bool) -> Iterator[list[str]]:
    """The processes that grow fastest, in the order of the tree, and then the total. The flat ones may share a row."""

    def rate(amount: float | None) -> str:
        return "" if amount is None else (verdict.resource or MEMORY).format_rate(amount, verdict.unit)

    flat = [row for row in verdict.processes if row.verdict == "flat"]
    folded = flat if folds and len(flat) > 1 else []
    shown = sorted(
        (row for row in verdict.processes if row not in folded), key=lambda row: row.rate or 0, reverse=True
    )[:_MOST_PROCESSES]
    for row in filter(shown.__contains__, verdict.processes):
        command = row.command if len(row.command) <= _LONGEST_COMMAND else f"{row.command[:_LONGEST_COMMAND]}..."
        yield [phrases.process_name(row.process), row.verdict, rate(row.rate), command]
    if folded:
        yield [f"{sum(row.count for row in folded)} others", "flat", "", ""]
    if others := len(verdict.processes) - len(shown) - len(folded):
        yield [f"{others} more, in --json", "", "", ""]
    yield ["total", verdict.kind, rate(verdict.total_rate), ""]


def _process_tables(runs: Sequence[Run]) -> Iterator[Table]:
    """A table of processes for each run that has several. A page shows them in its figure instead."""
    for run in runs:
        if len(run.processes) > 1 and (len(runs) == 1 or run.kind != "flat"):
            heading = "process" if len(runs) == 1 else f"process in {run.env}"
            columns = [heading, "verdict", "growth", "command"]
            if any(row.verdict != "flat" for row in run.processes):
                yield brief(table(columns, _process_rows(run, folds=True), only="terminal"))
            yield detail(table(columns, _process_rows(run, folds=False), only="terminal"))


# A workload that we launched, and can run for longer


def _detection_limits(finding: Runs) -> Iterator[str]:
    """What each clean run could have missed, and how to look further."""
    clean = []
    for run in finding.runs:
        if run.is_clean and (series := run.series):
            clean.append(run)
            yield _label(finding, run) + phrases.detection_limit_sentence(run, series.measured_seconds())
    if stopped := [probe for probe in clean if probe.ending != "finished"]:
        is_program = stopped[0].limits.is_program
        longer = _LONGER_RUN_FACTOR * max(p.limits.effective_budget if is_program else p.length for p in stopped)
        flag = "--budget" if is_program else "--horizon"
        yield f"A leak that starts later or strikes more rarely needs a longer run, such as {flag} {longer:.0f}."
    elif clean:
        yield "The workload ended by itself. To look further, give it more to do."


def caveats(finding: Runs) -> Iterator[str]:
    """Sentences on lasting growth: a late start, the tolerance, the time to the limit, and a possible buffer."""
    for run in finding.runs:
        if run.started_at:
            yield f"{run.env}: the {_noun(run)} starts at {phrases.position(run.started_at, run)}."
        for sentence in filter(None, [phrases.tolerance_sentence(run), phrases.time_to_limit_sentence(run)]):
            yield _label(finding, run) + sentence
    if suspect := conclusions.possible_buffer(finding):
        yield phrases.buffer_caveat(suspect)


def _caveat_lines(finding: Runs) -> Iterator[Line]:
    """The warning of a buffer is a detail beside a `leak`, which has evidence against a bound."""
    suspect = conclusions.possible_buffer(finding)
    settled = phrases.buffer_caveat(suspect) if suspect and suspect.kind == "leak" else None
    return (detail(line(text), when=text == settled) for text in caveats(finding))


def _next_steps(finding: Runs) -> Iterator[Command]:
    """How to settle a doubt, or else to explain growth. A case's growth that was expected needs neither."""
    runs, command = finding.runs, finding.command
    has_environments = len(runs) > 1 and finding.about.is_case
    settling = (settling_command(command, run, run.env if has_environments else None) for run in runs)
    growing = [run for run in runs if run.grows and not (run.tolerated or run.as_expected or run.library_cache)]
    if longer := next(filter(None, settling), None):
        yield Command("To settle it:", shell_line(longer), is_bold=True)
    elif growing and "run" in command[1:2] and (has_environments or len(runs) == 1):
        words = as_command("explain", command, flags={"--env": growing[0].env} if has_environments else None)
        yield Command("See what accumulates with:", shell_line(words), only="terminal")


# A log or a watched process, which has no budget or horizon to raise


def _outlook(probe: Probe) -> Iterator[str | None]:
    seconds = probe.wall_seconds
    resource = probe.series.size_meter.resource if probe.series else MEMORY

    def hourly(rate: float) -> str:
        return f"{resource.format_amount(per_hour(rate, probe.length, seconds))} an hour"

    if probe.is_clean:
        limit = probe.detection_limit or 0
        smallest = resource.format_rate(limit, probe.unit) + (f" ({hourly(limit)})" if seconds else "")
        yield f"Seen for {phrases.run_length(probe)}. The smallest leak that it would have shown is {smallest}."
    if probe.grows and probe.resource == resource and seconds:
        yield f"It gains {hourly(probe.total_rate or probe.rate or 0)}."
    if start := probe.started_at:
        after = duration(start) if probe.unit == "second" else f"{start:,.0f} steps"
        yield f"The {_noun(probe)} starts after {after}."
    yield phrases.tolerance_sentence(probe)
    yield phrases.time_to_limit_sentence(probe)


def _observed_caveats(runs: Sequence[Run]) -> Iterator[str]:
    """Each sentence once, with the series that it is about unless it is about all."""
    said = [(run.env, sentence) for run in runs for sentence in _outlook(run) if sentence]
    said += [(run.env, sentence) for run in runs for sentence in run.notes]
    by_sentence: dict[str, list[str]] = {}
    for name, sentence in said:
        by_sentence.setdefault(sentence, []).append(name)
    for sentence, names in by_sentence.items():
        yield sentence if len(names) == len(runs) else f"{', '.join(names)}: {sentence}"


def _with_real_command(sentence: str, next_run: str, path: str) -> Line:
    """Puts `next_run`, which is never stored, in place of the redacted command in a stored note."""
    advice, has_command, _ = sentence.partition(_SUGGESTED_RUN)
    advice = advice.replace(": ", f"{path}: ", 1)
    return replace(line(f"{advice}`{next_run}`" if has_command and next_run else sentence), wraps=not has_command)
