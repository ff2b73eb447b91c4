"""`corpus`: runs every case, or a shard of them, going on past failures and resuming after an interruption."""

import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.specifiers import SpecifierSet

from .. import _cache
from .._corpus import known_leaks
from .._corpus.cases import Case, load_corpus
from .._errors import InputError, LeakbisectError
from .._model.evidence import Results, read_evidence, write_evidence
from .._model.findings import Bisection, Runs
from .._report.pages import memo
from .._search.axes import BisectRequest, axis_for, parse_spec
from .._search.upgrade import lacks_upgrade
from .._workload.inputs import file_fingerprint
from .bisect import bisect_target, for_newer_releases, measure_upgrade
from .invocation import Invocation
from .jobs import MeasuringContext, for_bisection, make_job
from .option_types import declared_in
from .options import CorpusOptions
from .run import run_target
from .status import Status, status_of, worst
from .targets import Target, case_target, find_target

CaseFinding = Runs | Bisection


@dataclass(frozen=True)
class CaseOutcome:
    status: Status
    text: str
    findings: Sequence[CaseFinding] = ()


def corpus(options: CorpusOptions, invocation: Invocation) -> dict[str, CaseOutcome]:
    """Returns the outcome of each case, by its name."""
    targets, checkpoint = _targets(options), Checkpoint(options)
    if options.restart:
        checkpoint.clear()
    passed = {target.name: findings for target in targets if (findings := checkpoint.load(target))}
    if passed:
        invocation.listener.note(
            f"Resuming: {len(passed)} of {len(targets)} cases passed before. --restart starts again."
        )
    outcomes = {}
    for target in targets:
        if findings := passed.get(target.name):
            invocation.store(finding for finding in findings if _is_worth_storing(finding, options))
            outcome = _outcome(findings, options)
        else:
            outcome = _run_case(target, options, invocation)
            if outcome.status == Status.ANSWERED:
                checkpoint.save(target, outcome.findings)
        outcomes[target.name] = outcome
    invocation.publish()
    checkpoint.clear()
    return outcomes


def _is_selected(case: Case, options: CorpusOptions) -> bool:
    return not (options.quick and case.slow) and (not options.newer or bool(case.bisect and case.bisect.newer))


def _targets(options: CorpusOptions) -> list[Target]:
    known = load_corpus()
    targets = list(map(find_target, options.cases)) or [case_target(known, name) for name in known.cases]
    if scripts := [target.name for target in targets if not target.case]:
        raise InputError(f"{scripts[0]} is a script, not a case. Use `leakbisect run` for it.")
    cases = {target.name: target.case for target in targets if target.case and _is_selected(target.case, options)}
    number, count = options.shard
    # Round robin, with the slow cases sorted together, so that every shard gets as many of those.
    shard = sorted(cases, key=lambda name: cases[name].slow)[number - 1 :: count]
    return [case_target(known, name) for name in cases if name in shard]


def _findings_of(target: Target, options: CorpusOptions, context: MeasuringContext) -> Iterator[CaseFinding]:
    """Measures a case. Each finding carries the command that repeats it alone."""
    if options.newer:
        if found := _bisect_newer(target, context):
            yield replace(found, command=("leakbisect", "corpus", target.name, "--newer"))
        return
    if options.advice:
        yield from _with_new_advice(target, context)
        return
    if target.environments:
        yield replace(run_target(target, context), command=("leakbisect", "run", target.name))
    if target.bisect_entry and (options.with_bisections or not target.environments):
        package = target.bisect_entry.package
        found = bisect_target(target, parse_spec(package), context)
        yield replace(found, command=("leakbisect", "bisect", package, target.name))


def _outcome(findings: Sequence[CaseFinding], options: CorpusOptions) -> CaseOutcome:
    if options.newer:
        return CaseOutcome(*_outcome_of_newer_releases(findings), findings)
    if options.advice and not findings:
        return CaseOutcome(Status.ANSWERED, "nothing to measure")
    status = worst(map(status_of, findings))
    text = {Status.ANSWERED: "as expected", Status.COULD_NOT_TELL: "could not tell"}.get(status, "not as expected")
    return CaseOutcome(status, text, findings)


def _is_worth_storing(finding: CaseFinding, options: CorpusOptions) -> bool:
    """Newer releases that change nothing would only crowd the results."""
    return not options.newer or (isinstance(finding, Bisection) and bool(finding.windows))


def _run_case(target: Target, options: CorpusOptions, invocation: Invocation) -> CaseOutcome:
    findings: list[CaseFinding] = []
    try:
        for finding in _findings_of(target, options, invocation.context):
            if _is_worth_storing(finding, options):
                invocation.report(finding)
            else:
                invocation.listener.found(finding)
            findings.append(finding)
    except LeakbisectError as error:
        invocation.listener.note(f"{target.name}: {error}")
        return CaseOutcome(worst([*map(status_of, findings), Status.COULD_NOT_TELL]), str(error), findings)
    return _outcome(findings, options)


