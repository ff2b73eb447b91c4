from typing import Any

import click

from .. import flags
from ..completion import complete_targets


@click.command()
@click.argument("target", shell_complete=complete_targets)
@flags.environment
@flags.measuring
def explain(target: str, **given: Any) -> int:
    """Show what accumulates, where it is allocated, and what keeps it.

    An ordinary probe finds the process that grows; a second run traces it. A case runs in its first
    environment that is meant to grow, unless --env names another. Arguments after -- go to the workload.

    \b
    Examples:
      leakbisect explain pipe-pickle
      leakbisect explain train.py --env .venv -- --batch 32
    """
    from ..._commands import explain as command
    from ..._commands.status import status_of
    from ..._report.explanation import explanation_document
    from ..._report.terminal import print_failure
    from ..output import measuring

    with measuring(**given) as (session, output):
        found, probe = command.explain(target, session)
        print_failure(output.console, probe)
    output.document(explanation_document(found))
    return status_of(found)
