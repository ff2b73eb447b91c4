"""README.md, with one row for each workload. index.html shows the same overview, and takes its blocks from here."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from ..._units import plural
from .. import outputs
from ..answers import Answer
from ..blocks import Block, Cell, Details, Fields, Heading, Line, Span, line, table
from ..findings.workload import answer_line, tracker_link
from .memo import Contribution

Linker = Callable[[str], str]
"""From a workload's name to the address of its page."""

NO_PACKAGE = "other"
_HEADINGS = ("answer", "cause", "what to do")
TOPICS = {"rl": "RL", "ml": "ML"}
_COUNTED = {
    "leak": "with a leak",
    "growing": "growing",
    "no leak": "with no leak",
    "higher peak": "with a higher peak",
    "no higher peak": "with no higher peak",
    "could not tell": "undecided",
}
GLOSSARY = {
    "leak": "It kept growing at a steady rate for the whole run.",
    "growing": "It kept growing, but a store that is still filling could not be ruled out.",
    "no leak": "It was flat, or it was bounded.",
    "flat": "It did not grow. The rate shown is the smallest leak that the run would have seen.",
    "bounded": "It grew and then levelled off, or still grows from a cause that has a ceiling, such as a buffer.",
    "inconclusive": "The run was too short or uneven to tell. A projection extends its rate to the horizon asked for.",
    "untestable": "It did not build or did not run.",
    "higher peak": "The same work needs more memory than it did. Peaks were compared, and no leak was sought.",
    "step": "One round of a workload's work, such as a call, a request or a training step.",
    "horizon": "The length of the run.",
    "curve": "The course of memory during the run, from its start to its end.",
    "peak": "The most memory that was in use at one time.",
    "bisection": "A search among a package's releases for those that bring a leak and those that end it.",
    "environment": "One set of installed packages and settings, under the name that the case gives it.",
    "inferred": "The release was not measured, but lies inside a window.",
    "yanked": "Its makers have withdrawn the release.",
    "edge": "Two neighbouring releases, of which one leaks and the other does not.",
    "window": "A run of releases that leak. Its ends were measured; a release inside it may be inferred.",
    "RL, ML": "The case comes from reinforcement learning, or from other machine learning.",
    "found here": "The leak showed in the package's own tests, and a search of its tracker found no report of it.",
    "stand-in": "The original set-up cannot be run as it was. Something that behaves alike replaces it.",
}


def _cells(answer: Answer, link: Linker, is_anchored: bool) -> list[Cell]:
    name = Span(answer.name, "word", link(answer.name), outputs.anchor(answer.name) if is_anchored else None)
    report = tracker_link(answer.report)
    # A whole address would stretch its column.
    report = replace(report, text="Report" if "://" in report.text else f"Report: {report.text}", style="aside")
    marks = TOPICS.get(answer.topic or ""), "stand-in" * answer.is_stand_in, "found here" * answer.is_found_here
    tags = ", ".join(filter(None, marks))
    return [
        line(name, Span(tags and f"({tags})", "word"), Span(answer.title, "aside")),
        answer_line(answer),
        line(answer.cause, report if report.link else None),
        answer.advice,
    ]


def answer_table(answers: Sequence[Answer], link: Linker, is_anchored: bool = False) -> Block:
    heading = "case" if answers[0].is_case else "workload"
    return table([heading, *_HEADINGS], (_cells(answer, link, is_anchored) for answer in answers))


def by_package(answers: Sequence[Answer]) -> dict[str, list[Answer]]:
    """The cases, in alphabetical order."""
    groups: dict[str, list[Answer]] = {}
    for answer in sorted(answers, key=lambda answer: (not answer.library, answer.library.lower(), answer.name)):
        if answer.is_case:
            groups.setdefault(answer.library or NO_PACKAGE, []).append(answer)
    return groups


def totals(workloads: Sequence[Contribution]) -> Line:
    if not (answers := [workload.answer for workload in workloads]):
        return line("There is no readable evidence in this folder.")
    cases, packages = sum(a.is_case for a in answers), len({a.library for a in answers if a.library})
    parts = [plural(cases, "case") + f" of {plural(packages, 'package')}" * bool(packages)] * bool(cases)
    parts += [plural(len(answers) - cases, "other workload" if cases else "workload")] * (len(answers) > cases)
    outcomes = Counter(str(answer.outcome) for answer in answers)
    counts = ", ".join(f"{outcomes[outcome]} {words}" for outcome, words in _COUNTED.items() if outcomes[outcome])
    first, last = min(workload.began for workload in workloads), max(a.verified for a in answers)
    when = f"on {first}" if first == last else f"from {first} to {last}"
    purpose = "Which release of a Python package leaks memory, and which reports were no leak." * bool(cases)
    return line(purpose, f"{' and '.join(parts)}, measured {when}" + f": {counts}" * (len(answers) > 1) + ".")


def incidents(answers: Sequence[Answer], link: Linker) -> Iterator[Block]:
    if documented := [answer for answer in answers if answer.incident]:
        yield Heading(2, "The documented incidents")
        yield answer_table(documented, link)


def scripts(answers: Sequence[Answer], link: Linker, is_anchored: bool = False) -> Iterator[Block]:
    if own := [answer for answer in answers if not answer.is_case]:
        if len(own) < len(answers):
            yield Heading(2, "Other workloads")
        yield answer_table(own, link, is_anchored)


def glossary() -> Details:
    return Details("What the words mean", [Fields({word: Span(text) for word, text in GLOSSARY.items()})])


def readme(workloads: Sequence[Contribution]) -> Iterator[Block]:
    """One table holds all the cases, so that each adds one line."""
    answers = [workload.answer for workload in workloads]
    yield from (Heading(1, "Results"), totals(workloads))
    yield from incidents(answers, outputs.case_page)
    yield from scripts(answers, outputs.case_page, is_anchored=True)
    rows = [
        [Span(package, is_bold=index == 0), *_cells(answer, outputs.case_page, is_anchored=True)]
        for package, group in by_package(answers).items()
        for index, answer in enumerate(group)
    ]
    if rows:
        yield from (Heading(2, "Every case, by package"), table(["package", "case", *_HEADINGS], rows))
    yield glossary()
    yield line(
        "Generated by leakbisect from the evidence in this folder. Each name leads to its plots, releases and script.",
        Span(outputs.PAGE, link=outputs.PAGE),
        "has the same for a browser, and tells whether a version is affected.",
        Span(outputs.CSV, link=outputs.CSV),
        "has the figures, for scripts.",
    )
