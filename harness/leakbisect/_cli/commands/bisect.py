from typing import Any

import click

from .. import flags
from ..completion import complete_targets


@click.command()
@click.argument("spec")
@click.argument("target", required=False, shell_complete=complete_targets)
@click.option("--good", metavar="VERSION", help="A release that you believe is clean.")
@click.option("--bad", metavar="VERSION", help="A release that you believe leaks.")
@click.option("--all", "exhaustive", is_flag=True, help="Measure every release.")
@click.option("--pre", "prereleases", is_flag=True, help="Include pre-releases.")
@click.option("--slow", is_flag=True, help="Without TARGET, take the slow cases too.")
@click.option("--repo", metavar="URL_OR_PATH", help="Go on from the releases to the commits, in this git repository.")
@click.option(
    "--build-with",
    "build_requirements",
    type=flags.REQUIREMENT,
    multiple=True,
    help="Add or replace a requirement for building commits. Repeatable.",
)
@click.option(
    "--build-setenv",
    "build_variables",
    type=flags.VARIABLE,
    multiple=True,
    metavar="NAME[=VALUE]",
    help="Pass a variable to the builds of commits. Repeatable.",
)
@flags.environment
@flags.cluster
@flags.measuring
def bisect(spec: str, target: str | None, slow: bool, **given: Any) -> int:
    """Find the releases of a package that leak.

    SPEC is a requirement, or `python` for the interpreter. TARGET is a script or a case; without it,
    every case that bisects the package is taken. Arguments after -- go to the workload.

    \b
    Examples:
      leakbisect bisect numpy
      leakbisect bisect 'numpy>=1.14,<1.22' my_script.py --python 3.7
      leakbisect bisect multidict my_script.py --repo ../multidict
    """
    from .. import measuring

    return measuring.bisect(spec, target, slow, given)
