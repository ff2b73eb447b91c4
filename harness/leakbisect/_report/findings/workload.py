"""The tree for one workload: its answer, its script, and each finding about it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ..._model.evidence import Evidence
from ..._model.explanation import Explanation
from ..._model.findings import Bisection, Diff, Runs, WorkloadInfo
from .. import escape, outputs
from ..answers import Answer, newest_about
from ..blocks import Block, Code, Details, Fields, Line, PageBlock, Span, for_page, line
from . import bisection, diff, explanation, runs


def blocks_of(finding: Evidence) -> Iterator[Block]:
    match finding:
        case Runs():
            return runs.blocks(finding)
        case Bisection():
            return bisection.blocks(finding)
        case Diff():
            return diff.blocks(finding)
        case Explanation():
            return explanation.blocks(finding)


@dataclass(frozen=True)
class WorkloadPage:
    name: str
    answer: Sequence[PageBlock]
    script: Sequence[PageBlock]
    findings: Sequence[Sequence[PageBlock]]
    """The strongest first."""

    @property
    def blocks(self) -> list[PageBlock]:
        return [*self.answer, *self.script, *(block for finding in self.findings for block in finding)]


def tracker_link(address: str) -> Span:
    tracker = re.fullmatch(r"https://github\.com/[^/]+/([^/]+)/(?:(?:issues|pull)/(\d+)|commit/(\w{7})\w*)", address)
    name = address if not tracker else f"{tracker[1]}#{tracker[2]}" if tracker[2] else f"{tracker[1]}@{tracker[3]}"
    return Span(name, link=escape.web_address(address))


def answer_line(answer: Answer) -> Line:
    outcome = Span(f"{answer.outcome.capitalize()}:", "outcome", is_bold=True)
    detail = "Not as expected. " * answer.is_surprise + answer.detail
    return line(outcome, answer.text, Span(detail.strip(), "aside"))


def _answer(about: WorkloadInfo, answer: Answer) -> Iterator[Block]:
    yield line(about.title and f"{about.title.rstrip('.')}.")
    yield answer_line(answer)
    if about.finding and not answer.has_finding:
        yield line("The case's own conclusion, which these runs alone do not show:", about.finding)
    yield Fields(
        {
            "Cause": Span(answer.cause),
            "What to do": Span(answer.advice),
            "Report": tracker_link(about.report),
            "Found here": Span("by screening the package's own tests" * about.found_here),
            "Fix": tracker_link(about.fix or ""),
            "A stand-in, not an exact reproduction": Span(about.stand_in or ""),
        }
    )


def _script(about: WorkloadInfo) -> Iterator[Details]:
    if about.script_name:
        is_shell = about.start and about.start.form == "command" and not about.script_name.endswith(".py")
        yield Details(f"The script, {about.script_name}", [Code(about.source, "sh" if is_shell else "python")])


def _finding(finding: Evidence) -> Iterator[Block]:
    yield from blocks_of(finding)
    if isinstance(finding, Bisection):
        yield line(Span("The report to file upstream", link=outputs.report(finding)))


def workload_page(findings: Sequence[Evidence], answer: Answer) -> WorkloadPage:
    about = newest_about(findings)
    trees = [for_page(_finding(finding)) for finding in findings]
    return WorkloadPage(about.name, for_page(_answer(about, answer)), list(_script(about)), trees)
