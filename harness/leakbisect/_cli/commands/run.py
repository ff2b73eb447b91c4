from typing import Any

import click

from .. import flags, target_flags
from ..completion import complete_targets


@click.command()
@click.argument("target", required=False, shell_complete=complete_targets)
@target_flags.target
@flags.max_rate
@flags.memory_limit
@flags.environment
@flags.cluster
@flags.measuring
def run(target: str | None, **given: Any) -> int:
    """Measure a program, or a case in all its environments.

    TARGET is a script, a notebook, a test (FILE::NAME), a console script or a case. Words after -- are
    its arguments or, without TARGET, the command to measure. With no environment options and no PEP 723
    block, it runs in the active environment.

    \b
    Examples:
      leakbisect run pipe-pickle
      leakbisect run -- torchrun --nproc-per-node 2 train.py
      leakbisect run --command 'gunicorn -w 2 app:app' --url http://localhost:8000/predict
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
