"""The options of every command. Each is declared once, with its type, its flags and its help.

`_cli` turns the declarations into flags, and `_api` fills them from keywords. A new option also needs a keyword in
`_api/functions.py`, where type checkers can see it. `--help` imports this module, so it imports little.
"""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import Any, Literal, TypeVar, dataclass_transform

from .._errors import InputError
from .._model import limits
from .._units import format_bytes
from . import option_types as types
from .option_types import REQUIREMENT, SECONDS, TARGET, TEXT, VARIABLE, argument, choice, integer, option, path, switch

ClassT = TypeVar("ClassT", bound=type)

DEFAULT_RESULTS = Path("leakbisect-results")
# These change how a command runs and not what it finds, so the command line that repeats it leaves them out.
_SWITCHES_NOT_REPEATED = {"--fresh", "--json", "--slow", "-v", "--verbose", "--yes"}
_OPTIONS_NOT_REPEATED = {"--results", "--jobs", "--ray"}


def command_to_repeat(words: Sequence[str], arguments: Sequence[str]) -> tuple[str, ...]:
    """The command line that a finding is stored with. `words` begin with the command, and `arguments` follow `--`."""
    kept, rest = [], iter(words)
    for word in rest:
        if word in _OPTIONS_NOT_REPEATED:
            next(rest, None)
        elif word.partition("=")[0] not in (*_OPTIONS_NOT_REPEATED, *_SWITCHES_NOT_REPEATED):
            kept.append(word)
    return ("leakbisect", *kept, "--", *arguments) if arguments else ("leakbisect", *kept)


@dataclass_transform(kw_only_default=True, frozen_default=True)
def _options(cls: ClassT) -> ClassT:
    """A frozen dataclass without `==` and `repr`, which nothing needs and which take long to generate."""
    cls.__doc__ = cls.__doc__ or cls.__name__  # or `dataclass` makes one from the signature, which is slow too
    dataclass(frozen=True, kw_only=True, eq=False, repr=False)(cls)
    return cls


@_options
class CommandOptions:
    """The options of every command."""

    as_json: bool = switch("--json", "Print one JSON document and nothing else.")
    arguments: tuple[str, ...] = ()
    """The words after `--`."""
    command_line: tuple[str, ...] = ()
    """From `command_to_repeat`. It may hold secrets, which are redacted when a finding is stored."""

    def usage_error(self) -> str | None:
        """The message for options that are each valid, but do not go together."""
        return None


@_options
class ResultsOptions(CommandOptions):
    """The options of a command that has a results folder."""

    results: Path = option(
        "--results",
        path(),
        f"Where the table and the evidence go.  [default: {DEFAULT_RESULTS}]",
        metavar="DIR",
        default=DEFAULT_RESULTS,
    )


