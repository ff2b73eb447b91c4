"""`corpus`: every case, going on past failures."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from .._corpus.load import load_corpus
from .._errors import InputError, LeakbisectError
from .._model.findings import Finding
from .bisect import bisect_target, parse_spec
from .run import run_target
from .session import Session
from .status import Status, status_of, worst
from .target_choice import Target, case_target, find_target
from .workbench import Workbench


@dataclass
class CorpusResult:
    cases: list[str]
    findings: list[Finding] = field(default_factory=list)
    failures: dict[str, str] = field(default_factory=dict)
    """Why, for each case that was not as expected."""

    @property
    def status(self) -> Status:
        return worst([*map(status_of, self.findings), *[Status.COULD_NOT_TELL] * bool(self.failures)])


def _findings_of(target: Target, with_bisections: bool, bench: Workbench) -> Iterator[Finding]:
    assert target.case
    if target.case.environments:
        yield run_target(target, bench, ("leakbisect", "run", target.name))
    if target.case.bisect and (with_bisections or not target.case.environments):
        package = target.case.bisect.package
        yield bisect_target(target, parse_spec(package), bench, ("leakbisect", "bisect", package, target.name))


def corpus(names: Sequence[str], session: Session, quick: bool = False, with_bisections: bool = False) -> CorpusResult:
    """Without names, all the cases."""
    known = load_corpus()
    targets = list(map(find_target, names)) or [case_target(known, name) for name in known.cases]
    if scripts := [target.name for target in targets if not target.case]:
        raise InputError(f"{scripts[0]} is a script, not a case. Use `leakbisect run` for it.")
    targets = [target for target in targets if target.case and not (quick and target.case.slow)]
    result = CorpusResult([target.name for target in targets])
    with session.publishing():
        for target in targets:
            try:
                for finding in _findings_of(target, with_bisections, session.bench):
                    session.keep(finding)
                    result.findings.append(finding)
                    if status := status_of(finding):
                        is_doubt = status == Status.COULD_NOT_TELL
                        result.failures[target.name] = "could not tell" if is_doubt else "not as expected"
            except LeakbisectError as error:
                result.failures[target.name] = str(error)
                session.bench.progress.note(f"{target.name}: {error}")
    return result
