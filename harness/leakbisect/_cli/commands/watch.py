import sys
from typing import Any

import click

from .. import flags


def _pid(text: str) -> int:
    if not (text.isascii() and text.isdigit() and int(text)):
        raise ValueError(
            f"{text!r} is not a process's number. A command goes after --, and `pgrep -af NAME` lists PIDs"
        )
    return int(text)


@click.command()
@click.argument("pid", required=False, type=flags.Parsed("pid", _pid))
@click.option(
    "--for",
    "seconds",
    type=flags.Parsed("seconds", flags._seconds),
    help="Give the verdict after this long. A job that was started runs on.  [default: until it ends, or Ctrl-C]",
)
@flags.memory_limit
@flags.max_rate
@flags.results
@flags.as_json
def watch(pid: int | None, seconds: float | None, **given: Any) -> int:
    """Judge a running process, or a real job as it runs.

    With PID, it only reads that process and its descendants. Words after -- are a command, which it
    starts as it is, with no isolation and no cap, and lets run to its end. The report then goes to
    standard error. With --json, the job's standard output goes there too.

    \b
    Examples:
      leakbisect watch 4242 --for 600 --limit 16GiB
      leakbisect watch -- python train.py --epochs 90
    """
    words = click.get_current_context().obj.for_workload
    if bool(words) == (pid is not None):
        raise click.UsageError("Give either a PID, or -- and the command to start.")

    from ..._commands import watch as command
    from ..._commands.status import status_of
    from ..._report.documents import runs_document
    from ..output import measuring
    from ..watch_output import JobDisplay, ProcessDisplay

    if pid is not None:
        with measuring(**given) as (session, output):
            found = command.watch_process(pid, seconds, session, ProcessDisplay())
        output.document(runs_document([found]))
        return status_of(found)
    with measuring(**given, beside_a_job=True) as (session, output):
        watched = command.watch_job(
            words, seconds, sys.stderr.fileno() if given["as_json"] else None, session, JobDisplay()
        )
    output.document({**runs_document([watched.found]), "job_status": watched.job_status})
    return command.status_of_job(watched)