@_options
class Options(ResultsOptions):
    """The options that the measuring commands share. `_cli/main.py` says which each takes; the rest keep defaults."""

    # What to measure, in place of a TARGET, and how to send requests to it.
    module: str | None = option("-m --module", TEXT, "Measure a module, as `python -m` runs it.", metavar="MODULE")
    command: tuple[str, ...] = option(
        "--command",
        types.WORDS,
        "Measure any program. It runs without a shell; `python` and console scripts are the environment's.",
        default=(),
    )
    url: str | None = option(
        "--url", types.LOCAL_URL, "The target is a server: wait until this answers, then measure per GET request."
    )
    driver: Path | None = option(
        "--driver",
        path(must_exist=True, is_file=True),
        "The target is a server: measure per call of this file's step(), which makes one request.",
    )

    # The environment.
    python: str | None = option("--python", TEXT, "3.6 or later, or an interpreter's path.", metavar="VERSION")
    requirements: tuple[str, ...] = option("--with", REQUIREMENT, "Add a package. Repeatable.", repeats=True)
    requirement_files: tuple[Path, ...] = option(
        "-r --requirements", path(must_exist=True), "Add the packages of a requirements file. Repeatable.", repeats=True
    )
    as_of: date | None = option("--as-of", types.DATE, "Resolve packages as of this day (UTC).")
    env: str | None = option(
        "--env",
        TEXT,
        "A requirements, lock or conda file, an environment's folder, a date, pins, a wheel, a project's folder, or a "
        "case's environment.",
        metavar="ENV",
    )
    from_source: bool = switch("--build-from-source", "Compile releases that have no wheel for this Python.")

    # How it is measured. None leaves a limit to the case, or to its default.
    budget: float | None = option(
        "--budget",
        SECONDS,
        f"Measuring time of a long run. A case of the corpus may end sooner.  [default: {limits.DEFAULT_BUDGET:g}, "
        f"going on to {limits.LOOKS[-1]:g} in doubt, or up to {limits.BUDGET_FOR_A_HORIZON:g} to reach --horizon]",
    )
    horizon: int | None = option(
        "--horizon",
        integer(minimum=0),
        "No leak verdict before this many steps, or seconds of a plain script. For --peak of bisect and diff, "
        "the work that each run does.  [default: 0]  [x>=0]",
        metavar="STEPS",
    )
    timeout: float | None = option(
        "--timeout", SECONDS, f"Longest silence: set-up or one step.  [default: {limits.DEFAULT_TIMEOUT:g}]"
    )
    max_memory: int | None = option(
        "--max-memory",
        types.MEMORY_CAP,
        "Cap for a probe's whole process tree.  "
        f"[default: {format_bytes(limits.DEFAULT_MAX_MEMORY)}, at most half the machine]",
    )
    jobs: int | None = option(
        "--jobs", integer(minimum=1), "Probes side by side.  [default: one per core, as memory allows]  [x>=1]"
    )
    as_script: bool = switch("--as-script", "Run the script as __main__ even if it has a step or run function.")
    network: bool = switch("--network", "Let the workload use the network.")
    in_place: bool = switch("--in-place", "Keep what the workload writes, in its folder or anywhere else.")
    variables: tuple[tuple[str, str], ...] = option(
        "--setenv",
        VARIABLE,
        "Pass a variable to the workload. Repeatable. Of your shell's, a program gets only those that shape how "
        "it runs (CUDA_*, PYTHON*, thread counts, allocator, framework and cache settings), and no secret.",
        repeats=True,
    )
    fresh: bool = switch("--fresh", "Measure again instead of reusing evidence.")
    peak: bool | None = option("--peak", None, "Compare the most memory that the same work needs, and seek no leak.")
    shard: tuple[int, int] = option(
        "--shard", types.SHARD, "Take the Kth of N shares of the tests, or of the cases.", default=(1, 1)
    )
    ray: str | None = option(
        "--ray", TEXT, "Run the probes on a Ray cluster: auto, HOST:PORT or ray://HOST:PORT.", metavar="ADDRESS"
    )

    # How the result is judged. Neither affects a measurement, so stored probes are reused when they change.
    max_rate: tuple[float, str | None] | None = option(
        "--max-rate", types.RATE, "Tolerate memory growth of up to this much per step or second, such as 64B or 2KiB/s."
    )
    """Bytes per unit, and the unit if the user named one."""
    memory_limit: int | None = option(
        "--limit",
        types.MEMORY_LIMIT,
        "Say when growth will have used this much memory.  [default: the container's limit, or the machine's]",
    )

    verbose: bool = switch("-v --verbose", "Print all the evidence, which the pages and the JSON always have.")

    shell: Mapping[str, str] = field(default_factory=lambda: dict(os.environ))
    """The caller's variables, from before a library such as Ray has added its own."""

    def given_limits(self) -> dict[str, Any]:
        """The fields of `Limits` that the user has set."""
        names = ("budget", "horizon", "timeout", "max_memory", "network", "in_place", "peak")
        return {name: getattr(self, name) for name in names if getattr(self, name) is not None}

    def max_rate_in(self, unit: str) -> float | None:
        """--max-rate in bytes per step or per second. Refuses a rate that was given in the other unit."""
        rate, given_unit = self.max_rate or (None, None)
        if given_unit not in (None, unit):
            example = "'64 B/step'" if unit == "step" else "'2 KiB/s'"
            raise InputError(
                f"--max-rate is per {given_unit}, but this growth is measured per {unit}. Write it like {example}."
            )
        return rate

    @property
    def changes_packages(self) -> bool:
        return any((self.python, self.requirements, self.requirement_files, self.as_of))

    @property
    def changes_the_experiment(self) -> bool:
        """Whether a case's expectations no longer apply."""
        return any((self.changes_packages, self.arguments, self.as_script, self.variables, self.url, self.driver))


