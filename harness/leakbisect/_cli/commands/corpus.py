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
    from ..._commands import corpus as command
    from ..._report.documents import findings_document
    from ..._report.terminal import print_table, say
    from ..output import measuring

    with measuring(**given) as (session, output):
        result = command.corpus(cases, session, quick, with_bisections)
        rows = ([name, result.failures.get(name, "as expected")] for name in result.cases)
        print_table(output.console, ["case", "outcome"], rows)
        count = len(result.cases)
        say(output.console, f"{count - len(result.failures)} of {count} cases as expected.", "bold")
    output.document({**findings_document(result.findings), "failures": result.failures})
    return result.status
