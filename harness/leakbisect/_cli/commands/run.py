from typing import Any

import click

from .. import flags
from ..completion import complete_targets


@click.command()
@click.argument("target", shell_complete=complete_targets)
@flags.environment
@flags.cluster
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
    from ..._commands import run as command
    from ..._commands.status import status_of
    from ..._report.documents import runs_document
    from ..output import measuring

    with measuring(**given) as (session, output):
        found = command.run(target, session)
    output.document(runs_document([found]))
    return status_of(found)
