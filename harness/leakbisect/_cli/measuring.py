"""The commands that measure."""

import contextlib
import json
import shlex
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import click

from .._commands.bisect import bisect_target, cases_for, parse_spec
from .._commands.commits import find_commits, open_repository
from .._commands.options import Options
from .._commands.run import run_target
from .._commands.targets import Target, case_target, find_target
from .._commands.workbench import Workbench
from .._corpus.load import load_corpus
from .._errors import InputError, LeakbisectError
from .._history.wheels import BuildSettings
from .._measure.cluster.connect import connect
from .._measure.local import LocalExecutor
from .._model.findings import Bisection, Diff, Finding, Runs
from .._model.results import Results
from .._report import diff_terminal, documents, terminal
from .._report.publish import publish, report_path
from .invocation import Invocation
from .progress import ConsoleProgress

NOT_AS_EXPECTED = LEAK = 1
COULD_NOT_TELL = 125


class Session:
    """One command's measuring: each finding is stored and printed as soon as it is made."""

    def __init__(self, given: dict[str, Any]) -> None:
        self.invocation: Invocation = click.get_current_context().obj
        self.as_json: bool = given.pop("as_json")
        self.results = Results(given.pop("results"))
        self.results.check_is_ours()
        self.progress = ConsoleProgress()
        options = Options(**given, arguments=self.invocation.for_workload)
        self.console, self._output = terminal.make_console(stderr=self.as_json), sys.stdout
        cluster = None
        if options.ray is not None:
            # Ray prints news of the cluster from threads of its own, which would spoil the JSON.
            self.console.file = sys.stderr if self.as_json else self._output
            sys.stdout = sys.stderr
            cluster = connect(options.ray, self.progress, options.fresh)
        self.bench = Workbench(options, LocalExecutor(self.progress, options.fresh), cluster)
        self.findings: list[Finding] = []

    def add(self, finding: Finding, target: Target) -> None:
        environments = (*target.case.environments, "custom") if target.case else ()
        self.console.print()
        if isinstance(finding, Runs):
            terminal.print_runs(self.console, finding)
        elif isinstance(finding, Diff):
            diff_terminal.print_diff(self.console, finding)
        else:
            terminal.print_bisection(self.console, finding)
            diff_terminal.print_commits(self.console, finding)
        replaced = self.results.save(finding, environments)
        if replaced and replaced.command != finding.command:
            earlier = shlex.join(replaced.command)
            self.progress.note(f"This replaces the result of `{earlier}`. Give each its own --results to keep both.")
        if isinstance(finding, Bisection):
            terminal.say(self.console, f"Report: {report_path(self.results, finding)}")
        self.findings.append(finding)

    @contextlib.contextmanager
    def publishing(self) -> Iterator[None]:
        """What was found reaches the table even when a later target fails."""
        try:
            yield
        finally:
            if self.findings:
                for problem in publish(self.results):
                    self.progress.note(problem)
                terminal.say(self.console, f"Table: {self.results.folder / 'README.md'}")

    def print_document(self, document: documents.Document) -> None:
        if self.as_json:
            click.echo(json.dumps(document, indent=2), self._output)


def status_of(finding: Finding) -> int:
    if isinstance(finding, Diff):
        return 0 if finding.culprits else COULD_NOT_TELL
    if isinstance(finding, Bisection):
        if any(not (search.commit or search.suspects) for window in finding.windows for search in window.commits):
            return COULD_NOT_TELL
        is_blamed = all(edge.culprits for window in finding.windows for edge in window.edges)
        if finding.answer == "could not tell" or not is_blamed:
            return COULD_NOT_TELL
        return NOT_AS_EXPECTED if finding.as_expected is False else 0
    kinds = {run.probe.verdict.kind for run in finding.runs if not run.as_expected}
    undecided = kinds & {"untestable", "inconclusive"}
    if any(run.as_expected is False for run in finding.runs):
        return NOT_AS_EXPECTED if kinds - undecided else COULD_NOT_TELL
    return LEAK if "leak" in kinds else COULD_NOT_TELL if undecided else 0


def _worst(statuses: Sequence[int]) -> int:
    return min((status for status in statuses if status), default=0)


def run(target_text: str, given: dict[str, Any]) -> int:
    session, target = Session(given), find_target(target_text)
    with session.publishing():
        finding = run_target(target, session.bench, session.invocation.to_repeat())
        session.add(finding, target)
    session.print_document(documents.runs_document([finding]))
    return status_of(finding)


def bisect(spec: str, target_text: str | None, slow: bool, given: dict[str, Any]) -> int:
    hints = {name: given.pop(name) for name in ("good", "bad", "exhaustive", "prereleases")}
    location = given.pop("repo")
    build = BuildSettings(given.pop("build_requirements"), given.pop("build_variables"))
    question, session = replace(parse_spec(spec), **hints), Session(given)
    targets = [find_target(target_text)] if target_text else cases_for(question.package, slow, session.progress)
    repository = open_repository(location, question.package, build, session.progress)
    bisections: list[Bisection] = []
    refusals: list[InputError] = []
    with session.publishing():
        for target in targets:
            command = session.invocation.to_repeat(None if target_text else target.name)
            try:
                bisections.append(bisect_target(target, question, session.bench, command))
            except InputError as error:
                # A range or a hint that suits one case need not suit the others.
                refusals.append(error)
                if len(refusals) == len(targets):
                    raise refusals[0] from None
                continue
            if repository:
                bisections[-1] = find_commits(bisections[-1], target, repository, build, session.bench)
            session.add(bisections[-1], target)
        for refusal in refusals:
            session.progress.note(f"A case was skipped: {refusal}")
        if len(bisections) > 1:
            terminal.print_summary(session.console, bisections)
    session.print_document(documents.bisections_document(bisections))
    return _worst(list(map(status_of, bisections)))


def _findings_of(target: Target, with_bisections: bool, bench: Workbench) -> Iterator[Finding]:
    assert target.case
    if target.case.environments:
        yield run_target(target, bench, ("leakbisect", "run", target.name))
    if target.case.bisect and (with_bisections or not target.case.environments):
        package = target.case.bisect.package
        yield bisect_target(target, parse_spec(package), bench, ("leakbisect", "bisect", package, target.name))


def corpus(names: Sequence[str], quick: bool, with_bisections: bool, given: dict[str, Any]) -> int:
    session, known = Session(given), load_corpus()
    targets = list(map(find_target, names)) or [case_target(known, name) for name in known.cases]
    if scripts := [target.name for target in targets if not target.case]:
        raise InputError(f"{scripts[0]} is a script, not a case. Use `leakbisect run` for it.")
    failures: dict[str, str] = {}
    targets = [target for target in targets if target.case and not (quick and target.case.slow)]
    with session.publishing():
        for target in targets:
            try:
                for finding in _findings_of(target, with_bisections, session.bench):
                    session.add(finding, target)
                    if status := status_of(finding):
                        failures[target.name] = "could not tell" if status == COULD_NOT_TELL else "not as expected"
            except LeakbisectError as error:
                failures[target.name] = str(error)
                session.progress.note(f"{target.name}: {error}")
        rows = ([target.name, failures.get(target.name, "as expected")] for target in targets)
        terminal.print_table(session.console, ["case", "outcome"], rows)
        terminal.say(session.console, f"{len(targets) - len(failures)} of {len(targets)} cases as expected.", "bold")
    session.print_document({**documents.findings_document(session.findings), "failures": failures})
    return _worst([*map(status_of, session.findings), COULD_NOT_TELL if failures else 0])
