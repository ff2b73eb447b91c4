from typing import Any

import click

from .. import flags, target_flags
from ..completion import complete_targets


@click.command()
@click.argument("target", required=False, shell_complete=complete_targets)
@target_flags.target
@click.option("--good", metavar="ENV", required=True, help="The environment that is clean.")
@click.option("--bad", metavar="ENV", required=True, help="The environment that leaks.")
@click.option("--no-bisect", is_flag=True, help="Stop at the culprit, without bisecting its releases.")
@flags.peak
@flags.environment
@flags.cluster
@flags.measuring
def diff(target: str | None, good: str, bad: str, no_bisect: bool, **given: Any) -> int:
    """Find what makes one of two environments leak or, with --peak, need more memory.

    TARGET is as for `run`. ENV is a requirements, lock or conda file, an environment's folder, a date or
    `today`, or a case's environment. The other environment options apply to both sides. Arguments after --
    go to the workload.

    \b
    Examples:
      leakbisect diff train.py --good old.txt --bad .venv
      leakbisect diff train.py --good 2025-03-01 --bad today -r requirements.txt
    """
    from ..._commands import diff as command
    from ..._commands.status import status_of
    from ..._report.documents import bisections_document, diff_document
    from ..output import measuring

    with measuring(**given) as (session, output):
        found, bisections = command.diff(target, good, bad, session, with_bisections=not no_bisect)
    output.document(diff_document(found) | bisections_document(bisections))
    return status_of(found)
