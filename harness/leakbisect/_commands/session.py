"""One command's measuring: each finding is stored as soon as it is made, and the table is rendered at the end."""

import contextlib
from collections.abc import Iterable, Iterator
from typing import Protocol

from .._measure.cluster.connect import connect
from .._measure.job import Progress
from .._measure.local import LocalExecutor
from .._model.findings import About
from .._model.results import Results
from .._model.stored.files import Evidence
from .._privacy import shell_line, suspected_secrets
from .._report.publish import publish
from .options import Options
from .workbench import Workbench

_MOST_SUSPECTS = 5


class Listener(Progress, Protocol):
    """Whoever wants to hear of the work before it ends."""

    def found(self, evidence: Evidence) -> None:
        """Before it is stored, so that a full disk does not cost the answer."""

    def stored(self, evidence: Evidence) -> None: ...


class Session:
    def __init__(self, options: Options, results: Results, command: tuple[str, ...], listener: Listener) -> None:
        """`command` is the one that would repeat it, for the reports."""
        results.check_is_usable()
        cluster = None if options.ray is None else connect(options.ray, listener, options.fresh)
        self.bench = Workbench(options, LocalExecutor(listener, options.fresh), cluster)
        self.results, self.command, self.listener = results, command, listener
        self.is_published = False
        self._has_stored = False

    def keep(self, evidence: Evidence) -> None:
        self.listener.found(evidence)
        replaced = self.results.save(evidence)
        self._has_stored = True
        if replaced and replaced.command != evidence.command:
            earlier = shell_line(replaced.command)
            self.listener.note(f"This replaces the result of `{earlier}`. Give each its own --results to keep both.")
        self.listener.stored(evidence)
        self._warn_of_secrets(evidence.about)

    def restore(self, findings: Iterable[Evidence]) -> None:
        """What an interrupted run of this very command found, and has told of."""
        for finding in findings:
            self.results.save(finding)
            self._has_stored = True

    def _warn_of_secrets(self, about: About) -> None:
        """A script and its modules are published unchanged, since altered ones may no longer run or leak."""
        options = self.bench.options
        for name, source in ((about.script_name, about.source), *about.neighbour_sources):
            suspects = suspected_secrets(source, dict(options.variables), options.arguments)
            if lines := [f"{what} in line {number}" for number, what in suspects.items()]:
                more = f", and {len(lines) - _MOST_SUSPECTS} more" * (len(lines) > _MOST_SUSPECTS)
                self.listener.note(
                    f"Warning: {name} may hold a secret: {', '.join(lines[:_MOST_SUSPECTS])}{more}. The file is "
                    f"copied unchanged into {self.results.folder}. Before you share that, take the secret out, "
                    "pass it with --setenv, and run the command again."
                )

    @contextlib.contextmanager
    def publishing(self) -> Iterator[None]:
        """What was found reaches the table even when a later target fails."""
        try:
            yield
        finally:
            if self._has_stored:
                for problem in publish(self.results):
                    self.listener.note(problem)
                self.is_published = True
