from typing import Any

import click

from .. import flags
from ..completion import complete_cases


@click.command()
@click.argument("cases", nargs=-1, shell_complete=complete_cases)
@click.option("--quick", is_flag=True, help="Leave out the slow cases.")
@click.option("--bisect", "with_bisections", is_flag=True, help="Bisect each case as well.")
@flags.cluster
@flags.measuring
def corpus(cases: tuple[str, ...], quick: bool, with_bisections: bool, **given: Any) -> int:
    """Run every case, or the CASES named, going on past failures.

    \b
    Example:
      leakbisect corpus --quick
    """
    from .. import measuring

    return measuring.corpus(cases, quick, with_bisections, given)