@_options
class RunOptions(Options):
    target: str | None = argument(TARGET)


@_options
class BisectOptions(Options):
    spec: str = argument(TEXT, required=True)
    target: str | None = argument(TARGET)
    good: str | None = option("--good", TEXT, "A release or a commit that you believe is clean.", metavar="VERSION|REF")
    bad: str | None = option(
        "--bad", TEXT, "One that you believe leaks. For commits, the work tree by default.", metavar="VERSION|REF"
    )
    exhaustive: bool = switch("--all", "Measure every release.")
    prereleases: bool = switch("--pre", "Include pre-releases.")
    wheels_only: bool = switch("--wheels-only", "Pass over releases that have only source, which may compile for long.")
    slow: bool = switch("--slow", "Without TARGET, take the slow cases too.")
    repo: str | None = option(
        "--repo", TEXT, "Go on from the releases to the commits, in this git repository.", metavar="URL_OR_PATH"
    )
    build_requirements: tuple[str, ...] = option(
        "--build-with", REQUIREMENT, "Add or replace a requirement for building commits. Repeatable.", repeats=True
    )
    build_variables: tuple[tuple[str, str], ...] = option(
        "--build-setenv", VARIABLE, "Pass a variable to the builds of commits. Repeatable.", repeats=True
    )


@_options
class DiffOptions(Options):
    target: str | None = argument(TARGET)
    good: str = option("--good", TEXT, "The environment that is clean.", metavar="ENV", required=True)
    bad: str = option("--bad", TEXT, "The environment that leaks.", metavar="ENV", required=True)
    no_bisect: bool = switch("--no-bisect", "Stop at the culprit, without bisecting its releases.")


@_options
class ScreenOptions(Options):
    spec: str = argument(TEXT, metavar="PACKAGE", required=True)
    repo: str | None = option(
        "--repo", TEXT, "Take the tests from the release's tag in this git repository.", metavar="URL_OR_PATH"
    )
    since: date | None = option("--since", types.DATE, "Do nothing if the release came before this day.")
    no_bisect: bool = switch("--no-bisect", "Stop at the leaks, without bisecting them.")


@_options
class ExplainOptions(Options):
    target: str | None = argument(TARGET)
    release: str | None = option(
        "--release",
        TEXT,
        "Use the environment that `bisect`, with the same options, gives this release.",
        metavar="NAME==VERSION",
    )


@_options
class WatchOptions(Options):
    pid: int | None = argument(types.PID)
    seconds: float | None = option(
        "--for",
        SECONDS,
        "Give the verdict after this long. A job that was started runs on.  [default: until it ends, or Ctrl-C]",
    )

    def usage_error(self) -> str | None:
        if bool(self.arguments) == (self.pid is not None):
            return "Give either a PID, or -- and the command to start."
        return None


