from typing import Any

import click

from .. import flags
from ..completion import complete_targets

_OUTPUT_LINES = 12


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
    from ..._commands.explain import explain_target
    from ..._commands.targets import find_target
    from ..._model.explanation import save_explanation
    from ..._report.explanation import explanation_document, print_explanation
    from ..._report.publish import publish
    from ..._report.terminal import say
    from ..measuring import COULD_NOT_TELL, Session

    session = Session(given)
    found, probe = explain_target(find_target(target), session.bench, session.invocation.to_repeat())
    session.console.print()
    print_explanation(session.console, found)
    if probe.verdict.kind == "untestable":
        for line in probe.output.splitlines()[-_OUTPUT_LINES:]:
            say(session.console, line[:300], "dim", indent="  | ")
    else:
        save_explanation(session.results, found)
        for problem in publish(session.results):
            session.progress.note(problem)
        say(session.console, f"Table: {session.results.folder / 'README.md'}")
    session.print_document(explanation_document(found))
    return 0 if found.answered else COULD_NOT_TELL
