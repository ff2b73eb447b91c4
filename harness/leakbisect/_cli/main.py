"""The `leakbisect` script: its commands, the shared options of each, and how a failure becomes an exit status."""

import os
import sys
from typing import NoReturn

import click

from .._commands import entry_points
from .._commands.entry_points import describe_failure, prepare_process
from .._commands.options import LogOptions
from .._commands.status import Status
from .._errors import InputError
from .parameters import CommandLine, command

# Groups of the fields that commands inherit from `Options`, in the order of the help.
_TARGET = ("module", "command", "url", "driver")
_ENVIRONMENT = ("python", "requirements", "requirement_files", "as_of", "env", "from_source")
_JUDGING = ("max_rate", "memory_limit")
_LIMITS = ("budget", "horizon", "timeout", "max_memory", "jobs")
_LOG = tuple(LogOptions.__annotations__)
_OUTPUT = ("results", "verbose")
_MEASURING = (*_LIMITS, "as_script", "network", "in_place", "variables", "fresh", *_OUTPUT)
_SPREAD = ("shard", "ray")
_SCREENING = [
    name for name in (*_ENVIRONMENT, *_SPREAD, *_MEASURING) if name not in ("env", "horizon", "as_script", "in_place")
]

_SEARCHES = ("bisect", "diff")
_WITH_A_TARGET = ("diagnose", "run", "explain", *_SEARCHES)
# With a fixed threshold, two runs of one leak that fell on either side of it would make a false edge.
_NO_MAX_RATE = (
    "a search takes no --max-rate. It compares rates, so a small leak that every side has does not hide one that is "
    "over three times as fast. Leave the flag out, or give it to `leakbisect run`."
)


_SECTIONS = {
    "Commands": ("diagnose", "run", "watch", "judge", "explain", "bisect", "diff", "screen", "audit"),
    "Results and cache": ("report", "cache"),
    "The corpus of known leaks": ("list", "corpus", "case"),
}


class _SectionedGroup(click.Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, names in _SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(f"{name:8}", self.commands[name].get_short_help_str(100)) for name in names])


@click.group(cls=_SectionedGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="leakbisect")
def leakbisect() -> None:
    """Find out why memory climbs: the line, or the release of a dependency.

    Give it what you have. Without a command, that means `diagnose`.

    \b
    Examples:
      leakbisect train.py                      a script or a notebook
      leakbisect -- torchrun train.py          any command
      leakbisect tests/test_api.py::test_get   a test
      leakbisect 4242                          a process that is running
      leakbisect night.csv                     a log of memory

    Exit status: 0 no leak, answered, or as expected; 1 leak, growing, or not as expected; 2 bad input;
    125 could not tell; 130 interrupted; 255 a fault of ours.
    """


@leakbisect.group()
def case() -> None:
    """Add a case to the corpus.

    \b
    Example:
      leakbisect case new job.py
    """


leakbisect.add_command(
    command("diagnose", entry_points.diagnose, _TARGET, [*_JUDGING, *_ENVIRONMENT, *_MEASURING, *_LOG])
)
leakbisect.add_command(command("run", entry_points.run, _TARGET, [*_JUDGING, *_ENVIRONMENT, *_SPREAD, *_MEASURING]))
leakbisect.add_command(command("bisect", entry_points.bisect, _TARGET, ["peak", *_ENVIRONMENT, "ray", *_MEASURING]))
leakbisect.add_command(command("diff", entry_points.diff, _TARGET, ["peak", *_ENVIRONMENT, *_SPREAD, *_MEASURING]))
leakbisect.add_command(command("screen", entry_points.screen, last=_SCREENING))
leakbisect.add_command(command("explain", entry_points.explain, _TARGET, [*_ENVIRONMENT, *_MEASURING]))
leakbisect.add_command(command("watch", entry_points.watch, last=["memory_limit", "max_rate", *_OUTPUT]))
leakbisect.add_command(command("judge", entry_points.judge, last=[*_LOG, *_JUDGING, *_OUTPUT]))
leakbisect.add_command(command("audit", entry_points.audit))
leakbisect.add_command(command("corpus", entry_points.corpus, last=[*_SPREAD, *_MEASURING]))
leakbisect.add_command(command("report", entry_points.report))
leakbisect.add_command(command("list", entry_points.list_cases))
leakbisect.add_command(command("cache", entry_points.cache))
case.add_command(command("new", entry_points.new_case, last=["results"]))


def _report_failure(error: BaseException) -> int:
    from .._report.escape import plain  # not needed for `--help`

    status, message = describe_failure(error)
    click.echo(f"leakbisect: {plain(message)}", err=True)
    return status


def _report_usage_error(error: click.ClickException, command_name: str) -> int:
    if isinstance(error, click.NoSuchOption) and error.option_name == "--max-rate" and command_name in _SEARCHES:
        return _report_failure(InputError(_NO_MAX_RATE))
    error.show()
    is_stray = isinstance(error, click.NoSuchOption) or "unexpected extra argument" in error.message
    if is_stray and command_name in _WITH_A_TARGET:
        click.echo("The script's own arguments go after `--`, as does a whole command.", err=True)
    return InputError.exit_status


def _is_a_thing(word: str) -> bool:
    """Whether the first word begins the arguments of `diagnose`, and is no command, not even a mistyped one."""
    if word in (*leakbisect.commands, "-h", "--help", "--version"):
        return False
    if os.path.isfile(word) or not word.isalpha():
        return True
    from difflib import get_close_matches

    return not get_close_matches(word, leakbisect.commands)


def _run(words: list[str]) -> int:
    if words[:1] == ["help"]:
        words = [*words[1:], "--help"]
    elif words and _is_a_thing(words[0]):
        words = ["diagnose", *words]
    command_line = CommandLine.split(words)
    try:
        # Outside standalone mode, click returns the command's status and leaves its errors to us.
        return int(leakbisect.main(command_line.own, "leakbisect", standalone_mode=False, obj=command_line) or 0)
    except click.ClickException as error:
        return _report_usage_error(error, words[0] if words else "")
    except click.Abort:
        return _report_failure(KeyboardInterrupt())
    except BrokenPipeError:
        raise
    except (Exception, KeyboardInterrupt) as error:
        return _report_failure(error)


def main() -> NoReturn:
    prepare_process()
    try:
        status = _run(sys.argv[1:])
    except (BrokenPipeError, SystemExit) as error:
        # Commands return their status. Only click and rich exit with 1, when the reader of our output goes away.
        if isinstance(error, SystemExit) and error.code != 1:
            raise
        # What is still buffered is discarded, or Python's last flush would fail and change the status.
        nowhere = os.open(os.devnull, os.O_WRONLY)
        for descriptor in (1, 2):
            os.dup2(nowhere, descriptor)
        status = Status.INTERRUPTED
    sys.exit(status)
