"""The commands, and the one place where failures become messages and exit statuses."""

import signal
import sys
import traceback
from typing import Any, NoReturn

import click

from .._errors import LeakbisectError
from . import flags

INTERRUPTED, OUR_FAULT = 130, 255


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="leakbisect")
def leakbisect() -> None:
    """Find which release of which dependency introduced a memory leak.

    \b
    Example:
      leakbisect bisect numpy

    Exit status: 0 no leak, answered, or as expected; 1 leak, or not as expected; 2 bad input;
    125 could not tell; 130 interrupted; 255 a fault of ours.
    """


@leakbisect.command()
@click.argument("target")
@flags.environment
@flags.measuring
def run(target: str, **given: Any) -> int:
    """Measure a script, or a case in all its environments.

    Arguments after -- go to the workload. With no environment options and no PEP 723 block, a script
    runs in the active environment.

    \b
    Examples:
      leakbisect run pipe-pickle
      leakbisect run train.py --python 3.10 --with numpy==1.24.0 -- --batch 32
    """
    from . import measuring

    return measuring.run(target, given)


@leakbisect.command()
@click.argument("spec")
@click.argument("target", required=False)
@click.option("--good", metavar="VERSION", help="A release that you believe is clean.")
@click.option("--bad", metavar="VERSION", help="A release that you believe leaks.")
@click.option("--all", "exhaustive", is_flag=True, help="Measure every release.")
@click.option("--pre", "prereleases", is_flag=True, help="Include pre-releases.")
@click.option("--slow", is_flag=True, help="Without TARGET, take the slow cases too.")
@flags.environment
@flags.measuring
def bisect(spec: str, target: str | None, slow: bool, **given: Any) -> int:
    """Find the releases of a package that leak.

    SPEC is a requirement, or `python` for the interpreter. TARGET is a script or a case; without it,
    every case that bisects the package is taken. Arguments after -- go to the workload.

    \b
    Examples:
      leakbisect bisect numpy
      leakbisect bisect 'numpy>=1.14,<1.22' my_script.py --python 3.7
    """
    from . import measuring

    return measuring.bisect(spec, target, slow, given)


@leakbisect.command()
@click.argument("cases", nargs=-1)
@click.option("--quick", is_flag=True, help="Leave out the slow cases.")
@click.option("--bisect", "with_bisections", is_flag=True, help="Bisect each case as well.")
@flags.measuring
def corpus(cases: tuple[str, ...], quick: bool, with_bisections: bool, **given: Any) -> int:
    """Run every case, or the CASES named, going on past failures.

    \b
    Example:
      leakbisect corpus --quick
    """
    from . import measuring

    return measuring.corpus(cases, quick, with_bisections, given)


@leakbisect.command()
@flags.results
@flags.as_json
def report(**given: Any) -> int:
    """Render the results again from their stored evidence.

    \b
    Example:
      leakbisect report --results results
    """
    from . import reading

    return reading.report(**given)


@leakbisect.command("list")
@flags.as_json
def list_cases(as_json: bool) -> int:
    """Show the cases of the corpus.

    \b
    Example:
      leakbisect list --json
    """
    from . import reading

    return reading.list_cases(as_json)


def _interrupt(*_: object) -> NoReturn:
    raise KeyboardInterrupt


def _complain(message: str) -> None:
    from .._report.escape import plain

    click.echo(f"leakbisect: {plain(message)}", err=True)


def _status_of(words: list[str]) -> int:
    from .invocation import Invocation

    invocation = Invocation.of(words)
    try:
        return int(leakbisect.main(invocation.own, "leakbisect", standalone_mode=False, obj=invocation) or 0)
    except click.ClickException as error:
        error.show()
        return 2
    except LeakbisectError as error:
        _complain(str(error))
        return error.exit_status
    except (KeyboardInterrupt, click.Abort):
        _complain("interrupted. Finished probes are kept; the same command goes on from there.")
        return INTERRUPTED
    except Exception:
        traceback.print_exc()
        _complain("this is a fault of ours. Please report it with the traceback above.")
        return OUR_FAULT


def main() -> NoReturn:
    signal.signal(signal.SIGTERM, _interrupt)
    sys.exit(_status_of(sys.argv[1:]))