# --advice


def _with_new_advice(target: Target, context: MeasuringContext) -> Iterator[Bisection]:
    """The case's stored bisection, if a release had to be measured for its advice."""
    if not (entry := target.bisect_entry):
        return
    request = BisectRequest(entry.package, SpecifierSet(entry.range), wheels_only=entry.wheels_only)
    known = known_leaks.load(context.options.results).bisections
    for stored in Results(context.options.results).of(target.name):
        if isinstance(stored, Bisection) and stored.package == entry.package and lacks_upgrade(stored, known):
            job = for_bisection(make_job(target, context.options, context.progress, entry, to_vary=True), request)
            found = measure_upgrade(stored, request, job, context, goes_past_range=True)
            if found.releases != stored.releases:
                yield found


# --newer


def _bisect_newer(target: Target, context: MeasuringContext) -> Bisection | None:
    """Bisects the releases after a case's range, to see whether its leak has come back. None if there are none."""
    entry = target.bisect_entry
    assert entry
    job = make_job(target, context.options, context.progress, entry, to_vary=True)
    package, index = entry.package, context.index(job)
    in_range = axis_for(package)(BisectRequest(package, SpecifierSet(entry.range)), job, index).points
    last = in_range[-1].label
    last_testable = next((point.label for point in reversed(in_range) if point.is_testable), last)
    job = replace(for_newer_releases(job, context.options), limits=replace(job.limits, peak=entry.peak))
    if len(axis_for(package)(BisectRequest(package, SpecifierSet(f">={last}")), job, index).points) == 1:
        return None

    def search(version_range: str) -> Bisection:
        found = bisect_target(target, BisectRequest(package, SpecifierSet(version_range)), context, job)
        # It gets a name of its own, or it would replace the case's bisection.
        title = f"{found.about.title or target.name}, after {package} {last_testable}"
        about = replace(found.about, name=f"{target.name}-newer", title=title, incident=None)
        return replace(found, about=replace(about, cause=None, fix=None, finding=None, advice=None))

    # The range's last release is measured too only if an edge needs it. A peak always needs it, as a baseline.
    if not entry.peak:
        found = search(f">{last}")
        if found.answer != "leaks alike" and all(window.last_clean for window in found.windows):
            return found
    return search(f">={last_testable}")


def _outcome_of_newer_releases(findings: Sequence[CaseFinding]) -> tuple[Status, str]:
    found = next((finding for finding in findings if isinstance(finding, Bisection)), None)
    if found is None:
        return Status.ANSWERED, "no newer release"
    # A window with no clean release before it is the case's own leak, still not fixed.
    if releases := [window.first_bad for window in found.windows if window.last_clean and not window.is_doubted]:
        return Status.NOT_AS_EXPECTED, f"back in {found.package} {', '.join(releases)}"
    if status_of(found) or any(window.is_doubted for window in found.windows):
        return Status.COULD_NOT_TELL, "could not tell"
    if fixed := [window.first_fixed for window in found.windows if window.first_fixed]:
        return Status.ANSWERED, f"fixed in {found.package} {fixed[0]}"
    return Status.ANSWERED, f"no change up to {found.package} {list(found.by_version)[-1]}"


class Checkpoint:
    """Remembers the cases that have passed, so that an interrupted run can be resumed.

    Stored probes alone would not do: --fresh ignores them, and each release that failed at once would be tried again.
    """

    def __init__(self, options: CorpusOptions) -> None:
        # A command resumes another only if the two ask for the same work.
        names = declared_in(CorpusOptions).keys() - {"jobs", "restart", "as_json"} | {"arguments"}
        work = {name: getattr(options, name) for name in names} | {"results": options.results.resolve()}
        self._folder = _cache.root() / "unfinished" / _cache.keyed_digest(work)

    def _folder_of(self, target: Target) -> Path:
        assert isinstance(target.start, Path)
        return self._folder / _cache.digest(
            [memo.code(), target.name, repr(target.case), file_fingerprint(target.start)]
        )

    def load(self, target: Target) -> list[CaseFinding] | None:
        """The findings of a case that has passed. None if any is missing, or its entry or script has changed since."""
        paths = sorted(self._folder_of(target).glob("*-of-*.json"))
        found = [each for each in map(read_evidence, paths) if isinstance(each, CaseFinding)]
        return found if paths and paths[0].stem.endswith(f"-of-{len(found)}") else None

    def save(self, target: Target, findings: Sequence[CaseFinding]) -> None:
        for number, finding in enumerate(findings, 1):
            write_evidence(self._folder_of(target) / f"{number}-of-{len(findings)}.json", finding)

    def clear(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)