@_options
class LogOptions(Options):
    """How to read a log."""

    columns: tuple[str, ...] = option(
        "--column",
        TEXT,
        "The column or series to judge, or a part of its name. Repeatable.  [default: each that is memory in use]",
        metavar="NAME",
        repeats=True,
    )
    time: str | None = option("--time", TEXT, "The column of times or steps.", metavar="NAME")
    interval: float | None = option("--interval", SECONDS, "The time between samples, for a log without times.")
    unit: str | None = option(
        "--unit",
        choice("B", "KiB", "MiB", "GiB", "KB", "MB", "GB", "%", ignore_case=True),
        "Of numbers that have none: B, KiB, MiB, GiB or %.",
        metavar="UNIT",
    )
    dates: Literal["day-first", "month-first"] | None = option(
        "--dates", choice("day-first", "month-first"), "How to read 01/02/2026."
    )
    decimal: Literal["point", "comma"] | None = option(
        "--decimal", choice("point", "comma"), "The decimal mark, which says what 1,234 is."
    )
    drops: Literal["restarts", "frees"] | None = option(
        "--drops",
        choice("restarts", "frees"),
        "What happened where memory fell at once.  [default: told from the log, if it can be]",
    )


@_options
class JudgeOptions(LogOptions):
    log: Path = argument(path(), required=True)


@_options
class DiagnoseOptions(LogOptions):
    thing: str | None = argument(TARGET)
    seconds: float | None = option("--for", SECONDS, "How long to watch a PID.  [default: 30]")
    yes: bool = switch(
        "--yes", "Do not ask before a search downloads over 1 GiB. If nobody can answer, it stops there."
    )


@_options
class CorpusOptions(Options):
    cases: tuple[str, ...] = argument(types.CASE, repeats=True)
    """Empty for all the cases."""
    quick: bool = switch("--quick", "Leave out the slow cases.")
    with_bisections: bool = switch("--bisect", "Bisect each case as well.")
    newer: bool = switch("--newer", "Measure only the releases that came after each case's range.")
    advice: bool = switch("--advice", "Measure only the release that a stored bisection should now advise.")
    restart: bool = switch("--restart", "Begin with the first case, though this command was interrupted.")

    def usage_error(self) -> str | None:
        if self.newer and self.with_bisections:
            return "--bisect takes each case's own range, and --newer what came after it. Give one."
        if self.advice and (self.newer or self.with_bisections):
            return "--advice adds to the bisections that are stored, and makes none. Give it alone."
        return None


@_options
class AuditOptions(CommandOptions):
    env: tuple[Path, ...] = argument(path(), metavar="[ENV] [MORE]...", repeats=True)
    results: Path | None = option(
        "--results",
        path(),
        f"Your own bisections, checked beside the corpus's.  [default: {DEFAULT_RESULTS}]",
        metavar="DIR",
    )
    """The default folder need not exist, but one that the user names must."""
    ignore: tuple[str, ...] = option(
        "--ignore", TEXT, "Leave out a case whose use you do not have. Repeatable.", metavar="CASE", repeats=True
    )
    only_leaks: bool = switch("--only-leaks", "Fail only for a known leak, not where it could not tell.")


@_options
class NewCaseOptions(ResultsOptions):
    workload: str | None = argument(TEXT)
    package: str | None = option("--package", TEXT, "The package that was bisected, if there were several.")
    name: str | None = option("--name", TEXT, "The case's name.  [default: the package's and the script's]")
    title: str | None = option("--title", TEXT, "One line on what leaks.")
    report: str | None = option("--report", TEXT, "The public report.", metavar="URL")
    cause: str | None = option("--cause", TEXT, "The cause, in a few words.")
    fix: str | None = option("--fix", TEXT, "The fix upstream.", metavar="URL")
    variables: tuple[tuple[str, str], ...] = option(
        "--setenv",
        VARIABLE,
        "A variable that the bisection had. Its value is written into the entry. Repeatable.",
        repeats=True,
    )
    into: Path | None = option(
        "--into",
        path(),
        "The folder of the corpus.  [default: the clone that leakbisect runs from, else leakbisect-case]",
        metavar="DIR",
    )


@_options
class CacheOptions(CommandOptions):
    action: Literal["prune"] | None = argument(choice("prune"), metavar="[prune]")
