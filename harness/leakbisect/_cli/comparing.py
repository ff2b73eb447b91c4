"""The `diff` command: the comparison, then the bisection of each culprit."""

from typing import Any

from .._commands.bisect import bisect_target
from .._commands.diff import diff_target
from .._commands.targets import find_target
from .._errors import LeakbisectError
from .._model.findings import Bisection
from .._report import documents
from .measuring import Session, status_of


def diff(target_text: str, envs: tuple[str, str], with_bisections: bool, given: dict[str, Any]) -> int:
    session, target = Session(given), find_target(target_text)
    command = session.invocation.to_repeat()
    bisections: list[Bisection] = []
    with session.publishing():
        finding, leads = diff_target(target, envs, session.bench, command)
        session.add(finding, target)
        for lead in leads if with_bisections else ():
            try:
                bisections.append(bisect_target(lead.target, lead.question, session.bench, command))
            except LeakbisectError as error:
                # The question that was asked has its answer already.
                session.progress.note(f"The releases of {lead.question.package} were not bisected: {error}")
            else:
                session.add(bisections[-1], target)
    session.print_document(documents.diff_document(finding) | documents.bisections_document(bisections))
    return status_of(finding)
