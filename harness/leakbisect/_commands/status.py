"""Exit statuses, and the one that each kind of finding gets."""

from collections.abc import Iterable
from enum import IntEnum
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # `--help` and `audit` import this module, and the findings are slow to import
    from .._model.evidence import Evidence
    from .._model.findings import Bisection, DiffReport, Runs
    from .._model.suite import ScreenReport


class Status(IntEnum):
    """The errors in `_errors.py` carry their own, such as 2 for bad input."""

    ANSWERED = 0
    LEAK = NOT_AS_EXPECTED = 1
    COULD_NOT_TELL = 125
    INTERRUPTED = 130
    INTERNAL_ERROR = 255


def _status_of_runs(finding: "Runs") -> Status:
    # A case's expectation outranks --max-rate.
    faulty = [run for run in finding.runs if not (run.tolerated if run.as_expected is None else run.as_expected)]
    if any(run.as_expected is False for run in faulty):
        return Status.COULD_NOT_TELL if all(run.is_undecided for run in faulty) else Status.NOT_AS_EXPECTED
    if any(run.grows for run in faulty):
        return Status.LEAK
    if finding.about.start and finding.about.start.form == "suite" and any(run.is_clean for run in finding.runs):
        faulty = [run for run in faulty if run.kind != "untestable"]  # every suite has tests that are skipped
    return Status.COULD_NOT_TELL if any(run.is_undecided for run in faulty) else Status.ANSWERED


def _status_of_bisection(finding: "Bisection") -> Status:
    has_commits = all(search.commit or search.suspects for window in finding.windows for search in window.commits)
    is_blamed = all(edge.culprits for window in finding.windows for edge in window.edges)
    if finding.answer == "could not tell" or not (has_commits and is_blamed):
        return Status.COULD_NOT_TELL
    return Status.NOT_AS_EXPECTED if finding.as_expected is False else Status.ANSWERED


def status_of(evidence: "Evidence") -> Status:
    match evidence.kind:
        case "runs":
            return _status_of_runs(evidence)
        case "bisection":
            return _status_of_bisection(evidence)
        case "diff":
            return Status.ANSWERED if evidence.culprits else Status.COULD_NOT_TELL
        case "explanation":
            return Status.ANSWERED if evidence.answered else Status.COULD_NOT_TELL


def status_of_suite_diff(report: "DiffReport") -> Status:
    if report.tests:
        return Status.LEAK
    return Status.COULD_NOT_TELL if report.answer == "could not tell" else Status.ANSWERED


def status_of_screening(report: "ScreenReport") -> Status:
    if any(not leak.own for leak in report.leaks):
        return Status.LEAK
    return Status.ANSWERED if report.is_old or (report.tested and not report.undecided) else Status.COULD_NOT_TELL


def worst(statuses: Iterable[Status]) -> Status:
    """A leak outweighs a doubt, and a doubt an answer."""
    return min(filter(None, statuses), default=Status.ANSWERED)
